"""Processors' messages that could not be applied when they came."""

from datetime import datetime

from msgspec import Raw, Struct

from holds.db.connections import Connection
from holds.queries.paging import Page, Window, fetch_page

_INBOX = """
SELECT id, body, processor, message_id, kind, status, reason, detail, waits_for, received_at, closed_at
FROM inbox WHERE status = $1 AND ($2::text IS NULL OR processor = $2)
"""


class InboxItem(Struct):
    id: str
    body: Raw
    processor: str
    message_id: str
    kind: str
    status: str
    reason: str
    detail: str
    waits_for: str | None
    received_at: datetime
    closed_at: datetime | None


async def list_inbox(
    connection: Connection, window: Window, status: str, processor: str | None
) -> Page[InboxItem]:
    rows, cursor = await fetch_page(connection, window, _INBOX, status, processor)
    return Page([InboxItem(str(id), Raw(body), *rest) for id, body, *rest in rows], cursor)
