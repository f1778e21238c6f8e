"""Stripe Issuing's traffic."""

import secrets
import time
from functools import cached_property
from typing import Any

from holds.processors.stripe import API_VERSION, signature
from holds.settings import Settings
from holds.simulator.lifecycle import Action, Step
from holds.simulator.payment import Answer, Delivery, Payment


def _id(prefix: str) -> str:
    return f"{prefix}_1{secrets.token_hex(11)}"


class StripePayment(Payment):
    processor = "stripe"
    lacks = frozenset((Action.ASK_CREDIT, Action.ASK_BALANCE))
    purchase: str | None = None  # The capture that a dispute would name.

    @classmethod
    def credentials(cls, settings: Settings, body: bytes) -> dict[str, str]:
        now = int(time.time())
        signed = signature(cls.setting(settings, "SECRET"), b"%d" % now, body).decode()
        return {"stripe-signature": f"t={now},v1={signed}"}

    def new_id(self) -> str:
        return _id("iauth")

    @cached_property
    def authorization(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "object": "issuing.authorization",
            "amount": 0,
            "approved": False,
            "authorization_method": "online" if self.shop.online else "contactless",
            "balance_transactions": [],
            "card": {"id": self.card, "object": "issuing.card", "brand": "Visa", "status": "active"},
            "created": self.now,
            "currency": self.currency.lower(),
            "merchant_data": self._merchant(),
            "pending_request": None,
            "request_history": [],
            "status": "pending",
            "transactions": [],
        }

    def ask(self, question: Step) -> Delivery:
        request = self._money(question.amount or 0) | {"is_amount_controllable": question.partial}
        subject = self.authorization | {"pending_request": request}
        return self._event("issuing_authorization.request", subject, "authorize")

    def hear(self, status: int, body: Any) -> Answer:
        return Answer(body["approved"], body.get("amount"))

    def decide(self, question: Action, amount: int, approved: bool) -> list[Delivery]:
        history = self.authorization["request_history"]
        reason = "webhook_approved" if approved else "webhook_declined"
        if approved != self.answer.approved:
            reason = "webhook_timeout"
        history.append(self._money(amount) | {"approved": approved, "reason": reason, "created": self.now})
        self.authorization |= {"approved": self.approved, "amount": self.total if self.approved else amount}
        change = "updated" if len(history) > 1 else "created"
        if not self.approved:
            return [self._snapshot(0, "closed", change)]
        snapshot = self._snapshot(-amount if approved else 0, "pending", change)
        if approved and question == Action.ASK_DEBIT:
            return [snapshot, *self.happen(Step(Action.CAPTURE, amount), amount)]
        return [snapshot]

    def happen(self, step: Step, released: int) -> list[Delivery]:
        amount = step.amount or 0
        if step.action == Action.CHARGEBACK:
            dispute = {"id": _id("idp"), "object": "issuing.dispute", "transaction": self.purchase}
            dispute |= self._money(amount) | {"status": "won"}
            return [self._event("issuing_dispute.funds_reinstated", dispute)]
        if step.action in (Action.REFUND, Action.REFUND_REVERSAL):
            refund = self._transaction("refund", amount if step.action == Action.REFUND else -amount)
            return [self._event("issuing_transaction.created", refund)]
        if step.action == Action.CAPTURE:
            capture = self._transaction("capture", -amount)
            self.purchase = capture["id"]
            posted = self._event("issuing_transaction.created", capture)
            if not self.approved:
                return [posted]
            self.authorization["transactions"].append(capture)
            return [posted, self._snapshot(released, "closed" if self.closed else "pending")]
        self.authorization |= {"approved": self.approved, "amount": self.total}
        return [self._snapshot(released, "reversed" if self.closed else "pending")]

    def _snapshot(self, released: int, status: str, change: str = "updated") -> Delivery:
        self.authorization["status"] = status
        if released:
            kind = "issuing_authorization_release" if released > 0 else "issuing_authorization_hold"
            line = {"id": _id("txn"), "type": kind} | self._money(released)
            self.authorization["balance_transactions"].append(line)
        return self._event(f"issuing_authorization.{change}", self.authorization)

    def _transaction(self, type: str, amount: int) -> dict[str, Any]:
        return self._money(amount) | {
            "id": _id("ipi"),
            "object": "issuing.transaction",
            "type": type,
            "authorization": self.id if self.approved else None,
            "card": self.card,
            "created": self.now,
            "merchant_data": self._merchant(),
        }

    def _event(self, type: str, subject: dict[str, Any], endpoint: str = "events") -> Delivery:
        event = {"id": _id("evt"), "object": "event", "api_version": API_VERSION, "created": self.now}
        event |= {"data": {"object": subject}, "livemode": False, "type": type}
        return self.delivery(endpoint, type, event)

    def _money(self, amount: int) -> dict[str, Any]:
        return {"amount": amount, "currency": self.currency.lower()}

    def _merchant(self) -> dict[str, str]:
        shop = self.shop
        return {"network_id": shop.id, "name": shop.name, "category_code": shop.mcc, "country": shop.country}
