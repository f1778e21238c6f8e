"""Captures that are owed to the network, because they name no registered merchant."""

from asyncpg import Record
from msgspec import Struct

from holds.db.connections import Connection
from holds.queries.paging import Page, Window, fetch_page

_HOLDS = """
SELECT min(r.id) AS id, r.hold_id, e.currency, sum(e.amount)::bigint AS amount,
       (SELECT ARRAY[merchant_id, merchant_name] FROM reservation
        WHERE hold_id = r.hold_id AND kind <> 'reclassify'
          AND coalesce(merchant_id, merchant_name) IS NOT NULL
        ORDER BY merchant_id IS NULL, kind <> 'capture', sequence LIMIT 1) AS merchant
FROM ledger_account a
JOIN ledger_entry e ON e.account_id = a.id AND e.sequence IS NULL
JOIN reservation r ON r.id = e.transaction_id
WHERE a.name > 'system:network:' AND a.name < 'system:network;'
GROUP BY r.hold_id, e.currency HAVING sum(e.amount) <> 0
"""
_OF_MERCHANT = f"SELECT * FROM ({_HOLDS}) h WHERE $1::text IS NULL OR merchant[1] = $1"
_STRETCH = """
SELECT e.transaction_id FROM ledger_account a, LATERAL (
    SELECT transaction_id FROM ledger_entry WHERE account_id = a.id AND sequence IS NULL
    AND transaction_id < $1 ORDER BY transaction_id DESC LIMIT $2
) e WHERE a.name > 'system:network:' AND a.name < 'system:network;' ORDER BY 1 DESC LIMIT $2
"""
# Not `hold_id = (SELECT …)`: pushed into the grouping, PostgreSQL 15 works that out for the first row only.
_BEGUN_BY = f"""
SELECT h.* FROM unnest($1::bigint[]) entry (id),
LATERAL (SELECT hold_id FROM reservation WHERE id = entry.id OFFSET 0) fact,
LATERAL (SELECT * FROM ({_HOLDS}) h WHERE hold_id = fact.hold_id OFFSET 0) h
WHERE h.id = entry.id ORDER BY h.id DESC
"""
_BY_MERCHANT = f"""
SELECT merchant[1], max(merchant[2]), currency, count(*), sum(amount)::bigint FROM ({_HOLDS}) h
GROUP BY 1, 3 ORDER BY 5 DESC, 1 LIMIT $1
"""


class UnassignedHold(Struct):
    hold: str
    merchant: str | None
    merchant_name: str | None
    amount: int
    currency: str


class UnassignedTotal(Struct):
    merchant: str | None
    merchant_name: str | None
    currency: str
    holds: int
    amount: int


async def list_unassigned(
    connection: Connection, window: Window, merchant: str | None
) -> Page[UnassignedHold]:
    rows, cursor = await fetch_page(connection, window, _OF_MERCHANT, merchant)
    return Page([_hold(row) for row in rows], cursor)


async def latest_unassigned(
    connection: Connection, before: int, entries: int
) -> Page[tuple[int, UnassignedHold]]:
    """Those among so many of the network's entries, newest first, each with its first entry's id.

    Unlike the whole list, this costs the same however much has ever been captured.
    """
    ids = [row[0] for row in await connection.fetch(_STRETCH, before or 2**63 - 1, entries)]
    rows = await connection.fetch(_BEGUN_BY, list(set(ids)))
    return Page([(row["id"], _hold(row)) for row in rows], str(ids[-1]) if len(ids) == entries else None)


def _hold(row: Record) -> UnassignedHold:
    id, name = row["merchant"] or (None, None)
    return UnassignedHold(row["hold_id"], id, name, row["amount"], row["currency"])


async def unassigned_by_merchant(connection: Connection, limit: int) -> list[UnassignedTotal]:
    """The merchant ids with the largest totals."""
    return [UnassignedTotal(*row) for row in await connection.fetch(_BY_MERCHANT, limit)]
