"""Events. None is stored: each is derived from its record, and comes out the same every time."""

from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from asyncpg import Record
from msgspec import Struct

from holds.cards.rule import evaluate
from holds.cards.views import hold_view
from holds.db.connections import Connection
from holds.feed.barrier import confirm
from holds.feed.event_types import (
    ACCOUNT_OVERDRAWN,
    EVENT_TYPES,
    TRANSACTION_EVENTS,
    TRANSACTION_POSTED,
    hold_event_type,
)
from holds.feed.records import sealed_size
from holds.outcomes import Code
from holds.parsing import invalid
from holds.queries.holds import StoredHold, hold_event, read_holds
from holds.queries.paging import ID_BLOCK
from holds.queries.transactions import read_transactions

# An event's id is its record's position times this, plus its slot. A cursor is on the same scale.
SLOTS = 10_000
_HOLD_SLOT, _POSTED_SLOT, _TYPE_SLOT, _OVERDRAWN_SLOT = 1, 2, 3, 10

SCAN_RECORDS_MAX = 5_000  # For one page, however few of their events are wanted.

_OUTLINES = """
SELECT s.position + n AS position, s.first_id + n AS id,
       (SELECT type FROM ledger_transaction WHERE id = s.first_id + n),
       (SELECT (r.hold_id, r.kind, r.declined IS NOT NULL, r.status, CASE WHEN r.sequence > 1 THEN (
            SELECT status FROM reservation WHERE hold_id = r.hold_id AND sequence = r.sequence - 1
        ) END) FROM reservation r WHERE r.id = s.first_id + n) AS fact
FROM feed_spans($1, $2) s, generate_series(0, s.records - 1) n ORDER BY 1
"""

# An exception takes its id from the same block as its record.
_OVERDRAFTS = f"""
SELECT x.* FROM feed_spans($1, $2) s, LATERAL (
    SELECT x.record_id, a.name AS account, a.currency, e.available_after AS available,
           e.available_after + e.held_after AS posted, e.held_after AS held, x.hold_id AS hold,
           x.record_id::text AS transaction
    FROM exception x JOIN ledger_account a ON a.id = x.account_id
    JOIN ledger_entry e ON e.transaction_id = x.record_id AND e.account_id = x.account_id
    WHERE x.id >= s.first_id / {ID_BLOCK} * {ID_BLOCK} AND x.id < (s.first_id / {ID_BLOCK} + 1) * {ID_BLOCK}
      AND x.reason = '{Code.INSUFFICIENT_FUNDS}' AND e.available_after IS NOT NULL
    ORDER BY x.id
) x
"""


class Event(Struct):
    id: str
    type: str
    timestamp: datetime  # When it was recorded.
    data: Any


class EventPage(Struct):
    data: list[Event]
    next: str
    has_more: bool


class _Outline(NamedTuple):
    id: int
    type: str
    record_id: int
    hold_id: str | None = None
    overdraft: dict[str, Any] | None = None


async def latest_cursor(connection: Connection) -> int:
    return await sealed_size(connection) * SLOTS


async def list_events(
    connection: Connection, after: int, limit: int, types: Collection[str] | None, replicated: bool
) -> EventPage:
    size = await sealed_size(connection)
    if after > size * SLOTS:
        raise invalid("`after` is past the end of this ledger's events.")
    low = after // SLOTS
    end = min(size, low + SCAN_RECORDS_MAX)
    outlines: list[_Outline] = []
    step = limit + 1
    while low < end and len(outlines) <= limit:
        high = min(end, low + step)
        found = await _outlines(connection, low, high)
        outlines += [each for each in found if each.id > after and each.type in (types or EVENT_TYPES)]
        low, step = high, step * 4
    events = await _fill(connection, outlines[:limit])
    await confirm(connection, replicated)
    if len(outlines) > limit:
        return EventPage(events, events[-1].id, True)
    return EventPage(events, str(low * SLOTS), low < size)


async def read_events(connection: Connection, ids: Collection[int]) -> list[Event]:
    """Events that have been listed before."""
    outlines = []
    for position in sorted({id // SLOTS for id in ids}):
        outlines += [each for each in await _outlines(connection, position, position + 1) if each.id in ids]
    return await _fill(connection, outlines)


async def _outlines(connection: Connection, low: int, high: int) -> list[_Outline]:
    overdrafts: dict[int, list[dict[str, Any]]] = {}
    for row in await connection.fetch(_OVERDRAFTS, low, high):
        overdraft = dict(row)
        overdrafts.setdefault(overdraft.pop("record_id"), []).append(overdraft)
    rows = await connection.fetch(_OUTLINES, low, high)
    return [outline for row in rows for outline in _of_record(row, overdrafts.get(row[1], []))]


def _of_record(row: Record, overdrafts: list[dict[str, Any]]) -> Iterator[_Outline]:
    position, id, type, fact = row
    base = position * SLOTS
    if fact:
        yield _Outline(base + _HOLD_SLOT, hold_event_type(*fact[1:]), id, hold_id=fact[0])
    if type:
        yield _Outline(base + _POSTED_SLOT, TRANSACTION_POSTED, id)
    if type in TRANSACTION_EVENTS:
        yield _Outline(base + _TYPE_SLOT, TRANSACTION_EVENTS[type], id)
    for slot, overdraft in enumerate(overdrafts, _OVERDRAWN_SLOT):
        yield _Outline(base + slot, ACCOUNT_OVERDRAWN, id, overdraft=overdraft)


async def _fill(connection: Connection, outlines: list[_Outline]) -> list[Event]:
    if not outlines:
        return []
    holds = await read_holds(connection, {each.hold_id for each in outlines if each.hold_id})
    transactions = await read_transactions(
        connection, {each.record_id for each in outlines if not each.hold_id}
    )
    events = []
    for id, type, record_id, hold_id, overdraft in outlines:
        if hold_id:
            events.append(_hold_event(id, type, holds[hold_id], record_id))
        else:
            transaction = transactions[record_id]
            events.append(Event(str(id), type, transaction.recorded_at, overdraft or transaction))
    return events


def _hold_event(id: int, type: str, hold: StoredHold, record_id: int) -> Event:
    """Shows the hold as it was just after the fact."""
    facts = [fact for fact in hold.facts if fact.id <= record_id]
    fact = facts[-1]
    state = evaluate(facts, fact.recorded_at)
    view = hold_view(facts, state, hold.account, hold.currency, fact if fact.posted else None)
    return Event(str(id), type, fact.recorded_at, {"hold": view, "change": hold_event(fact)})
