"""What the engine can be asked to do. Plain data, shared by everything that asks."""

from datetime import datetime
from enum import StrEnum
from hashlib import blake2b
from typing import Any

from msgspec import Struct

from holds.fields import (
    AccountName,
    Amount,
    Country,
    Currency,
    Mcc,
    Metadata,
    Rate,
    Reference,
    SignedAmount,
    Text,
    Time,
    Uetr,
    currency_code,
    in_utc,
)
from holds.profiles import Profile


class Kind(StrEnum):
    """What can happen to a hold."""

    AUTHORIZE = "authorize"
    INCREMENT = "increment"
    ADJUST = "adjust"
    REPORT = "report"  # A processor's versioned statement of the whole authorised total.
    VOID = "void"
    EXPIRE = "expire"
    CAPTURE = "capture"
    CAPTURE_REVERSAL = "capture_reversal"
    REFUND = "refund"
    REFUND_REVERSAL = "refund_reversal"
    CHARGEBACK = "chargeback"
    CHARGEBACK_REVERSAL = "chargeback_reversal"
    RECLASSIFY = "reclassify"  # Money already captured turns out to be owed to someone else.
    # Questions about a card, which record nothing.
    CHECK_BALANCE = "check_balance"
    CHECK_CREDIT = "check_credit"  # Whether it may be credited.
    # What occurred before the account was imported, and so is in its opening balance.
    EARLIER = "earlier"
    EARLIER_CAPTURE = "earlier_capture"


