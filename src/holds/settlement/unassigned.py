"""Captures that are owed to the network, because they name no registered merchant."""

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
    holds = []
    for _, hold, currency, amount, named in rows:
        id, name = named or (None, None)
        holds.append(UnassignedHold(hold, id, name, amount, currency))
    return Page(holds, cursor)


async def unassigned_by_merchant(connection: Connection, limit: int) -> list[UnassignedTotal]:
    """The merchant ids with the largest totals."""
    return [UnassignedTotal(*row) for row in await connection.fetch(_BY_MERCHANT, limit)]
