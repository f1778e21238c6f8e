"""Accounts, cards and merchants: creating, reading, changing, freezing and closing them."""

import pytest

from tests.support import expect, fresh, refused


@pytest.fixture(params=["accounts", "cards", "merchants"])
def profile(request, api):
    """A collection, the name of its id, a body that creates one, and a change to it."""
    return {
        "accounts": ("/v1/accounts", "id", {"id": fresh(), "currency": "EUR"}, {"credit_limit": 5}),
        "cards": ("/v1/cards", "token", {"token": fresh(), "account": api.account()}, {"status": "blocked"}),
        "merchants": ("/v1/merchants", "id", {"id": fresh(), "currency": "EUR"}, {"name": "Café Ünï"}),
    }[request.param]


def test_creating_again_changes_nothing(api, profile):
    collection, id, body, change = profile
    created = expect(api.post(collection, json=body), 201, **body)
    assert expect(api.post(collection, json=body), 201) == created
    refused(api.post(collection, json=body | change), 409, "already_exists")
    assert expect(api.get(f"{collection}/{body[id]}"), 200) == created
    assert api.all(collection, limit=1000).count(created) == 1
    assert len(api.all(f"{collection}/{body[id]}/history")) == 1


def test_a_patch_changes_what_it_names_and_is_kept_in_the_history(api, profile):
    collection, id, body, change = profile
    path = f"{collection}/{body[id]}"
    refused(api.get(path), 404, "not_found")
    refused(api.patch(path, json=change), 404, "not_found")
    created = expect(api.post(collection, json=body), 201)
    for _ in range(2):
        assert expect(api.patch(path, json=change), 200) == created | change
    refused(api.patch(path, json={id: fresh()}), 400, "invalid_request", id)
    refused(api.patch(path, json={"currency": "USD"}), 400, "invalid_request", "currency")
    assert expect(api.get(path), 200) == created | change
    assert [row["profile"] for row in api.all(f"{path}/history", limit=1)] == [created, created | change]


def test_defaults_and_letter_case(api):
    body = {"id": fresh(), "currency": "jPy"}
    expect(api.post("/v1/accounts", json=body), 201, currency="JPY", credit_limit=0, status="active")
    expect(api.post("/v1/merchants", json=body), 201, fee_bps=0, fee_fixed=0, delay_days=0, minimum_payout=1)


def test_a_patch_merges_metadata(api):
    path = "/v1/accounts/" + api.account(metadata={"keep": 1, "drop": 2, "deep": {"a": 1}})
    patch = {"metadata": {"drop": None, "deep": {"b": 2}}}
    expect(api.patch(path, json=patch), 200, metadata={"keep": 1, "deep": {"a": 1, "b": 2}})
    expect(api.patch(path, json={"metadata": {"keep": True}}), 200)
    assert expect(api.get(path), 200)["metadata"]["keep"] is True
    expect(api.patch(path, json={"metadata": None}), 200, metadata=None)


@pytest.mark.parametrize("prefix", ["bank:", "merchant:", "processor:", "system:"])
def test_reserved_prefixes_are_refused(api, prefix):
    refused(api.do("/v1/accounts", id=prefix + fresh(), currency="USD"), 400, "invalid_request", "id")


def test_a_merchant_is_not_a_customer(api):
    name = f"merchant:{api.merchant()}"
    refused(api.get(f"/v1/accounts/{name}"), 404, "not_found")
    refused(api.patch(f"/v1/accounts/{name}", json={"credit_limit": 1}), 404, "not_found")
    refused(api.authorize(name, 1), 400, "invalid_request", "account")
    refused(api.do("/v1/cards", token=fresh(), account=name), 400, "invalid_request", "account")


def test_the_longest_ids_work_everywhere(api):
    id = fresh("A.b:-").ljust(128, "z")
    a, m = api.account(10, id=id), api.merchant(id=id)
    hold = api.hold(None, 10, id=id, card=api.card(a, token=id), merchant={"id": m})
    expect(api.do(f"{hold}/capture"), 201)
    expect(api.do("/v1/transfers", source=f"merchant:{m}", destination=a, amount=3, currency="USD"), 201)
    assert (api.balance(a), api.payable(m)) == ((3, 0), 7)


