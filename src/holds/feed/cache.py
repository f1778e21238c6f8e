"""Keeps read models in Redis, and knows when they can be believed.

A reader that misses builds the model from PostgreSQL and stores it. The publisher follows the feed, and
removes the models that each commit touches. It keeps its place in Redis itself, with the time at which it
last caught up, so an empty, restored or neglected Redis shows that it is behind, and is not believed.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, TypeVar

import msgspec
from redis.asyncio import Redis
from redis.exceptions import RedisError

from holds.db.connections import OUTAGES, Connection, Pool
from holds.feed.barrier import confirm
from holds.settings import SettingsError

log = logging.getLogger(__name__)

BEHIND_MAX_S = 2.0
READ_TIMEOUT_S = 0.1
PUBLISH_TIMEOUT_S = 1.0
REST_S = 1.0  # How long Redis is left alone after it fails.
KEEP_S = 600
REPLAY_RECORDS_MAX = 20_000  # Further behind than this, starting empty is quicker.
IDENTITY_S = 1.0

TOTALS = "*"  # Stands for all accounts: every commit touches it.

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)

# A copy of a ledger has the same id, and a promoted standby may lack what Redis has seen. So the
# namespace belongs to one database, during one run of one server.
_NAMESPACE = """
SELECT 'holds:{' || md5(concat_ws(' ', ledger, pg_postmaster_start_time(), (
           SELECT oid FROM pg_database WHERE datname = current_database()
       ))) || '}:'
