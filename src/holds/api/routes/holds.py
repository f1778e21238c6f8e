"""Reading holds and exceptions."""

from typing import Literal

from litestar import get

from holds.api.routes.common import Paging, found
from holds.fields import Id, Reference
from holds.node import Node
from holds.outcomes import HoldView
from holds.queries.exceptions import ExceptionView, list_exceptions
from holds.queries.holds import HoldEvent, hold_events, list_holds, read_holds
from holds.queries.paging import Page


class HoldFilter(Paging):
    account: Id | None = None
    status: Literal["open", "captured", "declined", "expired", "voided"] | None = None
    merchant: Reference | None = None


class ExceptionFilter(Paging):
    account: Id | None = None
    hold: Id | None = None
    reason: Id | None = None
    disputable: bool | None = None


@get("/holds")
async def get_holds(node: Node, query: HoldFilter) -> Page[HoldView]:
    """List holds, oldest first."""
    async with node.pool.acquire() as db:
        return await list_holds(db, query.window, query.account, query.status, query.merchant)


@get("/holds/{id:str}")
async def get_hold(node: Node, id: str) -> HoldView:
    """Read a hold."""
    async with node.pool.acquire() as db:
        return found((await read_holds(db, [id])).get(id), "hold").view()


@get("/holds/{id:str}/events")
async def get_hold_events(node: Node, id: str, query: Paging) -> Page[HoldEvent]:
    """List all that has happened to a hold, in order of arrival."""
    async with node.pool.acquire() as db:
        return hold_events(found((await read_holds(db, [id])).get(id), "hold"), query.window)


@get("/exceptions")
async def get_exceptions(node: Node, query: ExceptionFilter) -> Page[ExceptionView]:
    """List what forced commands did that ordinary ones could not."""
    async with node.pool.acquire() as db:
        return await list_exceptions(
            db, query.window, query.account, query.hold, query.reason, query.disputable
        )


ROUTES = [get_holds, get_hold, get_hold_events, get_exceptions]
