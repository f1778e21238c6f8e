"""API keys in the database, which holds only their hashes."""

import re
import secrets
from datetime import datetime
from hashlib import sha256

from msgspec import Struct

from holds.access import audit
from holds.access.scopes import Scope
from holds.db.connections import Connection
from holds.outcomes import Code, Refusal
from holds.parsing import invalid

PREFIX = "holds_"

_CREATE = "INSERT INTO api_key VALUES ($1, $2, $3) ON CONFLICT (name) DO NOTHING RETURNING true"
_REVOKE = "INSERT INTO api_key_revocation VALUES ($1) ON CONFLICT DO NOTHING RETURNING true"
_LIST = """
SELECT name, scopes, created_at, revoked_at FROM api_key LEFT JOIN api_key_revocation USING (name)
ORDER BY created_at
"""


class KeyView(Struct):
    name: str
    scopes: list[str]
    created_at: datetime
    revoked_at: datetime | None


def key_actor(name: str) -> str:
    """The prefix keeps a key from passing for a processor or a job."""
    return f"key:{name}"


async def create_key(connection: Connection, name: str, scopes: list[Scope], actor: str) -> str:
    """Returns the key, which cannot be read again."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,31}", name):
        raise invalid("A key's name is 1 to 32 of a-z 0-9 _ . - and starts with a letter or digit.")
    key = PREFIX + secrets.token_hex(32)
    if not await connection.fetchval(_CREATE, name, sha256(key.encode()).digest(), scopes):
        raise Refusal(Code.ALREADY_EXISTS, f"The name `{name}` is taken. Even a revoked key keeps its name.")
    await audit.write(connection, actor, "key.created", key_actor(name), scopes=scopes)
    return key


async def revoke_key(connection: Connection, name: str, actor: str) -> None:
    if name not in (key.name for key in await list_keys(connection)):
        raise Refusal(Code.NOT_FOUND, "There is no key of that name: see `holds keys list`.")
    if await connection.fetchval(_REVOKE, name):
        await audit.write(connection, actor, "key.revoked", key_actor(name))


async def list_keys(connection: Connection) -> list[KeyView]:
    return [KeyView(*row) for row in await connection.fetch(_LIST)]
