"""A closed-loop switch's traffic, for the generic webhook."""

from typing import Any

from holds.simulator.lifecycle import Action, Step
from holds.simulator.lithic import StandardWebhooksPayment
from holds.simulator.payment import Answer, Delivery


class GenericPayment(StandardWebhooksPayment):
    processor = "generic"
    lacks = frozenset((Action.ASK_CREDIT, Action.ASK_BALANCE, Action.REFUND_REVERSAL))
    head_start_s = 60  # A switch dates its own questions, and only a capture in the past can be settled.
    key: str | None = None  # Of the question that has yet to be reported.

    def ask(self, question: Step) -> Delivery:
        self.key = self.new_id()
        fields = self._authorization(question.action, question.amount or 0)
        return self._command("authorize", fields | ({"allow_partial": True} if question.partial else {}))

    def hear(self, status: int, body: Any) -> Answer:
        if status != 201:
            return Answer(False, reason=body["code"])
        return Answer(True, body["authorized"] if body["authorized"] < (self.asked.amount or 0) else None)

    def decide(self, question: Action, amount: int, approved: bool) -> list[Delivery]:
        fields = None
        if approved:
            fields = self._authorization(question, amount)
        elif self.key and self.answer.approved:  # Our approval came too late, and the switch undoes it.
            fields = {"op": "refund" if question == Action.ASK_DEBIT else "void", "hold": self.id}
            fields |= {} if question == Action.ASK else {"amount": amount}
        deliveries = [self._command("events", fields)] if fields else []
        self.key = None
        return deliveries

    def happen(self, step: Step, released: int) -> list[Delivery]:
        amount = {"amount": step.amount}
        commands: dict[Action, dict[str, Any]] = {
            Action.ADVISE: {"op": "adjust", "total": step.amount},
            Action.REVERSE: {"op": "void"} | ({} if self.closed else amount),
            Action.EXPIRE: {"op": "void"},
            Action.CAPTURE: {"op": "capture", "final": step.final} | amount,
            Action.REFUND: {"op": "refund"} | amount,
            Action.CHARGEBACK: {"op": "chargeback", "dispute": self.new_id()} | amount,
        }
        return [self._command("events", commands[step.action] | {"hold": self.id})]

    def _authorization(self, question: Action, amount: int) -> dict[str, Any]:
        if question == Action.ASK_MORE:
            return {"op": "increment", "hold": self.id, "amount": amount}
        return {"op": "authorize", "id": self.id, "amount": amount, "capture": question == Action.ASK_DEBIT}

    def _command(self, endpoint: str, fields: dict[str, Any]) -> Delivery:
        shop = self.shop
        merchant = {"id": shop.id, "name": shop.name, "mcc": shop.mcc, "country": shop.country}
        fields |= {"key": self.key or self.new_id(), "card": self.card, "currency": self.currency}
        return self.delivery(
            endpoint, fields["op"], fields | {"merchant": merchant, "occurred_at": self.time}
        )
