"""Processors' messages that could not be applied when they came."""

from datetime import datetime

from asyncpg import Record
from msgspec import Raw, Struct

from holds.db.connections import Connection
from holds.queries.paging import Page, Window, fetch_page

_INBOX = """
SELECT id, body, assigned_kind, assigned_to, ARRAY(
           SELECT a FROM inbox_action a WHERE a.inbox_id = inbox.id ORDER BY a.id
       ) AS actions,
       processor, message_id, kind, status, reason, detail, waits_for, received_at, closed_at
FROM inbox
"""


class InboxAction(Struct):
    recorded_at: datetime
    action: str
    actor: str
    reason: str | None
    assigned_to: dict[str, str] | None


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
    assigned_to: dict[str, str] | None
    actions: list[InboxAction]


async def list_inbox(
    connection: Connection, window: Window, status: str, processor: str | None, reason: str | None = None
) -> Page[InboxItem]:
    query = (
        _INBOX
        + "WHERE status = $1 AND ($2::text IS NULL OR processor = $2) AND ($3::text IS NULL OR reason = $3)"
    )
    rows, cursor = await fetch_page(connection, window, query, status, processor, reason)
    return Page([_item(row) for row in rows], cursor)


async def read_item(connection: Connection, id: int) -> InboxItem | None:
    row = await connection.fetchrow(_INBOX + "WHERE id = $1", id)
    return _item(row) if row else None


def _item(row: Record) -> InboxItem:
    shown = {name: row[name] for name in InboxItem.__struct_fields__}
    actions = [
        InboxAction(each["recorded_at"], each["action"], each["actor"], each["reason"], _assigned(each))
        for each in row["actions"]
    ]
    made = {"id": str(row["id"]), "body": Raw(row["body"]), "assigned_to": _assigned(row), "actions": actions}
    return InboxItem(**shown | made)


def _assigned(row: Record) -> dict[str, str] | None:
    return {row["assigned_kind"]: row["assigned_to"]} if row["assigned_kind"] else None
