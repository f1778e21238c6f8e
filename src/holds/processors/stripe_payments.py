"""Stripe Payments, for top-ups. Its events come to the same URL as Issuing's, under the same signature."""

from typing import Any

import msgspec
from msgspec import Struct

from holds.commands import Request, TopUp, TopUpKind
from holds.fields import AmountOrZero, Text
from holds.processors.funding import ACCOUNT_FIELD, account_only, minor_units
from holds.processors.protocol import CurrencyCode, Message, ProcessorId, decode, occurred
from holds.processors.stripe_objects import Event, Link, linked_id

# What Stripe owes for payments is kept apart from what is owed to it for card spend.
LEDGER_NAME = "stripe_payments"

_DECIMALS = {"ISK": 2, "UGX": 2, "MGA": 0}  # Where Stripe's differ from ISO's.


class PaymentIntent(Struct):
    id: ProcessorId
    amount_received: AmountOrZero
    currency: CurrencyCode
    metadata: Any = None

    def __post_init__(self) -> None:
        self.metadata = account_only(self.metadata)


class Charge(Struct):
    amount_refunded: AmountOrZero
    currency: CurrencyCode
    payment_intent: Link | None = None


class Return(Struct):
    """A dispute or a refund."""

    id: ProcessorId
    amount: AmountOrZero
    currency: CurrencyCode
    payment_intent: Link | None = None
    status: Text | None = None


EVENTS: dict[str, tuple[TopUpKind, type[Event[Any]]]] = {
    "payment_intent.succeeded": (TopUpKind.PAID, Event[PaymentIntent]),
    "charge.refunded": (TopUpKind.REFUNDED_SO_FAR, Event[Charge]),
    "charge.refund.updated": (TopUpKind.REFUND_FAILURE, Event[Return]),
    "charge.dispute.funds_withdrawn": (TopUpKind.DISPUTE, Event[Return]),
    "charge.dispute.funds_reinstated": (TopUpKind.DISPUTE_REVERSAL, Event[Return]),
}


def messages(type: str, body: bytes) -> list[Message]:
    kind, shape = EVENTS[type]
    event = decode(body, shape)
    subject = event.data.object
    # The same Stripe account takes payments that are not top-ups.
    if not (subject.metadata if kind == TopUpKind.PAID else subject.payment_intent):
        return []
    if kind == TopUpKind.REFUND_FAILURE and subject.status not in ("failed", "canceled"):
        return []
    return [Message(event.id, type, msgspec.json.encode(event), event.livemode)]


def translate(type: str, body: bytes) -> list[Request]:
    kind, shape = EVENTS[type]
    event = decode(body, shape)
    subject = event.data.object
    account = ref = None
    if isinstance(subject, PaymentIntent):
        payment, amount, account = subject.id, subject.amount_received, subject.metadata[ACCOUNT_FIELD]
    elif isinstance(subject, Charge):
        payment, amount = linked_id(subject.payment_intent or ""), subject.amount_refunded
    else:
        payment, amount, ref = linked_id(subject.payment_intent), subject.amount, subject.id
    currency = subject.currency.upper()
    amount = minor_units(amount, currency, _DECIMALS.get(currency))
    command = TopUp(kind, LEDGER_NAME, payment, amount, currency, account, ref, occurred(event.created))
    return [Request(command, "stripe")] if amount else []
