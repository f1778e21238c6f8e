"""Processors' messages that could not be applied."""

from typing import Literal

from litestar import get

from holds.api.routes.common import Paging
from holds.fields import Id
from holds.node import Node
from holds.queries.inbox import InboxItem, list_inbox
from holds.queries.paging import Page


class InboxFilter(Paging):
    status: Literal["waiting", "applied"] = "waiting"
    processor: Id | None = None


@get("/inbox")
async def get_inbox(node: Node, query: InboxFilter) -> Page[InboxItem]:
    async with node.pool.acquire() as db:
        return await list_inbox(db, query.window, query.status, query.processor)


ROUTES = [get_inbox]
