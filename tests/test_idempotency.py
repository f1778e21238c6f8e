"""Idempotency keys, on single requests and in batches."""

import json

import pytest

from tests.support import at_once, expect, fresh, from_now, refused

ROUTES = [
    *("holds", "increment", "adjust", "capture", "void", "refund", "chargeback", "chargeback-reversal"),
    *("deposits", "withdrawals", "transfers", "exchanges", "transactions", "reverse"),
]


def writes(api, a):
    """A request that would succeed, for each route that moves money."""
    b, euros, dispute = api.account(), api.account(currency="EUR"), fresh()
    hold, money = api.hold(a, 500), {"amount": 100, "currency": "USD"}
    expect(api.do(f"{hold}/capture", amount=300, final=False), 201)
    expect(api.do(f"{hold}/chargeback", amount=100, dispute=dispute), 201)
    deposit = expect(api.do("/v1/deposits", account=a, **money), 201)["id"]
    legs = [money | {"account": a, "amount": -100}, money | {"account": b}]
    return {
        "holds": ("/v1/holds", {"account": a, "capture": True, "merchant": {"id": fresh()}, **money}),
        "increment": (f"{hold}/increment", {"amount": 100}),
        "adjust": (f"{hold}/adjust", {"total": 600}),
        "capture": (f"{hold}/capture", {"amount": 100, "final": False}),
        "void": (f"{hold}/void", {"amount": 100}),
        "refund": (f"{hold}/refund", {"amount": 100}),
        "chargeback": (f"{hold}/chargeback", {"amount": 100, "dispute": fresh()}),
        "chargeback-reversal": (f"{hold}/chargeback-reversal", {"amount": 100, "dispute": dispute}),
        "deposits": ("/v1/deposits", {"account": a, **money}),
        "withdrawals": ("/v1/withdrawals", {"account": a, **money}),
        "transfers": ("/v1/transfers", {"source": a, "destination": b, **money}),
        "exchanges": ("/v1/exchanges", {"source": a, "destination": euros, "amount": 100, "rate": "0.90"}),
        "transactions": ("/v1/transactions", {"entries": legs}),
        "reverse": (f"/v1/transactions/{deposit}/reverse", {}),
    }, hold


def assert_replay(again, first):
    assert (again.status_code, again.content) == (first.status_code, first.content)
    assert again.headers["content-type"] == first.headers["content-type"]
    assert again.headers["Idempotent-Replayed"] == "true" and "Idempotent-Replayed" not in first.headers


@pytest.mark.parametrize("route", ROUTES)
def test_a_replay_has_the_same_bytes_whatever_has_happened_since(api, route):
    a, key = api.account(1000), fresh().ljust(255, "k")
    requests, hold = writes(api, a)
    path, body = requests[route]
    body |= {"metadata": {"z": 1.0, "a": ["é\0", 1e30]}, "occurred_at": "2024-06-01T01:02:03.1234567+05:30"}
    for headers in ({}, {"Idempotency-Key": ""}, {"Idempotency-Key": key + "k"}):
        refused(api.post(path, json=body, headers=headers), 400, "invalid_request", "Idempotency-Key")
    first = api.do(path, key, **body)
    expect(first, 201)
    expect(api.do(f"{hold}/capture", amount=9000, force=True, merchant={"id": api.merchant()}), 201)
    expect(api.patch(f"/v1/accounts/{a}", json={"status": "frozen"}), 200)
    balance = api.balance(a)
    respaced = json.dumps(body, indent=3, sort_keys=True)
    assert_replay(api.post(path, content=respaced, headers={"Idempotency-Key": key}), first)
    refused(api.do(path, key, **body, external_ref="another"), 422, "idempotency_conflict")
    assert api.balance(a) == balance


def test_declines_and_conflicts_are_kept(api):
    a, id = api.account(100), fresh()
    hold, closed = api.hold(a, 50), api.hold(a, 10, capture=True)
    requests = [
        (402, "/v1/holds", {"id": id, "account": a, "amount": 350, "currency": "USD"}),
        (402, f"{hold}/increment", {"amount": 350}),
        (402, f"{hold}/adjust", {"total": 350}),
        (402, "/v1/withdrawals", {"account": a, "amount": 350, "currency": "USD"}),
        (409, f"{hold}/capture", {"amount": 60}),
        (409, f"{hold}/refund", {"amount": 1}),
        (409, f"{closed}/void", {}),
        (409, "/v1/deposits", {"account": a, "amount": 1, "currency": "EUR"}),
    ]
    key = fresh()  # Each operation has keys of its own.
    firsts = [api.do(path, key, **body) for _, path, body in requests]
    assert [first.status_code for first in firsts] == [status for status, *_ in requests]
    expect(api.do("/v1/deposits", account=a, amount=5000, currency="USD"), 201)
    expect(api.authorize(a, 350, id=id, force=True), 201)
    expect(api.do(f"{hold}/increment", amount=350), 201)
    expect(api.do(f"{hold}/capture", amount=5, final=False), 201)
    for first, (_, path, body) in zip(firsts, requests, strict=True):
        assert_replay(api.do(path, key, **body), first)
    assert api.balance(a) == (5085, 745)


