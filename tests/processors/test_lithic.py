import json

import pytest
from holds.processors.lithic import Lithic
from holds.settings import Settings

from tests.processors.support import CREDENTIALS, Holder
from tests.support import eventually, expect, fresh


@pytest.fixture
def holder(api):
    return Holder(api, "lithic")


def asa(holder, amount, status="AUTHORIZATION", *, partial=False, mcc="5411", **fields):
    return {
        "token": fresh("txn"),
        "status": status,
        "authorization_amount": amount,
        "card": {"token": holder.card},
        "merchant": {"mcc": mcc, "country": "USA"},
        "pos": {"terminal": {"partial_approval_capable": partial}},
    } | fields


def transaction(holder, history, status="PENDING", token=None, **fields):
    """`history` is like `AUTHORIZATION 1000, CLEARING 600 DECLINED`. All of it is in the same second."""
    token, events = token or f"txn_{holder.card}", []
    for place, text in enumerate(history.split(", ")):
        type, amount, result = (*text.split(), "APPROVED")[:3]
        events.append({"token": f"{token}_{place}", "type": type, "amount": int(amount), "result": result})
        events[-1]["created"] = "2024-06-01T10:00:00Z"
    body = {"token": token, "card_token": holder.card, "status": status, "events": events}
    return body | {"event_type": "card_transaction.updated"} | fields


@pytest.mark.parametrize(
    ("history", "status", "balances"),
    [
        ("AUTHORIZATION 1000, AUTHORIZATION_ADVICE 2000", "PENDING", (2000, 0)),
        ("AUTHORIZATION 1000, AUTHORIZATION_ADVICE 700, AUTHORIZATION_ADVICE 600", "PENDING", (600, 0)),
        ("AUTHORIZATION 1000, AUTHORIZATION_ADVICE 700, AUTHORIZATION_REVERSAL 200", "PENDING", (500, 0)),
        ("AUTHORIZATION 1000, AUTHORIZATION_ADVICE 2000 DECLINED", "PENDING", (1000, 0)),
        ("AUTHORIZATION 1000, AUTHORIZATION 300 INSUFFICIENT_FUNDS", "PENDING", (1000, 0)),
        ("AUTHORIZATION 1000, AUTHORIZATION_REVERSAL 900", "PENDING", (100, 0)),
        ("AUTHORIZATION 1000, AUTHORIZATION_REVERSAL -900", "PENDING", (100, 0)),
        ("AUTHORIZATION 1000, VOID -400", "PENDING", (600, 0)),
        ("AUTHORIZATION 1000, AUTHORIZATION_REVERSAL 1010", "VOIDED", (0, 0)),
        ("AUTHORIZATION 1000, AUTHORIZATION_REVERSAL 990", "VOIDED", (0, 0)),
        ("AUTHORIZATION 1000, CLEARING 600", "SETTLED", (400, -600)),
        ("AUTHORIZATION 1000, CLEARING 1000, RETURN -1100", "VOIDED", (0, 100)),
        ("AUTHORIZATION 1000, AUTHORIZATION_ADVICE 1000 DO_NOT_HONOR_ADVICE", "DECLINED", (0, 0)),
        ("AUTHORIZATION 1000 UNKNOWN_HOST_TIMEOUT, AUTHORIZATION_ADVICE 1000", "PENDING", (1000, 0)),
        ("AUTHORIZATION_ADVICE 1000", "APPROVED", (1000, 0)),
        ("FINANCIAL_AUTHORIZATION 2300", "SETTLED", (0, -2300)),
        ("FINANCIAL_AUTHORIZATION 2300 DECLINED", "DECLINED", (0, 0)),
        ("FINANCIAL_AUTHORIZATION 2300, CLEARING 2300 DECLINED", "DECLINED", (0, 0)),
        ("FINANCIAL_AUTHORIZATION 2300, RETURN -2300, CLEARING 2300 DECLINED", "DECLINED", (0, 0)),
        ("FINANCIAL_CREDIT_AUTHORIZATION -800", "SETTLED", (0, 800)),
        ("CREDIT_AUTHORIZATION -800, CREDIT_AUTHORIZATION_ADVICE -900", "PENDING", (0, 0)),
        ("CREDIT_AUTHORIZATION -800, AUTHORIZATION_EXPIRY 800", "EXPIRED", (0, 0)),
        ("AUTHORIZATION 1000, CREDIT_AUTHORIZATION -300, AUTHORIZATION_REVERSAL 300", "PENDING", (1000, 0)),
        ("RETURN_REVERSAL 500", "SETTLED", (0, -500)),
        ("CLEARING 1000, CORRECTION_CREDIT -70, CORRECTION_DEBIT 20", "SETTLED", (0, -950)),
        ("AUTHORIZATION 1000, CLEARING 600, CORRECTION_DEBIT 20", "SETTLED", (400, -620)),
        ("AUTHORIZATION_REVERSAL 500 ORIGINAL_NOT_FOUND", "DECLINED", (0, 0)),
        ("RETURN -500 ORIGINAL_NOT_FOUND", "DECLINED", (0, 0)),
    ],
)
def test_history(holder, history, status, balances):
    assert holder.tell(transaction(holder, history, status)) == balances
    if ", " in history:  # An earlier webhook comes late.
        assert holder.tell(transaction(holder, history.rpartition(", ")[0])) == balances
    assert not holder.parked()


