"""The lines in suspense, and every other line, as operators see them."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime
from typing import Any

from msgspec import Raw, Struct

from holds.db.connections import Connection
from holds.ledger.money import to_major
from holds.outcomes import Code, Refusal
from holds.queries.paging import Page, Window, fetch_page
from holds.reconciliation.candidates import EXPECTED, OWED, Expected, Owed
from holds.reconciliation.lines import LINES, Line, Status, find_lines, get_line
from holds.spreadsheet import Cell

SUGGESTION_DAYS_MAX = 7
AGE_BANDS = {"0-2": 2, "3-7": 7, "8-30": 30, "31-90": 90, "over 90": None}  # The oldest of each, in days.

_OPEN = """
SELECT l.currency, l.amount > 0, current_date - l.day, count(*), sum(l.amount)::bigint
FROM suspense_item s JOIN external_line l ON l.id = s.line_id WHERE s.status = 'open' GROUP BY 1, 2, 3
"""
_OF_STATUS = "s.status = $1 AND ($2::text IS NULL OR l.account = $2)"
_HISTORY = """
SELECT status, target, transaction_id::text, recorded_at, actor, reason FROM line_event
WHERE line_id = $1 ORDER BY sequence
"""
_PAYOUTS_OF_AMOUNT = """
SELECT p.id, b.name, p.amount, p.paid_by IS NULL, coalesce(l.day, t.recorded_at::date)
FROM payout p JOIN ledger_account b ON b.id = p.bank_account_id JOIN ledger_transaction t ON t.id = p.id
LEFT JOIN external_line l ON l.id = p.paid_by
WHERE p.amount = ANY ($1) AND NOT p.rejected AND p.returned_by IS NULL
"""
_LEGS_OF_AMOUNT = EXPECTED.format(
    key="''",
    source="""(
        SELECT t.id, t.type, t.occurred_at FROM ledger_account a
        JOIN ledger_entry e ON e.account_id = a.id AND e.sequence IS NULL AND e.amount = ANY ($1)
         AND e.transaction_id >= (SELECT coalesce(max(upto_id), 0) FROM balance_snapshot
                                  WHERE subject = a.name AND last_occurred < $3::date - $4::integer)
        JOIN ledger_transaction t ON t.id = e.transaction_id WHERE a.name = ANY ($2)
    ) t""",
)


class Total(Struct):
    count: int = 0
    amount: int = 0

    def add(self, count: int, amount: int) -> None:
        self.count += count
        self.amount += amount


class Sides(Struct):
    """Apart, since a net of zero can hide two errors."""

    credits: Total
    debits: Total


class Suspense(Struct):
    balances: dict[str, int] = {}
    open_items: int = 0
    ages: dict[str, dict[str, Sides]] = {}  # By currency, and then by days since the line's date.


class Item(Struct):
    id: str
    status: Status | None  # None until the line is booked.
    amount: int
    currency: str
    account: str
    statement: str | None
    day: date
    age_days: int
    details: Raw
    unmatched_because: str | None
    # What was last done with it, by whom and why.
    target: str | None
    actor: str | None
    reason: str | None
    updated_at: datetime | None
    # If exactly one thing has its amount and nearly its date: the fields with which to ask for that match.
    suggestion: dict[str, str] | None = None


class ItemEvent(Struct):
    status: Status
    target: str | None
    transaction: str | None
    recorded_at: datetime
    actor: str
    reason: str | None


def item_of(line: Line) -> Item:
    return Item(
        id=str(line.id),
        status=line.status,
        amount=line.amount,
        currency=line.currency,
        account=line.account,
        statement=str(line.statement_id) if line.statement_id else None,
        day=line.day,
        age_days=max(0, (datetime.now(UTC).date() - line.day).days),
        details=Raw(line.details),
        unmatched_because=line.unmatched_because,
        target=line.target,
        actor=line.actor,
        reason=line.reason,
        updated_at=line.recorded_at,
    )


async def suspense_summary(connection: Connection) -> Suspense:
    summary = Suspense()
    for currency, is_credit, age, count, amount in await connection.fetch(_OPEN):
        summary.balances[currency] = summary.balances.get(currency, 0) + amount
        summary.open_items += count
        bands = summary.ages.setdefault(currency, {band: Sides(Total(), Total()) for band in AGE_BANDS})
        sides = bands[next(band for band, oldest in AGE_BANDS.items() if oldest is None or age <= oldest)]
        (sides.credits if is_credit else sides.debits).add(count, amount)
    return summary


async def list_items(
    connection: Connection, window: Window, status: Status, account: str | None
) -> Page[Item]:
    """Lines that are or have been in suspense."""
    return await _page(connection, window, _OF_STATUS, status, account)


async def all_items(connection: Connection, status: Status, account: str | None) -> list[Item]:
    return [
        item_of(line) for line in await find_lines(connection, f"{_OF_STATUS} ORDER BY l.id", status, account)
    ]


async def list_statement_lines(connection: Connection, window: Window, statement: int) -> Page[Item]:
    if not await connection.fetchval("SELECT true FROM bank_statement WHERE id = $1", statement):
        raise Refusal(Code.NOT_FOUND, "There is no such statement.")
    return await _page(connection, window, "l.statement_id = $1", statement)


async def _page(connection: Connection, window: Window, condition: str, *arguments: Any) -> Page[Item]:
    rows, cursor = await fetch_page(connection, window, LINES + condition, *arguments)
    return Page(await _with_suggestions(connection, [Line(*row) for row in rows]), cursor)


async def read_item(connection: Connection, id: int | None) -> Item:
    return (await _with_suggestions(connection, [await get_line(connection, id)]))[0]


async def item_history(connection: Connection, id: int | None) -> list[ItemEvent]:
    line = await get_line(connection, id)
    return [ItemEvent(*row) for row in await connection.fetch(_HISTORY, line.id)]


async def _with_suggestions(connection: Connection, lines: list[Line]) -> list[Item]:
    items = [item_of(line) for line in lines]
    if not (open := [line for line in lines if line.status == "open"]):
        return items
    payouts = defaultdict(list)
    for id, account, amount, in_transit, day in await connection.fetch(
        _PAYOUTS_OF_AMOUNT, [abs(line.amount) for line in open]
    ):
        payouts[account, -amount if in_transit else amount].append((day, {"payout": str(id)}))
    amounts = [-line.amount for line in open]
    accounts = list({account for line in open for account in line.stand_ins})
    legs = defaultdict(list)
    first_day = min(line.day for line in open)
    for row in await connection.fetch(_LEGS_OF_AMOUNT, amounts, accounts, first_day, SUGGESTION_DAYS_MAX):
        leg = Expected(*row)
        legs[leg.account, -leg.amount].append((leg.day, {"transaction": str(leg.transaction_id)}))
    days = defaultdict(list)
    for row in await connection.fetch(OWED + "AND outstanding = ANY ($1)", amounts):
        owed = Owed(*row)
        days[owed.account[-3:], -owed.outstanding].append((owed.day, {"processor_day": owed.reference}))
    for line, item in zip(lines, items, strict=True):
        found = [each for account in line.stand_ins for each in legs[account, line.amount]]
        if line.statement_id:
            found += payouts[line.account, line.amount] + days[line.currency, line.amount]
        near = [fields for day, fields in found if abs((line.day - day).days) <= SUGGESTION_DAYS_MAX]
        if line.status == "open" and len(near) == 1:
            item.suggestion = near[0]
    return items


def item_rows(items: list[Item]) -> Iterator[tuple[Cell, ...]]:
    """A table in major units."""
    fields = (
        "id",
        "status",
        "account",
        "day",
        "age_days",
        "currency",
        "unmatched_because",
        "target",
        "actor",
        "reason",
    )
    yield *fields, "amount", "details"
    for item in items:
        amount = to_major(item.amount, item.currency)
        yield *(getattr(item, field) for field in fields), amount, bytes(item.details).decode()
