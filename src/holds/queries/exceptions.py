"""What forced commands did that ordinary ones could not."""

from datetime import datetime

from msgspec import Struct

from holds.db.connections import Connection
from holds.queries.paging import Page, Window, fetch_page

_EXCEPTIONS = """
SELECT x.id, x.reason, x.detail, a.name, x.hold_id, t.id::text AS transaction,
       x.amount, a.currency, x.recorded_at
FROM exception x
JOIN ledger_account a ON a.id = x.account_id
LEFT JOIN ledger_transaction t ON t.id = x.record_id
WHERE ($1::text IS NULL OR a.name = $1) AND ($2::text IS NULL OR x.hold_id = $2)
  AND ($3::text IS NULL OR x.reason = $3)
"""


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


async def list_exceptions(
    connection: Connection, window: Window, account: str | None, hold: str | None, reason: str | None
) -> Page[ExceptionView]:
    rows, cursor = await fetch_page(connection, window, _EXCEPTIONS, account, hold, reason)
    return Page([ExceptionView(str(id), *rest) for id, *rest in rows], cursor)
