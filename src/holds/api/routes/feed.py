"""Events, proofs and checkpoints."""

from typing import Annotated

from litestar import get
from msgspec import Meta

from holds.api.routes.common import PAGE_ROWS_MAX, Query, found
from holds.db.connections import DatabaseUnavailable
from holds.feed.checkpoints import Checkpoint
from holds.feed.event_types import matching_types
from holds.feed.events import EventPage, latest_cursor, list_events
from holds.feed.proofs import Proof, latest_checkpoint, prove
from holds.fields import record_id
from holds.node import Node
from holds.parsing import invalid


class EventFilter(Query):
    after: Annotated[str, Meta(pattern=r"^([0-9]{0,18}|now)$(?!\n)")] = ""
    limit: Annotated[int, Meta(ge=1, le=PAGE_ROWS_MAX)] = 100
    type: str = "*"  # Types or families, with commas between.


@get("/events")
async def get_events(node: Node, query: EventFilter) -> EventPage:
    """List events, oldest first.

    `next` is never null: keep it, and ask again later. `after=now` starts at the end.
    """
    try:
        types = matching_types([each.strip() for each in query.type.split(",")])
    except ValueError as error:
        raise invalid(f"`type`: {error}.") from None
    async with node.pool.acquire() as connection:
        after = await latest_cursor(connection) if query.after == "now" else int(query.after or 0)
        return await list_events(connection, after, query.limit, types, _replicated(node))


@get("/transactions/{id:str}/proof")
async def get_proof(node: Node, id: str) -> Proof:
    """Prove that a transaction is under the latest checkpoint.

    `holds verify-proof` checks the answer offline.
    """
    return await prove(node.pool, found(record_id(id), "transaction"), _replicated(node))


@get("/checkpoint")
async def get_checkpoint(node: Node) -> Checkpoint:
    """Read the latest checkpoint."""
    async with node.pool.acquire() as connection:
        return await latest_checkpoint(connection, _replicated(node))


def _replicated(node: Node) -> bool:
    """Refuses at once while the standby is known to be silent, instead of waiting for it."""
    if node.engine.obstacle:
        raise DatabaseUnavailable(node.engine.obstacle)
    return node.settings.replicated


ROUTES = [get_events, get_proof, get_checkpoint]
