"""Moving money between accounts, and reading it back on both clocks."""

from datetime import datetime

import pytest

from tests.support import expect, fresh, from_now, refused

AMOUNT_MAX, BALANCE_MAX = 10**15, 2**53 - 1


def legs(transaction):
    return [(entry["account"], entry["amount"]) for entry in transaction["entries"]]


def journal(*entries, currency="USD"):
    return [{"account": account, "amount": amount, "currency": currency} for account, amount in entries]


def test_a_deposit_answers_with_its_transaction_which_can_be_found_again(api):
    a, uetr = api.account(), "eb6305c9-1f7f-49de-aed0-16487c27b42d"
    details = {"external_ref": fresh("é&= "), "end_to_end_id": fresh(), "uetr": uetr}
    metadata = {"note": "<b>\0\"'🙂", "big": 2**70, "nested": [1.5, None, {}]}
    body = {"account": a, "amount": 5, "currency": "usd", "occurred_at": "2024-06-01T02:00:00+02:00"}
    response = api.do("/v1/deposits", **body, **details, metadata=metadata)
    deposit = expect(response, 201, type="deposit", reverses=None, metadata=metadata, **details)
    assert deposit["occurred_at"] == "2024-06-01T00:00:00Z" and deposit["actor"]
    assert deposit["entries"] == [
        {"account": "system:funding:USD", "balance": "available", "amount": -5, "currency": "USD"},
        {"account": a, "balance": "available", "amount": 5, "currency": "USD"},
    ]
    assert expect(api.get(f"/v1/transactions/{deposit['id']}"), 200) == deposit
    for name, value in details.items():
        assert deposit in api.all("/v1/transactions", **{name: value})
    assert api.all("/v1/transactions", external_ref=fresh()) == []


def test_debits_are_checked_against_what_is_not_held_unless_forced(api):
    a, b = api.account(100, credit_limit=5), api.account()
    api.hold(a, 60)
    transfer = {"source": a, "destination": b, "currency": "USD"}
    refused(api.do("/v1/transfers", **transfer, amount=46), 402, "insufficient_funds")
    assert legs(expect(api.do("/v1/transfers", **transfer, amount=45), 201)) == [(a, -45), (b, 45)]
    withdrawal = {"account": a, "amount": 1, "currency": "USD", "counter_account": "system:fees:USD"}
    refused(api.do("/v1/withdrawals", **withdrawal), 402, "insufficient_funds")
    forced = expect(api.do("/v1/withdrawals", **withdrawal, force=True), 201, type="withdrawal")
    assert legs(forced) == [(a, -1), ("system:fees:USD", 1)]
    assert [row["transaction"] for row in api.all("/v1/exceptions", account=a)] == [forced["id"]]
    assert (api.balance(a), api.balance(b)) == ((54, 60), (45, 0))


def test_accounts_must_exist_differ_and_share_the_currency(api):
    a, euros = api.account(100), api.account(currency="EUR")
    for destination, status, code in [
        (a, 400, "invalid_request"),
        (fresh(), 404, "not_found"),
        (f"bank:{fresh()}", 404, "not_found"),
        (euros, 409, "currency_mismatch"),
        ("system:fees:EUR", 409, "currency_mismatch"),
        ("system:suspense:USD", 400, "invalid_request"),
        ("system:fees:ZZZ", 400, "invalid_request"),
    ]:
        body = {"source": a, "destination": destination, "amount": 1, "currency": "USD", "force": True}
        refused(api.do("/v1/transfers", **body), status, code)
    assert api.balance(a) == (100, 0)


def test_a_journal_is_all_or_nothing_and_checks_each_customers_net_change(api):
    a, b, m = api.account(100), api.account(), api.merchant()
    refused(
        api.do("/v1/transactions", entries=journal((a, -60), (a, -41), (b, 101))), 402, "insufficient_funds"
    )
    refused(api.do("/v1/transactions", entries=journal((a, -1), (b, 2))), 400, "invalid_request", "entries")
    mixed = journal((a, -1)) + journal(("system:fx:EUR", 1), currency="EUR")
    refused(api.do("/v1/transactions", entries=mixed), 400, "invalid_request", "entries")
    held = [leg | {"balance": "held"} for leg in journal((a, -1), (b, 1))]
    refused(api.do("/v1/transactions", entries=held), 400, "invalid_request", "balance")
    split = [(a, -250), (f"merchant:{m}", 125), (b, 112), ("processor:stripe:USD", -137), (a, 150)]
    assert legs(expect(api.do("/v1/transactions", entries=journal(*split)), 201)) == split
    assert (api.balance(a), api.balance(b), api.payable(m)) == ((0, 0), (112, 0), 125)


def test_a_journal_of_a_thousand_legs(api):
    a = api.account()
    entries = journal(*[(a, 1)] * 999, ("system:losses:USD", -999))
    expect(api.do("/v1/transactions", entries=entries), 201)
    refused(api.do("/v1/transactions", entries=entries * 2), 400, "invalid_request", "entries")
    assert api.balance(a) == (999, 0)


@pytest.mark.parametrize(
    ("source", "amount", "rate", "destination", "bought"),
    [
        ("USD", 25, "0.1", "EUR", 2),
        ("USD", 35, "0.1", "EUR", 4),
        ("USD", 1000, "157.25", "JPY", 1572),
        ("JPY", 80, "0.0019", "KWD", 152),
        ("KWD", 1234, "450", "ISK", 555),
        ("USD", AMOUNT_MAX - 1, "0.999999999999999", "EUR", AMOUNT_MAX - 2),
    ],
)
def test_an_exchange_rounds_half_to_even_in_each_currencys_units(
    api, source, amount, rate, destination, bought
):
    a, b = api.account(amount, source), api.account(currency=destination)
    sale = expect(api.do("/v1/exchanges", source=a, destination=b, amount=amount, rate=rate), 201, rate=rate)
    assert legs(sale) == [(a, -amount), (f"system:fx:{source}", amount)]
    assert legs(sale["linked"]) == [(f"system:fx:{destination}", -bought), (b, bought)]
    assert (api.balance(a), api.balance(b)) == ((0, 0), (bought, 0))


