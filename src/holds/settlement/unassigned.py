"""Captures that are owed to the network, because they name no registered merchant."""

from asyncpg import Record
from msgspec import Struct
from msgspec.structs import replace

from holds.db.connections import Connection
from holds.queries.paging import Page, Window, fetch_page

NETWORK_ENTRIES_AT_ONCE = 2_000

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
_STRETCH = """
SELECT e.id FROM ledger_account a, LATERAL (
    SELECT DISTINCT transaction_id AS id FROM ledger_entry WHERE account_id = a.id AND sequence IS NULL
    AND transaction_id {} $1 ORDER BY 1 {} LIMIT $2
) e WHERE a.name > 'system:network:' AND a.name < 'system:network;'
"""
# Not `hold_id = (SELECT …)`: pushed into the grouping, PostgreSQL 15 works that out for the first row only.
_BEGUN_BY = f"""
SELECT h.* FROM unnest($1::bigint[]) WITH ORDINALITY entry (id, place),
LATERAL (SELECT hold_id FROM reservation WHERE id = entry.id OFFSET 0) fact,
LATERAL (SELECT * FROM ({_HOLDS}) h WHERE hold_id = fact.hold_id OFFSET 0) h
WHERE h.id = entry.id AND ($2::text IS NULL OR h.merchant[1] = $2) ORDER BY entry.place LIMIT $3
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
    """Those that begin within one stretch of the network's entries, so a page can be short or empty.

    It costs the same however much has ever been captured.
    """
    if window.newest_first:
        query, start = _STRETCH.format("<", "DESC"), window.after or 2**63 - 1
    else:
        query, start = _STRETCH.format(">", "ASC"), window.after
    stretch = replace(window, limit=NETWORK_ENTRIES_AT_ONCE)
    entries, cursor = await fetch_page(connection, stretch, query, start, stretch.limit + 1)
    rows = await connection.fetch(_BEGUN_BY, [entry["id"] for entry in entries], merchant, window.limit + 1)
    if len(rows) > window.limit:
        cursor = str(rows[-2]["id"])
    return Page([_hold(row) for row in rows[: window.limit]], cursor)


async def whole_stretch(connection: Connection, before: int, merchant: str | None) -> Page[UnassignedHold]:
    """Newest first."""
    window = Window(before, NETWORK_ENTRIES_AT_ONCE, newest_first=True)
    return await list_unassigned(connection, window, merchant)


def _hold(row: Record) -> UnassignedHold:
    id, name = row["merchant"] or (None, None)
    return UnassignedHold(row["hold_id"], id, name, row["amount"], row["currency"])


async def unassigned_by_merchant(connection: Connection, limit: int) -> list[UnassignedTotal]:
    """The merchant ids with the largest totals."""
    return [UnassignedTotal(*row) for row in await connection.fetch(_BY_MERCHANT, limit)]
