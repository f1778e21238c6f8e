"""The fields of Lithic's objects that are read. All others, the address among them, are dropped."""

from typing import Annotated

from msgspec import Meta, Struct

from holds.fields import Time
from holds.ledger.money import AMOUNT_MAX
from holds.processors.protocol import EVENTS_MAX, CurrencyCode, ProcessorId, Word

# Minor units, which Lithic may write as 52.0. A float holds every whole number of this size exactly.
Whole = Annotated[float, Meta(ge=-AMOUNT_MAX, le=AMOUNT_MAX, multiple_of=1)]


class Money(Struct, gc=False):
    amount: Whole = 0
    currency: CurrencyCode | None = None


class Amounts(Struct, omit_defaults=True, gc=False):
    cardholder: Money | None = None
    settlement: Money | None = None
    hold: Money | None = None


class Merchant(Struct, gc=False):
    acceptor_id: str | None = None
    descriptor: str | None = None
    mcc: str | None = None
    country: str | None = None


class Terminal(Struct, gc=False):
    type: str | None = None
    partial_approval_capable: bool | None = None


class EntryMode(Struct, gc=False):
    card: str | None = None
    cardholder: str | None = None


class PointOfSale(Struct, gc=False):
    terminal: Terminal | None = None
    entry_mode: EntryMode | None = None


class Payment(Struct, kw_only=True, omit_defaults=True, gc=False):
    token: ProcessorId
    status: Word
    amounts: Amounts | None = None
    merchant: Merchant | None = None
    network: str | None = None
    pos: PointOfSale | None = None


class Card(Struct, gc=False):
    token: ProcessorId


class AsaRequest(Payment, kw_only=True):
    """Its `status` is the kind of request."""

    card: Card
    event_token: ProcessorId | None = None
    authorization_amount: Whole | None = None
    acquirer_fee: Whole | None = None
    cash_amount: Whole | None = None


class Event(Struct, omit_defaults=True, gc=False):
    token: ProcessorId
    type: Word
    result: Word
    created: Time
    amount: Whole | None = None
    amounts: Amounts | None = None
    effective_polarity: Word | None = None


class Transaction(Payment, kw_only=True):
    card_token: ProcessorId
    events: Annotated[list[Event], Meta(max_length=EVENTS_MAX)]
    in_question: str | None = None  # Ours: in the inbox, the token of the event that could not be read.


class Dispute(Struct):
    event_type: Word
    token: ProcessorId
    transaction_token: ProcessorId
    status: Word
    amount: Whole
    resolution_amount: Whole | None = None


class Envelope(Struct):
    event_type: Word = "card_transaction.updated"
    token: ProcessorId | None = None
