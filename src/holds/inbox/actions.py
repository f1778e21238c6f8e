"""What an operator can do with a parked message. Each action is kept, with who took it and why.

`fields` is a request's body, or a form. Each action answers with the item as it then stands.
"""

from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct
from msgspec.structs import asdict

from holds.card_data import refuse_card_data
from holds.commands import HoldCommand, TopUp, TopUpKind
from holds.db.connections import Connection
from holds.fields import Id, Text, record_id
from holds.inbox.delivery import Assignment, Obstacle, translate
from holds.inbox.retrying import message_of, try_again
from holds.node import Node
from holds.outcomes import Code, Refusal
from holds.parsing import convert, invalid
from holds.queries.inbox import InboxItem, read_item

_RECORD = """
INSERT INTO inbox_action (inbox_id, action, actor, reason, assigned_kind, assigned_to)
VALUES ($1, $2, $3, $4, $5, $6)
"""
_REOPEN = "UPDATE inbox SET status = 'waiting', closed_at = NULL, retry_at = now() WHERE id = $1"
_ASSIGN = "UPDATE inbox SET assigned_kind = $2, assigned_to = $3 WHERE id = $1"
_DISMISS = "UPDATE inbox SET status = 'dismissed', closed_at = now() WHERE id = $1"
_EXISTS = {
    "card": "SELECT true FROM card WHERE token = $1",
    "account": "SELECT true FROM ledger_account WHERE name = $1 AND customer",
    "hold": "SELECT true FROM reservation WHERE hold_id = $1 AND sequence = 1",
}

_T = TypeVar("_T")


class Retrying(Struct, forbid_unknown_fields=True):
    reason: Text | None = None


class Assigning(Retrying):
    card: Id | None = None
    account: Id | None = None
    hold: Id | None = None


class Dismissing(Struct, forbid_unknown_fields=True):
    reason: Annotated[Text, Meta(min_length=1)]


def read_note(fields: dict[str, Any], type: type[_T]) -> _T:
    note = convert(fields, type)
    refuse_card_data(fields.get("reason"), "reason")
    return note


async def read(node: Node, id: str) -> InboxItem:
    async with node.pool.acquire() as connection:
        item = await read_item(connection, record_id(id) or 0)
    if not item:
        raise Refusal(Code.NOT_FOUND, "There is no such inbox item.")
    return item


async def retry(node: Node, id: str, fields: dict[str, Any], actor: str) -> InboxItem:
    """Tries a message now. One that was dismissed waits again."""
    reason = read_note(fields, Retrying).reason
    if (await read(node, id)).status != "applied":
        async with node.transaction() as connection:
            if (await _lock(connection, id))["status"] != "applied":
                await connection.execute(_REOPEN, int(id))
                await connection.execute(_RECORD, int(id), "retry", actor, reason, None, None)
        await try_again(node, [int(id)])
    return await read(node, id)


async def assign(node: Node, id: str, fields: dict[str, Any], actor: str) -> InboxItem:
    """Says which card, account or hold a message is about, whatever it names itself, and tries it."""
    note = read_note(fields, Assigning)
    named = [Assignment(kind, value) for kind, value in asdict(note).items() if value and kind in _EXISTS]
    if len(named) != 1:
        raise invalid("Give one of `card`, `account` and `hold`.")
    (assignment,) = named
    async with node.transaction() as connection:
        row = await _lock(connection, id)
        if (row["status"], row["assigned_kind"], row["assigned_to"]) != ("applied", *assignment):
            _require_unapplied(row)
            if not await connection.fetchval(_EXISTS[assignment.kind], assignment.id):
                raise Refusal(Code.NOT_FOUND, f"There is no {assignment.kind} `{assignment.id}`.")
            _require_assignable(node, row, assignment)
            await connection.execute(_REOPEN, int(id))
            await connection.execute(_ASSIGN, int(id), *assignment)
            await connection.execute(_RECORD, int(id), "assign", actor, note.reason, *assignment)
    await try_again(node, [int(id)])
    return await read(node, id)


async def dismiss(node: Node, id: str, fields: dict[str, Any], actor: str) -> InboxItem:
    """Stops trying a message. It is kept."""
    reason = read_note(fields, Dismissing).reason
    async with node.transaction() as connection:
        row = await _lock(connection, id)
        _require_unapplied(row)
        if row["status"] == "waiting":
            await connection.execute(_DISMISS, int(id))
            await connection.execute(_RECORD, int(id), "dismiss", actor, reason, None, None)
    return await read(node, id)


async def _lock(connection: Connection, id: str) -> Any:
    row = await connection.fetchrow("SELECT * FROM inbox WHERE id = $1 FOR NO KEY UPDATE", record_id(id))
    if not row:
        raise Refusal(Code.NOT_FOUND, "There is no such inbox item.")
    return row


def _require_unapplied(row: Any) -> None:
    if row["status"] == "applied":
        raise Refusal(Code.ALREADY_APPLIED, "This message has already been applied.")


def _require_assignable(node: Node, row: Any, assignment: Assignment) -> None:
    requests = translate(node.processors[row["processor"]], message_of(row))
    if isinstance(requests, Obstacle):
        raise Refusal(Code.NOT_LINKABLE, f"The message cannot be read: {requests.detail}")
    for request in requests:
        if isinstance(request.command, TopUp):
            if (request.command.kind, assignment.kind) != (TopUpKind.PAID, "account"):
                raise Refusal(
                    Code.NOT_LINKABLE, "Assign a top-up's payment to an `account`: the rest follows it."
                )
        elif not isinstance(request.command, HoldCommand):
            raise Refusal(Code.NOT_LINKABLE, "This kind of message cannot be assigned.")
        elif assignment.kind != "hold" and not request.command.hold:
            raise Refusal(
                Code.NOT_LINKABLE, "This message is about an earlier payment: assign it to a `hold`."
            )
