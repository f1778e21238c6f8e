import pytest

from tests.processors.support import Holder
from tests.support import fresh

AUTHORISED = {"authorisationDecision": {"status": "Authorised"}}


@pytest.fixture
def holder(api):
    return Holder(api, "adyen", currency="EUR")


def relayed(holder, value, **fields):
    amount = {"currency": holder.currency, "value": value}
    return {"id": f"T_{holder.card}", "amount": amount, "paymentInstrument": {"id": holder.card}} | fields


def transfer(holder, history, reserved=None, environment="test", **fields):
    """`history` is like `authorised -2000 0, captured 2000 -2000`: each status, reserved and balance."""
    events = []
    for place, (status, held, posted) in enumerate(text.split() for text in history.split(", ")):
        mutation = {"currency": holder.currency, "reserved": int(held), "balance": int(posted)}
        date = f"2024-06-01T10:00:{59 - place}+02:00"  # Adyen's are not always in order.
        events.append({"id": f"EV{place}", "status": status, "bookingDate": date, "mutations": [mutation]})
    totals = {name: sum(event["mutations"][0][name] for event in events) for name in ("reserved", "balance")}
    if reserved is not None:
        totals["reserved"] = reserved
    data = relayed(holder, 2000) | {"category": "issuedCard", "type": "payment", "direction": "outgoing"}
    data |= {"status": status, "events": events, "sequenceNumber": len(events)}
    data |= {"balances": [{"currency": "GBP"}, {"currency": holder.currency} | totals]}
    return {"type": "balancePlatform.transfer.updated", "environment": environment, "data": data | fields}


@pytest.mark.parametrize(
    ("history", "balances"),
    [
        ("authorised -2000 0, authAdjustmentRefused 0 0", (2000, 0)),
        ("authorised -2000 0, authAdjustmentAuthorised 1100 0, cancelled 400 0", (500, 0)),
        ("authorised -2000 0, captured 2000 -1500", (0, -1500)),
        ("authorised -2000 0, captured 1000 -1010", (1000, -1010)),
        ("authorised -2000 0, adviceRefused 2000 0", (0, 0)),
        ("refused 0 0, adviceAuthorised -2000 0", (2000, 0)),
        ("refused 0 0, captured 0 -2000", (0, -2000)),
        ("authorised -2000 0, atmWithdrawal 2000 -2000, atmWithdrawalReversed 0 500", (0, -1500)),
        ("authorised -2000 0, captured 2000 -2000, captureReversed 0 2000", (0, 0)),
        ("captured 0 -2000, chargeback 0 2000", (0, 0)),
        ("captured 0 -2000, chargeback 0 2000, secondChargeback 0 -2000", (0, -2000)),
        ("authorised -2000 0, newStatus 300 0, otherNewStatus 0 40", (1700, 40)),
    ],
)
def test_history(api, history, balances):
    events = history.split(", ")
    prefixes = [", ".join(events[: count + 1]) for count in range(len(events))]
    for order in (prefixes, prefixes[::-1]):
        holder = Holder(api, "adyen", currency="EUR")
        assert [holder.tell(transfer(holder, each)) for each in order][-1] == balances
        assert not holder.parked()


@pytest.mark.parametrize("outcome", ["refused", "error", "failed"])
def test_received_keeps_our_approval_and_a_refusal_releases_it(holder, outcome):
    assert holder.ask(relayed(holder, -2000)) == holder.ask(relayed(holder, -2000)) == AUTHORISED
    assert holder.tell(transfer(holder, "received 0 0")) == (2000, 0)
    assert holder.tell(transfer(holder, f"received 0 0, {outcome} 0 0")) == (0, 0)


def test_adyens_own_partial_approval_sizes_the_hold(holder):
    holder.ask(relayed(holder, -9000))
    assert holder.tell(transfer(holder, "authorised -6000 0")) == (6000, 0)
    assert holder.ask(relayed(holder, -6000)) != AUTHORISED  # An increase, and not the first request again.


