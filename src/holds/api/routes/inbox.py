"""Processors' messages that could not be applied, and captures that came with no authorisation."""

from typing import Any, Literal

from litestar import Request, Response, get, post

from holds.access.scopes import Scope
from holds.api.routes.common import Paging, found, read_fields, respond
from holds.fields import Id
from holds.inbox import actions
from holds.inbox.linking import Linking, link_capture
from holds.node import Node
from holds.outcomes import Code, HoldView
from holds.queries.inbox import InboxItem, list_inbox
from holds.queries.paging import Page, Window
from holds.queries.unmatched import UnmatchedCapture, list_unmatched


class InboxFilter(Paging):
    status: Literal["waiting", "applied", "dismissed"] = "waiting"
    processor: Id | None = None
    reason: Id | None = None


class UnmatchedFilter(Paging):
    account: Id | None = None


@get("/inbox")
async def get_inbox(node: Node, query: InboxFilter) -> Page[InboxItem]:
    """List the processors' messages that could not be applied when they came."""
    async with node.pool.acquire() as db:
        return await list_inbox(db, query.window, query.status, query.processor, query.reason)


@get("/inbox/{id:str}")
async def get_item(node: Node, id: str) -> InboxItem:
    """Read a parked message, and what operators have done with it."""
    return await actions.read(node, id)


@post("/inbox/{id:str}/retry", status_code=200, needs=Scope.OPERATE, body=actions.Retrying)
async def retry(node: Node, request: Request[Any, Any, Any], id: str, actor: str) -> InboxItem:
    """Try a parked message now.

    Its `status` says whether it was applied. A dismissed message waits again.
    """
    return await actions.retry(node, id, await read_fields(request), actor)


@post(
    "/inbox/{id:str}/assign",
    status_code=200,
    needs=Scope.OPERATE,
    body=actions.Assigning,
    refusals=[Code.ALREADY_APPLIED, Code.NOT_LINKABLE],
)
async def assign(node: Node, request: Request[Any, Any, Any], id: str, actor: str) -> InboxItem:
    """Apply a parked message to a card, an account or a hold of your choosing.

    Its `status` says whether it was applied.
    """
    return await actions.assign(node, id, await read_fields(request), actor)


@post(
    "/inbox/{id:str}/dismiss",
    status_code=200,
    needs=Scope.OPERATE,
    body=actions.Dismissing,
    refusals=[Code.ALREADY_APPLIED],
)
async def dismiss(node: Node, request: Request[Any, Any, Any], id: str, actor: str) -> InboxItem:
    """Stop trying a parked message."""
    return await actions.dismiss(node, id, await read_fields(request), actor)


@get("/unmatched-captures")
async def get_unmatched(node: Node, query: UnmatchedFilter) -> Page[UnmatchedCapture]:
    """List the captures that lack an authorisation, each with the holds that it may belong to."""
    async with node.pool.acquire() as db:
        return await list_unmatched(db, query.window, query.account)


@get("/unmatched-captures/{id:str}")
async def get_one_unmatched(node: Node, id: str) -> UnmatchedCapture:
    """Read a capture that lacks an authorisation, with the holds that it may belong to."""
    async with node.pool.acquire() as db:
        return found(next(iter((await list_unmatched(db, Window(), id=id)).data), None), "unmatched capture")


@post(
    "/unmatched-captures/{id:str}/link",
    needs=Scope.OPERATE,
    body=Linking,
    answers=HoldView,
    refusals=[Code.ALREADY_EXISTS, Code.HOLD_CLOSED, Code.NOT_LINKABLE],
    keyed=True,
)
async def link(node: Node, request: Request[Any, Any, Any], id: str, actor: str) -> Response[bytes]:
    """Link a capture to the hold that it belongs to, which releases that hold."""
    key = request.headers.get("idempotency-key")
    return respond(await link_capture(node, id, await read_fields(request), key, actor))


ROUTES = [get_inbox, get_item, retry, assign, dismiss, get_unmatched, get_one_unmatched, link]
