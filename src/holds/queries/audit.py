"""Reading the audit log."""

from datetime import datetime

from msgspec import Raw, Struct

from holds.db.connections import Connection
from holds.outcomes import raw
from holds.queries.paging import Page, Window, fetch_page

_ENTRIES = """
SELECT id, detail, occurred_at, recorded_at, actor, action, subject, address FROM audit_log
WHERE ($1::text IS NULL OR actor = $1) AND ($2::text IS NULL OR action = $2)
  AND ($3::text IS NULL OR starts_with(subject, $3))
  AND ($4::timestamptz IS NULL OR recorded_at >= $4) AND ($5::timestamptz IS NULL OR recorded_at < $5)
  AND ($6 OR action <> 'read')
"""


class AuditEntry(Struct):
    id: str
    detail: Raw | None
    occurred_at: datetime
    recorded_at: datetime
    actor: str | None
    action: str
    subject: str | None
    address: str | None


async def list_audit(
    connection: Connection,
    window: Window,
    actor: str | None = None,
    action: str | None = None,
    subject: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    *,
    reads: bool = True,
) -> Page[AuditEntry]:
    rows, cursor = await fetch_page(connection, window, _ENTRIES, actor, action, subject, since, until, reads)
    return Page([AuditEntry(str(id), raw(detail), *rest) for id, detail, *rest in rows], cursor)
