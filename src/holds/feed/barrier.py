"""Nothing leaves the database before the standby has it: a failover could otherwise take it back."""

from holds.db import durability
from holds.db.connections import Connection, DatabaseUnavailable


async def confirm(connection: Connection, replicated: bool) -> None:
    """Returns once everything that has been read so far is durable."""
    if replicated:
        if reason := await durability.obstacle(connection, replicated):
            raise DatabaseUnavailable(reason)
        await connection.execute("BEGIN")
        await durability.commit(connection, replicated, wrote=False)
