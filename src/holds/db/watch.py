"""Knows at all times whether a write could be made durable, and which host is the primary."""

import asyncio
import logging
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from holds.db import durability, migrations
from holds.db.connections import OUTAGES, SERVICE, Connection, connect_to, hosts, prefer, sever

log = logging.getLogger(__name__)

INTERVAL_S = 0.5
ANSWER_TIMEOUT_S = 2.0
PROBE_TIMEOUT_S = 1.0
PROBE_ATTEMPTS = 3  # One slow commit, or a pause of this process, is not an outage.

UNREACHABLE = "The database cannot be reached."
UNCONFIRMED = "The synchronous standby is not confirming commits."

_SERVER = """
SELECT pg_postmaster_start_time(), max(version), ARRAY(
    SELECT concat_ws(' ', setdatabase, setrole, setting) FROM pg_db_role_setting, unnest(setconfig) setting
    WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
      AND setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user))
      AND starts_with(setting, 'synchronous_commit=')
    ORDER BY 1
) FROM schema_migration
"""


class _Primary(NamedTuple):
    host: str
    connection: Connection
    started_at: datetime  # Tells one server from another, even behind one address.
    overrides: list[str]  # Of synchronous_commit, by ALTER DATABASE or ALTER ROLE.
    obstacle: str | None


class Watch:
    def __init__(self, url: str, replicated: bool, report: Callable[[str | None], None]) -> None:
        self._url, self._replicated, self._report = url, replicated, report
        self._version = max(migrations.known())
        self._primary: _Primary | None = None
        self._obstacle: str | None = None
        self._failures: dict[str, str] = {}  # By host.

    async def run(self) -> None:
        while True:
            await asyncio.sleep(INTERVAL_S)
            try:
                await self.check()
            except Exception:
                log.exception("The database could not be checked")

    async def check(self) -> None:
        before = self._primary
        primary = self._primary = await self._find_primary()
        if before and (not primary or primary.started_at != before.started_at):
            sever(self._url)
        elif before and primary and primary.overrides != before.overrides:
            # A session keeps the override that it began with, so all of them begin again.
            sever(self._url)
            primary.connection.terminate()
            primary = self._primary = await self._examine(primary.host)
        if primary:
            prefer(self._url, primary.host)
        obstacle = primary.obstacle if primary else UNREACHABLE
        if obstacle != self._obstacle:
            if not primary:
                log.error("No primary answers (%s).", "; ".join(self._failures.values()))
            log.warning("Refusing writes. %s" if obstacle else "Taking writes again.%s", obstacle or "")
            self._obstacle = obstacle
            self._report(obstacle)

    def close(self) -> None:
        if self._primary:
            self._primary.connection.terminate()

    async def _find_primary(self) -> _Primary | None:
        current = self._primary and await self._examine(self._primary.host, self._primary.connection)
        if current and not current.obstacle:
            return current
        if current and not self._obstacle:
            return current  # Refuse writes first, and look around next time.
        # A primary that has lost its standby may have been replaced by it, and not know.
        others = [host for host in hosts(self._url) if not (current and host == current.host)]
        looks = [asyncio.create_task(self._examine(host)) for host in others]
        best = current
        try:
            for look in asyncio.as_completed(looks):
                if (found := await look) and not (best and found.obstacle):
                    best = found
                    if not found.obstacle:
                        break  # A silent host is not waited for.
            return best
        finally:
            for each in (current, *(look.result() for look in looks if look.done() and not look.cancelled())):
                if each and each is not best:
                    each.connection.terminate()
            for look in looks:
                look.cancel()

    async def _examine(self, host: str, connection: Connection | None = None) -> _Primary | None:
        primary = None
        try:
            connection = connection or await connect_to(host, self._url, SERVICE)
            async with asyncio.timeout(ANSWER_TIMEOUT_S):
                [(started_at, version, overrides)] = await connection.fetch(_SERVER)
                obstacle = await durability.obstacle(connection, self._replicated)
            if version > self._version:
                obstacle = migrations.NEWER
            if self._replicated and not obstacle and not await _standby_confirms(connection):
                obstacle = UNCONFIRMED
            primary = _Primary(host, connection, started_at, overrides, obstacle)
        except OUTAGES as error:
            self._failures[host] = str(error) or f"{host}: no answer"
        finally:
            if connection and not primary:
                connection.terminate()
        return primary


async def _standby_confirms(connection: Connection) -> bool:
    """A standby can be connected and yet frozen, far behind, or not the one that commits wait for."""
    for _ in range(PROBE_ATTEMPTS):
        async with asyncio.timeout(PROBE_TIMEOUT_S + ANSWER_TIMEOUT_S):
            try:
                # This timeout also cancels the wait, which would otherwise outlast even the connection.
                await connection.execute(durability.BARRIER, timeout=PROBE_TIMEOUT_S)
                return True
            except TimeoutError:
                continue
    return False
