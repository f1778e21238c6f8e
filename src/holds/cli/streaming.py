"""What the commands that read the whole ledger share."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from holds.cli.output import progress
from holds.db.connections import Connection, connect
from holds.db.migrations import check_schema
from holds.feed.records import FOLLOWING
from holds.settings import Settings

_T = TypeVar("_T")


def with_connection(work: Callable[[Connection], Awaitable[_T]]) -> _T:
    async def run() -> _T:
        url = Settings().database_url
        await check_schema(url)
        connection = await connect(url, FOLLOWING)
        try:
            return await work(connection)
        finally:
            connection.terminate()

    return asyncio.run(run())


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """On standard error, if that is a terminal. Yields a function of how much is done, and of how much."""
    with progress() as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
