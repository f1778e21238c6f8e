"""Programs that can be killed and started again."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

import httpx
from holds.db.connections import OUTAGES
from holds.db.private.process import supervised

PATIENCE_S = 120.0

_T = TypeVar("_T")


class HarnessError(Exception):
    """The run could not go on, so it shows nothing either way."""


class Program:
    def __init__(self, name: str, folder: Path, command: Sequence[str | Path], **options: Any) -> None:
        self.name, self.log = name, folder / f"{name}.log"
        self._command, self._options = command, options | {"cwd": folder}
        self._running = ExitStack()

    def start(self) -> None:
        with self.log.open("ab") as log:
            program = supervised(self._command, stdout=log, stderr=log, **self._options)
            self.process = self._running.enter_context(program)
        self._running.callback(self.process.kill)

    def kill(self) -> None:
        self._running.close()


async def until(what: str, check: Callable[[], Awaitable[_T | None]]) -> _T:
    """The first true result of `check`, which may fail meanwhile for want of a server."""
    deadline = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline:
        try:
            if result := await check():
                return result
        except (httpx.HTTPError, *OUTAGES):
            pass
        await asyncio.sleep(0.2)
    raise HarnessError(f"Waited {PATIENCE_S:.0f} seconds in vain for {what}.")
