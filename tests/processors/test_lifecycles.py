"""The same payment comes to the same balances, whichever processor reports it."""

import json

import pytest
from holds.simulator import PAYMENTS, SCENARIOS, Shop, play, send, steps

from tests.processors.support import CARD_PROCESSORS, CREDENTIALS, Holder
from tests.support import eventually, expect, fresh, sql

# After each step: what is held, and after a slash any change to the posted balance.
BALANCES = {
    "purchase": "1000 1000 0/-1000",
    "hold": "1000 1000",
    "decline": "0 0",
    "partial-approval": "10000 10000",
    "card-check": "0 0",
    "increment": "1000 1000 1300 1300 0/-1300",
    "increment-declined": "1000 1000 1000 1000",
    "advice": "4000 4000 3000 0/-3000",
    "partial-reversal": "1000 1000 700",
    "reversal": "1000 1000 0",
    "expiry": "1000 1000 0",
    "partial-capture": "1000 1000 400/-600 0/-600",
    "over-capture": "1000 1000 0/-1200",
    "multi-capture": "1000 1000 600/-400 0/-750",
    "force-capture": "0/-2000",
    "late-capture": "1000 1000 0 0/-1000",
    "refund": "1000 1000 0/-1000 0/-600",
    "unlinked-refund": "0/500",
    "refund-reversal": "0/500 0",
    "single-message": "2000 0/-2000",
    "pending-credit": "0 0 0/500",
    "cancelled-credit": "0 0 0",
    "balance-inquiry": "0 0",
    "chargeback": "1000 1000 0/-1000 0",
    "timeout": "1000 0",
    "stand-in": "1000",
    "overruled-decline": "0 15000",
    "unconfirmed": "1000",
}
DIFFERENCES = {
    ("marqeta", "partial-approval"): "0 0",
    ("adyen", "partial-approval"): "0 0",
    ("lithic", "chargeback"): "1000 1000 0/-1000 0/-1000",
    ("generic", "single-message"): "0/-2000 0/-2000",
}
CASES = [
    (processor, name)
    for processor, payment in PAYMENTS.items()
    for name, lifecycle in SCENARIOS.items()
    if payment.lacks.isdisjoint(step.action for step in steps(lifecycle))
]


@pytest.mark.parametrize(("processor", "scenario"), CASES)
def test_balances_after_each_step(api, processor, scenario):
    holder, seen = Holder(api, processor), []
    for _ in play(api, holder.payment(), steps(SCENARIOS[scenario])):
        held, posted = holder.balances
        seen.append(f"{held}/{posted}" if posted else str(held))
    assert " ".join(seen) == DIFFERENCES.get((processor, scenario), BALANCES[scenario])
    assert not holder.parked()
    assert "processor_disagrees" not in holder.exceptions()


@pytest.mark.parametrize("processor", CARD_PROCESSORS)
def test_a_payment_is_one_hold_that_knows_its_merchant_and_network(api, processor):
    holder = Holder(api, processor)
    payment = holder.payment(shop=Shop("m_9", "Night Inn", "7011", "DE", "DEU", online=True))
    list(play(api, payment, steps(SCENARIOS["increment"])))
    [hold] = api.all("/v1/holds", account=holder.account)
    assert (hold["id"], hold["status"], hold["authorized"]) == (payment.hold_id, "captured", 1300)
    assert hold["merchant"] | {"country": hold["merchant"]["country"][:2]} == {
        "id": "m_9", "name": "Night Inn", "mcc": "7011", "country": "DE"
    }  # fmt: skip
    first = "SELECT network, channel FROM reservation WHERE hold_id = $1 AND sequence = 1"
    assert tuple(sql(api.database, first, payment.hold_id)[0]) == ("visa", "card_absent")
    assert holder.exceptions() == []


@pytest.mark.parametrize("processor", ["stripe", "marqeta", "adyen"])  # Lithic's currency is a setting.
@pytest.mark.parametrize("currency", ["JPY", "KWD", "ISK"])
def test_amounts_keep_their_currencys_decimals(api, processor, currency):
    holder = Holder(api, processor, currency=currency)
    holder.play("ask 1234, confirm, capture 1001")
    assert holder.balances == (233, -1001)


