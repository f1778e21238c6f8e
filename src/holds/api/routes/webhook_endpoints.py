"""The addresses that events are sent to. Reading them needs `admin` too: an address can be a secret."""

from typing import Any

from litestar import Request, Router, delete, get, patch, post

from holds.access.scopes import Scope
from holds.api.routes.common import Paging, found, read_fields
from holds.feed import endpoints
from holds.feed.endpoints import Endpoint, EndpointBody
from holds.fields import record_id
from holds.node import Node
from holds.queries.paging import Page


@post("/", body=EndpointBody, example={"url": "https://example.com/holds", "event_types": ["hold.*"]})
async def create_endpoint(node: Node, request: Request[Any, Any, Any]) -> Endpoint:
    """Send events to an address. The answer has the signing `secret`, this once."""
    fields = await read_fields(request)
    async with node.transaction() as connection:
        return await endpoints.create_endpoint(connection, fields)


@get("/")
async def get_endpoints(node: Node, query: Paging) -> Page[Endpoint]:
    """List webhook endpoints."""
    async with node.pool.acquire() as connection:
        return await endpoints.list_endpoints(connection, query.window)


@get("/{id:str}")
async def get_endpoint(node: Node, id: str) -> Endpoint:
    """Read a webhook endpoint, and how its deliveries are going."""
    async with node.pool.acquire() as connection:
        return await endpoints.read_endpoint(connection, _number(id))


@patch("/{id:str}", body=EndpointBody, example={"status": "disabled"})
async def change_endpoint(node: Node, request: Request[Any, Any, Any], id: str) -> Endpoint:
    """Change a webhook endpoint. `after` skips events, or sends them again."""
    fields = await read_fields(request)
    async with node.transaction() as connection:
        return await endpoints.change_endpoint(connection, _number(id), fields)


@post("/{id:str}/rotate-secret", status_code=200)
async def rotate_endpoint_secret(node: Node, id: str) -> Endpoint:
    """Make a new secret. For 24 hours, requests are signed with the old one too."""
    async with node.transaction() as connection:
        return await endpoints.rotate_secret(connection, _number(id))


@delete("/{id:str}")
async def delete_endpoint(node: Node, id: str) -> None:
    """Delete a webhook endpoint."""
    async with node.transaction() as connection:
        await endpoints.delete_endpoint(connection, _number(id))


def _number(id: str) -> int:
    return found(record_id(id), "webhook endpoint")


_HANDLERS = (
    create_endpoint,
    get_endpoints,
    get_endpoint,
    change_endpoint,
    rotate_endpoint_secret,
    delete_endpoint,
)
ROUTES = [Router("/webhook-endpoints", route_handlers=_HANDLERS, opt={"needs": Scope.ADMIN})]
