"""Sessions, in PostgreSQL, so that every node knows them."""

import hmac
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from hashlib import sha256

from holds.access.scopes import Caller
from holds.db.connections import Connection
from holds.node import Node

IDLE_MAX = timedelta(minutes=30)
AGE_MAX = timedelta(hours=12)

_ALIVE = "used_at > now() - $1::interval AND began_at > now() - $2::interval"
_FIND = f"""
SELECT key_digest, used_at < now() - interval '1 minute' AS stale FROM console_session
WHERE digest = $3 AND {_ALIVE}
"""


def new_token() -> str:
    return secrets.token_urlsafe(32)


def csrf_token(cookie: str) -> str:
    """What a form must carry. Only a page of ours, sent to the cookie's holder, can know it."""
    return hmac.digest(cookie.encode(), b"csrf", "sha256").hex()


async def begin(node: Node, key: str) -> tuple[str, Caller] | None:
    """A new session's cookie, if the key is good."""
    key_digest = _digest(key)
    if not (caller := await node.keys.by_digest(key_digest, may_be_new=True)):
        return None
    cookie = new_token()
    async with _writing(node) as connection:
        await connection.execute(f"DELETE FROM console_session WHERE NOT ({_ALIVE})", IDLE_MAX, AGE_MAX)
        await connection.execute(
            "INSERT INTO console_session (digest, key_digest) VALUES ($1, $2)", _digest(cookie), key_digest
        )
    return cookie, caller


async def resume(node: Node, cookie: str, *, active: bool) -> Caller | None:
    """A page that refreshes by itself is not `active`, and so keeps no session alive."""
    async with node.pool.acquire() as connection:
        row = await connection.fetchrow(_FIND, IDLE_MAX, AGE_MAX, _digest(cookie))
    if not row:
        return None
    if active and row["stale"]:
        async with _writing(node) as connection:
            await connection.execute(
                "UPDATE console_session SET used_at = now() WHERE digest = $1", _digest(cookie)
            )
    return await node.keys.by_digest(row["key_digest"], may_be_new=True)


async def end(node: Node, cookie: str) -> None:
    async with _writing(node) as connection:
        await connection.execute("DELETE FROM console_session WHERE digest = $1", _digest(cookie))


@asynccontextmanager
async def _writing(node: Node) -> AsyncIterator[Connection]:
    """Whoever is on call must be able to log in while the standby is away."""
    async with node.pool.acquire() as connection:
        await connection.execute("BEGIN; SET LOCAL synchronous_commit = local")
        yield connection
        await connection.execute("COMMIT")


def _digest(secret: str) -> bytes:
    return sha256(secret.encode()).digest()
