"""The addresses that events are sent to. Changes must be made in a transaction that ends durably."""

import ipaddress
import secrets
from base64 import b64encode
from datetime import datetime
from typing import Annotated, Any, Literal

import httpx
import msgspec
from msgspec import Meta, Struct

from holds.card_data import refuse_card_data
from holds.db.connections import Connection
from holds.feed.event_types import matching_types
from holds.feed.events import latest_cursor
from holds.fields import Text
from holds.outcomes import Code, Refusal
from holds.parsing import convert, invalid
from holds.queries.paging import Page, Window

ENDPOINTS_MAX = 20
OLD_SECRET_HOURS = 24

_VIEWS = """
SELECT id::text, url, event_types, description, status, allow_http, created_at, cursor::text, r.*
FROM webhook_endpoint e, LATERAL (
    SELECT count(*), min(retry_at), (array_agg(error ORDER BY event_id))[1]
    FROM webhook_retry WHERE endpoint_id = e.id
) r
"""
_LOCK = "SELECT pg_advisory_xact_lock(hashtext('holds'), hashtext('webhook endpoints'))"
_CREATE = """
INSERT INTO webhook_endpoint (url, event_types, description, status, allow_http, cursor, secret)
SELECT $1, $2, $3, $4, $5, $6, $7 WHERE (SELECT count(*) FROM webhook_endpoint) < $8 RETURNING id
"""
_UPDATE = """
UPDATE webhook_endpoint SET url = $1, event_types = $2, description = $3, status = $4, allow_http = $5,
                            cursor = coalesce($6, cursor)
WHERE id = $7
"""
_ROTATE = f"""
UPDATE webhook_endpoint
SET secret = $2, old_secret = secret, old_secret_ends_at = now() + interval '{OLD_SECRET_HOURS} hours'
WHERE id = $1
"""


class EndpointBody(Struct, forbid_unknown_fields=True):
    url: Annotated[str, Meta(max_length=2_000)]
    event_types: Annotated[list[str], Meta(min_length=1, max_length=100)] = msgspec.field(
        default_factory=lambda: ["*"]
    )
    description: Text | None = None
    status: Literal["active", "disabled"] = "active"
    allow_http: bool = False
    after: Annotated[str, Meta(pattern=r"^[0-9]{1,18}$")] | None = None  # The event to carry on from.

    def __post_init__(self) -> None:
        check_url(self.url, self.allow_http)
        try:
            matching_types(self.event_types)
        except ValueError as error:
            raise ValueError(f"`event_types`: {error}") from None


class Endpoint(Struct, omit_defaults=True):
    id: str
    url: str
    event_types: list[str]
    description: str | None
    status: str
    allow_http: bool
    created_at: datetime
    after: str  # Each event up to here has been tried.
    retrying: int
    next_retry_at: datetime | None
    last_error: str | None
    secret: str | None = None  # Shown once, when it is made.


def check_url(text: str, allow_http: bool) -> None:
    try:
        url = httpx.URL(text)
        usable = url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 2**16
    except (httpx.InvalidURL, ValueError):
        usable = False
    if not usable or any(character.isspace() for character in text):
        raise ValueError("`url` must be an https:// address")
    if url.userinfo:
        raise ValueError("`url` cannot carry a user or password: each request is signed instead")
    if url.scheme == "http" and not (allow_http or _is_loopback(url.host)):
        raise ValueError("`url` must be https://, unless it is on loopback or `allow_http` is true")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


async def read_endpoint(connection: Connection, id: int) -> Endpoint:
    if row := await connection.fetchrow(_VIEWS + "WHERE e.id = $1", id):
        return Endpoint(*row)
    raise Refusal(Code.NOT_FOUND, "There is no such webhook endpoint.")


async def list_endpoints(connection: Connection, window: Window) -> Page[Endpoint]:
    rows = await connection.fetch(_VIEWS + "WHERE e.id > $1 ORDER BY e.id", window.after)
    endpoints = [Endpoint(*row) for row in rows[: window.limit]]
    return Page(endpoints, endpoints[-1].id if len(rows) > window.limit else None)


async def create_endpoint(connection: Connection, fields: dict[str, Any]) -> Endpoint:
    """It is sent the events from now on, or those after `after`."""
    *values, cursor = await _values(connection, fields)
    secret = _new_secret()
    await connection.execute(_LOCK)
    cursor = await latest_cursor(connection) if cursor is None else cursor
    id = await connection.fetchval(_CREATE, *values, cursor, secret, ENDPOINTS_MAX)
    if id is None:
        raise invalid(f"There can be at most {ENDPOINTS_MAX} webhook endpoints.")
    return msgspec.structs.replace(await read_endpoint(connection, id), secret=secret)


async def change_endpoint(connection: Connection, id: int, patch: dict[str, Any]) -> Endpoint:
    """Any change makes what is waiting due at once. A new `after` drops it instead."""
    await connection.execute(_LOCK)
    current = await read_endpoint(connection, id)
    fields = {
        name: getattr(current, name) for name in EndpointBody.__struct_fields__ if name != "after"
    } | patch
    kept = {name: value for name, value in fields.items() if value is not None or not hasattr(current, name)}
    await connection.execute(_UPDATE, *await _values(connection, kept), id)
    if "after" in kept:
        await connection.execute("DELETE FROM webhook_retry WHERE endpoint_id = $1", id)
    await connection.execute("UPDATE webhook_retry SET retry_at = now() WHERE endpoint_id = $1", id)
    return await read_endpoint(connection, id)


async def rotate_secret(connection: Connection, id: int) -> Endpoint:
    """For a while, requests are signed with the old secret too."""
    secret = _new_secret()
    await connection.execute(_ROTATE, id, secret)
    return msgspec.structs.replace(await read_endpoint(connection, id), secret=secret)


async def delete_endpoint(connection: Connection, id: int) -> None:
    await read_endpoint(connection, id)
    await connection.execute("DELETE FROM webhook_endpoint WHERE id = $1", id)


async def _values(connection: Connection, fields: dict[str, Any]) -> tuple[Any, ...]:
    body = convert(fields, EndpointBody)
    refuse_card_data(body.description, "description")
    cursor = None if body.after is None else int(body.after)
    if cursor and cursor > await latest_cursor(connection):
        raise invalid("`after` is past the end of this ledger's events.")
    return body.url, body.event_types, body.description, body.status, body.allow_http, cursor


def _new_secret() -> str:
    return "whsec_" + b64encode(secrets.token_bytes(32)).decode()
