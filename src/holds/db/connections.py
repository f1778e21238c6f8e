"""Connections to the primary, and a pool of them."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import asyncpg
from asyncpg.connect_utils import SessionAttribute

if TYPE_CHECKING:
    Connection = asyncpg.Connection[Any]
else:
    Connection = asyncpg.Connection

CONNECT_TIMEOUT_S = 2.0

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
    # Without these, a frozen or unplugged node would keep its locks.
    "idle_in_transaction_session_timeout": "5s",
    "tcp_user_timeout": "5s",
}
READING = SERVICE | {"plan_cache_mode": "force_custom_plan", "statement_timeout": "30s"}


class DatabaseUnavailable(ConnectionError):
    """The database cannot be reached, or cannot make a write durable. The message says why."""


async def connect(url: str, settings: Mapping[str, str]) -> Connection:
    """Tries the URL's hosts one by one, so that a silent one cannot use up the others' time."""
    netloc = urlsplit(url).netloc
    user, at, hosts = netloc.rpartition("@")
    failures = []
    for host in hosts.split(","):
        try:
            return await asyncpg.connect(
                url.replace(netloc, user + at + host, 1),
                timeout=CONNECT_TIMEOUT_S,
                server_settings=dict(settings),
                target_session_attrs=SessionAttribute.primary,
            )
        except (asyncpg.PostgresError, ValueError, *OUTAGES) as error:
            failures.append(f"{host or 'the default host'}: {str(error) or 'no answer'}")
    raise DatabaseUnavailable(f"Cannot connect to PostgreSQL ({'; '.join(failures)}).")


class Pool:
    """Unlike asyncpg's pool, this follows a failover, and spends no round trip on resetting a connection."""

    def __init__(self, url: str, settings: Mapping[str, str], size: int) -> None:
        self._url, self._settings = url, settings
        self._slots = asyncio.Semaphore(size)
        self._idle: list[Connection] = []

    @asynccontextmanager
    async def acquire(self) -> AsyncIterator[Connection]:
        async with self._slots:
            while self._idle and self._idle[-1].is_closed():
                self._idle.pop()
            connection = self._idle.pop() if self._idle else await connect(self._url, self._settings)
            try:
                yield connection
            except (*OUTAGES, asyncio.CancelledError):
                connection.terminate()
                raise
            finally:
                if not connection.is_closed() and connection.is_in_transaction():
                    connection.terminate()
                self._idle.append(connection)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().terminate()
