"""Paystack, for top-ups."""

import hmac
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from msgspec import Meta, Struct

from holds.commands import Request, TopUp, TopUpKind
from holds.fields import AmountOrZero, Reference, Text, Time
from holds.outcomes import Code, Refusal
from holds.processors.funding import ACCOUNT_FIELD, account_only, minor_units
from holds.processors.protocol import (
    CurrencyCode,
    Message,
    Processor,
    Question,
    Untranslatable,
    decode,
    occurred,
)

DECIMALS = 2  # Even for currencies that have none, such as XOF.

Figure = AmountOrZero | Annotated[str, Meta(pattern=r"^[0-9]{1,15}$(?!\n)")]
Number = Reference | Annotated[int, Meta(ge=0, le=2**63 - 1)]

_T = TypeVar("_T")


class Subject(Struct, kw_only=True):
    """Only the fields that are read. The payer, and the token that could charge them again, are dropped."""

    currency: CurrencyCode
    domain: Text | None = None


class Charge(Subject, kw_only=True):
    reference: Reference
    amount: Figure
    fees: Figure | None = None
    paid_at: Time | None = None
    metadata: Any = None

    def __post_init__(self) -> None:
        if isinstance(self.metadata, str):
            with suppress(msgspec.DecodeError):
                self.metadata = msgspec.json.decode(self.metadata)
        self.metadata = account_only(self.metadata)


class Refund(Subject, kw_only=True):
    transaction_reference: Reference
    amount: Figure
    refund_reference: Number | None = None
    id: Number | None = None


class Disputed(Struct):
    reference: Reference
    amount: Figure


class Dispute(Subject, kw_only=True):
    id: Number
    transaction: Disputed
    resolution: Text | None = None
    refund_amount: Figure | None = None


class Envelope(Struct):
    event: Text


class Event(Envelope, Generic[_T]):
    data: _T


_EVENTS: dict[str, type[Event[Any]]] = {
    "charge.success": Event[Charge],
    "refund.processed": Event[Refund],
    "charge.dispute.resolve": Event[Dispute],
}


def signature(secret: str, body: bytes) -> bytes:
    return hmac.digest(secret.encode(), body, "sha512").hex().encode()


class Paystack(Processor):
    name = "paystack"
    limit_s = 0.0
    asks = False

    def is_authentic(self, headers: Mapping[bytes, bytes], body: bytes) -> bool:
        given = headers.get(b"x-paystack-signature", b"")
        return any(hmac.compare_digest(given, signature(secret, body)) for secret in self.secrets)

    def question(self, body: bytes, headers: Mapping[bytes, bytes]) -> Question:
        raise Refusal(Code.NOT_FOUND, "Paystack only tops accounts up: use the events URL.")

    def messages(self, body: bytes) -> list[Message]:
        kind = decode(body, Envelope).event
        if kind not in _EVENTS:
            return []
        event = decode(body, _EVENTS[kind])
        kept = msgspec.json.encode(event)
        live = {"live": True, "test": False}.get(event.data.domain)
        return [Message(sha256(kept).hexdigest()[:32], kind, kept, live)]  # Paystack's events have no id.

    def translate(self, body: bytes) -> list[Request]:
        subject = decode(body, _EVENTS[decode(body, Envelope).event]).data
        currency = subject.currency.upper()

        def top_up(kind: TopUpKind, payment: str, amount: int | str) -> TopUp:
            minor = minor_units(int(amount), currency, DECIMALS)
            return TopUp(kind, self.name, payment, minor, currency, needs_payment=True)

        if isinstance(subject, Charge):
            command = top_up(TopUpKind.PAID, subject.reference, subject.amount)
            command.account = subject.metadata.get(ACCOUNT_FIELD)
            command.fee = minor_units(int(subject.fees or 0), currency, DECIMALS)
            command.occurred_at = subject.paid_at and occurred(max(subject.paid_at.timestamp(), 0))
        elif isinstance(subject, Refund):
            if not (ref := subject.refund_reference or subject.id):
                raise Untranslatable("no_reference", "The refund cannot be told from a repeat of another.")
            command = top_up(TopUpKind.REFUND, subject.transaction_reference, subject.amount)
            command.ref = str(ref)
        elif subject.resolution in ("merchant-accepted", "auto-accepted"):
            amount = subject.refund_amount or subject.transaction.amount
            command = top_up(TopUpKind.DISPUTE, subject.transaction.reference, amount)
            command.ref = str(subject.id)
        elif subject.resolution == "declined":
            return []
        else:
            raise Untranslatable("unknown_kind", f"The resolution {subject.resolution} is not known.")
        return [Request(command, self.name)] if command.amount else []
