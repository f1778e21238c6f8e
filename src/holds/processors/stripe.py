"""Stripe Issuing."""

import hmac
from collections.abc import Mapping
from typing import Any

import msgspec

from holds.commands import Acceptor, HoldCommand, Kind, Request
from holds.outcomes import Outcome, Refusal
from holds.parsing import invalid
from holds.processors import stripe_payments
from holds.processors.protocol import (
    Message,
    Processor,
    Question,
    Reply,
    Untranslatable,
    acceptor,
    decode,
    is_fresh,
    network_name,
    occurred,
)
from holds.processors.stripe_objects import (
    Authorization,
    BalanceTransaction,
    Dispute,
    Envelope,
    Event,
    MerchantData,
    Transaction,
    Typed,
    Unknown,
    linked_id,
)
from holds.settings import Settings

API_VERSION = "2024-06-20"

_AUTHORIZATION_EVENT = Event[Authorization]
_EVENTS: dict[str, type[Event[Any]]] = {
    "issuing_authorization.created": _AUTHORIZATION_EVENT,
    "issuing_authorization.updated": _AUTHORIZATION_EVENT,
    "issuing_transaction.created": Event[Transaction],
    "issuing_transaction.updated": Event[Transaction],
    "issuing_dispute.funds_reinstated": Event[Dispute],
}
# An event about one of these objects might move money, unless it is known not to.
_PAYMENT_OBJECTS = ("issuing_authorization.", "issuing_transaction.", "issuing_dispute.")
_NO_MONEY = {
    "issuing_authorization.request",
    *(f"issuing_dispute.{change}" for change in ("created", "submitted", "updated", "closed")),
}

# By the transaction's type, and whether it is a debit.
_MOVEMENTS = {
    ("capture", True): Kind.CAPTURE,
    ("capture", False): Kind.CAPTURE_REVERSAL,
    ("refund", False): Kind.REFUND,
    ("refund", True): Kind.REFUND_REVERSAL,
}
_CHANNELS: dict[str | None, str] = {
    **dict.fromkeys(("chip", "contactless", "swipe"), "card_present"),
    **dict.fromkeys(("keyed_in", "online"), "card_absent"),
}


def signature(secret: str, timestamp: bytes, body: bytes) -> bytes:
    return hmac.digest(secret.encode(), timestamp + b"." + body, "sha256").hex().encode()


def _require_question(type: str) -> None:
    """An event that came to the wrong URL must not be acknowledged, or it would be lost."""
    if type != "issuing_authorization.request":
        raise invalid("`type` must be issuing_authorization.request here: send others to the events URL.")


