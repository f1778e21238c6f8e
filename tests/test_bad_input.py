"""Bad input gets a problem that names the field, never a 500, and changes nothing."""

import json
import re

import pytest

from tests.support import expect, fresh, from_now, refused, serving, sql
from tests.test_idempotency import ROUTES, writes

ID = ["", "a b", "a\n", "é", "a/b", "\0", "x" * 200, 1, True, [], {}]
NUMBER = [-1, 10.06, 1.0, "1006", True, 10**15 + 1, 2**53 + 1, 2**63 - 1, 10**40, [], {}]
AMOUNT = [*NUMBER, None]
TEXT = ["x" * 256, "a\0", 1, False, [], {}]
CODE = [*TEXT, "", "../x", "Europe"]
FLAG = ["true", 1, None]
TIME = [
    "2024-06-01",
    "2024-06-01T12:00:00",
    "2024-02-30T12:00:00Z",
    "0001-01-01T00:00:00+23:59",
    "now",
    17,
    [],
]
DEEP = json.loads('{"a":' * 20 + "1" + "}" * 20)
BAD = {
    **dict.fromkeys(["id", "account", "card", "token", "source", "destination", "dispute"], ID),
    **dict.fromkeys(["counter_account", "replaces", "bank_account"], ID),
    **dict.fromkeys(["amount", "total"], AMOUNT),
    **dict.fromkeys(["credit_limit", "fee_bps", "fee_fixed", "delay_days", "minimum_payout"], NUMBER),
    **dict.fromkeys(["external_ref", "end_to_end_id", "name", "network", "channel"], TEXT),
    **dict.fromkeys(["iban", "bic", "cutoff", "time_zone", "uetr", "status"], CODE),
    **dict.fromkeys(["force", "final", "capture", "allow_partial"], FLAG),
    "currency": ["ZZZ", "US", "USDD", "XAU", "u\u017fd", "US\0", 840, []],
    "occurred_at": [*TIME, from_now(days=1)],
    "expires_at": [*TIME, "9999-12-31T23:59:59.9999999-23:59"],
    "rate": [0.9, 1, "0", "-1", "1e3", "NaN", "1,5", "", "1\n", "9" * 99, None],
    "metadata": ["text", [], 1, DEEP, {"big": "x" * 20_000}],
    "merchant": ["m", [], {"mcc": 7011}, {"mcc": "70"}, {"country": "U"}, {"id": "\0"}, {"nmae": "x"}],
    "controls": [1, [], {"daily": -1}, {"daily": "1"}, {"blocked_mccs": [7011]}, {"dialy": 1}],
    "entries": [None, {}, [], [1, 2], [{}, {}], [{"account": "a", "amount": 0, "currency": "USD"}] * 2],
    "misspelt": [True],
}
NOT_OBJECTS = [
    b"{",
    b"[]",
    b"null",
    b"1",
    b"\xff\xfe",
    b'{"a": NaN}',
    b"{} {}",
    b'{"metadata": {"a": "\xff"}}',
]
NOT_OBJECTS += [b'{"metadata": {"a": "\\ud800"}}', b'{"amount": 1e999}', b'{"amount": %s}' % (b"9" * 5000)]
NOT_OBJECTS += [b'{"metadata": ' + b"[" * 100_000, b'{"metadata": ' + b"[" * 900 + b"]" * 900 + b"}"]

LISTS = ["accounts", "cards", "merchants", "holds", "transactions", "exceptions", "inbox"]
CLOCKED = ["accounts/a/balance", "merchants/m/balance", "trial-balance"]
PAGED = [*LISTS, "accounts/a/entries", "accounts/a/history", "holds/h/events"]
READS = [*PAGED, *CLOCKED, "accounts/a", "cards/c", "merchants/m", "holds/h"]


@pytest.fixture(scope="module")
def own(cluster, tmp_path_factory):
    """A ledger that nothing else writes to, and a good request for each route."""
    with cluster.new_ledger() as url, serving(url, tmp_path_factory.mktemp("service")) as api:
        api.hold(api.account(1000, id="a"), 1, id="h")
        api.card("a", token="c"), api.merchant(id="m")
        requests = {route: ("POST", *request) for route, request in writes(api, "a")[0].items()}
        requests |= {
            "accounts": ("POST", "/v1/accounts", {"id": "new", "currency": "USD"}),
            "cards": ("POST", "/v1/cards", {"token": "new", "account": "a"}),
            "merchants": ("POST", "/v1/merchants", {"id": "new", "currency": "USD"}),
            **{path: ("PATCH", f"/v1/{path}", {}) for path in ("accounts/a", "cards/c", "merchants/m")},
        }
        yield api, requests


@pytest.fixture
def unchanged(own):
    tables = ["ledger_transaction", "reservation", "decision", "profile_change"]
    counts = "SELECT " + ", ".join(f"(SELECT count(*) FROM {table})" for table in tables)
    before = sql(own[0].database, counts)
    yield own
    assert sql(own[0].database, counts) == before


