"""Logging in with an API key, and out again."""

import re
from typing import Any

from litestar import Request, get, post

from holds.access.scopes import Scope
from holds.console import sessions
from holds.console.formats import ROOT, url
from holds.console.forms import read_form
from holds.console.rendering import Answer, redirect, render
from holds.console.visit import SESSION_COOKIE, Visit, address_of
from holds.node import Node

LOGIN_COOKIE = "holds_login"  # Guards this one form, which comes before there is a session.
_OURS = re.compile(ROOT + r"([/?][!-~]*)?")


@get("/login")
async def ask(request: Request[Any, Any, Any]) -> Answer:
    return _form(request, request.query_params.get("next", ""))


@post("/login")
async def log_in(node: Node, request: Request[Any, Any, Any]) -> Answer:
    fields = (await read_form(request, request.cookies.get(LOGIN_COOKIE, ""))).fields
    wanted = fields.get("next", "")
    if not (begun := await sessions.begin(node, fields.get("key", ""))):
        node.audit.record_failure("console.login_failed", None, address_of(request))
        return _form(request, wanted, 401, "That key is not valid, or it has been revoked.")
    cookie, caller = begun
    if Scope.READ not in caller.scopes:
        await sessions.end(node, cookie)
        node.audit.record_failure("console.login_failed", None, address_of(request), caller.actor)
        return _form(request, wanted, 403, "That key lacks the scope read, which the console needs.")
    node.audit.record(caller.actor, "console.login", address=address_of(request))
    return _with_cookie(
        redirect(wanted if _OURS.fullmatch(wanted) else ROOT), request, SESSION_COOKIE, cookie
    )


@post("/logout")
async def log_out(visit: Visit) -> Answer:
    await read_form(visit.request, visit.cookie)
    await sessions.end(visit.node, visit.cookie)
    visit.node.audit.record(visit.caller.actor, "console.logout", address=address_of(visit.request))
    answer = redirect(url("login"))
    answer.delete_cookie(SESSION_COOKIE, ROOT)
    return answer


def _form(
    request: Request[Any, Any, Any], wanted: str, status: int = 200, error: str | None = None
) -> Answer:
    cookie = request.cookies.get(LOGIN_COOKIE) or sessions.new_token()
    answer = render("login", status, visit=None, csrf=sessions.csrf_token(cookie), next=wanted, error=error)
    return _with_cookie(answer, request, LOGIN_COOKIE, cookie)


def _with_cookie(answer: Answer, request: Request[Any, Any, Any], name: str, value: str) -> Answer:
    # TLS ends at a proxy, but the browser says where it thinks it is.
    secure = request.headers.get("origin", "").startswith("https:")
    answer.set_cookie(name, value, path=ROOT, secure=secure, httponly=True, samesite="lax")
    return answer
