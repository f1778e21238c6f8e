"""A line of a statement or a report, and how whatever is decided about it is booked.

A line's first booking moves its amount between its own account and either what it matched or suspense.
Every later one moves it into or out of suspense.
"""

from datetime import UTC, date, datetime, time
from typing import Any, Literal

import msgspec
from msgspec import Struct

from holds.commands import Bookkeeping, Posting
from holds.db.connections import Connection
from holds.outcomes import Code, Refusal
from holds.reconciliation.formats import Entry, ReportRow
from holds.settlement.payouts import SAVE_EVENTS, Payout

Status = Literal["open", "matched", "assigned", "written_off"]

LINES = """
SELECT l.id, l.statement_id, l.account, l.day, l.amount, l.currency, l.details,
       coalesce(e.sequence, 0), e.status, e.transaction_id, e.target, e.actor, e.reason, e.recorded_at,
       s.reason AS unmatched_because
FROM external_line l
LEFT JOIN LATERAL (SELECT * FROM line_event WHERE line_id = l.id ORDER BY sequence DESC LIMIT 1) e ON true
LEFT JOIN suspense_item s ON s.line_id = l.id
WHERE
"""
_ADD_EVENTS = "INSERT INTO line_event SELECT * FROM unnest($1::line_event[])"
_ADD_CLAIMS = "INSERT INTO claim SELECT * FROM unnest($1::claim[])"
_SAVE_ITEMS = """
INSERT INTO suspense_item SELECT * FROM unnest($1::suspense_item[])
ON CONFLICT (line_id) DO UPDATE
SET (retried, status, reason) = (suspense_item.retried AND excluded.retried, excluded.status, excluded.reason)
"""
_decode_entry = msgspec.json.Decoder(Entry).decode
_decode_row = msgspec.json.Decoder(ReportRow).decode


class Line(Struct, gc=False):
    id: int
    statement_id: int | None  # None for a row of a report.
    account: str
    day: date
    amount: int  # Positive is in the programme's favour, and would raise the suspense balance.
    currency: str
    details: str
    # Its latest event, if it has had one.
    events: int
    status: Status | None
    transaction_id: int | None
    target: str | None
    actor: str | None
    reason: str | None
    recorded_at: datetime | None
    unmatched_because: str | None

    @property
    def entry(self) -> Entry:
        return _decode_entry(self.details)

    @property
    def row(self) -> ReportRow:
        return _decode_row(self.details)

    @property
    def suspense(self) -> str:
        return f"system:suspense:{self.currency}"

    @property
    def stand_ins(self) -> tuple[str, str]:
        """The accounts on which the ledger may already have the line's money, waiting for it to be shown."""
        return self.account, f"system:{'funding' if self.statement_id else 'network'}:{self.currency}"


class Match(Struct, gc=False):
    """What a line stands for."""

    type: str  # Of the transaction that books it.
    target: str
    legs: list[tuple[str, int]]  # The other side of the line's amount.
    claims: tuple[str, ...] = ()
    payouts: tuple[Payout, ...] = ()
    status: Status = "matched"
    paid: int | None = None  # Of a processor's day.

    @property
    def amount(self) -> int:
        return sum(amount for _, amount in self.legs)


async def find_lines(connection: Connection, condition: str, *arguments: Any) -> list[Line]:
    """`condition` is SQL on the line `l` and its suspense item `s`."""
    return [Line(*row) for row in await connection.fetch(LINES + condition, *arguments)]


async def get_line(connection: Connection, id: int | None) -> Line:
    if not (found := await find_lines(connection, "l.id = $1", id)):
        raise Refusal(Code.NOT_FOUND, "There is no such item.")
    return found[0]


def clear(
    work: Bookkeeping, line: Line, match: Match, actor: str, reason: str | None = None
) -> Posting | None:
    """Books a line that is new or open against what it stands for."""
    assert match.amount == line.amount
    source = line.suspense if line.status else line.account
    posting = work.post(match.type, line.currency, [(source, -line.amount), *match.legs])
    for target in match.claims:
        work.add(_ADD_CLAIMS, (line.id, match.paid, target))
    for payout in match.payouts:
        if line.amount < 0:
            payout.paid_by = line.id
        else:
            payout.returned_by = line.id
        work.add(SAVE_EVENTS, payout.event("paid" if line.amount < 0 else "returned", actor, reason))
    if len(match.payouts) == 1:
        match.payouts[0].stamp(posting)
    if line.status:
        work.add(_SAVE_ITEMS, (line.id, True, match.status, line.unmatched_because))
    _record(work, line, posting, match.status, match.target, actor, reason)
    return posting


def keep_open(work: Bookkeeping, line: Line, why: str, actor: str) -> None:
    """Puts a new line in suspense, or notes why an open one still does not match."""
    if not line.status:
        _record(work, line, _into_suspense(work, line), "open", None, actor, None)
    if why != line.unmatched_because:
        work.add(_SAVE_ITEMS, (line.id, True, "open", why))


def reopen(work: Bookkeeping, line: Line, legs: list[tuple[str, int]], actor: str, reason: str) -> None:
    """Reverses the line's last booking, whose legs are given, and leaves the line in suspense."""
    posting = work.post("match_reversed", line.currency, [(account, -amount) for account, amount in legs])
    if posting:
        posting.reverses, posting.force = line.transaction_id, True
    if line.events == 1:
        posting = _into_suspense(work, line)
    line.unmatched_because = "An operator undid what was done with it."
    work.add(_SAVE_ITEMS, (line.id, False, "open", line.unmatched_because))
    _record(work, line, posting, "open", None, actor, reason)


def _into_suspense(work: Bookkeeping, line: Line) -> Posting | None:
    return work.post(
        "suspense_opened", line.currency, [(line.account, -line.amount), (line.suspense, line.amount)]
    )


def _record(
    work: Bookkeeping,
    line: Line,
    posting: Posting | None,
    status: Status,
    target: str | None,
    actor: str,
    reason: str | None,
) -> None:
    now = datetime.now(UTC)
    if posting:
        posting.metadata = {"line": str(line.id)}
        if not line.events and line.day <= now.date():
            posting.occurred_at = datetime.combine(line.day, time(), UTC)
    line.events += 1
    line.status, line.target, line.actor, line.reason, line.recorded_at = status, target, actor, reason, now
    work.add(_ADD_EVENTS, (line.id, posting, now, line.events, status, target, actor, reason))