def test_an_approval_replays_after_its_hold_has_expired(api):
    a, key, id = api.account(10), fresh(), fresh()
    first = api.authorize(a, 50, key=key, id=id, allow_partial=True)
    expect(first, 201, status="open", held=10)
    expect(api.authorize(a, 10, id=id, force=True, expires_at=from_now(seconds=-1)), 201, status="expired")
    assert_replay(api.authorize(a, 50, key=key, id=id, allow_partial=True), first)


def test_400_401_and_404_do_not_use_the_key_up(api):
    id, key = fresh(), fresh()
    body = {"account": id, "amount": 5, "currency": "USD"}
    expect(api.do("/v1/deposits", key, **body | {"amount": 0}), 400)
    expect(api.post("/v1/deposits", json=body, headers={"Idempotency-Key": key, "Authorization": ""}), 401)
    expect(api.do("/v1/deposits", key, **body), 404)
    api.account(id=id)
    assert "Idempotent-Replayed" not in api.do("/v1/deposits", key, **body).headers
    assert api.balance(id) == (5, 0)


def test_equal_bodies_under_two_keys_are_two_payments_and_a_key_is_for_one_hold(api):
    a, key = api.account(1000), fresh()
    first, second = api.hold(a, 350, key=key), api.hold(a, 350)
    expect(api.do(f"{first}/capture", key), 201)
    refused(api.do(f"{second}/capture", key), 422, "idempotency_conflict")
    assert api.balance(a) == (650, 350)


def test_duplicates_that_race_get_one_answer_and_harm_no_others(api):
    a, key = api.account(1000), fresh()
    answers = at_once(*[lambda: api.authorize(a, 7, key=key), lambda: api.authorize(a, 1)] * 50)
    assert {answer.status_code for answer in answers} == {201}
    assert len({answer.content for answer in answers[::2]}) == 1
    assert sum("Idempotent-Replayed" in answer.headers for answer in answers) == 49
    assert api.balance(a) == (1000, 57)


def test_each_command_of_a_batch_stands_alone_and_sees_those_before_it(api):
    a, b, card, hold, key = (fresh() for _ in range(5))
    money = {"amount": 100, "currency": "USD"}
    steps = [
        (404, {"op": "deposit", "account": a, **money}),
        (201, {"op": "create_account", "id": a, "currency": "USD", "key": None}),
        (201, {"op": "create_account", "id": b, "currency": "USD"}),
        (201, {"op": "create_card", "token": card, "account": a, "key": None}),
        (402, {"op": "authorize", "card": card, **money}),
        (201, {"op": "deposit", "account": a, "key": key, **money}),
        (201, {"op": "deposit", "account": a, "key": key, **money}),
        (422, {"op": "deposit", "account": b, "key": key, **money}),
        (400, {"op": "deposit", "account": a, "key": None, **money}),
        (400, {"op": "mint"}),
        (201, {"op": "authorize", "id": hold, "card": card, **money}),
        (400, {"op": "capture", "hold": hold, "fnal": False}),
        (400, {"op": "capture"}),
        (201, {"op": "capture", "hold": hold, "amount": 70}),
        (409, {"op": "void", "hold": hold}),
        (201, {"op": "chargeback", "hold": hold, "dispute": key, "amount": 9}),
        (201, {"op": "chargeback-reversal", "hold": hold, "dispute": key, "amount": 9}),
        (201, {"op": "transfer", "source": a, "destination": b, "amount": 30, "currency": "USD"}),
        (201, {"op": "withdraw", "account": b, "amount": 10, "currency": "USD"}),
    ]
    results = api.batch(*(command for _, command in steps))
    assert [result["status"] for result in results] == [status for status, _ in steps]
    assert results[5] == results[6]
    assert (api.balance(a), api.balance(b)) == ((0, 0), (20, 0))


def test_a_batch_shares_its_keys_with_single_requests(api):
    a, key = api.account(100), fresh()
    body = {"account": a, "amount": 40, "currency": "USD"}
    hold = expect(api.do("/v1/holds", key, **body), 201)
    replay, capture = api.batch(
        {"op": "authorize", "key": key, **body}, {"op": "capture", "key": key, "hold": hold["id"]}
    )
    assert replay == {"status": 201, "body": hold}
    assert expect(api.do(f"/v1/holds/{hold['id']}/capture", key), 201) == capture["body"]
    assert api.balance(a) == (60, 0)


def test_a_batch_takes_ten_thousand_commands_in_order_and_no_more(serve):
    api = serve()
    a = api.account(9_999)
    commands = [
        {"op": "authorize", "account": a, "amount": 1, "currency": "USD", "key": str(n)}
        for n in range(10_001)
    ]
    refused(api.post("/v1/batch", json={"commands": commands}), 400, "invalid_request", "commands")
    assert api.batch() == []
    assert [result["status"] for result in api.batch(*commands[1:])] == [201] * 9_999 + [402]
    assert api.balance(a) == (9_999, 9_999)
