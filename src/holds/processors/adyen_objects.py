"""The fields of Adyen's objects that are read. All others, the cardholder among them, are dropped."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from holds.fields import SignedAmount, Time
from holds.processors.protocol import EVENTS_MAX, CurrencyCode, ProcessorId, Word


class _Object(Struct, rename="camel", omit_defaults=True, gc=False):
    pass


class Amount(_Object):
    value: SignedAmount
    currency: CurrencyCode


class Card(_Object):
    brand: str | None = None


class PaymentInstrument(_Object):
    id: ProcessorId
    card: Card | None = None


class NameLocation(_Object):
    name: str | None = None
    country: str | None = None


class Merchant(NameLocation):
    merchant_id: str | None = None
    mcc: str | None = None
    name_location: NameLocation | None = None


class CardDetails(_Object, kw_only=True):
    authorisation_type: str | None = None
    processing_type: str | None = None


class BalanceMutation(_Object):
    balance_before: Amount | None = None


class RelayedRequest(CardDetails, kw_only=True):
    id: ProcessorId
    amount: Amount
    payment_instrument: PaymentInstrument
    merchant_data: Merchant | None = None
    environment: str | None = None
    auth_code: str | None = None
    scheme_unique_transaction_id: str | None = None
    scheme_trace_id: str | None = None
    balance_mutations: list[BalanceMutation] | None = None


class Registers(_Object):
    """A transfer's totals, or an event's changes to them. A debit is negative."""

    currency: CurrencyCode
    received: SignedAmount = 0
    reserved: SignedAmount = 0
    balance: SignedAmount = 0


class Event(_Object):
    id: ProcessorId | None = None
    type: Word | None = None
    status: Word | None = None
    booking_date: Time | None = None
    mutations: Annotated[list[Registers], Meta(max_length=10)] = []
    transaction_id: ProcessorId | None = None


class Counterparty(_Object):
    merchant: Merchant | None = None


class Transfer(_Object):
    id: ProcessorId
    amount: Amount
    direction: Literal["incoming", "outgoing"]
    status: Word
    type: Word | None = None
    sequence_number: Annotated[int, Meta(ge=0, le=2**31)] = 0
    payment_instrument: PaymentInstrument | None = None
    payment_instrument_id: ProcessorId | None = None
    counterparty: Counterparty | None = None
    category_data: CardDetails | None = None
    balances: list[Registers] | None = None
    events: Annotated[list[Event], Meta(max_length=EVENTS_MAX)] = []


class Category(_Object):
    id: str | None = None
    category: str | None = None


class Envelope(_Object):
    type: Word
    environment: str | None = None
    data: Category | None = None


class TransferWebhook(_Object):
    data: Transfer


class Unreadable(_Object):
    """Ours: what is wrong with a malformed webhook, and which transfer to look up at Adyen."""

    fault: str | None = None
    transfer_id: str | None = None
