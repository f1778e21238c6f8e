"""Sends a lifecycle to a running service."""

from collections.abc import Iterable, Iterator

import httpx
from msgspec import Struct

from holds.simulator.lifecycle import Action, Step
from holds.simulator.payment import Answer, Delivery, Payment

_ANSWERED = (200, 402, 409)


class Played(Struct):
    step: Step
    deliveries: list[Delivery]
    answer: Answer | None = None  # To a question.
    reply: object = None  # The same, in the processor's format.


def send(client: httpx.Client, delivery: Delivery) -> httpx.Response:
    return client.post(delivery.path, content=delivery.body, headers=delivery.headers)


def play(client: httpx.Client, payment: Payment, steps: Iterable[Step]) -> Iterator[Played]:
    """Sends a step each time that it is advanced. A payment whose decline is confirmed goes no further."""
    for step in steps:
        played = Played(step, payment.deliveries([step]))
        for delivery in played.deliveries:
            response = send(client, delivery)
            if response.status_code not in _ANSWERED:
                response.raise_for_status()
            if delivery.is_question:
                played.reply = response.json()
                played.answer = payment.answer = payment.hear(response.status_code, played.reply)
        yield played
        if step.action == Action.CONFIRM and not (payment.answer.approved or payment.approved):
            return
