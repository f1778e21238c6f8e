"""Lists in pages that never skip or repeat a row.

Ids are taken before commit, so a row can commit after one with a higher id. A page therefore stops
short of any id that may yet be filled in, and has a cursor if rows lie beyond that.
"""

import asyncio
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from asyncpg import Record
from msgspec import Struct

from holds.db.connections import Connection

ID_BLOCK = 100_000  # The increment of the id_block sequence.
_WRITER_POLLS = 50
_WRITER_POLL_S = 0.005

# A writer's advisory lock is the last block that had been taken before its own: see take_id_block.
_OLDEST_WRITER = """
SELECT min(classid::bigint << 32 | objid::bigint) FROM pg_locks
WHERE locktype = 'advisory' AND objsubid = 1 AND mode = 'ShareLock'
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""

_T = TypeVar("_T")


class Window(Struct):
    """Which page is wanted."""

    after: int = 0
    limit: int = 100
    leg: int = 0  # A statement's page can end inside a transaction.
    newest_first: bool = False  # For people, who start again from the top. Then `after` means before.


class Page(Struct, Generic[_T]):
    data: list[_T]
    next: str | None


async def horizon(connection: Connection) -> int:
    """An id below which nothing more will commit. It waits a moment to include all that already has."""
    return (await horizons(connection))[0]


async def horizons(connection: Connection) -> tuple[int, int]:
    """The horizon, and an id above all that has committed. They differ only while a writer is slow."""
    taken: int = await connection.fetchval("SELECT coalesce(pg_sequence_last_value('id_block'), 0)")
    for _ in range(_WRITER_POLLS):
        oldest: int | None = await connection.fetchval(_OLDEST_WRITER)
        if oldest is None or oldest >= taken:
            return taken + ID_BLOCK, taken + ID_BLOCK
        await asyncio.sleep(_WRITER_POLL_S)
    assert oldest is not None
    return oldest + ID_BLOCK, taken + ID_BLOCK


async def fetch_page(
    connection: Connection, window: Window, query: str, *arguments: Any
) -> tuple[Sequence[Record], str | None]:
    """One page of a query's rows, in order of their `id` column, and the cursor of the next."""
    if window.newest_first:
        return await _fetch_backwards(connection, window, query, arguments)
    count, (settled, taken) = len(arguments), await horizons(connection)
    rows = await connection.fetch(
        f"SELECT * FROM ({query}) q WHERE id > ${count + 1} AND id < ${count + 2}"
        f" ORDER BY id LIMIT ${count + 3}",
        *arguments,
        window.after,
        taken,
        window.limit + 1,
    )
    page = [row for row in rows[: window.limit] if row["id"] < settled]
    return page, str(page[-1]["id"] if page else window.after) if len(rows) > len(page) else None


async def _fetch_backwards(
    connection: Connection, window: Window, query: str, arguments: Sequence[Any]
) -> tuple[Sequence[Record], str | None]:
    count = len(arguments)
    rows = await connection.fetch(
        f"SELECT * FROM ({query}) q WHERE id < ${count + 1} ORDER BY id DESC LIMIT ${count + 2}",
        *arguments,
        window.after or 2**63 - 1,
        window.limit + 1,
    )
    return rows[: window.limit], str(rows[-2]["id"]) if len(rows) > window.limit else None
