import json
from itertools import permutations

import pytest

from tests.processors.support import CREDENTIALS, Holder
from tests.support import expect, fresh


@pytest.fixture
def holder(api):
    return Holder(api, "marqeta")


def message(holder, type, amount, state="PENDING", *, after=None, impact=None, **fields):
    body = {"token": fresh("txn"), "type": type, "state": state, "amount": amount, "card_token": holder.card}
    body |= {"currency_code": holder.currency, "created_time": "2024-06-01T10:00:00Z"}
    if after:
        body["preceding_related_transaction_token"] = after["token"]
    if impact is not None:
        body["gpa"] = {"balances": {holder.currency: {"impacted_amount": impact}}}
    return body | fields


def request(holder, amount, type="authorization", order="gpa_order", **fields):
    jit = {"token": fresh("jit"), "method": "pgfs.authorization", "user_token": "u_1", "amount": amount}
    return message(holder, type, amount, **{order: {"jit_funding": jit}}, **fields)


def tell(holder, *transactions):
    return holder.tell({"transactions": transactions})


@pytest.mark.parametrize(
    ("type", "state", "balances"),
    [
        ("authorization.atm.withdrawal", "PENDING", (1234, 0)),
        ("account.funding.authorization", "CLEARED", (1234, 0)),
        ("authorization", "ERROR", (0, 0)),
        ("authorization.standin", "PENDING", (0, 0)),
        ("authorization.clearing.cashback", "COMPLETION", (0, -1234)),
        ("pindebit.authorization.clearing", "COMPLETION", (0, -1234)),
        ("authorization.clearing", "DECLINED", (0, 0)),
        ("pindebit.quasicash", "COMPLETION", (0, -1234)),
        ("account.funding.auth_plus_capture", "COMPLETION", (0, -1234)),
        ("pindebit", "DECLINED", (0, 0)),
        ("pindebit.reversal", "COMPLETION", (0, 1234)),
        ("pindebit.refund", "COMPLETION", (0, 1234)),
        ("original.credit.authorization", "PENDING", (0, 0)),
        ("refund.authorization.advice", "PENDING", (0, 0)),
        ("original.credit.authorization.clearing", "COMPLETION", (0, 1234)),
        ("original.credit.auth_plus_capture", "COMPLETION", (0, 1234)),
        ("original.credit.auth_plus_capture.reversal", "COMPLETION", (0, -1234)),
        ("gpa.credit.authorization", "PENDING", (0, 0)),
        ("token.activation-request", "COMPLETION", (0, 0)),
        ("pindebit.pin.change", "COMPLETION", (0, 0)),
    ],
)
def test_effect_of_each_kind_of_transaction(holder, type, state, balances):
    transaction = message(holder, type, 12.34, state)
    assert tell(holder, transaction) == tell(holder, transaction) == balances
    assert not holder.parked()


def test_a_stand_in_notice_holds_only_if_it_has_an_impact(holder):
    assert tell(holder, message(holder, "authorization.standin", 5, impact=-5)) == (500, 0)


def test_an_authorisation_that_is_resent_as_cleared_changes_nothing(holder):
    first = message(holder, "authorization", 50)
    clearing = message(holder, "authorization.clearing", 20, "COMPLETION", after=first)
    assert tell(holder, first, clearing) == tell(holder, first | {"state": "CLEARED"}) == (3000, -2000)


@pytest.mark.parametrize("link", ["jit", "order"])
def test_a_chain_of_messages_finds_one_hold_in_every_order(api, link):
    for order in permutations(range(4)):
        holder, shared = Holder(api, "marqeta"), fresh("shared")
        own, later = {"token": shared}, {"token": shared}
        if link == "jit":
            own, later = {"jit_funding": own}, {"jit_funding": {"original_jit_funding_token": shared}}
        chain = [message(holder, "authorization", 50, gpa_order=own)]
        for type, amount in (("incremental", 10), ("advice", 45), ("clearing", 30)):
            chain.append(message(holder, f"authorization.{type}", amount, after=chain[-1], gpa_order=later))
        assert tell(holder, *(chain[place] for place in order)) == (1500, -3000), order


def test_a_reused_funding_token_does_not_join_two_authorisations(holder):
    first = request(holder, 10)
    holder.ask(first)
    holder.ask(first | {"token": fresh("txn")})
    assert holder.balances == (2000, 0)


@pytest.mark.parametrize(
    ("impacts", "posted"),
    [
        ({"": 40, ".provisional.credit": 40, ".completed": 0}, 0),
        ({".provisional.credit": 40, ".provisional.debit": -40}, -4000),
        ({"": 40, ".reversal": -40, ".completed": 40}, 0),
        ({"": 0, ".writeoff": 0}, -4000),
    ],
)
def test_a_dispute_is_credited_once_in_any_order(api, impacts, posted):
    for order in permutations(range(len(impacts))):
        holder = Holder(api, "marqeta")
        clearing = message(holder, "authorization.clearing", 40, "COMPLETION")
        case = {"chargeback": {"token": fresh("case"), "transaction_token": clearing["token"]}}
        events = [
            message(holder, f"authorization.clearing.chargeback{step}", 40, impact=impact, **case)
            | {"created_time": f"2024-06-0{day}T10:00:00Z"}
            for day, (step, impact) in enumerate(impacts.items(), 2)
        ]
        assert tell(holder, *(events[place] for place in order), clearing) == (0, posted), order


