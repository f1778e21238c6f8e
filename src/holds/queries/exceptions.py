"""What forced commands did that ordinary ones could not."""

from datetime import datetime

from msgspec import Struct

from holds.db.connections import Connection
from holds.queries.paging import Page, Window, fetch_page

# What has since explained the exception `x`, if anything has.
RESOLUTION = """CASE
    WHEN x.reason <> 'no_authorization' THEN NULL
    WHEN (SELECT true FROM hold_alias WHERE alias = 'link:' || x.hold_id) THEN 'linked'
    WHEN (SELECT true FROM reservation WHERE hold_id = x.hold_id AND kind IN ('authorize', 'report') LIMIT 1)
        THEN 'authorized'
END"""
_EXCEPTIONS = f"""
SELECT x.id, x.reason, x.detail, a.name, x.hold_id, t.id::text AS transaction,
       x.amount, a.currency, x.recorded_at, CASE WHEN r.resolution IS NULL THEN x.dispute END, r.resolution
FROM exception x
JOIN ledger_account a ON a.id = x.account_id
LEFT JOIN ledger_transaction t ON t.id = x.record_id,
LATERAL (SELECT {RESOLUTION}) r (resolution)
WHERE ($1::text IS NULL OR a.name = $1) AND ($2::text IS NULL OR x.hold_id = $2)
  AND ($3::text IS NULL OR x.reason = $3)
  AND ($4::boolean IS NULL OR $4 = (x.dispute IS NOT NULL AND r.resolution IS NULL))
"""
_DISPUTABLE = f"SELECT x.* FROM disputable JOIN ({_EXCEPTIONS}) x USING (id)"


class ExceptionView(Struct):
    id: str
    reason: str
    detail: str
    account: str
    hold: str | None
    transaction: str | None
    amount: int
    currency: str
    recorded_at: datetime
    dispute_ground: str | None
    resolution: str | None


async def list_exceptions(
    connection: Connection,
    window: Window,
    account: str | None,
    hold: str | None,
    reason: str | None,
    disputable: bool | None = None,
) -> Page[ExceptionView]:
    query = _DISPUTABLE if disputable else _EXCEPTIONS
    rows, cursor = await fetch_page(connection, window, query, account, hold, reason, disputable)
    return Page([ExceptionView(str(id), *rest) for id, *rest in rows], cursor)