def test_replies(api, holder):
    def reply(request):
        body = holder.ask(request)
        assert body.pop("token") == request["token"]
        return body

    assert reply(asa(holder, 4000.0)) == {"result": "APPROVED"}
    balance = {"amount": 10_000, "available": 6000}
    assert reply(asa(holder, 0, "BALANCE_INQUIRY")) == {"result": "APPROVED", "balance": balance}
    for refused in ({}, {"partial": True, "mcc": "6011"}, {"partial": True, "cash_amount": 2000}):
        assert reply(asa(holder, 7000, **refused)) == {"result": "INSUFFICIENT_FUNDS"}
    assert reply(asa(holder, -500)) == reply(asa(holder, 500, "NEW_KIND")) == {"result": "CARD_PAUSED"}
    in_part = reply(asa(holder, 7000, partial=True, acquirer_fee=250))
    assert in_part == {"result": "APPROVED", "approved_amount": 5750}
    holder.patch(status="frozen")
    assert reply(asa(holder, 0)) == {"result": "CARD_PAUSED"}
    assert reply(asa(holder, -900, "FINANCIAL_CREDIT_AUTHORIZATION")) == {"result": "APPROVED"}
    assert holder.balances == (10_000, 0)


def test_controls_and_a_closed_account_decline_in_lithics_words(api):
    holder = Holder(api, "lithic", controls={"per_transaction": 500, "blocked_mccs": ["7995"]})
    assert holder.ask(asa(holder, 600))["result"] == "VELOCITY_EXCEEDED"
    assert holder.ask(asa(holder, 100, mcc="7995"))["result"] == "UNAUTHORIZED_MERCHANT"
    closed = Holder(api, "lithic", funds=0)
    closed.patch(status="closed")
    assert closed.ask(asa(closed, -100, "CREDIT_AUTHORIZATION"))["result"] == "CARD_PAUSED"


def test_a_fuel_check_caps_the_pump_at_what_can_be_afforded(api, holder):
    request = asa(holder, 100, mcc="5542", partial=True)
    assert holder.ask(request)["approved_amount"] == 10_000
    amounts = {"hold": {"amount": -100, "currency": "USD"}}
    confirmation = transaction(holder, "AUTHORIZATION 100", token=request["token"], amounts=amounts)
    assert holder.tell(confirmation) == (10_000, 0)
    advice = transaction(holder, "AUTHORIZATION 100, AUTHORIZATION_ADVICE 4100", token=request["token"])
    assert holder.tell(advice) == (4100, 0)
    rich = Holder(api, "lithic", funds=50_000)
    assert "approved_amount" not in rich.ask(asa(rich, 100, mcc="5542", partial=True))