def test_an_exchange_and_its_reversal_are_all_or_none(api):
    a, b = api.account(100), api.account(currency="EUR")
    body = {"source": a, "destination": b, "amount": 100, "rate": "0.9"}
    refused(api.do("/v1/exchanges", **body | {"amount": 101}), 402, "insufficient_funds")
    refused(api.do("/v1/exchanges", **body | {"rate": "0.001"}), 400, "invalid_request", "rate")
    refused(api.do("/v1/exchanges", **body | {"destination": api.account()}), 409, "currency_mismatch")
    sale = expect(api.do("/v1/exchanges", **body), 201)
    first, second = (f"/v1/transactions/{half['id']}/reverse" for half in (sale, sale["linked"]))
    hold = api.hold(b, 1, currency="EUR")
    refused(api.do(first), 402, "insufficient_funds")
    assert (api.balance(a), api.balance(b)) == ((0, 0), (90, 1))
    expect(api.do(f"{hold}/void"), 201)
    assert expect(api.do(second), 201, reverses=sale["linked"]["id"])["linked"]["reverses"] == sale["id"]
    refused(api.do(first, force=True), 409, "already_reversed")
    assert (api.balance(a), api.balance(b)) == ((100, 0), (0, 0))


def test_a_reversal_is_the_negation_once_only(api):
    a = api.account()
    id = expect(api.do("/v1/deposits", account=a, amount=7, currency="USD"), 201)["id"]
    reversal = expect(api.post(f"/v1/transactions/{id}/reverse", headers={"Idempotency-Key": fresh()}), 201)
    assert (reversal["reverses"], legs(reversal)) == (id, [("system:funding:USD", 7), (a, -7)])
    refused(api.do(f"/v1/transactions/{id}/reverse", force=True), 409, "already_reversed")
    for unknown in ("1", "x", "9" * 30):
        refused(api.do(f"/v1/transactions/{unknown}/reverse"), 404, "not_found")


@pytest.mark.parametrize("capture", [False, True])
def test_what_a_hold_posted_is_not_reversible(api, capture):
    id = expect(api.authorize(api.account(9), 9, capture=capture), 201)["transaction"]
    refused(api.do(f"/v1/transactions/{id}/reverse", force=True), 409, "not_reversible")


@pytest.mark.parametrize(("path", "sign"), [("/v1/deposits", 1), ("/v1/withdrawals", -1)])
def test_a_balance_is_exact_up_to_its_limit(api, path, sign):
    body = {"account": api.account(currency="CHF"), "currency": "CHF", "force": True}
    for amount in [AMOUNT_MAX] * 9 + [BALANCE_MAX - 9 * AMOUNT_MAX]:
        expect(api.do(path, **body, amount=amount), 201)
    refused(api.do(path, **body, amount=1), 409, "balance_too_large")
    action = "refund" if sign > 0 else "capture"
    refused(api.do(f"/v1/holds/{fresh()}/{action}", **body, amount=1), 409, "balance_too_large")
    assert api.balance(body["account"]) == (sign * BALANCE_MAX, 0)


def test_a_backdated_entry_changes_the_past_only_as_known_now(api):
    a, day = api.account(), "2024-03-0{}T12:00:00Z".format
    recorded = [
        expect(api.do(path, account=a, amount=amount, currency="USD", occurred_at=day(n)), 201)["recorded_at"]
        for path, amount, n in [
            ("/v1/deposits", 1000, 1),
            ("/v1/withdrawals", 200, 3),
            ("/v1/withdrawals", 300, 2),
        ]
    ]
    assert recorded == sorted(recorded, key=datetime.fromisoformat)
    assert [api.balance(a, at=day(n))[0] for n in (1, 2, 3)] == [1000, 700, 500]
    assert [api.balance(a, at=day(n), known_at=recorded[1])[0] for n in (1, 2, 3)] == [1000, 1000, 800]
    assert [api.balance(a, known_at=time)[0] for time in (day(4), *recorded)] == [0, 1000, 800, 500]
    assert api.balance(a, at="2024-03-01T12:59:59+01:00") == (0, 0)


def test_holds_merchants_and_the_trial_balance_follow_both_clocks(api):
    a, m = api.account(currency="NZD", credit_limit=100), api.merchant("NZD")
    authorized, captured = from_now(days=-3), from_now(days=-1)
    hold = api.hold(a, 80, currency="NZD", merchant={"id": m}, occurred_at=authorized)
    known = expect(api.get(hold), 200)["created_at"]
    expect(api.do(f"{hold}/capture", amount=50, occurred_at=captured), 201)
    for clocks, balance, payable in [
        ({"at": authorized}, (0, 80), 0),
        ({"at": captured}, (-50, 0), 50),
        ({"at": captured, "known_at": known}, (0, 80), 0),
        ({}, (-50, 0), 50),
    ]:
        assert (api.balance(a, **clocks), api.payable(m, **clocks)) == (balance, payable)
        trial = expect(api.get("/v1/trial-balance", params=clocks), 200, balanced=True)
        rows = {row["account"]: row for row in trial["accounts"] if row["currency"] == "NZD"}
        assert (rows["customers"]["posted"], rows["customers"]["held"]) == balance
        assert rows.get("merchants", {"posted": 0})["posted"] == payable
        assert set(trial["totals"].values()) == {0}