FROM feed_head
"""
_IDENTITY = f"SELECT ({_NAMESPACE}), clock_timestamp()"

# One snapshot, so each commit before `as_of` is either sealed or in the queue.
_PROGRESS = f"""
SELECT ({_NAMESPACE}), size, least(statement_timestamp(), (
    SELECT min(coalesce((SELECT recorded_at FROM ledger_transaction WHERE id = first_id),
                        (SELECT recorded_at FROM reservation WHERE id = first_id)))
    FROM (SELECT first_id FROM feed_queue ORDER BY first_id LIMIT 32) oldest
)) FROM feed_head
"""
_TOUCHED = """
SELECT ARRAY(SELECT name FROM ledger_account WHERE id = ANY (ARRAY(
    SELECT DISTINCT account_id FROM feed_spans($1, $2) s, LATERAL (
        SELECT account_id FROM ledger_entry
        WHERE transaction_id >= s.first_id AND transaction_id < s.first_id + s.records
        UNION ALL
        SELECT account_id FROM reservation
        WHERE id >= s.first_id AND id < s.first_id + s.records AND NOT posted
        OFFSET 0
    ) touched
)))
"""

# The state is a hash of `generation`, `position` and `as_of`. Under each generation, an account has a
# hash of its models by type.
_READ = """
local state = redis.call('HMGET', KEYS[1], 'generation', 'position', 'as_of')
if not state[1] then return {} end
local model = redis.call('HMGET', KEYS[1] .. ':' .. state[1] .. ':' .. ARGV[1], ARGV[2])
return {state[1], state[2], state[3], model[1]}
"""
# If the publisher has moved since the reader looked, it may have passed a commit that the model lacks.
_STORE = """
local state = redis.call('HMGET', KEYS[1], 'generation', 'position')
if state[1] ~= ARGV[1] or state[2] ~= ARGV[2] then return 0 end
local key = KEYS[1] .. ':' .. ARGV[1] .. ':' .. ARGV[3]
if tonumber(redis.call('HGET', key, ARGV[4] .. ' as of') or 0) >= tonumber(ARGV[5]) then return 0 end
redis.call('HSET', key, ARGV[4] .. ' as of', ARGV[5], ARGV[4], ARGV[6])
return redis.call('EXPIRE', key, ARGV[7])
"""
_ADVANCE = """
local state = redis.call('HMGET', KEYS[1], 'generation', 'position')
if (state[1] or '') ~= ARGV[1] or (state[2] or '') ~= ARGV[2] then return 0 end
local prefix = KEYS[1] .. ':' .. ARGV[3] .. ':'
for name in string.gmatch(ARGV[6], '[^\\n]+') do redis.call('DEL', prefix .. name) end
redis.call('HSET', KEYS[1], 'generation', ARGV[3], 'position', ARGV[4], 'as_of', ARGV[5])
return redis.call('EXPIRE', KEYS[1], ARGV[7])
"""


class Model(msgspec.Struct, kw_only=True):
    as_of: datetime  # Everything that had committed by then is included.
    source: str = "postgresql"

    def changes_at(self) -> datetime | None:
        """When time alone will change it."""
        return None


_M = TypeVar("_M", bound=Model)


class _Identity(NamedTuple):
    state_key: str
    database_time: datetime
    asked: float  # On the monotonic clock.


class Cache:
    def __init__(self, url: str | None, pool: Pool, *, replicated: bool) -> None:
        self._pool, self._replicated = pool, replicated
        try:
            self._redis = Redis.from_url(url) if url else None
        except ValueError:
            raise SettingsError("HOLDS_REDIS_URL must be a redis://, rediss:// or unix:// URL.") from None
        self._identity: _Identity | None = None
        self._resting_until = 0.0
        self._failing = False

    async def close(self) -> None:
        if self._redis:
            await self._redis.aclose()

    async def read(
        self, name: str, type: type[_M], build: Callable[[Connection, datetime], Awaitable[_M]]
    ) -> _M:
        """`name` is the account whose commits change the model, or TOTALS."""
        found = None
        if self._redis:
            state_key, now = await self._identify()
            found = await self._call(READ_TIMEOUT_S, _READ, state_key, name, type.__name__)
        if found and now - _time(found[2]) <= timedelta(seconds=BEHIND_MAX_S):
            generation, position, published, body = found
            if body and (model := _decoded(body, type)) and (model.changes_at() or now) >= now:
                model.as_of, model.source = max(model.as_of, _time(published)), "redis"
                return model
        else:
            found = None

        async with self._pool.acquire() as connection:
            model = await build(connection, await connection.fetchval("SELECT clock_timestamp()"))
        if found and await self._confirmed():
            stored = name, type.__name__, _microseconds(model.as_of), msgspec.json.encode(model), KEEP_S
            await self._call(READ_TIMEOUT_S, _STORE, state_key, generation, position, *stored)
        return model

    async def publish(self) -> None:
        """Brings Redis up to the end of the feed."""
        if not self._redis:
            return
        state_key, _ = await self._identify()
        if (found := await self._call(PUBLISH_TIMEOUT_S, _READ, state_key, "", "")) is None:
            return
        old_generation, old_position = found[:2] or (b"", b"")
        generation, touched = old_generation, []
        async with self._pool.acquire() as connection:
            namespace, size, as_of = (await connection.fetch(_PROGRESS))[0]
            if namespace + "models" != state_key:
                return
            if not (found and 0 <= size - int(old_position) <= REPLAY_RECORDS_MAX):
                generation = secrets.token_hex(8)
            elif size > int(old_position):
                touched = [TOTALS, *await connection.fetchval(_TOUCHED, int(old_position), size)]
            await confirm(connection, self._replicated and str(size).encode() != old_position)
        advance = generation, size, _microseconds(as_of), "\n".join(touched), KEEP_S
        await self._call(PUBLISH_TIMEOUT_S, _ADVANCE, state_key, old_generation, old_position, *advance)

    async def is_current(self) -> bool | None:
        """Whether reads believe Redis at the moment. None if there is no Redis."""
        if not self._redis:
            return None
        state_key, now = await self._identify()
        found = await self._call(READ_TIMEOUT_S, _READ, state_key, "", "")
        return bool(found) and now - _time(found[2]) <= timedelta(seconds=BEHIND_MAX_S)

    async def clear(self) -> bool:
        """Abandons every model, and returns whether Redis was reached. The old keys expire by themselves."""
        if not self._redis:
            return False
        state_key, _ = await self._identify()
        return await self._call(PUBLISH_TIMEOUT_S, "return redis.call('DEL', KEYS[1])", state_key) is not None

    async def _confirmed(self) -> bool:
        try:
            async with self._pool.acquire() as connection:
                await confirm(connection, self._replicated)
        except OUTAGES:
            return False
        return True

    async def _identify(self) -> tuple[str, datetime]:
        """The state's key, and the time by the database's clock, which is the only one that is compared."""
        identity, now = self._identity, time.monotonic()
        if not identity or now - identity.asked > IDENTITY_S:
            async with self._pool.acquire() as connection:
                namespace, database_time = (await connection.fetch(_IDENTITY))[0]
            identity = self._identity = _Identity(f"{namespace}models", database_time, now)
        return identity.state_key, identity.database_time + timedelta(seconds=now - identity.asked)

    async def _call(self, timeout_s: float, script: str, key: str, *arguments: Any) -> Any:
        """Returns None if Redis fails, or did a moment ago."""
        assert self._redis
        if time.monotonic() < self._resting_until:
            return None
        try:
            async with asyncio.timeout(timeout_s):
                result = await self._redis.execute_command("EVAL", script, 1, key, *arguments)
        except (RedisError, OSError) as error:
            if not self._failing:
                log.warning("Reading from PostgreSQL until Redis is back: %s", str(error) or "it timed out")
            self._resting_until, self._failing = time.monotonic() + REST_S, True
            return None
        self._failing = self._failing and script == _READ  # A read-only Redis answers reads.
        return result


def _decoded(body: bytes, type: type[_M]) -> _M | None:
    """None if it was stored by a release whose model had other fields."""
    try:
        return msgspec.json.decode(body, type=type)
    except msgspec.DecodeError:
        return None


def _time(microseconds: bytes) -> datetime:
    return _EPOCH + int(microseconds) * _MICROSECOND


def _microseconds(time: datetime) -> int:
    return (time - _EPOCH) // _MICROSECOND
