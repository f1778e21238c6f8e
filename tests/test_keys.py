"""API keys, their scopes, and who is recorded as having done what."""

import json
import time

import pytest

from tests.support import eventually, expect, fresh, sql


def make_key(api, *scopes, name=None):
    """The header for a new key."""
    done = api.run("keys", "create", name or fresh("k"), *(f"--scope={scope}" for scope in scopes))
    assert done.returncode == 0, done.stderr
    return {"Authorization": f"Bearer {done.stdout.strip()}"}


def post(api, key, path, idempotency_key=None, **body):
    return api.post(path, json=body, headers=key | {"Idempotency-Key": idempotency_key or fresh()})


@pytest.fixture(scope="module")
def switch(api):
    return make_key(api, "authorize", name="switch")


def test_a_key_does_only_what_its_scopes_allow(api, switch):
    account = api.account(1000)
    money = {"account": account, "amount": 100, "currency": "USD"}
    hold = expect(post(api, switch, "/v1/holds", **money), 201)
    expect(post(api, switch, "/v1/deposits", **money), 403, code="forbidden")
    expect(api.get(f"/v1/accounts/{account}", headers=switch), 403, code="forbidden")
    expect(api.patch(f"/v1/accounts/{account}", json={"credit_limit": 9}, headers=switch), 403)
    assert api.balance(account) == (1000, 100)
    expect(api.get(f"/v1/transactions/{hold['transaction']}"), 200, actor="key:switch")


def test_force_needs_its_own_scope_even_for_a_replay(api, switch):
    money = {"account": api.account(), "amount": 100, "currency": "USD", "force": True}
    key = fresh()
    assert "`force`" in expect(post(api, switch, "/v1/holds", key, **money), 403)["detail"]
    expect(api.do("/v1/holds", key, **money), 201)
    expect(post(api, switch, "/v1/holds", key, **money), 403)


def test_each_command_of_a_batch_is_checked(api, switch):
    account = api.account(1000)
    money = {"account": account, "amount": 100, "currency": "USD"}
    commands = [
        {"op": "deposit", "key": fresh(), **money},
        {"op": "authorize", "key": fresh(), **money},
        {"op": "authorize", "key": fresh(), "force": True, **money},
        {"op": "create-account", "id": fresh(), "currency": "USD"},
    ]
    results = expect(post(api, switch, "/v1/batch", commands=commands), 200)["results"]
    assert [result["status"] for result in results] == [403, 201, 403, 403]
    assert api.balance(account) == (1000, 100)


def test_a_revoked_key_stops_on_every_node_within_five_seconds(serve):
    nodes = serve(), serve()
    key = make_key(nodes[0], "read", name="reports")
    for node in nodes:
        expect(node.get("/v1/accounts", headers=key), 200)
    assert nodes[0].run("keys", "revoke", "reports").returncode == 0
    revoked_at = time.monotonic()

    def refused(node):
        sent_at, status = time.monotonic(), node.get("/v1/accounts", headers=key).status_code
        if status == 200 and sent_at > revoked_at + 5:
            pytest.fail("The key outlived its revocation.")
        return status == 401

    eventually(lambda: all(map(refused, nodes)))
    [listed] = json.loads(nodes[0].run("keys", "list", "--json").stdout)["keys"]
    assert (listed["name"], listed["scopes"]) == ("reports", ["read"]) and listed["revoked_at"]
    again = nodes[0].run("keys", "create", "reports", "--scope=all")
    assert again.returncode == 1 and "is taken" in again.stderr


def test_keys_are_stored_hashed(api, switch):
    secret = switch["Authorization"].removeprefix("Bearer holds_")
    [(stored,)] = sql(api.database, "SELECT k::text FROM api_key k WHERE name = 'switch'")
    assert secret not in stored


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer holds_" + "0" * 64, "Basic YTpi", "Bearer x"])
def test_a_wrong_key_is_refused(api, header):
    for response in (
        api.get("/v1/accounts", headers={"Authorization": header}),
        api.post("/v1/holds", headers={"Authorization": header}),
    ):
        expect(response, 401, code="unauthorized")