def test_freezing_refuses_every_unforced_debit_but_a_capture(api):
    a, b, euros = api.account(1000), api.account(10), api.account(currency="EUR")
    hold, money = api.hold(a, 100), {"amount": 1, "currency": "USD"}
    expect(api.patch(f"/v1/accounts/{a}", json={"status": "frozen"}), 200)
    deposit = expect(api.do("/v1/deposits", account=a, **money), 201)
    legs = [money | {"account": a, "amount": -1}, money | {"account": b}]
    debits = {
        "/v1/holds": {"account": a, **money},
        f"{hold}/increment": {"amount": 1},
        f"{hold}/adjust": {"total": 102},
        "/v1/withdrawals": {"account": a, **money},
        "/v1/transfers": {"source": a, "destination": b, **money},
        "/v1/exchanges": {"source": a, "destination": euros, "amount": 1, "rate": "1"},
        "/v1/transactions": {"entries": legs},
        f"/v1/transactions/{deposit['id']}/reverse": {},
    }
    for path, body in debits.items():
        refused(api.do(path, **body), 402, "account_frozen")
        expect(api.do(path, **body, force=True), 201)
    assert [row["reason"] for row in api.all("/v1/exceptions", account=a)] == ["account_frozen"] * len(debits)
    expect(api.do(f"{hold}/adjust", total=90), 201)
    expect(api.do(f"{hold}/capture"), 201, captured=90)
    expect(api.patch(f"/v1/accounts/{a}", json={"status": "active"}), 200)
    api.hold(a, 1)
    assert api.balance(a) == (906, 2)


def test_an_account_closes_only_when_it_is_empty_and_then_takes_only_forced_commands(api):
    a = api.account(1000, credit_limit=400)
    hold, close = api.hold(a, 400), {"json": {"status": "closed"}, "url": f"/v1/accounts/{a}"}
    for amount in (600, 400):  # First nothing is available, and then nothing is posted.
        expect(api.do("/v1/withdrawals", account=a, amount=amount, currency="USD"), 201)
        refused(api.patch(**close), 409, "account_in_use")
    expect(api.do(f"{hold}/capture"), 201)
    refused(api.patch(**close), 409, "account_in_use")
    expect(api.do("/v1/deposits", account=a, amount=400, currency="USD"), 201)
    expect(api.patch(**close), 200, status="closed")
    refused(api.authorize(a, 0), 402, "account_closed")
    refused(api.do("/v1/deposits", account=a, amount=1, currency="USD"), 402, "account_closed")
    refused(api.do(f"{hold}/refund"), 402, "account_closed")
    expect(api.do(f"{hold}/refund", amount=400, force=True), 201)
    assert api.balance(a) == (400, 0)


def test_a_hold_stays_on_its_account_when_the_card_moves(api):
    a, b = api.account(100), api.account(100)
    card = api.card(a)
    hold = api.hold(None, 30, card=card)
    refused(api.patch(f"/v1/cards/{card}", json={"account": fresh()}), 404, "not_found")
    expect(api.patch(f"/v1/cards/{card}", json={"account": b}), 200)
    expect(api.do(f"{hold}/capture", amount=40, card=card, currency="USD", force=True), 201, account=a)
    expect(api.authorize(None, 5, card=card), 201, account=b, card=card)
    assert (api.balance(a), api.balance(b)) == ((60, 0), (100, 5))
    assert [[row["token"] for row in api.all("/v1/cards", account=each)] for each in (a, b)] == [[], [card]]


def test_a_blocked_card_takes_no_more_but_its_holds_clear(api):
    card = api.card(api.account(100))
    hold = api.hold(None, 30, card=card)
    expect(api.patch(f"/v1/cards/{card}", json={"status": "blocked"}), 200)
    refused(api.authorize(None, 0, card=card), 402, "card_blocked")
    refused(api.do(f"{hold}/increment", amount=1), 402, "card_blocked")
    refused(api.do(f"{hold}/adjust", total=31), 402, "card_blocked")
    expect(api.do(f"{hold}/capture"), 201, captured=30)


def test_a_replacement_inherits_controls_and_does_not_block_the_old_card(api):
    a = api.account()
    lost = api.card(a, controls={"daily": 500})
    refused(api.do("/v1/cards", token=fresh(), account=a, replaces=fresh()), 404, "not_found")
    expect(api.get(f"/v1/cards/{api.card(a, replaces=lost)}"), 200, controls={"daily": 500}, replaces=lost)
    expect(api.get(f"/v1/cards/{lost}"), 200, status="active")
