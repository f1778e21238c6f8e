"""What the routes of settlement and reconciliation share."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Literal

import msgspec
from litestar import Request, Response

from holds.api.routes.common import Query, respond
from holds.commands import fingerprint, key_digest
from holds.node import Node
from holds.parsing import checked_key
from holds.settlement.desk import Desk, Key, once, open_desk
from holds.spreadsheet import Cell, csv_lines

Incoming = Request[Any, Any, Any]
TableFormat = Literal["json", "csv"]


class Formatted(Query):
    format: TableFormat = "json"


async def at_desk(
    node: Node, request: Incoming, op: str, asked: object, action: Callable[[Desk], Awaitable[object]]
) -> Response[bytes]:
    """Does an action once for the request's key. `asked` is what a repeat has to ask for again."""
    canonical = msgspec.json.encode((request.scope["path"], asked), order="sorted")
    key = Key(key_digest(op, checked_key(request.headers.get("idempotency-key"))), fingerprint(canonical))
    async with open_desk(node, request.state.caller.actor) as desk:
        return respond(await once(desk, key, action))


def attachment(content: bytes, name: str, media_type: str) -> Response[Any]:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, media_type=media_type, headers=headers)


def csv_file(rows: Iterable[Iterable[Cell]], name: str) -> Response[Any]:
    return attachment("".join(csv_lines(rows)).encode(), name, "text/csv")
