"""Lithic's traffic."""

import time
from functools import cached_property
from typing import Any
from uuid import uuid4

from holds.processors.lithic import Lithic
from holds.processors.standard_webhooks import signature, signing_key
from holds.settings import Settings, SettingsError
from holds.simulator.lifecycle import Action, Step
from holds.simulator.payment import Answer, Delivery, Payment

_QUESTIONS = {
    Action.ASK: "AUTHORIZATION",
    Action.ASK_MORE: "AUTHORIZATION",
    Action.ASK_DEBIT: "FINANCIAL_AUTHORIZATION",
    Action.ASK_CREDIT: "CREDIT_AUTHORIZATION",
    Action.ASK_BALANCE: "BALANCE_INQUIRY",
}
# The event's type, and its sign.
_EVENTS = {
    Action.ADVISE: ("AUTHORIZATION_ADVICE", 1),
    Action.REVERSE: ("AUTHORIZATION_REVERSAL", -1),
    Action.EXPIRE: ("AUTHORIZATION_EXPIRY", -1),
    Action.CAPTURE: ("CLEARING", 1),
    Action.REFUND: ("RETURN", -1),
    Action.REFUND_REVERSAL: ("RETURN_REVERSAL", 1),
}


class StandardWebhooksPayment(Payment):
    @classmethod
    def credentials(cls, settings: Settings, body: bytes) -> dict[str, str]:
        key, id, now = signing_key(cls.processor, cls.setting(settings, "SECRET")), uuid4(), int(time.time())
        signed = signature(key, str(id).encode(), b"%d" % now, body).decode()
        return {"webhook-id": str(id), "webhook-timestamp": str(now), "webhook-signature": signed}


class LithicPayment(StandardWebhooksPayment):
    processor = "lithic"

    @classmethod
    def check_currency(cls, settings: Settings, currency: str) -> None:
        if currency.upper() != (settled_in := Lithic(settings).currency):
            raise SettingsError(
                f"Lithic's messages name no currency, and the service would read them as {settled_in}."
                f" Set HOLDS_LITHIC_CURRENCY={currency.upper()}, both for the service and here."
            )

    def new_id(self) -> str:
        return str(uuid4())

    @cached_property
    def events(self) -> list[dict[str, Any]]:
        return []

    def ask(self, question: Step) -> Delivery:
        kind, amount = _QUESTIONS[question.action], _signed(question.action, question.amount or 0)
        request = self._fields(kind, amount, question.partial) | {"acquirer_fee": 0, "cash_amount": 0}
        request |= {"card": {"token": self.card, "state": "OPEN", "type": "VIRTUAL"}, "events": []}
        return self.delivery("authorize", f"ASA {kind}", request)

    def hear(self, status: int, body: Any) -> Answer:
        if body["result"] != "APPROVED":
            return Answer(False, reason=body["result"])
        return Answer(True, body.get("approved_amount"))

    def decide(self, question: Action, amount: int, approved: bool) -> list[Delivery]:
        settles = question in (Action.ASK_DEBIT, Action.ASK_BALANCE)
        status = "DECLINED" if not (approved or self.approved) else "SETTLED" if settles else "PENDING"
        result = "APPROVED" if approved else "UNKNOWN_HOST_TIMEOUT" if self.answer.approved else "DECLINED"
        return [self._event(_QUESTIONS[question], _signed(question, amount), status, result)]

    def happen(self, step: Step, released: int) -> list[Delivery]:
        amount = step.amount or 0
        if step.action == Action.CHARGEBACK:
            dispute = {"event_type": "dispute.updated", "token": self.new_id(), "transaction_token": self.id}
            return [
                self.delivery("events", "dispute.updated", dispute | {"status": "CASE_WON", "amount": amount})
            ]
        type, sign = _EVENTS[step.action]
        status = "PENDING"
        if self.captured or step.action in (Action.REFUND, Action.REFUND_REVERSAL):
            status = "SETTLED"
        elif self.closed:
            status = "EXPIRED" if step.action == Action.EXPIRE else "VOIDED"
        deliveries = [self._event(type, sign * amount, status)]
        if step.final and released > amount:  # A clearing has no final flag: the rest expires.
            deliveries.append(self._event("AUTHORIZATION_EXPIRY", amount - released, status))
        return deliveries

    def _event(self, type: str, amount: int, status: str, result: str = "APPROVED") -> Delivery:
        event = {
            "token": self.new_id(),
            "type": type,
            "amount": amount,
            "result": result,
            "created": self.time,
        }
        self.events.append(event)
        transaction = self._fields(status, self.total, False) | {
            "card_token": self.card,
            "events": self.events,
        }
        return self.delivery("events", type, transaction | {"event_type": "card_transaction.updated"})

    def _fields(self, status: str, amount: int, partial: bool) -> dict[str, Any]:
        shop, presence = self.shop, "NOT_PRESENT" if self.shop.online else "PRESENT"
        return {
            "token": self.id,
            "status": status,
            "amount": amount,
            "authorization_amount": amount,
            "settled_amount": self.captured,
            "created": self.time,
            "avs": {"address": "1 Sample Road", "zipcode": "00000"},
            "merchant": {
                "acceptor_id": shop.id,
                "descriptor": shop.name,
                "mcc": shop.mcc,
                "country": shop.country_alpha3,
            },
            "merchant_amount": amount,
            "merchant_currency": self.currency,
            "network": "VISA",
            "pos": {
                "entry_mode": {"card": presence, "cardholder": presence, "pin_entered": False},
                "terminal": {"attended": not shop.online, "partial_approval_capable": partial},
            },
        }


def _signed(question: Action, amount: int) -> int:
    return -amount if question == Action.ASK_CREDIT else amount
