"""Nothing leaves the database before the standby has it: a failover could otherwise take it back."""

import asyncio

from holds.db import durability
from holds.db.connections import Connection, DatabaseUnavailable

CONFIRM_TIMEOUT_S = 2.0


async def require_durability(connection: Connection, replicated: bool) -> None:
    """Refuses early, since each commit that waits for a missing standby ties up a server process."""
    if replicated and (reason := await durability.obstacle(connection, replicated)):
        raise DatabaseUnavailable(reason)


async def confirm(connection: Connection, replicated: bool) -> None:
    """Returns once everything that the connection has read or written is durable."""
    if replicated:
        async with asyncio.timeout(CONFIRM_TIMEOUT_S):
            await require_durability(connection, replicated)
            await connection.execute("BEGIN")
            await durability.commit(connection, replicated, wrote=False)
