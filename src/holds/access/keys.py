"""Finds the caller behind an API key, without a query: each process keeps a fresh copy of the hashes."""

import asyncio
import logging
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from time import monotonic

from holds.access.key_store import PREFIX, key_actor
from holds.access.scopes import Caller, Scope
from holds.db.connections import OUTAGES, SERVICE, Pool
from holds.outcomes import Code, Refusal
from holds.settings import Settings

log = logging.getLogger(__name__)

FIRST_CALLER = Caller("first-key", frozenset(Scope))

REFRESH_INTERVAL_S = 1.0
REFRESH_PAUSE_S = 0.05  # However many unknown keys arrive, the table is read no more often than this.
TRUSTED_FOR_S = 5.0  # An older copy could still hold a revoked key.

_ACTIVE = "SELECT name, digest, scopes FROM api_key WHERE name NOT IN (SELECT name FROM api_key_revocation)"


@lru_cache(64)
def _read_header(authorization: bytes) -> tuple[bytes, bool]:
    """The key's digest, and whether it looks like one that `holds keys` made."""
    key = authorization[7:].strip() if authorization[:7].lower() == b"bearer " else b""
    return sha256(key).digest(), key.startswith(PREFIX.encode())


class Keys:
    def __init__(self, settings: Settings) -> None:
        self._first = sha256(settings.api_key.encode()).digest() if settings.api_key else None
        self._pool = Pool(settings.database_url, SERVICE, 1)
        self._callers: dict[bytes, Caller] = {}
        self._read_at = -TRUSTED_FOR_S
        self._wanted, self._next_refresh = asyncio.Event(), asyncio.Event()

    async def __aenter__(self) -> "Keys":
        self._refresher = asyncio.create_task(self._keep_fresh())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._refresher.cancel()
        await asyncio.wait([self._refresher])
        self._pool.close()

    async def bearer(self, authorization: bytes) -> Caller:
        """Who sent this Authorization header."""
        digest, may_be_new = _read_header(authorization)
        if (caller := await self.by_digest(digest, may_be_new=may_be_new)) is None:
            raise Refusal(Code.UNAUTHORIZED, "Send a valid API key, as `Authorization: Bearer KEY`.")
        return caller

    async def by_digest(self, digest: bytes, *, may_be_new: bool = False) -> Caller | None:
        """Whose key has this SHA-256, unless it is revoked. A session can keep the digest and ask again."""
        if digest == self._first:
            return FIRST_CALLER
        caller = self._callers.get(digest)
        if (monotonic() - self._read_at > TRUSTED_FOR_S) if caller else may_be_new:
            asked_at = monotonic()
            self._wanted.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(REFRESH_INTERVAL_S):
                    await self._next_refresh.wait()
            if self._read_at < asked_at:
                raise Refusal(Code.UNAVAILABLE, "The key cannot be checked: the database does not answer.")
            return self._callers.get(digest)
        return caller

    async def _keep_fresh(self) -> None:
        while True:
            self._wanted.clear()
            refresh, self._next_refresh = self._next_refresh, asyncio.Event()
            try:
                await self._refresh()
            except OUTAGES:
                pass  # The engine reports an outage.
            except Exception:
                log.exception("The API keys could not be read")
            refresh.set()
            await asyncio.sleep(REFRESH_PAUSE_S)
            with suppress(TimeoutError):
                async with asyncio.timeout(REFRESH_INTERVAL_S):
                    await self._wanted.wait()

    async def _refresh(self) -> None:
        began_at = monotonic()
        async with asyncio.timeout(TRUSTED_FOR_S), self._pool.acquire() as connection:
            rows = await connection.fetch(_ACTIVE)
        self._callers = {
            digest: Caller(key_actor(name), frozenset(map(Scope, scopes))) for name, digest, scopes in rows
        }
        self._read_at = began_at
