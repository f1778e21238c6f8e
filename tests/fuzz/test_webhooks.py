"""Correctly signed, but damaged, messages from every processor: no 500, and the ledger still verifies."""

import json
from collections import Counter
from random import Random

from holds.processors import PROCESSORS
from holds.simulator import PAYMENTS, SCENARIOS, steps

from tests.deliveries import paystack_headers
from tests.fuzz.support import SCALE, SEED, assert_sound, mutated_json
from tests.processors.support import Holder
from tests.support import fresh
from tests.test_top_ups import about, charge, dispute, refund, succeeded

COPIES = 2 * SCALE  # Damaged ones, of each message.


def card_payments(api, name):
    """Each scenario that the processor has messages for."""
    for lifecycle in SCENARIOS.values():
        if not {step.action for step in steps(lifecycle)} & PAYMENTS[name].lacks:
            holder = Holder(api, name)
            for delivery in holder.payment().deliveries(steps(lifecycle)):
                yield holder.post, delivery.path.rpartition("/")[2], delivery.body


def top_ups(api):
    def to_paystack(endpoint, body):
        return api.post(f"/webhooks/paystack/{endpoint}", content=body, headers=paystack_headers(body))

    to_stripe = Holder(api, "stripe").post
    for _ in range(8):
        id, naira, dollars = fresh("pi"), api.account(currency="NGN"), api.account()
        for event in (charge(id, naira, fees=150), refund(id, 100), dispute(id, 500, "merchant-accepted")):
            yield "paystack", (to_paystack, "events", json.dumps(event).encode())
        for event in (
            succeeded(id, dollars),
            about(id, "charge.refunded", amount_refunded=100),
            about(id, "charge.dispute.funds_withdrawn", amount=500),
        ):
            yield "stripe", (to_stripe, "events", json.dumps(event).encode())


def test_damaged_messages(service):
    random, answers = Random(SEED), Counter()
    messages = [(name, each) for name in PAYMENTS for each in card_payments(service, name)]
    for name, (post, endpoint, body) in (*messages, *top_ups(service)):
        # The sound one goes too, so that the payment's later messages find something to act on.
        bodies = [body, *(mutated_json(random, body) for _ in range(COPIES))]
        for each in random.sample(bodies, len(bodies)):
            response = post(endpoint, each)
            assert response.status_code < 500, (name, endpoint, each, response.text)
            answers[name, response.status_code] += each != body
    for processor in PROCESSORS:
        assert answers[processor.name, 200] and answers[processor.name, 400], answers
    assert_sound(service)
