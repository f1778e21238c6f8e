"""The fields of Marqeta's objects that are read. All others, the user's details among them, are dropped."""

from decimal import Decimal
from typing import Any

from msgspec import Raw, Struct

from holds.fields import Time
from holds.processors.protocol import CurrencyCode, ProcessorId, Word


class JitLinks(Struct, kw_only=True, omit_defaults=True, gc=False):
    token: ProcessorId | None = None
    method: str | None = None
    original_jit_funding_token: ProcessorId | None = None


class JitFunding(JitLinks, kw_only=True):
    """What the gateway is asked, and sends back."""

    user_token: str | None = None
    acting_user_token: str | None = None
    business_token: str | None = None
    amount: Decimal | None = None

    def __post_init__(self) -> None:
        if self.amount is not None and not self.amount.is_finite():
            raise ValueError("`amount` must be a number")


class Funding(Struct, gc=False):
    jit_funding: JitFunding | None = None


class Order(Struct, omit_defaults=True, gc=False):
    token: ProcessorId | None = None
    jit_funding: JitLinks | None = None


class Terminal(Struct, omit_defaults=True, gc=False):
    partial_approval_capable: bool | str | None = None  # The older model says "1" or "0".
    card_presence: bool | str | None = None
    is_recurring: bool | None = None


class CardAcceptor(Struct, omit_defaults=True, gc=False):
    mid: str | None = None
    name: str | None = None
    mcc: str | None = None
    country_code: str | None = None
    country: str | None = None
    poi: Terminal | None = None


class Metadata(Struct, omit_defaults=True, gc=False):
    transaction_category: str | None = None


class Payment(Struct, kw_only=True, omit_defaults=True, gc=False):
    token: ProcessorId
    type: Word
    card_token: ProcessorId | None = None
    amount: Decimal | None = None
    currency_code: CurrencyCode | None = None
    created_time: Time | None = None
    preceding_related_transaction_token: ProcessorId | None = None
    card_acceptor: CardAcceptor | None = None
    network: str | None = None
    pos: Terminal | None = None
    is_preauthorization: bool | None = None
    transaction_metadata: Metadata | None = None


class GatewayRequest(Payment, kw_only=True):
    gpa_order: Funding | None = None
    gpa_order_unload: Funding | None = None
    jit_funding: JitFunding | None = None
    cash_back_amount: Decimal | None = None


class Impact(Struct, omit_defaults=True, gc=False):
    impacted_amount: Decimal | None = None


class Gpa(Struct, gc=False):
    balances: dict[str, Impact] | None = None


class Chargeback(Struct, omit_defaults=True, gc=False):
    token: ProcessorId | None = None
    transaction_token: ProcessorId | None = None


class Response(Struct, gc=False):
    code: str | None = None


class Transaction(Payment, kw_only=True):
    state: Word
    gpa_order: Order | None = None
    gpa: Gpa | None = None
    is_final_clearing: bool | None = None
    chargeback: Chargeback | None = None
    standin_approved_by: str | None = None
    response: Response | None = None


class Unreadable(Struct, omit_defaults=True):
    """As much of a malformed transaction as is needed to find it at Marqeta."""

    fault: str | None = None  # Ours.
    token: Any = None
    type: Any = None
    state: Any = None
    card_token: Any = None
    amount: Any = None
    currency_code: Any = None
    created_time: Any = None


class Batch(Struct):
    transactions: list[Raw] = []
