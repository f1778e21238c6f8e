"""Marqeta's traffic."""

from decimal import Decimal
from typing import Any
from uuid import uuid4

from holds.ledger.money import to_major, to_minor
from holds.processors.marqeta import signature
from holds.settings import Settings
from holds.simulator.lifecycle import Action, Step
from holds.simulator.payment import Answer, Delivery, Payment, basic

# The transaction's type, and its funding method.
_TYPES = {
    Action.ASK: ("authorization", "pgfs.authorization"),
    Action.ASK_MORE: ("authorization.incremental", "pgfs.authorization.incremental"),
    Action.ASK_DEBIT: ("pindebit", "pgfs.auth_plus_capture"),
    Action.ASK_CREDIT: ("refund.authorization", "pgfs.refund.authorization"),
    Action.ASK_BALANCE: ("pindebit.balanceinquiry", "pgfs.balanceinquiry"),
    Action.ADVISE: ("authorization.advice", "pgfs.authorization.reversal"),
    Action.REVERSE: ("authorization.reversal", "pgfs.authorization.reversal"),
    Action.EXPIRE: ("authorization.reversal.issuerexpiration", "pgfs.authorization.reversal"),
    Action.CAPTURE: ("authorization.clearing", "pgfs.authorization.capture"),
    Action.REFUND: ("refund", "pgfs.refund"),
    Action.REFUND_REVERSAL: ("pindebit.refund.reversal", "pgfs.refund.reversal"),
    Action.CHARGEBACK: ("authorization.clearing.chargeback", ""),
}
_AFTER_PENDING_CREDIT = {
    Action.REFUND: "refund.authorization.clearing",
    Action.REVERSE: "refund.authorization.reversal",
}
_CREDITS = (Action.ASK_CREDIT, Action.REFUND, Action.REFUND_REVERSAL)


class MarqetaPayment(Payment):
    processor = "marqeta"
    question: dict[str, Any] | None = None  # The gateway request that has yet to be reported.
    latest: str | None = None  # The authorisation, increment or advice that the next message names.
    clearing: str | None = None

    @classmethod
    def credentials(cls, settings: Settings, body: bytes) -> dict[str, str]:
        headers = basic(cls.setting(settings, "BASIC"))
        for secret in settings.texts("MARQETA_SECRET")[:1]:
            headers["x-marqeta-signature"] = signature(secret, body, "sha1").decode()
        return headers

    def new_id(self) -> str:
        return str(uuid4())

    def ask(self, question: Step) -> Delivery:
        self.question = self._transaction(question.action, question.amount or 0)
        self.question["pos"]["partial_approval_capable"] = question.partial
        delivery = self.delivery("authorize", f"gateway {self.question['type']}", self.question)
        delivery.headers.pop("x-marqeta-signature", None)
        return delivery

    def hear(self, status: int, body: Any) -> Answer:
        funding = body["jit_funding"]
        if status != 200:
            return Answer(False, reason=funding.get("decline_reason"))
        amount = to_minor(Decimal(str(funding["amount"])), self.currency)
        return Answer(True, amount if amount != (self.asked.amount or 0) else None)

    def decide(self, question: Action, amount: int, approved: bool) -> list[Delivery]:
        transaction = self.question or self._transaction(question, amount) | {
            "standin_approved_by": "NETWORK"
        }
        state = "COMPLETION" if question in (Action.ASK_DEBIT, Action.ASK_BALANCE) else "PENDING"
        transaction |= {"state": state if approved else "DECLINED", "amount": to_major(amount, self.currency)}
        self.question = None
        if approved:
            self.latest = self.clearing = transaction["token"]
        return [self._webhook(transaction)]

    def happen(self, step: Step, released: int) -> list[Delivery]:
        action = step.action
        transaction = self._transaction(action, step.amount or 0)
        if self.asked.action == Action.ASK_CREDIT and action in _AFTER_PENDING_CREDIT:
            transaction["type"] = _AFTER_PENDING_CREDIT[action]
        if action == Action.ADVISE:
            self.latest = transaction["token"]
        elif action in (Action.REVERSE, Action.EXPIRE):
            transaction["state"] = "CLEARED" if self.closed else "PENDING"
        else:
            transaction["state"] = "COMPLETION"
        if action == Action.CAPTURE:
            transaction["is_final_clearing"], self.clearing = step.final, transaction["token"]
        elif action == Action.CHARGEBACK:
            del transaction["gpa_order"]
            transaction["chargeback"] = {"token": self.new_id(), "transaction_token": self.clearing}
            transaction["gpa"] = {"balances": {self.currency: {"impacted_amount": transaction["amount"]}}}
        return [self._webhook(transaction)]

    def _webhook(self, transaction: dict[str, Any]) -> Delivery:
        return self.delivery("events", transaction["type"], {"transactions": [transaction]})

    def _transaction(self, action: Action, minor: int) -> dict[str, Any]:
        (type, method), amount, shop = _TYPES[action], to_major(minor, self.currency), self.shop
        first = self.steps == 1
        funding = {"token": f"jit-{self.id}" if first else self.new_id(), "method": method, "amount": amount}
        funding |= {"user_token": "user_1", "acting_user_token": "user_1"}
        transaction: dict[str, Any] = {
            "token": self.id if first else self.new_id(),
            "type": type,
            "state": "PENDING",
            "amount": amount,
            "request_amount": amount,
            "currency_code": self.currency,
            "card_token": self.card,
            "user_token": "user_1",
            "acting_user_token": "user_1",
            "user": {"metadata": {"email": "holder@example.com"}},
            "created_time": self.time,
            "network": "VISA",
            "card_acceptor": {
                "mid": shop.id,
                "name": shop.name,
                "mcc": shop.mcc,
                "country_code": shop.country_alpha3,
            },
            "pos": {"card_presence": not shop.online, "is_recurring": False},
        }
        if action in _CREDITS:
            transaction["gpa_order_unload"] = {"token": self.new_id(), "jit_funding": funding}
        else:
            transaction["gpa_order"] = {"token": f"order-{self.id}", "jit_funding": funding}
        if self.latest and (action not in _CREDITS or self.asked.action == Action.ASK_CREDIT):
            transaction["preceding_related_transaction_token"] = self.latest
            funding["original_jit_funding_token"] = f"jit-{self.id}"
        return transaction
