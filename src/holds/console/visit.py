"""One request from someone who is logged in."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from litestar import Request
from litestar.connection import ASGIConnection
from litestar.handlers import BaseRouteHandler

from holds.access.scopes import Caller, Scope
from holds.console import sessions
from holds.console.actions.performing import notice_of
from holds.console.forms import plain
from holds.console.rendering import Answer, render
from holds.fields import in_utc, record_id
from holds.node import Node
from holds.parsing import invalid
from holds.queries.paging import Window

SESSION_COOKIE = "holds_session"
PAGE_ROWS = 50


class LogInFirst(Exception):
    """There is no session, or it has ended."""


@dataclass
class Visit:
    node: Node
    request: Request[Any, Any, Any]
    caller: Caller
    cookie: str
    notice: str | None = None  # What the action that led here did.

    @property
    def csrf(self) -> str:
        return sessions.csrf_token(self.cookie)

    @property
    def window(self) -> Window:
        """Lists start with the newest row."""
        return Window(record_id(self.text("after") or "") or 0, PAGE_ROWS, newest_first=True)

    def text(self, name: str) -> str | None:
        return plain(self.request.query_params.get(name, "")) or None

    def choice(self, name: str, *choices: str) -> str:
        """The first choice is the default."""
        return given if (given := self.text(name)) in choices else choices[0]

    def time(self, name: str) -> datetime | None:
        if not (text := self.text(name)):
            return None
        try:
            time = datetime.fromisoformat(text)
            return in_utc(time if time.tzinfo else time.replace(tzinfo=UTC), name)
        except ValueError:
            raise invalid(f"`{name}` must be a time such as 2024-07-31 12:00, from 1900 to 2999.") from None

    def query_with(self, **changes: object) -> str:
        """This page's query, changed, for a link to another page of the same list."""
        query = dict(self.request.query_params) | {"done": None, "after": None} | changes
        return urlencode({name: value for name, value in query.items() if value is not None})

    def page(self, template: str, status_code: int = 200, /, **values: Any) -> Answer:
        return render(template, status_code, visit=self, **values)


def address_of(request: ASGIConnection[Any, Any, Any, Any]) -> str | None:
    return request.client.host if request.client else None


async def admit(request: ASGIConnection[Any, Any, Any, Any], _: BaseRouteHandler) -> None:
    """Guards every page but the log-in. Looking needs the scope `read`, and is audited."""
    node: Node = request.app.state.node
    cookie = request.cookies.get(SESSION_COOKIE, "")
    active = "x-refresh" not in request.headers or request.scope["path"] != "/console"
    if not (cookie and (caller := await sessions.resume(node, cookie, active=active))):
        raise LogInFirst
    visit = request.state.visit = Visit(node, Request(request.scope, request.receive), caller, cookie)
    request.state.caller = caller
    caller.require(Scope.READ)
    if active and visit.request.method == "GET":
        query = "&".join(f"{name}={value}" for name, value in request.query_params.multi_items())
        subject = request.scope["path"] + (query and f"?{query}")
        node.audit.record(caller.actor, "read", subject, address=address_of(request))
        if done := visit.text("done"):
            visit.notice = await notice_of(node, done, caller.actor)
