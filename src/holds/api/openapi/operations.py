"""What the document says about one method on one path, as far as a handler's declaration tells.

The first line of a handler's docstring is its summary, and the rest its description. Its `query`
parameter and its return type give the schemas. What its signature cannot show goes in its decorator:

    @post("/things", body=NewThing, answers=Thing, refusals=[Code.ALREADY_EXISTS], keyed=True)

`keyed` means that it needs an Idempotency-Key. `takes` and `gives` name media types other than JSON.
"""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any, get_origin

from litestar import Litestar, Response
from litestar.handlers import HTTPRouteHandler
from litestar.routes import HTTPRoute
from msgspec import Struct

from holds.access.scopes import Scope
from holds.api.guard import needed_scope
from holds.outcomes import Code

JSON = "application/json"


class Operation(Struct, kw_only=True):
    method: str
    path: str
    name: str
    summary: str
    description: str = ""
    status: int = 200
    query: Any = None
    body: Any = None  # A type, or a JSON Schema.
    answers: Any = None  # Likewise.
    takes: Sequence[str] = ()
    gives: Sequence[str] = ()
    refusals: Sequence[Code] = ()
    keyed: bool = False
    scopes: Sequence[Scope] | None = None  # What the API key must have. None if no key is needed.
    example: Any = None  # Of its body.


def of_handlers(site: Litestar) -> Iterator[Operation]:
    for route in site.routes:
        if isinstance(route, HTTPRoute) and not route.path.startswith("/console"):
            for method, (handler, _) in route.route_handler_map.items():
                if method not in ("OPTIONS", "HEAD") and handler.resolve_include_in_schema():
                    yield _operation(method.lower(), route.path_format, handler)


def _operation(method: str, path: str, handler: HTTPRouteHandler) -> Operation:
    signature, declared = handler.parsed_fn_signature, handler.opt
    query, data = signature.parameters.get("query"), signature.parameters.get("data")
    returned = signature.return_type.annotation
    if inspect.isclass(kind := get_origin(returned) or returned) and issubclass(kind, Response):
        returned = None
    name = _name(method, path)
    summary, _, description = (inspect.getdoc(handler.fn) or "").partition("\n")
    return Operation(
        method=method,
        path=path,
        name=name,
        summary=handler.summary or summary or name.replace("_", " ").capitalize() + ".",
        description=description.strip(),
        status=handler.status_code,
        query=query and query.annotation,
        body=declared.get("body", data and data.annotation),
        answers=declared.get("answers", returned),
        takes=declared.get("takes", ()),
        gives=declared.get("gives", ()),
        refusals=declared.get("refusals", ()),
        keyed=declared.get("keyed", False),
        scopes=[scope] if (scope := needed_scope(handler, method.upper(), path)) else None,
        example=declared.get("example"),
    )


def _name(method: str, path: str) -> str:
    """GET /v1/accounts/{id}/balance is get_account_balance."""
    words = [method]
    for segment in path.removeprefix("/v1").split("/")[1:]:
        if not segment.startswith("{"):
            words.append(segment.replace("-", "_").replace(".", "_"))
        elif words[-1].endswith("s"):
            words[-1] = words[-1].removesuffix("s")
        else:
            words.append("item")
    return "_".join(words)
