"""Top-ups from Paystack and Stripe Payments."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest

from tests.deliveries import parked, stripe_event, to_paystack, to_stripe
from tests.support import SAMPLES, eventually, expect, fresh, needs_samples


def paystack(event, **data):
    return {"event": event, "data": {"domain": "test", "currency": "NGN"} | data}


def charge(reference, account, amount=10_000, **data):
    payer = {"customer": {"email": "payer@example.com"}, "authorization": {"authorization_code": "AUTH_x"}}
    metadata = {"holds_account": account, "note": "payer@example.com"}
    return paystack(
        "charge.success", **{"reference": reference, "amount": amount, "metadata": metadata} | payer | data
    )


def refund(reference, amount, event="refund.processed"):
    return paystack(event, transaction_reference=reference, refund_reference=fresh(), amount=str(amount))


def dispute(reference, amount, resolution, event="charge.dispute.resolve"):
    transaction = {"reference": reference, "amount": 10_000}
    return paystack(event, id=7, transaction=transaction, refund_amount=amount, resolution=resolution)


def succeeded(id, account, amount=10_000, currency="usd"):
    metadata = {} if account is None else {"holds_account": account}
    subject = {
        "id": id,
        "amount": 99_999,
        "amount_received": amount,
        "currency": currency,
        "metadata": metadata,
    }
    return stripe_event("payment_intent.succeeded", **subject)


def about(id, type, /, **subject):
    return stripe_event(type, **{"id": fresh("x"), "payment_intent": id, "currency": "usd"} | subject)


def test_a_charge_is_credited_once_and_its_fee_is_ours(api):
    account, reference = api.account(currency="NGN"), fresh()
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda _: to_paystack(api, charge(reference, account, fees=150)), range(16)))
    (transaction,) = api.all("/v1/transactions", external_ref=reference)
    entries = {entry["account"]: entry["amount"] for entry in transaction["entries"]}
    assert entries == {account: 10_000, "processor:paystack:NGN": -9850, "system:fees:NGN": -150}
    expect(api.do(f"/v1/transactions/{transaction['id']}/reverse"), 409, code="not_reversible")

    to_paystack(api, charge(reference, api.account(currency="NGN")))
    to_paystack(api, charge(reference, account, 20_000))
    assert [item["reason"] for item in parked(api, reference)] == ["changed"]
    assert len(api.all("/v1/transactions", external_ref=reference)) == 1


def test_paystack_refunds_and_disputes_in_any_order(api):
    accounts = []
    for order in permutations(range(3)):
        account, reference = api.account(currency="NGN"), fresh()
        events = (
            charge(reference, account),
            refund(reference, 3000),
            dispute(reference, 500, "merchant-accepted"),
        )
        for index in order * 2:
            to_paystack(api, events[index])
        accounts.append(account)
    eventually(lambda: {api.balance(account) for account in accounts} == {(6500, 0)})


def test_events_that_take_no_money_move_none(api):
    account, reference = api.account(currency="NGN"), fresh()
    to_paystack(api, charge(reference, account))
    to_paystack(api, refund(reference, 100, "refund.pending"))
    to_paystack(api, dispute(reference, 100, None, "charge.dispute.create"))
    to_paystack(api, dispute(reference, 100, "declined"))
    assert api.balance(account) == (10_000, 0)
    assert not parked(api, reference)


def test_money_that_was_spent_is_taken_back_but_never_more_than_was_paid(api):
    account, reference = api.account(currency="NGN"), fresh()
    to_paystack(api, charge(reference, account))
    api.do("/v1/withdrawals", account=account, amount=9000, currency="NGN")
    to_paystack(api, refund(reference, 10_000))
    to_paystack(api, dispute(reference, 10_000, "auto-accepted"))
    assert api.balance(account) == (-9000, 0)
    assert [each["reason"] for each in api.all("/v1/exceptions", account=account)] == ["insufficient_funds"]


@pytest.mark.parametrize("metadata", [0, "", None, "{", [], {"holds_account": {}}, {"holds_account": "a\0"}])
def test_a_payment_with_no_account_waits_to_be_assigned(api, metadata):
    account, reference = api.account(currency="NGN"), fresh()
    to_paystack(api, charge(reference, None, metadata=metadata))
    (item,) = parked(api, reference)
    assert item["reason"] == "unknown_account"
    assert "example.com" not in json.dumps(item) and "AUTH_" not in json.dumps(item)
    expect(
        api.post(f"/v1/inbox/{item['id']}/assign", json={"card": api.card(account)}), 409, code="not_linkable"
    )
    expect(api.post(f"/v1/inbox/{item['id']}/assign", json={"account": account}), 200, status="applied")
    to_paystack(api, charge(reference, None, metadata=metadata))
    to_paystack(api, refund(reference, 1))
    assert api.balance(account) == (9999, 0)


def test_a_payment_is_credited_when_its_account_appears(api):
    account = fresh("account")
    to_paystack(api, charge(fresh(), None, metadata=json.dumps({"holds_account": account})))
    api.account(currency="NGN", id=account)
    eventually(lambda: api.balance(account) == (10_000, 0))


def test_a_payment_that_does_not_fit_moves_nothing(api):
    account = api.account(currency="NGN")
    for reason, event in {
        "currency_mismatch": charge(fresh(), account, currency="GHS"),
        "unknown_currency": charge(fresh(), account, currency="QQQ"),
        "wrong_mode": charge(fresh(), account, domain="live"),
        "invalid_request": charge(fresh(), "system:fees:NGN"),
    }.items():
        to_paystack(api, event)
        assert [item["reason"] for item in parked(api, event["data"]["reference"])] == [reason]
    to_paystack(api, charge(fresh(), account), secret="another", status=401)
    to_paystack(api, charge(fresh(), account), endpoint="authorize", status=404)
    for amount in (-1, 1.5, True, "1e3", 10**16):
        to_paystack(api, charge(fresh(), account, amount), status=400)
    assert api.balance(account) == (0, 0)


def test_each_processor_has_its_own_decimals(api):
    francs, kronur, yen = (api.account(currency=each) for each in ("XOF", "ISK", "JPY"))
    to_paystack(api, charge(fresh(), francs, 50_000, currency="XOF"))
    to_stripe(api, succeeded(fresh("pi"), kronur, 50_000, "isk"))
    to_stripe(api, succeeded(fresh("pi"), yen, 500, "jpy"))
    assert {api.balance(account) for account in (francs, kronur, yen)} == {(500, 0)}


@pytest.mark.parametrize("seed", range(12))
def test_stripe_payments_in_any_order(api, seed):
    account, id = api.account(), fresh("pi")
    events = 2 * [
        succeeded(id, account),
        about(id, "charge.succeeded", amount=10_000, metadata={"holds_account": account}),
        about(id, "charge.refunded", amount_refunded=1000),
        about(id, "charge.refunded", amount_refunded=2500),
        about(id, "charge.dispute.funds_withdrawn", id="dp_won", amount=4000),
        about(id, "charge.dispute.funds_reinstated", id="dp_won", amount=4000),
        about(id, "charge.dispute.funds_withdrawn", id="dp_lost", amount=300),
    ]
    random.Random(seed).shuffle(events)
    with ThreadPoolExecutor(1 + seed % 3) as threads:
        list(threads.map(lambda event: to_stripe(api, event), events))
    assert api.balance(account) == (7200, 0)
    assert not parked(api, id)


def test_stripe_payments_that_are_not_top_ups_are_ignored(api):
    id = fresh("pi")
    to_stripe(api, succeeded(id, None))
    to_stripe(api, about(id, "charge.refunded", amount_refunded=1000))
    to_stripe(api, about(None, "charge.refunded", amount_refunded=1000))
    assert not parked(api, id) and not api.all("/v1/transactions", external_ref=id)
    to_stripe(api, succeeded(id, "not an id"))
    assert [item["reason"] for item in parked(api, id)] == ["unknown_account"]


def test_a_failed_refund_is_listed_and_not_credited(api):
    account, id = api.account(), fresh("pi")
    to_stripe(api, succeeded(id, account))
    to_stripe(api, about(id, "charge.refunded", amount_refunded=1000))
    for status in ("succeeded", "failed", "failed"):
        to_stripe(api, about(id, "charge.refund.updated", id="re_1", amount=1000, status=status))
    assert api.balance(account) == (9000, 0)
    assert [each["reason"] for each in api.all("/v1/exceptions", account=account)] == ["refund_failed"]


@needs_samples
def test_paystacks_published_examples(serve):
    api = serve(PROCESSOR_MODE="live")
    for name in ("charge-success-card", "charge-success-transfer", "refund-processed"):
        to_paystack(api, (SAMPLES / "paystack" / f"{name}.json").read_bytes())
    items = api.all("/v1/inbox")
    assert [item["reason"] for item in items] == ["unknown_account", "wrong_mode", "unknown_top_up"]
    account = api.account(currency="NGN")
    expect(api.post(f"/v1/inbox/{items[0]['id']}/assign", json={"account": account}), 200, status="applied")
    to_paystack(api, charge(items[2]["body"]["data"]["transaction_reference"], account, 6000, domain="live"))
    eventually(lambda: api.balance(account) == (11_000, 0))
