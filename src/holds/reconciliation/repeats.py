"""Recognises a statement, or part of one, that is already here."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from datetime import date
from hashlib import blake2b
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from holds.db.connections import Connection
from holds.reconciliation.formats import Entry, Statement
from holds.settlement.calendar import DAY

T = TypeVar("T")

# An export to CSV can cover any days at all. Two camt.053 statements can share entries only if one is for
# several days or both start at the same point, and not if one takes up where the other left off.
_OVERLAPPING = """
SELECT s.format = $4, l.day, l.entry_amount, l.entry_amount = l.amount, l.details
FROM external_line l JOIN bank_statement s ON s.id = l.statement_id
WHERE l.account = $1 AND l.day BETWEEN $2 AND $3 AND l.entry_amount IS NOT NULL
  AND ('bank-csv' IN (s.format, $4) OR (
      (s.reference <> $5 OR s.page = $6)
      AND ($7::date < $8::date OR s.starts_on < s.ends_on OR s.opening = $9 AND s.net <> 0)
      AND (s.net <> 0 AND (s.ends_on <= $7 AND s.closing = $9 OR s.starts_on >= $8 AND s.opening = $10))
          IS NOT TRUE
  ))
"""
_CONTINUES = """
SELECT closing = $2 AND opening <> closing AND ends_on = $3 FROM bank_statement WHERE account_id = $1
ORDER BY ends_on DESC NULLS LAST, id DESC LIMIT 1
"""


def digest(statement: Statement) -> str:
    """Of what a statement says. This format is stored."""
    # Balances tell two statements apart, even under one id. Without them, only the ids can.
    name = statement.id if statement.gap is None or not statement.net else None
    head = name, statement.page, statement.starts_on, statement.ends_on, statement.opening, statement.closing
    hash = blake2b(msgspec.json.encode(head), digest_size=16)
    for entry in statement.entries:
        hash.update(msgspec.json.encode(_identity(entry.booked_on, entry)))
    return hash.hexdigest()


def _identity(day: date | None, entry: Entry) -> Hashable:
    return (
        day,
        entry.amount,
        entry.end_to_end_id,
        entry.uetr,
        entry.reference,
        entry.bank_reference,
        entry.text,
    )


async def without_repeats(
    connection: Connection, account_id: int, account: str, statement: Statement, format: str
) -> Statement:
    """Leaves out one entry for each like it that another file has brought."""
    days = [entry.booked_on for entry in statement.entries if entry.booked_on]
    if not days or await connection.fetchval(_CONTINUES, account_id, statement.opening, min(days)):
        return statement
    same_format: Counter[Hashable] = Counter()
    # Between formats, little is kept but the day and the amount. Here are the end-to-end ids for each.
    other_format: dict[tuple[date | None, int], Counter[str | None]] = defaultdict(Counter)
    for is_same, day, amount, is_whole, details in await connection.fetch(
        _OVERLAPPING,
        *(account, min(days), max(days), format, statement.id, statement.page),
        *(statement.starts_on, statement.ends_on, statement.opening, statement.closing),
    ):
        entry = msgspec.json.decode(details, type=Entry)
        if is_same:
            same_format[amount, _identity(day, entry)] += 1
        else:
            other_format[day, amount][entry.end_to_end_id if is_whole else None] += 1

    def is_repeat(entry: Entry) -> bool:
        ids = other_format.get((entry.booked_on, entry.amount), Counter())
        wanted = (entry.end_to_end_id, None) if entry.end_to_end_id else (None, *ids)
        first_line = _identity(entry.booked_on, entry.parts[0] if entry.parts else entry)
        return _take(same_format, (entry.amount, first_line)) or any(_take(ids, id) for id in wanted)

    if not (same_format or other_format):
        return statement
    new, old = list[Entry](), list[Entry]()
    for entry in statement.entries:
        (old if is_repeat(entry) else new).append(entry)
    return _cut(statement, new, old) if old else statement


def _cut(statement: Statement, new: list[Entry], old: list[Entry]) -> Statement:
    """The statement of the new entries alone. It keeps its balances if those are all at one end of it."""
    new_days, old_days = ([entry.booked_on for entry in some if entry.booked_on] for some in (new, old))
    rest = replace(statement, entries=tuple(new), sequence=None)
    if not (new_days and old_days):
        return replace(rest, opening=None, closing=None)
    left_out = statement.net - rest.net
    if max(old_days) <= min(new_days):
        opening = None if statement.opening is None else statement.opening + left_out
        return replace(rest, opening=opening, starts_on=min(max(old_days) + DAY, *new_days))
    ends_on = max(min(old_days) - DAY, *new_days)
    if max(new_days) <= min(old_days):
        closing = None if statement.closing is None else statement.closing - left_out
        return replace(rest, closing=closing, ends_on=ends_on)
    return replace(rest, opening=None, closing=None, starts_on=min(new_days), ends_on=ends_on)


def _take(counts: Counter[T], key: T) -> bool:
    if key not in counts:
        return False
    counts[key] -= 1
    if not counts[key]:
        del counts[key]
    return True
