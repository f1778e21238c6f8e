"""Calls every operation of the OpenAPI document, with valid and invalid requests."""

import json
from collections import Counter
from random import Random

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import DataGenerationMethod
from schemathesis.checks import content_type_conformance, not_a_server_error, response_schema_conformance
from schemathesis.exceptions import CheckFailed

from tests.console_support import busy_ledger
from tests.feed.receiver import receiver
from tests.fuzz.support import SCALE, SEED, assert_sound, mutated_json
from tests.support import API_KEY, fresh, serving

CHECKS = (not_a_server_error, content_type_conformance, response_schema_conformance)
# For each operation. An invalid request takes Schemathesis ten times as long to make.
EXAMPLES = {DataGenerationMethod.positive: 5 * SCALE, DataGenerationMethod.negative: 2 * SCALE}
# A generated name names nothing, and would be refused before it reached the ledger.
KNOWN = {"account": "alice", "source": "alice", "destination": "bob", "card": "ic_alice", "currency": "USD"}
LISTS = "merchants bank-accounts holds transactions inbox settlements payouts statements suspense/items"


@pytest.fixture(scope="module")
def api(cluster, tmp_path_factory):
    with cluster.new_ledger() as url, serving(url, tmp_path_factory.mktemp("fuzz-api")) as api:
        busy_ledger(api)
        yield api


@pytest.fixture(scope="module")
def real_id(api):
    """Of something in a path's collection."""
    ids = {name.partition("/")[0]: api.all(f"/v1/{name}")[0]["id"] for name in LISTS.split()}
    ids |= {"accounts": "alice", "cards": "ic_alice"}
    return lambda path: ids.get(path.split("/")[2], "1")


def test_damaged_copies_of_the_documents_examples(api, real_id):
    random, statuses = Random(SEED), Counter()
    for path, methods in api.get("/openapi.json").json()["paths"].items():
        # The service would call a damaged webhook endpoint's address.
        if path.startswith("/v1/") and "webhook-endpoints" not in path:
            for method, operation in methods.items():
                content = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
                for _ in range(10 * SCALE if content.get("example") else 0):
                    body = mutated_json(random, json.dumps(content["example"]).encode())
                    address, headers = path.format(id=real_id(path)), {"Idempotency-Key": fresh()}
                    response = api.request(method, address, content=body, headers=headers)
                    assert response.status_code < 500, (method, path, body, response.text)
                    statuses[response.status_code] += 1
    assert statuses[201] and statuses[400], statuses
    assert_sound(api)


@pytest.mark.filterwarnings("ignore:jsonschema:DeprecationWarning")
def test_requests_that_schemathesis_makes(api, real_id):
    schemathesis.experimental.OPEN_API_3_1.enable()
    schema = schemathesis.from_dict(api.get("/openapi.json").json(), base_url=api.url, validate_schema=False)
    statuses, failures = Counter(), {}

    def exercise(operation, method):
        @seed(SEED)
        @settings(
            max_examples=EXAMPLES[method],
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(operation.as_strategy(data_generation_method=method), st.booleans())
        def call(case, imaginary):
            if not imaginary and "id" in (case.path_parameters or {}):
                case.path_parameters["id"] = real_id(case.path)
            if isinstance(case.body, dict):
                if not imaginary:
                    case.body |= {name: KNOWN[name] for name in KNOWN.keys() & case.body.keys()}
                if "url" in case.body:  # The service really calls a webhook endpoint.
                    case.body["url"] = hook.url
            # Generated headers are mostly not HTTP, and never reach the service.
            case.headers = {"Authorization": f"Bearer {API_KEY}", "Idempotency-Key": fresh()}
            response = case.call()
            statuses[response.status_code] += 1
            try:
                case.validate_response(response, checks=CHECKS)
            except CheckFailed as failure:
                failures[operation.verbose_name] = str(failure)

        call()

    with receiver() as hook:
        for result in schema.get_all_operations():
            operation = result.ok()
            if operation.path.startswith("/v1/"):  # Webhooks need a signature: see test_webhooks.py.
                exercise(operation, DataGenerationMethod.positive)
                if operation.body:
                    exercise(operation, DataGenerationMethod.negative)
        for endpoint in api.all("/v1/webhook-endpoints"):
            api.delete(f"/v1/webhook-endpoints/{endpoint['id']}")
    assert not failures, "\n".join(failures.values())
    assert all(statuses[status] for status in (200, 201, 400, 404)), statuses
    assert_sound(api)
