"""Reads and checks runs of records: here, or in other processes if there are many."""

import asyncio
import gc
import multiprocessing
import os
import signal
from collections import deque
from collections.abc import AsyncGenerator, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from operator import attrgetter
from typing import NamedTuple

from holds.db.connections import Connection, connect
from holds.feed.checkpoints import Checkpoint, stored_checkpoints
from holds.feed.encoding import leaf_hashes
from holds.feed.merkle import Node
from holds.feed.records import FOLLOWING, Reader, Span, spans
from holds.feed.sealer import FINGERPRINT_BYTES, TILE_LEVEL, fingerprints
from holds.verify.books import check_books
from holds.verify.faults import IMPOSSIBLE_TIME, Fault

RUN_RECORDS = 10_000
PROCESSES_MAX = 8

_FINGERPRINTS = f"""
SELECT coalesce(string_agg(substring(
    (SELECT fingerprints FROM feed_commit WHERE position <= s.position ORDER BY position DESC LIMIT 1)
    FROM (s.position - (SELECT max(position) FROM feed_commit WHERE position <= s.position))::integer
         * {FINGERPRINT_BYTES} + 1
    FOR s.records * {FINGERPRINT_BYTES}
), '' ORDER BY s.position), '') FROM feed_spans($1, $2) s
"""
_NODES = f"""
SELECT n.* FROM generate_series({TILE_LEVEL}, 62) wanted, LATERAL (
    SELECT level, index, hash FROM feed_node
    WHERE level = wanted AND index >= $1::bigint >> wanted AND index < $2::bigint >> wanted ORDER BY index
) n
"""

Run = range | list[Span]  # Positions that are sealed, or commits that are not yet.


class Checked(NamedTuple):
    fault: Fault | None
    transactions: int
    ids: list[int]
    # Of a sealed run: its leaves, and the stored nodes and checkpoints that end in it.
    hashes: list[bytes]
    nodes: dict[Node, bytes]
    checkpoints: list[Checkpoint]


async def check_run(connection: Connection, reader: Reader, run: Run) -> Checked:
    """Its rows never change, so no database transaction is needed, and vacuum is never held back."""
    commits = await spans(connection, run.start, run.stop) if isinstance(run, range) else run
    try:
        records = await reader.read(connection, commits)
    except OverflowError:
        return await _up_to_unreadable(connection, reader, run, commits)
    ids = [record[2] for record in records]
    faults = await check_books(connection, records, reader.currencies)
    checked = Checked(None, sum([record[3] is not None for record in records]), ids, [], {}, [])
    if isinstance(run, range):
        hashes, bounds = leaf_hashes(records), (run.start, run.stop)
        if (changed := _first_changed(hashes, await connection.fetchval(_FINGERPRINTS, *bounds))) is not None:
            faults.insert(0, Fault.of(ids[changed], "is not as it was sealed"))
        if [record[1] for record in records] != list(run):
            gap = next((at for at, record in zip(run, records) if at != record[1]), run.start + len(ids))  # noqa: B905
            faults = [Fault(f"the feed has lost or repeated position {gap}")]
        nodes = {(level, index): hash for level, index, hash in await connection.fetch(_NODES, *bounds)}
        checkpoints = await stored_checkpoints(connection, run.start + 1, run.stop + 1)
        checked = checked._replace(hashes=hashes, nodes=nodes, checkpoints=checkpoints)
    return checked._replace(fault=min(faults, key=attrgetter("record"), default=None))


async def _up_to_unreadable(connection: Connection, reader: Reader, run: Run, commits: list[Span]) -> Checked:
    """Blames the first record that cannot be read, unless one before it is wrong."""
    readable: list[Span] = []
    for start, first, count in commits:
        for position, id in enumerate(range(first, first + count), start):
            try:
                await reader.read(connection, [(position, id, 1)])
            except OverflowError:
                before: Run = range(run.start, position) if isinstance(run, range) else readable
                checked = await check_run(connection, reader, before)
                return checked._replace(fault=checked.fault or Fault.of(id, IMPOSSIBLE_TIME))
            readable.append((position, id, 1))
    return await check_run(connection, reader, run)  # It has been put right meanwhile.


def _first_changed(hashes: list[bytes], sealed: bytes) -> int | None:
    if fingerprints(hashes) == sealed:
        return None
    starts = range(0, len(hashes) * FINGERPRINT_BYTES, FINGERPRINT_BYTES)
    pairs = zip(hashes, (sealed[start : start + FINGERPRINT_BYTES] for start in starts), strict=True)
    return next(
        (index for index, (hash, start) in enumerate(pairs) if hash[:FINGERPRINT_BYTES] != start), None
    )


async def check_here(connection: Connection, runs: Iterable[Run]) -> AsyncGenerator[Checked, None]:
    reader = Reader()
    for run in runs:
        yield await check_run(connection, reader, run)


async def check_in_processes(url: str, runs: Iterable[Run]) -> AsyncGenerator[Checked, None]:
    """In order, with only a few runs in memory at a time."""
    processes = min(os.cpu_count() or 1, PROCESSES_MAX)
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"))
    started = deque[asyncio.Future[Checked]]()
    try:
        for run in runs:
            started.append(asyncio.wrap_future(pool.submit(_check_in_process, url, run)))
            if len(started) > 2 * processes:
                yield await started.popleft()
        while started:
            yield await started.popleft()
    finally:
        for future in started:
            future.cancel()
        pool.shutdown(cancel_futures=True)


def _check_in_process(url: str, run: Run) -> Checked:
    runner, connection, reader = _process_state(url)
    return runner.run(check_run(connection, reader, run))


@cache
def _process_state(url: str) -> tuple[asyncio.Runner, Connection, Reader]:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent stops it.
    gc.disable()  # A run makes many objects and no cycles.
    runner = asyncio.Runner()
    return runner, runner.run(connect(url, FOLLOWING)), Reader()