@pytest.mark.parametrize("funds", [1, 99, 100, 101, 17_499])
def test_a_pump_is_capped_however_little_is_left(api, funds):
    holder = Holder(api, "lithic", funds=funds)
    assert holder.ask(asa(holder, 100, mcc="5542"))["result"] == "INSUFFICIENT_FUNDS"
    assert holder.ask(asa(holder, 100, mcc="5542", partial=True))["approved_amount"] == funds
    assert holder.balances == (funds, 0)


def test_a_retry_under_a_new_webhook_id_gets_the_first_answer(holder):
    request = asa(holder, 15_000, partial=True)
    assert holder.ask(request) == holder.ask(request)
    assert holder.balances == (10_000, 0)


def test_event_tokens_tell_equal_requests_apart(holder):
    token = fresh("txn")
    for place in (0, 1, 1):
        holder.ask(asa(holder, 1000, token=token, event_token=f"{token}_{place}"))
    assert holder.balances == (2000, 0)
    history = "AUTHORIZATION 1000, AUTHORIZATION 1000 DECLINED"
    assert holder.tell(transaction(holder, history, token=token)) == (1000, 0)


def test_lithics_own_figure_for_the_hold_wins_and_the_difference_is_listed(holder):
    def holding(history, held):
        return transaction(holder, history, amounts={"hold": {"amount": -held, "currency": "USD"}})

    padded = holding("AUTHORIZATION 1000", 1200)
    assert holder.tell(padded) == holder.tell(padded) == (1200, 0)
    assert holder.tell(holding("AUTHORIZATION 1000, CLEARING 700", 500)) == (500, -700)
    assert holder.tell(padded) == (500, -700)
    assert holder.exceptions() == ["processor_disagrees"]


def test_flat_amounts_are_in_the_programmes_currency(holder):
    adapter = Lithic(Settings({"HOLDS_LITHIC_CURRENCY": "cad"}))
    [request] = adapter.translate(json.dumps(transaction(holder, "CLEARING 1000", "SETTLED")).encode())
    assert (request.command.amount, request.command.currency) == (1000, "CAD")


def test_a_card_billed_in_another_currency_posts_the_cardholders_amount(api):
    holder = Holder(api, "lithic", currency="CAD")
    body = transaction(holder, "CLEARING 1000", "SETTLED")
    body["events"][0]["amounts"] = {"cardholder": {"amount": 1370, "currency": "CAD"}}
    assert holder.tell(body) == (0, -1370)


@pytest.mark.parametrize(
    "oddity", [{"type": "NEW_KIND"}, {"amount": -300}, {"effective_polarity": "CREDIT"}, {"amount": None}]
)
def test_an_odd_event_waits_and_the_others_are_applied(holder, oddity):
    body = transaction(holder, "AUTHORIZATION 1000, CLEARING 300, CLEARING 200", "SETTLED")
    body["events"][1] |= oddity
    assert holder.tell(body | {"avs": {"address": "9 Private Lane"}}) == (800, -200)
    [item] = holder.parked()
    assert item["message_id"] == body["events"][1]["token"]
    assert "Private" not in json.dumps(item)


@pytest.mark.parametrize(
    ("field", "value"), [("authorization_amount", 10.5), ("token", "a b"), ("card", None)]
)
def test_a_malformed_request_names_its_field(holder, field, value):
    assert field in holder.ask(asa(holder, 100) | {field: value}, 400)["detail"]


def test_a_won_dispute_is_credited_only_if_the_programme_says_so(serve):
    holder = Holder(serve(**CREDENTIALS), "lithic")
    purchase = transaction(holder, "CLEARING 1000", "SETTLED")
    dispute = {"event_type": "dispute.updated", "token": "d_1", "transaction_token": purchase["token"]}
    holder.tell(purchase)
    for status in ("SUBMITTED", "CASE_WON", "CASE_WON"):
        assert holder.tell(dispute | {"status": status, "amount": 1000, "resolution_amount": 950}) == (
            0,
            -1000,
        )
    assert [item["reason"] for item in holder.parked("d_1")] == ["dispute_won"]

    holder.api = serve(**CREDENTIALS, LITHIC_DISPUTE_CREDITS="on")
    expect(holder.api.do(f"/v1/inbox/{holder.parked('d_1')[0]['id']}/retry"), 200)
    eventually(lambda: holder.balances == (0, -50))
