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

T = TypeVar("T")

# Two camt.053 statements never share an entry. An export to CSV can cover any days at all.
_OVERLAPPING = """
SELECT s.format = $4, l.day, l.entry_amount, l.entry_amount = l.amount, l.details
FROM external_line l JOIN bank_statement s ON s.id = l.statement_id
WHERE l.account = $1 AND l.day BETWEEN $2 AND $3 AND l.entry_amount IS NOT NULL
  AND 'bank-csv' IN (s.format, $4)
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
        _OVERLAPPING, account, min(days), max(days), format
    ):
        entry = msgspec.json.decode(details, type=Entry)
        if is_same:
            same_format[_identity(day, entry)] += 1
        else:
            other_format[day, amount][entry.end_to_end_id if is_whole else None] += 1

    def is_repeat(entry: Entry) -> bool:
        ids = other_format.get((entry.booked_on, entry.amount), Counter())
        wanted = (entry.end_to_end_id, None) if entry.end_to_end_id else (None, *ids)
        return _take(same_format, _identity(entry.booked_on, entry)) or any(_take(ids, id) for id in wanted)

    if not (same_format or other_format):
        return statement
    rest = replace(statement, entries=tuple(entry for entry in statement.entries if not is_repeat(entry)))
    if len(rest.entries) == len(statement.entries):
        return statement
    opening = None if statement.opening is None else statement.opening + statement.net - rest.net
    starts_on = min((entry.booked_on for entry in rest.entries if entry.booked_on), default=None)
    return replace(rest, opening=opening, starts_on=starts_on)


def _take(counts: Counter[T], key: T) -> bool:
    if key not in counts:
        return False
    counts[key] -= 1
    if not counts[key]:
        del counts[key]
    return True
