"""What the readers return. Every amount is a signed integer of minor units."""

from datetime import date
from typing import Literal

from msgspec import Struct

EntryKind = Literal["payment", "return", "fee", "interest"]
RowKind = Literal["purchase", "refund", "dispute", "fee", "other"]


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """One booking on a bank account. Money in is positive."""

    amount: int
    currency: str
    booked_on: date | None = None
    value_on: date | None = None
    kind: EntryKind = "payment"
    code: str | None = None  # The bank's transaction code: PMNT/ICDT/ESCT, or one of its own.
    return_reason: str | None = None
    uetr: str | None = None  # In lower case.
    end_to_end_id: str | None = None
    instruction_id: str | None = None
    batch_id: str | None = None  # PmtInfId of the payment file.
    message_id: str | None = None  # MsgId of the payment file.
    reference: str | None = None  # The payer's own, such as an invoice number.
    bank_reference: str | None = None  # Banks repeat these, so it is not a key.
    counterparty: str | None = None
    counterparty_account: str | None = None
    text: str = ""
    # An entry that covers several payments has `parts` if their amounts add up to its own.
    # If they do not, it has only their end-to-end ids.
    parts: tuple["Entry", ...] = ()
    covered_ids: tuple[str, ...] = ()


class Statement(Struct, frozen=True, kw_only=True):
    """One account's booked entries for a period, or one page of them."""

    account: str | None
    id: str
    currency: str
    starts_on: date | None = None
    ends_on: date | None = None
    opening: int | None = None
    closing: int | None = None
    entries: tuple[Entry, ...] = ()
    sequence: int | None = None
    page: int = 1
    is_last_page: bool = True

    @property
    def net(self) -> int:
        """The sum of the entries, apart from any in another currency."""
        return sum(entry.amount for entry in self.entries if entry.currency == self.currency)

    @property
    def gap(self) -> int | None:
        """How much of the closing balance the entries do not explain. None if a balance is missing."""
        if self.opening is None or self.closing is None:
            return None
        return self.closing - self.opening - self.net


class ReportRow(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """One settled item. Positive is owed by the programme, so interchange earned is negative."""

    id: str
    kind: RowKind
    type: str  # The processor's own word for it.
    report_date: date
    currency: str
    gross: int
    interchange: int = 0
    fees: int = 0
    transaction_id: str | None = None  # The clearing or refund, as the processor's webhooks name it.
    payment_id: str | None = None  # The authorisation that it belongs to.
    event_ids: tuple[str, ...] = ()
    network: str | None = None

    @property
    def net(self) -> int:
        return self.gross + self.interchange + self.fees


class Report(Struct, frozen=True, kw_only=True):
    """What a processor says was settled."""

    processor: str
    rows: tuple[ReportRow, ...] = ()
    # The processor's own sums for a day. They cover the same money as that day's rows.
    totals: tuple[ReportRow, ...] = ()
    is_complete: bool = True  # False if pages are missing or the day is still open.
    is_test: bool = False


class Contents(Struct, frozen=True, kw_only=True):
    """A whole file: statements or a report, and what the reader left out of it."""

    format: str
    statements: tuple[Statement, ...] = ()
    report: Report | None = None
    warnings: tuple[str, ...] = ()