@pytest.mark.parametrize("processor", PAYMENTS)
def test_an_unknown_card_is_declined_and_its_capture_waits_for_it(api, processor):
    holder = Holder(api, processor)
    holder.card = fresh("card")
    assert not holder.play("ask 500")[0].answer.approved
    holder.play("capture 700 final")
    [item] = holder.parked()
    assert item["reason"] == "unknown_card"
    assert not any(secret in json.dumps(item) for secret in ("Sample Road", "example.com", "Holder"))
    api.card(holder.account, token=holder.card)
    eventually(lambda: holder.balances == (0, -700))


@pytest.mark.parametrize("processor", CARD_PROCESSORS)
@pytest.mark.parametrize("outcome", ["approve", "decline"])
def test_a_question_that_its_outcome_overtook_holds_nothing_more(api, processor, outcome):
    holder = Holder(api, processor, funds=1500)
    question, *events = holder.payment().deliveries(steps(f"ask 1000, {outcome}"))
    for delivery in (*events, question):
        assert send(api, delivery).status_code in (200, 402)
    assert holder.balances == (1000 if outcome == "approve" else 0, 0)


@pytest.mark.parametrize("processor", CARD_PROCESSORS)
def test_an_increment_after_a_stand_in_is_checked_for_funds(api, processor):
    holder = Holder(api, processor, funds=1500)
    played = holder.play("approve 1000, ask_more 600, confirm, ask_more 400")
    assert [each.answer.approved for each in played if each.answer] == [False, True]
    assert holder.balances == (1400, 0)


@pytest.mark.parametrize("processor", CARD_PROCESSORS)
def test_equal_increments_are_not_taken_for_repeats(api, processor):
    holder = Holder(api, processor, funds=3500)
    played = holder.play("ask 1000, confirm, ask_more 1000, ask_more 1000, ask_more 1000")
    assert [each.answer.approved for each in played if each.answer] == [True, True, True, False]
    assert holder.balances == (3000, 0)


def test_an_unconfirmed_approval_lasts_for_the_processors_own_retry_window(api):
    hours = {}
    for processor in CARD_PROCESSORS:
        holder = Holder(api, processor)
        holder.play("ask 1000")
        query = "SELECT lifetime_s / 3600 FROM reservation WHERE card = $1"
        hours[processor] = sql(api.database, query, holder.card)[0][0]
    assert hours == {"stripe": 4 * 24, "lithic": 30, "marqeta": 17 * 24, "adyen": 31 * 24}


def test_an_unconfirmed_approval_is_released_and_a_late_confirmation_restores_it(serve):
    api = serve(**CREDENTIALS, **{f"{name.upper()}_WINDOW_S": "2" for name in CARD_PROCESSORS})
    cases = []
    for processor in CARD_PROCESSORS:
        for lifecycle, meanwhile in (("ask 1300", 0), ("approve 1000, ask_more 300", 1000)):
            holder = Holder(api, processor)
            payment = holder.payment()
            assert list(play(api, payment, steps(lifecycle)))[-1].answer.approved
            cases.append((holder, payment, meanwhile))
    eventually(lambda: all(holder.balances == (meanwhile, 0) for holder, _, meanwhile in cases))
    for holder, payment, _ in cases:
        list(play(api, payment, steps("confirm")))
        assert holder.balances == (1300, 0), holder.processor
        assert expect(api.get(f"/v1/holds/{payment.hold_id}"), 200)["status"] == "open"


@pytest.mark.parametrize("processor", PAYMENTS)
@pytest.mark.parametrize("direction", [1, -1])
def test_a_pumps_advice_counts_even_after_its_capture(api, processor, direction):
    holder = Holder(api, processor, funds=20_000)
    lifecycle = steps("approve 100, advise 5000, capture 4000")
    for delivery in holder.payment(shop=Shop(mcc="5542")).deliveries(lifecycle)[::direction]:
        assert send(api, delivery).is_success
    eventually(lambda: holder.balances == (1000, -4000))
    assert "processor_disagrees" not in holder.exceptions()
