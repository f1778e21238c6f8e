"""Checks the key of every request that Litestar serves, and records the request in the audit log.

A GET under /v1 needs the scope `read`, and any other route needs `admin`, unless it says otherwise:

    @post("/settlements", needs=Scope.OPERATE)
    @get("/health", needs=None)                    # Open, or it checks its callers by itself.
    Router("/console", opt={"needs": None}, ...)   # The same, for a whole router.

A handler can take `actor: str` or `caller: Caller`.
"""

from typing import Any

from litestar.connection import ASGIConnection
from litestar.handlers import BaseRouteHandler

from holds.access.scopes import Scope
from holds.node import Node


def needed_scope(handler: BaseRouteHandler, method: str, path: str) -> Scope | None:
    default = Scope.READ if method == "GET" and path.startswith("/v1/") else Scope.ADMIN
    needs: Scope | None = handler.opt.get("needs", default)
    return needs


def address_of(scope: Any) -> str | None:
    return scope["client"][0] if scope.get("client") else None


async def check_access(request: ASGIConnection[Any, Any, Any, Any], handler: BaseRouteHandler) -> None:
    scope: Any = request.scope
    method, path = scope["method"], scope["path"]
    if (needs := needed_scope(handler, method, path)) is None:
        return
    node: Node = request.app.state.node
    caller = request.state.caller = await node.keys.bearer(dict(scope["headers"]).get(b"authorization", b""))
    caller.require(needs)
    if path.startswith("/v1/"):
        query = "&".join(f"{name}={value}" for name, value in request.query_params.multi_items())
        subject = f"{path}?{query}" if query else path
        action = "read" if method == "GET" else method.lower()
        node.audit.record(caller.actor, action, subject, address=address_of(scope))


def record_refusal(node: Node, scope: Any, status: int, actor: str | None) -> None:
    if status in (401, 403):
        action = "authentication.failed" if status == 401 else "access.denied"
        node.audit.record_failure(action, f"{scope['method']} {scope['path']}", address_of(scope), actor)
