"""Connections to the primary, and a pool of them."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

import asyncpg
from asyncpg.connect_utils import SessionAttribute

if TYPE_CHECKING:
    Connection = asyncpg.Connection[Any]
else:
    Connection = asyncpg.Connection

CONNECT_TIMEOUT_S = 2.0
QUEUE_TIMEOUT_S = 5.0  # For a free connection of a pool.

# What it looks like when the database, rather than the statement, is at fault.
OUTAGES = (
    OSError,  # Timeouts too.
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.PostgresSystemError,
    asyncpg.InvalidTransactionStateError,
    asyncpg.ObjectNotInPrerequisiteStateError,
)

OWNER = {"application_name": "holds", "jit": "off", "timezone": "UTC"}
SERVICE = OWNER | {
    "role": "holds_service",
    "default_transaction_isolation": "read committed",
    "client_min_messages": "warning",  # A commit that the standby did not confirm says so only in a warning.
    # Without these, a frozen or unplugged node would keep its locks.
    "idle_in_transaction_session_timeout": "5s",
    "tcp_user_timeout": "5s",
}
READING = SERVICE | {"plan_cache_mode": "force_custom_plan", "statement_timeout": "30s"}

_urls: WeakKeyDictionary[Connection, str] = WeakKeyDictionary()  # Of every connection in this process.
_preferred: dict[str, str] = {}  # By URL, the host to try first.


class DatabaseUnavailable(ConnectionError):
    """The database cannot be reached, or cannot make a write durable. The message says why."""


def hosts(url: str) -> list[str]:
    """The URL's hosts, the likeliest to be the primary first."""
    listed = urlsplit(url).netloc.rpartition("@")[2].split(",")
    return sorted(listed, key=lambda host: host != _preferred.get(url))


async def connect(url: str, settings: Mapping[str, str]) -> Connection:
    """Tries the URL's hosts one by one, so that a silent one cannot use up the others' time."""
    failures = []
    for host in hosts(url):
        try:
            connection = await connect_to(host, url, settings)
        except DatabaseUnavailable as error:
            failures.append(str(error))
        else:
            _urls[connection] = url
            return connection
    raise DatabaseUnavailable(f"Cannot connect to PostgreSQL ({'; '.join(failures)}).")


async def connect_to(host: str, url: str, settings: Mapping[str, str]) -> Connection:
    """Connects to one of the URL's hosts, if it is a primary."""
    netloc = urlsplit(url).netloc
    user, at, _ = netloc.rpartition("@")
    try:
        return await asyncpg.connect(
            url.replace(netloc, user + at + host, 1),
            timeout=CONNECT_TIMEOUT_S,
            server_settings=dict(settings),
            target_session_attrs=SessionAttribute.primary,
        )
    except ValueError:  # Its message could quote a part of the password.
        raise DatabaseUnavailable(
            "the URL is malformed: percent-encode any / ? # @ in its password"
        ) from None
    except (asyncpg.PostgresError, *OUTAGES) as error:
        raise DatabaseUnavailable(f"{host or 'the default host'}: {str(error) or 'no answer'}") from None


def prefer(url: str, host: str) -> None:
    _preferred[url] = host


def sever(url: str) -> None:
    """Ends the connections that `connect` made, and with them every wait for a server that has gone."""
    for connection, its_url in list(_urls.items()):
        if its_url == url:
            connection.terminate()


class Pool:
    """Unlike asyncpg's pool, this follows a failover, and spends no round trip on resetting a connection."""

    def __init__(self, url: str, settings: Mapping[str, str], size: int) -> None:
        self._url, self._settings = url, settings
        self._slots = asyncio.Semaphore(size)
        self._idle: list[Connection] = []
        self._opening = asyncio.Lock()
        self._failure: DatabaseUnavailable | None = None  # Of the latest attempt to connect that failed.
        # The server's own limit on a statement is no use when the server, or the way to it, is silent.
        limit = re.fullmatch(r"(\d+)(s|min)", settings.get("statement_timeout", ""))
        self._silence_s = int(limit[1]) * (60 if limit[2] == "min" else 1) + 2 if limit else None

    @asynccontextmanager
    async def acquire(self, *, chaining: bool = False) -> AsyncIterator[Connection]:
        """If `chaining`, a block that succeeds may leave an empty transaction to the next user."""
        if self._slots.locked():
            async with asyncio.timeout(QUEUE_TIMEOUT_S):
                await self._slots.acquire()
        else:
            await self._slots.acquire()
        try:
            connection = self._take_idle() or await self._open()
            guard = _SilenceGuard(connection, self._silence_s) if self._silence_s else None
            try:
                yield connection
            except asyncpg.LockNotAvailableError:  # One of the OUTAGES, but the connection is sound.
                chaining = False
                raise
            except (*OUTAGES, asyncio.CancelledError):
                connection.terminate()
                raise
            except BaseException:
                chaining = False
                raise
            finally:
                if guard:
                    guard.timer.cancel()
                if not chaining and _is_in_transaction(connection):
                    connection.terminate()
                self._idle.append(connection)
        finally:
            self._slots.release()

    async def roll_back_chained(self) -> None:
        """Ends the transaction that was left to a next user, when there is none after all."""
        if self._idle and _is_in_transaction(self._idle[-1]):
            with suppress(*OUTAGES):
                async with asyncio.timeout(CONNECT_TIMEOUT_S), self.acquire() as connection:
                    await connection.execute("ROLLBACK")

    def close(self) -> None:
        while self._idle:
            self._idle.pop().terminate()

    def _take_idle(self) -> Connection | None:
        while self._idle:
            if not (connection := self._idle.pop()).is_closed():
                return connection
        return None

    async def _open(self) -> Connection:
        """One at a time. asyncpg's password exchange keeps the processor busy for some 20 ms, so after a
        failover a busy node would otherwise begin many at once, and finish none in time."""
        before = self._failure
        async with self._opening:
            if connection := self._take_idle():
                return connection
            if self._failure is not before:  # Those who queued do not each wait for a silent server.
                raise DatabaseUnavailable(str(self._failure))
            try:
                return await connect(self._url, self._settings)
            except DatabaseUnavailable as error:
                self._failure = error
                raise


def _is_in_transaction(connection: Connection) -> bool:
    return not connection.is_closed() and connection.is_in_transaction()


class _SilenceGuard:
    """Ends a connection that stays on one statement for too long.

    asyncpg's own timeout would not do: after it, the next statement (such as a ROLLBACK) waits for ever
    for the server to confirm the cancellation.
    """

    def __init__(self, connection: Connection, limit_s: int) -> None:
        self._connection, self._limit_s = connection, limit_s
        self._statements = self._silent_s = 0
        self.timer = asyncio.get_running_loop().call_later(1, self._check)

    def _check(self) -> None:
        if self._connection.is_closed():
            return
        statements = self._connection._protocol.queries_count  # type: ignore[attr-defined]
        self._silent_s = self._silent_s + 1 if statements == self._statements else 0
        self._statements = statements
        if self._silent_s >= self._limit_s:
            self._connection.terminate()
        else:
            self.timer = asyncio.get_running_loop().call_later(1, self._check)
