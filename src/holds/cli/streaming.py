"""What the commands that read the whole ledger share."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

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
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as progress:
        task = progress.add_task(title, total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)
