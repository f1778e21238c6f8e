"""Walks every route: none is open by accident, and each needs its own scope and no other.

What each should need is written out here, apart from the code. A new route fails until it is listed,
unless it is a plain read.
"""

import re
from contextlib import ExitStack

import httpx
import pytest
from holds.access.scopes import Scope
from holds.api import commands
from holds.api.site import create_app
from holds.console.actions import ACTIONS
from holds.processors import PROCESSORS
from holds.settings import Settings
from holds.simulator import PAYMENTS, send

from tests.console_support import Console, new_key
from tests.processors.support import CREDENTIALS
from tests.support import API_KEY, eventually, expect, fresh, refused, serving

OPEN = {
    "GET /health",
    "GET /openapi.json",
    "GET /docs",
    "GET /console/login",
    "POST /console/login",
    "GET /console/static/{name}",
}
NEEDS = {
    Scope.AUTHORIZE: r"POST /v1/holds(/{id}/(?!reassign)[a-z-]+)?",
    Scope.MOVE_MONEY: r"POST /v1/(deposits|withdrawals|transfers|exchanges|transactions(/{id}/reverse)?)",
    Scope.ADMIN: r"(POST|PATCH) /v1/(merchants|bank-accounts)(/{id})?|\w+ /v1/webhook-endpoints.*"
    r"|GET /(v1|console)/audit",
    Scope.OPERATE: r"(POST|PATCH) /v1/(accounts|cards)(/{id})?|\w+ /(v1|console)/settlements/{id}/files.*"
    r"|POST /v1/(inbox|unmatched-captures|settlements|payouts|statements|suspense)\b.*"
    r"|POST /v1/holds/{id}/reassign",
    Scope.READ: r"GET .*|POST /console/logout",
}
ACTION_NEEDS = {"release_hold": Scope.AUTHORIZE, "reverse_transaction": Scope.MOVE_MONEY}  # Else `operate`.

SITE = {
    f"{method} {route.path_format}"
    for route in create_app().site.routes
    for method in route.methods - {"OPTIONS"}
}
TUNED = {f"POST {path}": op for path, op in commands.PATHS.items() if op != commands.BATCH} | {
    f"POST /v1/{collection}/{{id}}/{action}": op for (collection, action), op in commands.ACTIONS.items()
}
CONSOLE = sorted(route for route in SITE - OPEN if " /console" in route)
API = sorted((SITE | TUNED.keys()) - OPEN - set(CONSOLE))


@pytest.fixture(scope="module")
def api(cluster, tmp_path_factory):
    with cluster.new_ledger() as url, serving(url, tmp_path_factory.mktemp("routes"), **CREDENTIALS) as api:
        yield api


@pytest.fixture(scope="module")
def stranger(api):
    with httpx.Client(base_url=api.url, timeout=60, trust_env=False) as client:
        yield client


@pytest.fixture(scope="module")
def only(api):
    return {scope: bearer(new_key(api, scope)) for scope in Scope}


@pytest.fixture(scope="module")
def all_but(api):
    return {scope: bearer(new_key(api, *set(Scope) - {scope})) for scope in Scope}


@pytest.fixture(scope="module")
def examples(api):
    """A valid body for each command, since one is read before its scope is checked."""
    paths = api.get("/openapi.json").json()["paths"]
    return {
        route: paths[route.split()[1]]["post"]["requestBody"]["content"]["application/json"]["example"]
        for route in TUNED
    }


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def needed(route):
    scope = next((scope for scope, pattern in NEEDS.items() if re.fullmatch(pattern, route)), None)
    assert scope, f"Say which scope {route} needs."
    return scope


def call(client, route, headers=None, **options):
    method, path = re.sub(r"{\w+}", "1", route).split()
    return client.request(method, path, headers={"Idempotency-Key": fresh()} | (headers or {}), **options)


def test_the_walk_reaches_every_kind_of_route():
    assert OPEN <= SITE
    assert {"GET /metrics", "POST /v1/holds", "POST /v1/holds/{id}/capture", "GET /v1/audit"} <= set(API)
    assert {"GET /console", "POST /console/actions/{name}"} <= set(CONSOLE)


def test_no_route_answers_without_a_valid_key(api, stranger, examples):
    revoked = api.run("keys", "create", "gone", "--scope=all").stdout.strip()
    assert api.run("keys", "revoke", "gone").returncode == 0
    with Console(api) as console:
        session = {"Cookie": f"holds_session={console.cookies['holds_session']}"}
    eventually(lambda: stranger.get("/metrics", headers=bearer(revoked)).status_code == 401)
    for route in (*API, "POST /v1/batch"):
        for headers in ({}, bearer(API_KEY[:-1]), session):
            refused(call(stranger, route, headers, json=examples.get(route)), 401, "unauthorized")
    refused(call(stranger, "POST /v1/holds", bearer(revoked)), 401, "unauthorized")


