"""Runs jobs in one process of all those that share a database.

The election only saves effort. For a moment two processes can both believe that they won, so every job
must be safe to run twice at once.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from holds.access.audit import process_name
from holds.db.connections import OUTAGES, SERVICE, Connection, connect
from holds.node import Node
from holds.outcomes import Refusal

log = logging.getLogger(__name__)

HEARTBEAT_S = 1.0
TERM_S = 4  # The server ends the session of a runner that is silent for this long, and so frees its lock.
PAUSE_AFTER_FAILURE_S = 1.0

_ELECT = "SELECT pg_try_advisory_lock(hashtext('holds'), hashtext($1))"


class Job(NamedTuple):
    name: str
    run: Callable[[Node], Awaitable[bool]]  # Does some of the work, and says whether more is waiting.
    interval_s: float


async def run_elected(node: Node, office: str, jobs: Sequence[Job]) -> None:
    """Stands for `office` until cancelled, and runs the jobs whenever this process holds it."""
    while True:
        try:
            connection = await connect(
                node.settings.database_url, SERVICE | {"idle_session_timeout": f"{TERM_S}s"}
            )
            try:
                await _serve(node, connection, office, jobs)
            finally:
                connection.terminate()
        except (Refusal, *OUTAGES):
            await asyncio.sleep(HEARTBEAT_S)


async def _serve(node: Node, connection: Connection, office: str, jobs: Sequence[Job]) -> None:
    while not await connection.fetchval(_ELECT, office, timeout=TERM_S):
        await asyncio.sleep(HEARTBEAT_S)
    node.audit.record("service", "jobs.started", office, node=process_name(), jobs=[job.name for job in jobs])
    tasks = [asyncio.create_task(_repeat(node, job)) for job in jobs]
    try:
        while True:
            await asyncio.sleep(HEARTBEAT_S)
            await connection.execute("SELECT", timeout=TERM_S)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def _repeat(node: Node, job: Job) -> None:
    while True:
        try:
            more = not node.engine.obstacle and await job.run(node)
            await asyncio.sleep(0 if more else job.interval_s)
        except OUTAGES as error:
            log.warning("The %s job will try again: %s", job.name, str(error) or "it timed out")
            await asyncio.sleep(PAUSE_AFTER_FAILURE_S)
        except Exception:
            log.exception("The %s job failed", job.name)
            node.audit.record_failure("job.failed", job.name, None, "service")
            await asyncio.sleep(PAUSE_AFTER_FAILURE_S)