def test_adjustments_follow_their_impact_and_wait_if_there_is_none(holder):
    credit, debit = (message(holder, f"{way}.adjustment", 3, "COMPLETION") for way in ("credit", "debit"))
    assert tell(holder, credit) == (0, 0)
    assert [item["reason"] for item in holder.parked()] == ["unknown_effect"]
    assert tell(holder, message(holder, debit["type"], 3, "COMPLETION", impact=-3)) == (0, -300)


def test_bad_items_do_not_block_the_rest_of_a_batch(holder):
    private = {
        "user": {"metadata": {"email": "private@example.com"}},
        "raw_iso8583": {"2": "4111111111111111"},
    }
    bad = [
        message(holder, "authorization", 1.005),
        message(holder, "authorization", -1),
        message(holder, "authorization", "NaN"),
        message(holder, "authorization", {"value": 1}),
        message(holder, "authorization", 1, created_time="yesterday"),
        message(holder, "authorization", 1, currency_code="EUR"),
        message(holder, "authorization", 1, "NEW_STATE"),
        message(holder, "new.kind", 1, card_acceptor={"name": "É\0'"}),
        message(holder, "authorization", "1e999999999"),
        message(holder, "authorization", 1, token=fresh("a\0")),
        message(holder, "authorization", 1, created_time="9999-12-31T23:59:59-23:00", currency_code="EUR"),
    ]
    good = message(holder, "authorization.clearing", 7, "COMPLETION")
    batch = [*(each | private for each in bad), 5, None, good]
    assert tell(holder, *batch) == tell(holder, *batch) == (0, -700)
    parked = holder.parked()
    assert sorted(item["body"]["token"] for item in parked) == sorted(each["token"] for each in bad)
    assert "private" not in json.dumps(parked) and "41111111" not in json.dumps(parked)


def test_a_decline_that_also_claims_a_stand_in_approval_is_listed(holder):
    mixed = {"standin_approved_by": "COMMANDO_AUTO", "response": {"code": "0000"}}
    assert tell(holder, message(holder, "authorization", 5, "DECLINED", **mixed)) == (0, 0)
    assert holder.exceptions() == ["processor_disagrees"]


def test_replies_echo_the_funding_request(api, holder):
    def reason(asked, status, order="gpa_order"):
        funding = holder.ask(asked, status)["jit_funding"]
        reason = funding.pop("decline_reason", None)
        assert funding == asked[order]["jit_funding"]
        return reason

    assert reason(request(holder, 19.99), 200) is None
    assert reason(request(holder, 90, pos={"partial_approval_capable": True}), 402) == "INSUFFICIENT_FUNDS"
    assert reason(request(holder, 1, "billpayment"), 402) == "TRANSACTION_NOT_PERMITTED"
    assert reason(request(holder, 1.001), 402) == "TRANSACTION_NOT_PERMITTED"
    assert reason(request(holder, 1, card_token="unknown"), 402) == "CARD_NOT_ACTIVE"
    holder.patch(status="frozen")
    assert reason(request(holder, 1), 402) == "CARDHOLDER_NOT_ACTIVE"
    credit = request(holder, 500, "refund.authorization", "gpa_order_unload")
    assert reason(credit, 200, "gpa_order_unload") is None
    assert holder.balances == (1999, 0)


@pytest.mark.parametrize("fault", [{"token": None}, {"amount": []}, {"gpa_order": 1}])
def test_a_malformed_request_is_declined(holder, fault):
    assert holder.ask(request(holder, 10) | fault, 402) == {"jit_funding": {}}
    assert holder.balances == (0, 0)


def test_a_balance_inquiry_is_answered_in_exact_major_units(holder):
    holder.ask(request(holder, 0.1))
    inquiry = request(holder, 0, "pindebit.balanceinquiry")
    del inquiry["amount"], inquiry["gpa_order"]["jit_funding"]["amount"]
    assert (
        '"balances":{"USD":{"currency_code":"USD","ledger_balance":100.00,"available_balance":99.90,'
        in holder.post("authorize", inquiry).text
    )


def test_partial_approval_is_a_setting(serve):
    holder = Holder(serve(**CREDENTIALS, MARQETA_PARTIAL_APPROVAL="on"), "marqeta")
    capable = {"card_acceptor": {"poi": {"partial_approval_capable": "1"}}}
    expect(holder.post("authorize", request(holder, 150)), 402)
    expect(holder.post("authorize", request(holder, 150, "authorization.atm.withdrawal", **capable)), 402)
    assert holder.ask(request(holder, 150, **capable))["jit_funding"]["amount"] == 100
    assert holder.balances == (10_000, 0)
