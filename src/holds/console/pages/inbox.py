"""Processors' messages that could not be applied when they came."""

from litestar import get

from holds.console.rendering import Answer
from holds.console.visit import Visit
from holds.inbox.actions import read
from holds.queries.inbox import list_inbox


@get("/inbox")
async def inbox(visit: Visit) -> Answer:
    status = visit.choice("status", "waiting", "applied", "dismissed")
    async with visit.node.pool.acquire() as db:
        return visit.page("inbox", status=status, page=await list_inbox(db, visit.window, status, None))


@get("/inbox/{id:str}")
async def message(visit: Visit, id: str) -> Answer:
    return visit.page("message", item=await read(visit.node, id))


ROUTES = [inbox, message]
