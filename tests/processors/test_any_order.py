"""Shuffled, repeated and concurrent messages end where the ordered ones do, and where a model does."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from holds.simulator import PAYMENTS, Action, Step, send

from tests.processors.support import CARD_PROCESSORS, Holder
from tests.support import eventually

SEED = int(os.environ.get("TEST_SEED", "1"))
PAYMENTS_EACH = int(os.environ.get("TEST_PAYMENTS", "30"))
RICH = 10**9  # So that the processor's word, and not the balance, decides every question.


def lifecycle(chance):
    def amount():
        return chance.choice((500, 500, 1000, chance.randint(1, 3000)))  # Equal amounts are the hard case.

    def decision(question, asked):
        outcome = Action.APPROVE if chance.random() < 0.8 else Action.DECLINE
        return [Step(question, size := amount()), Step(outcome, size)] if asked else [Step(outcome, amount())]

    shape = chance.random()
    if shape < 0.08:
        return decision(Action.ASK_DEBIT, True)
    if shape < 0.14:
        return [Step(Action.ASK_CREDIT, 700), Step(Action.APPROVE), Step(Action.REFUND, 700)]
    if shape < 0.2:
        return [Step(Action.REFUND, 900), Step(Action.REFUND_REVERSAL, chance.randint(1, 900))]

    steps = [] if shape < 0.25 else decision(Action.ASK, chance.random() < 0.8)
    if steps and steps[-1].action == Action.APPROVE:
        for _ in range(chance.randint(0, 4)):
            change = chance.random()
            if change < 0.55:
                steps += decision(Action.ASK_MORE, chance.random() < 0.85)
            elif change < 0.8:
                steps.append(Step(Action.ADVISE, amount()))
            elif (held := model(steps)[0]) > 1:
                steps.append(Step(Action.REVERSE, chance.randint(1, held - 1)))
        steps += [Step(Action.CAPTURE, amount()) for _ in range(chance.choice((0, 0, 1, 2)))]
        if model(steps)[0] and chance.random() < 0.3:
            steps.append(Step(chance.choice((Action.REVERSE, Action.EXPIRE))))
    if not steps or chance.random() < 0.35:
        steps.append(Step(Action.CAPTURE, size := amount(), final=True))
        if chance.random() < 0.4:
            steps.append(Step(chance.choice((Action.REFUND, Action.CHARGEBACK)), chance.randint(1, size)))
    return steps


def model(steps):
    """What is held and posted after the steps in order, by a plain running balance."""
    held = posted = 0
    question = None
    for step in steps:
        match step.action, step.amount:
            case "approve", amount if question == "ask_debit":
                posted -= amount
            case "approve", amount if question != "ask_credit":
                held += amount
            case "advise", total:
                held = total
            case (("reverse" | "expire"), amount):
                held -= held if amount is None else amount
            case "capture", amount:
                held, posted = 0 if step.final else max(held - amount, 0), posted - amount
            case (("refund" | "chargeback"), amount):
                posted += amount
            case "refund_reversal", amount:
                posted -= amount
        question = step.action
    return held, posted


def deliver(api, delivery):
    response = send(api, delivery)
    assert response.status_code in ((200, 402) if delivery.is_question else (200,)), response.text


@pytest.mark.parametrize("processor", CARD_PROCESSORS)
def test_any_order_gives_the_models_balances(api, processor):
    # Lithic's won disputes are left to an operator.
    lacks = PAYMENTS[processor].lacks | ({Action.CHARGEBACK} if processor == "lithic" else set())
    for seed in range(SEED, SEED + PAYMENTS_EACH):
        chance = random.Random(seed)
        steps = lifecycle(chance)
        while not lacks.isdisjoint(step.action for step in steps):
            steps = lifecycle(chance)
        story = f"TEST_SEED={seed}: {', '.join(map(str, steps))}"

        ordered, shuffled = Holder(api, processor, RICH), Holder(api, processor, RICH)
        for delivery in ordered.payment().deliveries(steps):
            deliver(api, delivery)
        assert ordered.balances == model(steps), story

        deliveries = shuffled.payment().deliveries(steps)
        deliveries += chance.choices(deliveries, k=len(deliveries) // 2 + 1)
        chance.shuffle(deliveries)
        with ThreadPoolExecutor(4) as threads:
            while deliveries:
                together = [deliveries.pop() for _ in range(min(chance.choice((1, 1, 4)), len(deliveries)))]
                list(threads.map(lambda delivery: deliver(api, delivery), together))
        if steps[-1].action == Action.CHARGEBACK:  # It may have waited in the inbox for its purchase.
            eventually(lambda holder=shuffled: not holder.parked("dispute"))
        assert shuffled.balances == model(steps), story