def test_other_methods_and_spellings_give_nothing_away(stranger):
    for path in {route.split()[1] for route in (*API, *CONSOLE)}:
        for route in (f"HEAD {path}", f"PUT {path}", f"GET {path}/", f"POST {path}/"):
            assert call(stranger, route).status_code in (303, 401, 404, 405), route
        asked = call(stranger, f"OPTIONS {path}")
        assert asked.is_error or not asked.content, path


def test_each_route_needs_its_scope_and_no_other(stranger, only, all_but, examples):
    for route in API:
        scope, body = needed(route), examples.get(route)
        refused(call(stranger, route, all_but[scope], json=body), 403, "forbidden", f"`{scope}`")
        assert call(stranger, route, only[scope], json=body).status_code not in (401, 403, 500), route


def test_each_command_of_a_batch_needs_the_same_scope(stranger, only, all_but, examples):
    def status(headers, item):
        answer = call(stranger, "POST /v1/batch", headers, json={"commands": [item | {"key": fresh()}]})
        return expect(answer, 200)["results"][0]["status"]

    for route, op in TUNED.items():
        target = {"hold": "1"} if "{id}" in route else {}
        for spelling in {op, op.replace("_", "-")} - {"reverse"}:  # A batch cannot reverse.
            item = examples[route] | target | {"op": spelling}
            assert status(all_but[needed(route)], item) == 403, item
            assert status(only[needed(route)], item) not in (403, 500), item


def test_force_needs_its_scope_wherever_it_is_taken(api, stranger, all_but, examples):
    document = api.get("/openapi.json").json()

    def takes_force(route):
        method, path = route.split()
        content = document["paths"][path][method.lower()].get("requestBody", {}).get("content", {})
        schema = content.get("application/json", {}).get("schema", {})
        schema = document["components"]["schemas"].get(schema.get("$ref", "").split("/")[-1], schema)
        return "force" in schema.get("properties", {})

    forceful = [route for route in API if takes_force(route) and "reassign" not in route]  # It refuses it.
    assert {"POST /v1/holds", "POST /v1/suspense/items/{id}/assign"} <= set(forceful)
    for route in forceful:
        body = examples.get(route, {"account": "a", "reason": "Checked"}) | {"force": True}
        if route.endswith("/capture"):
            body |= {"account": "a", "currency": "USD"}
        refused(call(stranger, route, all_but[Scope.FORCE], json=body), 403, "forbidden", "`force`")


@pytest.mark.parametrize("processor", [each.name for each in PROCESSORS])
def test_a_webhook_takes_nothing_but_its_processors_credentials(api, stranger, processor):
    others = [
        payment.signed(Settings(api.variables), "events", b"{}").headers
        for name, payment in PAYMENTS.items()
        if name != processor
    ]
    for endpoint in ("authorize", "events"):
        for headers in ({}, bearer(API_KEY), *others):
            answer = stranger.post(f"/webhooks/{processor}/{endpoint}", content=b"{}", headers=headers)
            refused(answer, 401, "unauthorized")
        if processor in PAYMENTS:
            own = PAYMENTS[processor].signed(Settings(api.variables), endpoint, b"{}")
            expected = (402,) if (processor, endpoint) == ("marqeta", "authorize") else (200, 400)
            assert send(stranger, own).status_code in expected


def test_the_console_sends_a_stranger_to_the_log_in(stranger):
    for route in CONSOLE:
        for headers in ({}, {"Cookie": "holds_session=guess"}, bearer(API_KEY)):
            answer = call(stranger, route, headers)
            assert answer.status_code == 303, route
            assert answer.headers["location"].startswith("/console/login")


def test_each_page_and_action_of_the_console_needs_its_scope(api):
    def statuses(route, scope):
        """Without the scope, and with it."""
        lacking, having = consoles[frozenset(Scope) - {scope}], consoles[frozenset({Scope.READ, scope})]
        files = {"file": b""} if "upload" in route else None
        answers = [call(each, route, data={"csrf": each.csrf}, files=files) for each in (lacking, having)]
        return [answer.status_code for answer in answers]

    routes = {route: needed(route) for route in CONSOLE if "/actions/" not in route and "logout" not in route}
    for name in ACTIONS:
        for method in ("GET", "POST"):
            routes[f"{method} /console/actions/{name}"] = ACTION_NEEDS.get(name, Scope.OPERATE)
    with ExitStack() as stack:
        consoles = {}
        for scope in set(routes.values()):
            for scopes in (frozenset(Scope) - {scope}, frozenset({Scope.READ, scope})):
                console = consoles[scopes] = stack.enter_context(Console(api, new_key(api, *scopes)))
                console.follow_redirects = False
                console.csrf = re.search(r'name="csrf" value="([^"]+)"', console.landing.text)[1]
        for route, scope in routes.items():
            lacking, having = statuses(route, scope)
            assert lacking == (303 if scope == Scope.READ else 403), route  # Without `read`, no log-in.
            assert having not in (401, 403, 500), route
