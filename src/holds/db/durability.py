"""Acknowledged means durable: on disk and, unless the operator accepts one copy, on a standby too."""

import asyncio

from holds.db.connections import Connection, DatabaseUnavailable

COMMIT_TIMEOUT_S = 4.0  # The server sets no limit on its wait for the standby.

# The service's role cannot see what kind of standby is connected, so holds.db.watch also tries a commit.
_STATUS = """
SELECT current_setting('fsync') = 'on' AS fsync,
       current_setting('synchronous_commit') AS synchronous_commit,
       current_setting('synchronous_standby_names') <> '' AS standby_named,
       EXISTS (SELECT FROM pg_stat_replication) AS standby_connected
"""

# Only a commit that wrote something waits for the standby, so one that only read writes a message.
BARRIER = "SELECT pg_logical_emit_message(true, 'holds', '')"

# Emptying synchronous_standby_names releases a waiting commit silently, so look again afterwards. It takes
# a round trip of its own, because a session reads new settings only between the client's messages.
_STILL_SYNCHRONOUS = """
SELECT current_setting('synchronous_standby_names') <> ''
   AND current_setting('synchronous_commit') IN ('on', 'remote_apply')
"""


async def obstacle(connection: Connection, replicated: bool) -> str | None:
    """Why a write could not be made durable now, if there is a reason."""
    status = await connection.fetchrow(_STATUS)
    assert status
    if not status["fsync"] or status["synchronous_commit"] == "off":
        return "PostgreSQL runs with fsync or synchronous_commit off, so a crash could lose commits."
    if not replicated:
        return None
    if not status["standby_named"]:
        return (
            "No synchronous standby is configured. Set synchronous_standby_names in PostgreSQL,"
            " or accept a single copy with HOLDS_DURABILITY=single-node."
        )
    if status["synchronous_commit"] not in ("on", "remote_apply"):
        return "synchronous_commit must be on or remote_apply for commits to reach the standby's disk."
    if not status["standby_connected"]:
        return "The synchronous standby is not connected."
    return None


async def commit(connection: Connection, replicated: bool, *, wrote: bool, chain: bool = False) -> None:
    """Commits, and returns only if all that the transaction wrote or read is durable."""
    statement = "COMMIT AND CHAIN" if chain else "COMMIT"
    if not replicated:
        await connection.execute(statement)
        return
    # A commit whose wait for the standby is cancelled succeeds, with only a warning. asyncpg schedules the
    # listener when the warning arrives, which is before it schedules the end of `execute`.
    warnings = []

    def listen(_connection: object, message: object) -> None:
        warnings.append(message)

    connection.add_log_listener(listen)
    try:
        async with asyncio.timeout(COMMIT_TIMEOUT_S):
            await connection.execute(statement if wrote else f"{BARRIER}; {statement}")
            confirmed = not warnings and await connection.fetchval(_STILL_SYNCHRONOUS)
    finally:
        connection.remove_log_listener(listen)
    if not confirmed:
        raise DatabaseUnavailable("The standby did not confirm the commit.")