@pytest.mark.parametrize(
    "route", [*ROUTES, "accounts", "cards", "merchants", "accounts/a", "cards/c", "merchants/m"]
)
def test_every_bad_field_is_named(unchanged, route):
    api, requests = unchanged
    method, path, good = requests[route]

    def send(**options):
        return api.request(method, path, headers={"Idempotency-Key": fresh()}, **options)

    for field, values in BAD.items():
        for value in values:
            if value is None and method == "PATCH":
                continue  # There, null removes a field.
            problem = refused(send(json=good | {field: value}), 400, "invalid_request", field)
            if f"unknown field `{field}`" in problem["detail"]:
                break
    for field in good.keys() - {"capture", "merchant", "final", "amount"}:
        refused(
            send(json={name: good[name] for name in good if name != field}), 400, "invalid_request", field
        )
    for content in NOT_OBJECTS:
        refused(send(content=content), 400, "invalid_request")
    refused(send(json=good, params={"force": "true"}), 400, "invalid_request")
    refused(send(json=good | {"metadata": {"a": "x" * 2**20}}), 413, "too_large")
    for credentials in (
        "",
        "Bearer",
        "Bearer wrong",
        api.headers["Authorization"].replace("Bearer", "Basic"),
    ):
        response = api.request(method, path, json=good, headers={"Authorization": credentials})
        refused(response, 401, "unauthorized")


def test_bad_commands_in_a_batch_are_named_one_by_one(unchanged):
    api, _ = unchanged
    cases = [(field, value) for field, values in BAD.items() for value in values]
    cases += [("key", value) for value in ("", "k" * 256, 1, None)] + [("op", value) for value in ID]
    good = {"op": "authorize", "account": "a", "amount": 1, "currency": "USD"}
    commands = [good | {field: value} for field, value in cases] + [{"op": "void", "hold": id} for id in ID]
    fields = [field for field, _ in cases] + ["hold"] * len(ID)
    for field, result in zip(fields, api.batch(*commands), strict=True):
        assert result["status"] == 400 and field in result["body"]["detail"], (field, result)
    results = expect(api.post("/v1/batch", json={"commands": [1, None, [], "x"]}), 200)["results"]
    assert [result["status"] for result in results] == [400] * 4
    for body in ({}, {"commands": {}}, {"commands": None}):
        refused(api.post("/v1/batch", json=body), 400, "invalid_request", "commands")
    for content in NOT_OBJECTS:
        refused(api.post("/v1/batch", content=content), 400, "invalid_request")


@pytest.mark.parametrize(
    "fields",
    [
        {"metadata": {"note": "card 4242 4242 4242 4242, thanks"}},
        {"metadata": {"deep": [{"n": 5555555555554444}]}},
        {"metadata": {"378282246310005": "as a name"}},
        {"metadata": {"CVV": "123"}},
        {"account": None, "card": "4242424242424242"},
        {"merchant": {"name": "SHOP 4242-4242-4242-4242"}},
    ],
)
def test_card_data_is_refused_and_not_echoed(unchanged, fields):
    api, _ = unchanged
    response = api.authorize(**{"account": "a", "amount": 1} | fields)
    refused(response, 400, "card_data_refused")
    assert not re.search(r"(4242[ -]?){3}|555555555555|378282246310", response.text + api.log.read_text())


def test_a_card_number_is_no_token(unchanged):
    api, _ = unchanged
    refused(api.do("/v1/cards", token="4242424242424242", account="a"), 400, "card_data_refused", "token")
    patch = {"metadata": {"card": "4242424242424242"}}
    refused(api.patch("/v1/accounts/a", json=patch), 400, "card_data_refused", "metadata")


@pytest.mark.parametrize("path", READS)
def test_every_bad_parameter_is_named(own, path):
    api, path = own[0], f"/v1/{path}"
    expect(api.get(path), 200)
    refused(api.get(path, headers={"Authorization": ""}), 401, "unauthorized")
    bad = {
        "limit": ["0", "-1", "1001", "1.5", "x", "", "9" * 30],
        "after": ["x", "-1", "\n", "1\0", "9" * 30, "1.2.3", "\u0661"],
        "at": ["2024-06-01", "2024-06-01T12:00:00", "0001-01-01T00:00:00+23:59", "now", "", "20240601"],
        "known_at": ["2024-06-01T12:00:00 02:00", "1e99"],
        "status": ["opne"],
        "account": ["a b", "\0"],
        "merchant": ["\0"],
        "external_ref": ["\0", "x" * 256],
        "misspelt": ["1"],
    }
    for name, values in bad.items():
        for value in values:
            refused(api.get(path, params={name: value}), 400, "invalid_request", name)
    name, value = ("at", from_now()) if path[4:] in CLOCKED else ("limit", "1")
    for values in (["x", value], [value, "x"], [value, value]):
        refused(api.get(path, params={name: values}), 400, "invalid_request", name)
    if path[4:] in PAGED:
        expect(api.get(path, params={"after": "9" * 18}), 200, data=[], next=None)


@pytest.mark.parametrize("id", ["missing", "%00", "%ff", "a%2Fb", "%27;--", "x" * 5000, "9" * 30, "%D9%A1"])
def test_a_strange_id_in_a_path_is_not_found(unchanged, id):
    api, _ = unchanged
    reads = ["accounts/{}", "accounts/{}/balance", "accounts/{}/entries", "cards/{}", "merchants/{}/balance"]
    for path in (*reads, "holds/{}", "holds/{}/events", "transactions/{}"):
        refused(api.get("/v1/" + path.format(id)), 404, "not_found")
    for collection in ("accounts", "cards", "merchants"):
        refused(api.patch(f"/v1/{collection}/{id}", json={}), 404, "not_found")
    refused(api.do(f"/v1/transactions/{id}/reverse"), 404, "not_found")
    assert api.do(f"/v1/holds/{id}/void").json()["code"] in ("not_found", "invalid_request")


def test_wrong_addresses_and_methods(unchanged):
    api, _ = unchanged
    refused(api.do("/v1/holds/h/settle"), 404, "not_found")
    refused(api.delete("/v1/accounts/a"), 405, "method_not_allowed")
    expect(api.get("/health", headers={"Authorization": ""}), 200)
