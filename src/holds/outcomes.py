"""What comes of a command: a hold, a transaction or a profile, or a named refusal."""

from datetime import datetime
from enum import StrEnum
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar

from msgspec import Raw, Struct

from holds.card_numbers import mask_card_numbers
from holds.commands import Acceptor

_T = TypeVar("_T")


class Code(StrEnum):
    INVALID_REQUEST = "invalid_request"
    CARD_DATA_REFUSED = "card_data_refused"
    UNAUTHORIZED = "unauthorized"
    FORBIDDEN = "forbidden"
    INSUFFICIENT_FUNDS = "insufficient_funds"
    ACCOUNT_FROZEN = "account_frozen"
    ACCOUNT_CLOSED = "account_closed"
    CARD_BLOCKED = "card_blocked"
    LIMIT_EXCEEDED = "limit_exceeded"
    MERCHANT_BLOCKED = "merchant_blocked"
    NOT_FOUND = "not_found"
    METHOD_NOT_ALLOWED = "method_not_allowed"
    ALREADY_EXISTS = "already_exists"
    CURRENCY_MISMATCH = "currency_mismatch"
    HOLD_CLOSED = "hold_closed"
    EXCEEDS_HOLD = "exceeds_hold"
    EXCEEDS_CAPTURED = "exceeds_captured"
    ALREADY_REVERSED = "already_reversed"
    NOT_REVERSIBLE = "not_reversible"
    NOT_LINKABLE = "not_linkable"
    ALREADY_APPLIED = "already_applied"
    ACCOUNT_IN_USE = "account_in_use"
    BEFORE_IMPORT = "before_import"
    WRONG_STATUS = "wrong_status"
    AMOUNT_MISMATCH = "amount_mismatch"
    BALANCE_TOO_LARGE = "balance_too_large"
    TOO_LARGE = "too_large"
    IDEMPOTENCY_CONFLICT = "idempotency_conflict"
    INTERNAL_ERROR = "internal_error"
    UNAVAILABLE = "unavailable"
    OVERLOADED = "overloaded"


# A decline's wording is fixed, because its replay is rebuilt from the code alone.
DECLINES = {
    Code.INSUFFICIENT_FUNDS: "The account cannot afford this amount.",
    Code.ACCOUNT_FROZEN: "The account is frozen.",
    Code.ACCOUNT_CLOSED: "The account is closed.",
    Code.CARD_BLOCKED: "The card is blocked.",
    Code.LIMIT_EXCEEDED: "This would exceed one of the card's spend limits.",
    Code.MERCHANT_BLOCKED: "The card's controls do not allow this merchant.",
}

STATUSES = (
    dict.fromkeys(Code, 409)
    | dict.fromkeys(DECLINES, 402)
    | {
        Code.INVALID_REQUEST: 400,
        Code.CARD_DATA_REFUSED: 400,
        Code.UNAUTHORIZED: 401,
        Code.FORBIDDEN: 403,
        Code.NOT_FOUND: 404,
        Code.METHOD_NOT_ALLOWED: 405,
        Code.TOO_LARGE: 413,
        Code.IDEMPOTENCY_CONFLICT: 422,
        Code.INTERNAL_ERROR: 500,
        Code.UNAVAILABLE: 503,
        Code.OVERLOADED: 503,
    }
)


class HoldView(Struct, gc=False):
    id: str
    account: str
    card: str | None
    currency: str
    status: str
    authorized: int
    held: int
    captured: int
    voided: int
    refunded: int
    charged_back: int
    decline_reason: str | None
    merchant: Acceptor | None
    created_at: datetime
    expires_at: datetime
    external_ref: str | None
    metadata: Raw | None
    transaction: str | None


class Funds(Struct, gc=False):
    """The answer to a question about a card."""

    currency: str
    posted: int
    available: int


class EntryView(Struct, gc=False):
    account: str
    balance: str
    amount: int
    currency: str


class TransactionView(Struct):
    id: str
    type: str
    occurred_at: datetime
    recorded_at: datetime
    actor: str
    reverses: str | None
    external_ref: str | None
    end_to_end_id: str | None
    uetr: str | None
    metadata: Raw | None
    entries: list[EntryView]
    rate: str | None
    linked: "TransactionView | None" = None  # The other half of an exchange.


class Problem(Struct, omit_defaults=True):
    """An error, as in RFC 9457."""

    type: str
    title: str
    status: int
    code: Code
    detail: str
    hold: HoldView | None = None


class Missing(NamedTuple):
    """What a command named that does not exist yet."""

    kind: str  # "card", "account", "hold" or "top_up".
    id: str  # For a hold, its id or an alias.


class Outcome(Struct):
    status: int
    body: Any
    amount: int = 0  # Of a hold command: how much of it was approved.
    replayed: bool = False
    missing: Missing | None = None  # Of a 404.

    @property
    def code(self) -> Code | None:
        return self.body.code if isinstance(self.body, Problem) else None


class Refusal(Exception):
    """Ends a command before it has changed anything."""

    def __init__(self, code: Code, detail: str | None = None, *, missing: Missing | None = None) -> None:
        self.code, self.missing = code, missing
        self.detail = mask_card_numbers(detail) if detail else DECLINES[code]  # It may quote the caller.
        super().__init__(self.detail)

    def outcome(self, hold: HoldView | None = None) -> Outcome:
        status = STATUSES[self.code]
        problem = Problem("about:blank", HTTPStatus(status).phrase, status, self.code, self.detail, hold)
        return Outcome(status, problem, missing=self.missing)


def raw(json: str | None) -> Raw | None:
    return None if json is None else Raw(json)


def found(value: _T | None, what: str) -> _T:
    if value is None:
        raise Refusal(Code.NOT_FOUND, f"There is no such {what}.")
    return value
