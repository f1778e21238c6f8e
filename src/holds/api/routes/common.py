"""What routes share. A handler's `query` is a struct, so that a misspelt parameter is refused."""

import re
from datetime import datetime
from typing import Annotated, Any

import msgspec
from litestar import Request, Response
from litestar.connection import ASGIConnection
from litestar.handlers import BaseRouteHandler
from msgspec import Meta, Struct

from holds.api.wire import read_body, reply_with
from holds.fields import Time, in_utc
from holds.outcomes import Outcome
from holds.outcomes import found as found
from holds.parsing import invalid, read_object
from holds.queries.paging import Window

PAGE_ROWS_MAX = 1_000
_CURSOR = re.compile(r"[0-9]{0,18}(\.[0-9]{1,4})?")


class Query(Struct, forbid_unknown_fields=True):
    pass


class Paging(Query):
    after: str = ""
    limit: Annotated[int, Meta(ge=1, le=PAGE_ROWS_MAX)] = 100

    def __post_init__(self) -> None:
        if not _CURSOR.fullmatch(self.after):
            raise ValueError("`after` must be the `next` of an earlier page.")

    @property
    def window(self) -> Window:
        after, _, leg = self.after.partition(".")
        return Window(int(after or 0), self.limit, int(leg or 0))


class Clocks(Query):
    at: Time | None = None
    known_at: Time | None = None

    def __post_init__(self) -> None:
        self.at, self.known_at = in_utc(self.at, "at"), in_utc(self.known_at, "known_at")


async def check_query(request: ASGIConnection[Any, Any, Any, Any], handler: BaseRouteHandler) -> None:
    """Litestar fills `query` in, but would pass over unknown parameters."""
    query = handler.parsed_fn_signature.parameters.get("query")
    given = request.query_params
    try:
        read = msgspec.convert(dict(given), query.annotation if query else Query, strict=False)
    except msgspec.ValidationError as error:
        raise invalid(f"In the query: {error}") from None
    for name, text in given.items():
        if len(given.getall(name)) > 1:
            raise invalid(f"In the query: `{name}` is given more than once.")
        # 20240601 would be read as seconds since 1970.
        if isinstance(getattr(read, name, None), datetime) and ":" not in text:
            raise invalid(f"In the query: `{name}` must be an RFC 3339 time with an offset.")


async def read_fields(request: Request[Any, Any, Any]) -> dict[str, Any]:
    return read_object(await read_body(request.receive))


def respond(outcome: Outcome) -> Response[bytes]:
    reply = reply_with(outcome)
    headers = {name.decode(): value.decode() for name, value in reply.headers}
    return Response(
        reply.body, status_code=reply.status, media_type=headers.pop("content-type"), headers=headers
    )