class Stripe(Processor):
    name = "stripe"
    limit_s = 2.0
    window_s = 4 * 86_400  # It retries an event for three days.

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._headers = ((b"stripe-version", (settings.text("STRIPE_VERSION") or API_VERSION).encode()),)

    def is_authentic(self, headers: Mapping[bytes, bytes], body: bytes) -> bool:
        parts = [part.strip().partition(b"=") for part in headers.get(b"stripe-signature", b"").split(b",")]
        timestamp = next((value for name, _, value in parts if name == b"t"), b"")
        if not is_fresh(timestamp):
            return False
        expected = (signature(secret, timestamp, body) for secret in self.secrets)
        return any(
            name == b"v1" and hmac.compare_digest(value, right)
            for right in expected
            for name, _, value in parts
        )

    def question(self, body: bytes, headers: Mapping[bytes, bytes]) -> Question:
        try:
            event = decode(body, _AUTHORIZATION_EVENT)
        except Refusal as refusal:
            _require_question(decode(body, Typed).type)
            return Question(refusal, self._decline)
        _require_question(event.type)
        authorization = event.data.object
        if not (asked := authorization.pending_request):
            return Question(invalid("`pending_request` is missing."), self._decline)
        step = len(authorization.request_history)
        kind = Kind.INCREMENT if step else Kind.AUTHORIZE
        command = self._command(kind, authorization, asked.amount, asked.currency)
        command.step = step
        if asked.is_amount_controllable:
            command.minimum = (asked.amount_details and asked.amount_details.cashback_amount) or 1

        def answer(outcome: Outcome) -> Reply:
            decision: dict[str, int] = {"approved": outcome.status == 201}
            if decision["approved"] and outcome.amount < asked.amount:
                decision["amount"] = outcome.amount
            return Reply(200, msgspec.json.encode(decision), self._headers)

        # Increments share the authorisation's id, so only the event's id tells them apart.
        key = event.id if step else authorization.id
        return Question(self.asking(key, command, authorization.id, asked.amount), answer, event.livemode)

    def _decline(self, _: Outcome) -> Reply:
        """After an error status, the account's timeout setting might approve."""
        return Reply(200, b'{"approved":false}', self._headers)

    def messages(self, body: bytes) -> list[Message]:
        kind = decode(body, Envelope).type
        if kind in stripe_payments.EVENTS:
            return stripe_payments.messages(kind, body)
        if kind in _NO_MONEY or not kind.startswith(_PAYMENT_OBJECTS):
            return []
        event = decode(body, _EVENTS.get(kind, Event[Unknown]))
        return [Message(event.id, kind, msgspec.json.encode(event), event.livemode)]

    def translate(self, body: bytes) -> list[Request]:
        kind = decode(body, Envelope).type
        if kind in stripe_payments.EVENTS:
            return stripe_payments.translate(kind, body)
        if kind not in _EVENTS:
            raise Untranslatable("unknown_kind", f"Events of type {kind} are not known.")
        event = decode(body, _EVENTS[kind])
        subject = event.data.object
        if isinstance(subject, Transaction):
            return self._movement(subject)
        if isinstance(subject, Dispute):
            return self._reinstatement(event)
        # The captures go first, or closing the hold would make their money spendable for a moment.
        captures = [request for each in subject.transactions for request in self._movement(each, subject.id)]
        return [*captures, self._snapshot(event)]

    def _snapshot(self, event: Event[Authorization]) -> Request:
        authorization = event.data.object
        command = self._command(Kind.REPORT, authorization, authorization.amount, authorization.currency)
        command.force, command.occurred_at, command.ref = True, occurred(event.created), event.id
        command.final, command.declined = authorization.status != "pending", not authorization.approved
        requests, lines = len(authorization.request_history), authorization.balance_transactions
        command.step = max(requests - 1, 0)
        # Snapshots carry no version, but their lists only grow, and `pending` comes first.
        command.version = [
            requests,
            len(lines),
            len(authorization.transactions),
            command.final,
            event.created,
        ]
        if authorization.status == "expired" or (authorization.status == "reversed" and authorization.amount):
            command.expires_at = command.occurred_at

        captured = -sum(each.amount for each in authorization.transactions if each.type == "capture")
        held = 0 if command.final or command.declined else max(authorization.amount - captured, 0)
        if lines and (theirs := -sum(line.amount for line in lines)) != held:
            command.remark = (
                "processor_disagrees",
                f"Stripe's own lines hold {theirs}, and its status {held}.",
            )
        return self.request(event.id, command)

    def _movement(self, transaction: Transaction, authorization: str | None = None) -> list[Request]:
        if not transaction.amount:
            return []
        kind = _MOVEMENTS.get((transaction.type, transaction.amount < 0))
        if not kind:
            raise Untranslatable("unknown_kind", "The transaction is neither a capture nor a refund.")
        command = self._command(kind, transaction, abs(transaction.amount), transaction.currency)
        command.force, command.occurred_at = True, occurred(transaction.created)
        command.external_ref, command.aliases = transaction.id, (self.id(transaction.id),)
        if link := transaction.authorization or authorization:
            if transaction.type == "capture":
                command.hold = self.id(linked_id(link))
            else:
                command.linked = self.id(linked_id(link))  # A refund's link is only Stripe's guess.
        if kind == Kind.CAPTURE_REVERSAL:
            command.remark = "unexpected_sign", "Stripe sent a capture with a positive amount."
        return [self.request(transaction.id, command, transaction.amount, command.currency)]

    def _reinstatement(self, event: Event[Dispute]) -> list[Request]:
        dispute = event.data.object
        lines = dispute.balance_transactions or [BalanceTransaction(dispute.amount, dispute.currency)]
        amount, currencies = sum(line.amount for line in lines), {line.currency.upper() for line in lines}
        if amount <= 0 or len(currencies) > 1:
            raise Untranslatable("unknown_kind", "The dispute's lines are not one credit in one currency.")
        command = HoldCommand(Kind.CHARGEBACK, amount=amount, currency=currencies.pop(), processor=self.name)
        command.force, command.occurred_at = True, occurred(event.created)
        command.ref = command.external_ref = dispute.id
        command.via = (self.id(linked_id(dispute.transaction)),)
        return [self.request(f"{dispute.id}:reinstated", command, amount)]

    def _command(
        self, kind: Kind, subject: Authorization | Transaction, amount: int, currency: str
    ) -> HoldCommand:
        command = HoldCommand(
            kind,
            self.id(subject.id),
            amount,
            card=linked_id(subject.card),
            currency=currency.upper(),
            merchant=_merchant(subject.merchant_data),
            processor=self.name,
        )
        if isinstance(subject, Authorization):
            command.network = None if isinstance(subject.card, str) else network_name(subject.card.brand)
            command.channel = _CHANNELS.get(subject.authorization_method)
        return command


def _merchant(data: MerchantData | None) -> Acceptor | None:
    return acceptor(data.network_id, data.name, data.category_code, data.country) if data else None
