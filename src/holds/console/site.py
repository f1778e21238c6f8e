"""The console's routes, its error pages and its static files."""

from mimetypes import guess_type
from typing import Any

from litestar import Request, Response, Router, get
from litestar.di import Provide

from holds.console import pages
from holds.console.formats import ROOT, url
from holds.console.pages import login
from holds.console.rendering import HEADERS, STATIC, Answer, redirect, render
from holds.console.visit import LogInFirst, Visit, admit
from holds.logs import current_call
from holds.outcomes import Problem, found


@get("/static/{name:str}")
async def static(name: str) -> Answer:
    headers = HEADERS | {"Cache-Control": "max-age=31536000, immutable"}  # Its address has its hash.
    return Response(found(STATIC.get(name), "file"), media_type=guess_type(name)[0], headers=headers)


def owns(path: str) -> bool:
    return path == ROOT or path.startswith(f"{ROOT}/")


def error_page(request: Request[Any, Any, Any], problem: Problem) -> Answer:
    visit = request.state.get("visit")
    return render("error", problem.status, visit=visit, problem=problem, request_id=current_call.get().id)


def _to_login(request: Request[Any, Any, Any], _: Exception) -> Answer:
    scope: Any = request.scope
    wanted = (scope["raw_path"] + b"?" + scope["query_string"]).decode(errors="replace").removesuffix("?")
    return redirect(url("login", next=wanted if request.method == "GET" and wanted != ROOT else None))


async def _visit(request: Request[Any, Any, Any]) -> Visit:
    visit: Visit = request.state.visit
    return visit


def router() -> Router:
    inside = Router("/", route_handlers=pages.ROUTES, guards=[admit], dependencies={"visit": Provide(_visit)})
    return Router(
        ROOT,
        route_handlers=[static, login.ask, login.log_in, inside],
        opt={"needs": None},
        exception_handlers={LogInFirst: _to_login},
        include_in_schema=False,
    )
