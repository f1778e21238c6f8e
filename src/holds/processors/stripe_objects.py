"""The fields of Stripe's objects that are read. All others, the cardholder among them, are dropped."""

from typing import Generic, TypeVar

from msgspec import Struct

from holds.fields import AmountOrZero, SignedAmount
from holds.processors.protocol import CurrencyCode, ProcessorId, UnixTime, Word

_T = TypeVar("_T")


class Expanded(Struct, gc=False):
    id: ProcessorId


Link = ProcessorId | Expanded


def linked_id(link: Link) -> str:
    return link if isinstance(link, str) else link.id


class Card(Expanded):
    brand: str | None = None


class MerchantData(Struct, frozen=True, gc=False):
    network_id: str | None = None
    name: str | None = None
    category_code: str | None = None
    country: str | None = None


class AmountDetails(Struct, gc=False):
    cashback_amount: AmountOrZero | None = None


class PendingRequest(Struct, gc=False):
    amount: AmountOrZero
    currency: CurrencyCode
    is_amount_controllable: bool = False
    amount_details: AmountDetails | None = None


class PastRequest(Struct, gc=False):
    """Only their number matters."""


class BalanceTransaction(Struct, gc=False):
    amount: SignedAmount
    currency: CurrencyCode


class Transaction(Struct):
    id: ProcessorId
    type: str
    amount: SignedAmount
    currency: CurrencyCode
    card: Link
    created: UnixTime
    authorization: Link | None = None
    merchant_data: MerchantData | None = None


class Authorization(Struct):
    id: ProcessorId
    card: ProcessorId | Card
    amount: AmountOrZero
    currency: CurrencyCode
    approved: bool
    status: str
    merchant_data: MerchantData | None = None
    authorization_method: str | None = None
    pending_request: PendingRequest | None = None
    request_history: list[PastRequest] = []
    transactions: list[Transaction] = []
    balance_transactions: list[BalanceTransaction] = []


class Dispute(Struct):
    id: ProcessorId
    transaction: Link
    amount: AmountOrZero
    currency: CurrencyCode
    balance_transactions: list[BalanceTransaction] | None = None


class Unknown(Struct):
    """Enough to look it up in Stripe's dashboard."""

    id: ProcessorId | None = None


class Data(Struct, Generic[_T]):
    object: _T


class Typed(Struct):
    type: Word


class Envelope(Struct):
    id: ProcessorId
    type: Word
    created: UnixTime
    livemode: bool


class Event(Envelope, Generic[_T]):
    data: Data[_T]