def test_an_increase_stays_on_top_until_an_adjustment_answers_it(holder):
    holder.ask(relayed(holder, -446))
    holder.ask(relayed(holder, -613))
    assert holder.tell(transfer(holder, "authorised -446 0")) == (446 + 613, 0)
    assert holder.tell(transfer(holder, "authorised -446 0, authAdjustmentAuthorised -167 0")) == (613, 0)


def test_balances_beat_mutations_and_the_difference_is_listed(holder):
    assert holder.tell(transfer(holder, "authorised -2000 0", reserved=-1500)) == (1500, 0)
    assert holder.exceptions() == ["processor_disagrees"]


def test_a_capture_that_frees_more_than_it_takes_is_no_exception(holder):
    history = "authorised -2000 0, captured 1000 -990"
    assert holder.tell(transfer(holder, history)) == (1000, -990)
    assert holder.tell(transfer(holder, f"{history}, captured 1000 -995")) == (0, -1985)
    assert holder.exceptions() == []


def test_a_malformed_transfer_is_parked_so_that_it_delays_no_other(holder):
    body = transfer(holder, "authorised -2000 0", direction="sideways", description="Private Person")
    assert holder.tell(body) == holder.tell(body) == (0, 0)
    [item] = holder.parked()
    assert item["reason"] == "invalid_request" and "$.data.direction" in item["detail"]
    assert item["body"] == {"fault": item["detail"], "transferId": body["data"]["id"]}
    assert holder.tell(transfer(holder, "authorised -2000 0, captured 500 -500")) == (1500, -500)


def test_events_that_share_an_id_are_all_posted_and_listed(holder):
    body = transfer(holder, "authorised -2000 0, captured 500 -500, captured 500 -500")
    body["data"]["events"][2]["id"] = "EV1"
    body["data"]["events"].append({"id": "EV9", "type": "tracking"})
    assert holder.tell(body) == holder.tell(body) == (1000, -1000)
    assert holder.exceptions() == ["processor_disagrees"]


def test_a_pending_refund_is_not_spendable(holder):
    assert holder.ask(relayed(holder, 2000)) == AUTHORISED
    assert holder.tell(transfer(holder, "authorised 2000 0", direction="incoming")) == (0, 0)


@pytest.mark.parametrize(("currency", "theirs", "ours"), [("ISK", 150_000, 1500), ("IDR", 75, 7500)])
def test_adyens_decimals_become_isos(api, currency, theirs, ours):
    holder = Holder(api, "adyen", currency=currency)
    holder.ask(relayed(holder, -theirs))
    assert holder.balances == (ours, 0)
    assert holder.tell(transfer(holder, f"authorised -{theirs} 0, captured {theirs} -{theirs}")) == (0, -ours)


def test_a_fraction_of_a_krona_is_rounded_and_listed(api):
    holder = Holder(api, "adyen", currency="ISK")
    assert holder.tell(transfer(holder, "authorised -150060 0, captured 150060 -150060")) == (0, -1501)
    assert holder.exceptions() == ["rounded"]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"amount": {"currency": "EUR", "value": -10_001}}, "insufficient funds"),
        ({"amount": {"currency": "USD", "value": -1}}, "currency mismatch"),
        ({"paymentInstrument": {"id": "unknown"}}, "not found"),
        ({"environment": "live"}, "other mode"),
        ({"amount": {"currency": "EUR", "value": "1"}}, "$.amount.value"),
    ],
)
def test_every_refusal_is_a_200_so_that_the_fallback_cannot_approve(holder, fields, reason):
    decision = holder.ask(relayed(holder, -100) | fields)["authorisationDecision"]
    assert decision["status"] == "Refused" and reason in decision["refusalReason"]
    assert holder.balances == (0, 0)


def test_what_is_not_the_cardholders_money_moves_none(holder):
    credit = "chargeback 0 2000"
    assert holder.post("events", transfer(holder, credit, category="bank")).json() == {
        "notificationResponse": "[accepted]"
    }
    holder.tell(transfer(holder, credit, environment="live", id=fresh()))
    assert holder.tell(transfer(holder, credit, type="chargeback", direction="incoming")) == (0, 0)
    assert sorted(item["reason"] for item in holder.parked()) == ["programme_dispute", "wrong_mode"]
