"""Adds up the workers of one node. Each leaves its counts in a file, so this works when PostgreSQL does not.

The file of a worker that has ended stays, and so the node's counters never fall.
"""

import asyncio
import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from holds.metrics.meter import Tally, tally

log = logging.getLogger(__name__)

SHARE_INTERVAL_S = 1.0
_FOLDER_VARIABLE = "_HOLDS_WORKERS_FOLDER"
_OWN_FILE = f"{secrets.token_hex(8)}.tally"


@contextmanager
def shared_between(workers: int) -> Iterator[None]:
    """Gives the workers that are started inside the block a folder to meet in."""
    if workers == 1:
        yield
        return
    with TemporaryDirectory(prefix="holds-workers-", ignore_cleanup_errors=True) as folder:
        os.environ[_FOLDER_VARIABLE] = folder
        yield


async def keep_sharing() -> None:
    while folder := os.environ.get(_FOLDER_VARIABLE):
        try:
            _share(Path(folder))
        except OSError as error:
            log.warning("This worker's counts could not be shared: %s", error)
        await asyncio.sleep(SHARE_INTERVAL_S)


def node_tally() -> Tally:
    if not (folder := os.environ.get(_FOLDER_VARIABLE)):
        return tally
    _share(Path(folder))  # So that the next scrape, at another worker, sees no less than this one.
    total = Tally()
    for file in Path(folder).glob("*.tally"):
        worker = msgspec.msgpack.decode(file.read_bytes(), type=Tally)
        for series, requests in worker.requests.items():
            total.requests[series] += requests
        for route, seconds in worker.seconds.items():
            total.seconds[route] += seconds
    return total


def _share(folder: Path) -> None:
    draft = folder / f"{_OWN_FILE}.draft"
    draft.write_bytes(msgspec.msgpack.encode(tally))
    draft.replace(folder / _OWN_FILE)
