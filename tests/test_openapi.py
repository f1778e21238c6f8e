"""/openapi.json and /docs describe the service that is really there."""

import re

import httpx
import pytest
from holds.api import commands
from holds.api.site import create_app
from holds.outcomes import Code
from holds.processors import PROCESSORS
from jsonschema import Draft202012Validator
from litestar.routes import HTTPRoute
from lxml import html
from openapi_spec_validator import validate

from tests.support import expect, fresh


@pytest.fixture(scope="module")
def document(api):
    return expect(httpx.get(f"{api.url}/openapi.json", trust_env=False), 200)


def operations(document):
    return [
        (method, path, operation)
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    ]


def faults(document, schema, value):
    validator = Draft202012Validator(schema | {"components": document["components"]})
    return [error.message for error in validator.iter_errors(value)]


def assert_documented(document, operation, response):
    content = operation["responses"][str(response.status_code)]["content"]
    described = content[response.headers["content-type"].partition(";")[0]]
    if "schema" in described:
        assert not faults(document, described["schema"], response.json()), operation["operationId"]
    if response.is_error:
        assert response.json()["code"] in described["examples"], operation["operationId"]


def test_the_document_is_valid(document):
    validate(document)
    for schema in document["components"]["schemas"].values():
        Draft202012Validator.check_schema(schema)


def test_no_route_is_missing(document):
    served = {
        (method.lower(), route.path_format)
        for route in create_app().site.routes
        if isinstance(route, HTTPRoute) and not route.path.startswith("/console")
        for method in route.methods - {"OPTIONS", "HEAD"}
    }
    served |= {("post", path) for path in commands.PATHS}
    served |= {("post", f"/v1/{collection}/{{id}}/{action}") for collection, action in commands.ACTIONS}
    described = {(method, path) for method, path, _ in operations(document)}
    webhooks = {(method, path) for method, path in described if path.startswith("/webhooks/")}
    assert described - webhooks == served
    assert {path.split("/")[2] for _, path in webhooks} == {processor.name for processor in PROCESSORS}


def test_every_example_fits_its_schema(document):
    for _, _, operation in operations(document):
        for part in (operation.get("requestBody", {}), *operation["responses"].values()):
            for content in part.get("content", {}).values():
                if "example" in content:
                    assert not faults(document, content["schema"], content["example"]), operation[
                        "operationId"
                    ]
    assert document["components"]["examples"].keys() == set(Code)


def test_the_examples_work_and_the_answers_are_as_described(document, serve):
    api, transaction = serve(), None
    tuned = {
        operation["operationId"]: (path, operation)
        for method, path, operation in operations(document)
        if method == "post" and commands.match(path)
    }
    story = "create_account create_card create_merchant deposit withdraw transfer exchange journal reverse"
    story += " authorize increment adjust void capture refund chargeback chargeback_reversal batch"
    for name in story.split():
        path, operation = tuned[name]
        path = path.format(id=transaction if name == "reverse" else "stay_1")
        response = api.do(path, **operation["requestBody"]["content"]["application/json"]["example"])
        assert response.is_success, (name, response.text)
        assert_documented(document, operation, response)
        transaction = response.json().get("id") if name == "journal" else transaction
    assert [result["status"] for result in response.json()["results"]] == [201, 201]

    ids = {"accounts": "alice", "cards": "card_1", "merchants": "hotel", "holds": "stay_1"}
    for method, path, operation in operations(document):
        if method == "get":
            id = ids.get(path.removeprefix("/v1").split("/")[1], transaction)
            assert_documented(document, operation, api.get(re.sub(r"{\w+}", id, path)))


def test_refusals_are_as_described(document, api):
    authorize = document["paths"]["/v1/holds"]["post"]
    account, key = api.account(), fresh("key")
    refused = [
        api.do("/v1/holds", key, account=account, amount=1, currency="USD"),
        api.do("/v1/holds", key, account=account, amount=2, currency="USD"),
        api.authorize(account, 1, currency="EUR"),
        api.authorize(fresh(), 1),
        api.authorize(account, -1),
        httpx.post(f"{api.url}/v1/holds", trust_env=False),
    ]
    assert [response.status_code for response in refused] == [402, 422, 409, 404, 400, 401]
    for response in refused:
        assert_documented(document, authorize, response)


def test_the_reference_needs_no_key_and_no_other_site(document, api):
    response = httpx.get(f"{api.url}/docs", trust_env=False)
    assert response.headers["content-security-policy"].startswith("default-src 'none'")
    page = html.fromstring(response.text)
    anchors = set(page.xpath("//@id"))
    assert anchors >= {operation["operationId"] for _, _, operation in operations(document)}
    links = {link for _, _, link, _ in page.iterlinks()} - {"openapi.json", "data:,"}
    assert {link.removeprefix("#") for link in links} <= anchors
    assert not page.xpath("//script")