class Acceptor(Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """The merchant of a payment, as the network describes it."""

    id: Reference | None = None
    name: Text | None = None
    mcc: Mcc | None = None
    country: Country | None = None


class HoldCommand(Struct):
    """One thing that is asked of a hold or, if forced, has already happened to it."""

    kind: str
    hold: str | None = None  # An authorisation that names none is given an id.
    amount: int | None = None  # None is "all of it".
    account: str | None = None
    card: str | None = None
    currency: str | None = None
    merchant: Acceptor | None = None
    force: bool = False
    final: bool = False
    capture: bool = False  # Authorise and capture in one step.
    minimum: int | None = None  # The least that may be approved in part. None is all or nothing.
    network: str | None = None
    channel: str | None = None
    occurred_at: datetime | None = None
    expires_at: datetime | None = None
    external_ref: str | None = None
    metadata: Metadata | None = None
    ref: str | None = None  # The caller's id for this step: a dispute, or a processor's message.
    imported: bool = False  # An authorisation that was open when its account was imported.

    # The rest is for processors.
    processor: str | None = None
    provisional: bool = False  # A real-time question, whose real outcome the processor reports later.
    step: int | None = None  # Which of the hold's questions, from 0, this is or is the last to answer.
    version: list[int] | None = None  # Of a report: the greatest is the newest.
    declined: bool = False  # The processor says that the authorisation or increment was refused.
    via: tuple[str, ...] = ()  # Aliases to find the hold by, before `hold` is tried.
    aliases: tuple[str, ...] = ()  # Further ids for the hold from now on.
    linked: str | None = None  # A guess at the hold, taken over `hold` if it is known and on this card.
    remark: tuple[str, str] | None = None  # A reason and detail to list as an exception.
    kin: tuple[str, ...] = ()  # Aliases that all of a payment's messages share, tried after `hold`.
    window_s: int | None = None  # Of a question: how long its approval waits to be confirmed.
    numbered: bool = False  # Of a question: its kind and step are to be worked out from the hold's facts.
    caps_pump: bool = False  # A fuel check's partial approval can be for more than the dollar asked for.
    held: int | None = None  # Of a report, in place of `amount`: recorded only if we hold something else.


class Movement(Struct, kw_only=True, forbid_unknown_fields=True):
    """What every command that moves money between accounts may carry."""

    force: bool = False
    occurred_at: Time | None = None
    external_ref: Reference | None = None
    end_to_end_id: Reference | None = None
    uetr: Uetr | None = None
    metadata: Metadata | None = None

    def __post_init__(self) -> None:
        self.occurred_at = in_utc(self.occurred_at, "occurred_at")
        self.uetr = self.uetr and self.uetr.lower()


class Line(Struct, forbid_unknown_fields=True):
    account: AccountName
    amount: SignedAmount
    currency: Currency

    def __post_init__(self) -> None:
        self.currency = currency_code(self.currency)
        if self.amount == 0:
            raise ValueError("`amount` cannot be zero")


class Post(Movement, kw_only=True):
    """A transaction on available balances: a deposit, a withdrawal, a transfer or any other."""

    type: str
    entries: list[Line]


class Exchange(Movement, kw_only=True):
    source: AccountName
    destination: AccountName
    amount: Amount
    rate: Rate


class Reverse(Movement, kw_only=True):
    transaction: int


class Posting(Movement, kw_only=True, eq=False):
    """One transaction of a Bookkeeping."""

    type: str
    currency: str
    legs: list[tuple[str, int]]
    reverses: int | None = None


class Bookkeeping(Struct):
    """Postings that settlement or reconciliation has worked out, and its own rows, to commit together.

    The engine does not judge the rows: unique constraints on them keep the work from being done twice.
    """

    postings: list[Posting] = []
    # For each SQL statement, the rows that are its one parameter. Statements run in the order of their
    # first use. A Posting in a row stands for the id of its transaction.
    rows: dict[str, list[tuple[Any, ...]]] = {}

    def post(self, type: str, currency: str, legs: list[tuple[str, int]]) -> Posting | None:
        """Adds a transaction with one leg for each account, unless they all come to nothing."""
        totals: dict[str, int] = {}
        for account, amount in legs:
            totals[account] = totals.get(account, 0) + amount
        if not (legs := [leg for leg in totals.items() if leg[1]]):
            return None
        self.postings.append(Posting(type=type, currency=currency, legs=legs))
        return self.postings[-1]

    def add(self, statement: str, row: tuple[Any, ...]) -> None:
        self.rows.setdefault(statement, []).append(row)


class Link(Struct):
    """An operator's word that a capture with no authorisation belongs to a hold."""

    capture: str  # The id of the hold that the capture opened for itself.
    hold: str
    reason: str | None = None


class TopUpKind(StrEnum):
    """What can happen to a payment that tops an account up."""

    PAID = "paid"
    REFUND = "refund"
    REFUNDED_SO_FAR = "refunded_so_far"  # A running total of refunds.
    REFUND_FAILURE = "refund_failure"
    DISPUTE = "dispute"
    DISPUTE_REVERSAL = "dispute_reversal"


class TopUp(Struct):
    """One thing that has happened to such a payment. It is harmless to repeat."""

    kind: TopUpKind
    processor: str
    payment: str  # The processor's id for it.
    amount: int
    currency: str
    account: str | None = None
    ref: str | None = None  # The id of the refund or dispute.
    occurred_at: datetime | None = None
    fee: int = 0  # What the processor keeps, at the programme's cost.
    # Whether to refuse this until the payment is credited. If not, it is noted in case that ever happens.
    needs_payment: bool = False

    @property
    def id(self) -> str:
        return f"{self.processor}:{self.payment}"


class Create(Struct):
    profile: Profile


class Open(Struct):
    """An opening balance. It commits together with the account's creation, if `profile` is given."""

    account: str
    balance: int
    as_of: datetime
    profile: Profile | None = None


class Patch(Struct):
    type: type[Profile]
    id: str
    patch: dict[str, Any]
    account: str | None = None  # Where the patch moves a card to.


Command = HoldCommand | Post | Exchange | Reverse | Link | TopUp | Bookkeeping | Create | Open | Patch


class Request(Struct):
    """A command, who asks for it, and what makes a repeat of it recognisable."""

    command: Command
    actor: str
    key: str | None = None  # From `key_digest`. None for commands that are harmless to repeat.
    fingerprint: int = 0


def key_digest(scope: str, key: str) -> str:
    """Keys are unique within a scope: an operation, or a processor's webhooks. This format is stored."""
    return blake2b(f"{scope}\0{key}".encode(), digest_size=16).hexdigest()


def fingerprint(request: bytes) -> int:
    return int.from_bytes(blake2b(request, digest_size=8).digest(), signed=True)
