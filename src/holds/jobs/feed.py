"""The feed's jobs. They run in a process of their own, so that hashing never delays a request."""

import gc
import logging.config
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvloop

from holds import logs
from holds.feed.delivery import Courier
from holds.feed.keys import configured_key_file
from holds.feed.records import FOLLOWING
from holds.feed.sealer import Sealer
from holds.feed.snapshots import take_snapshots
from holds.jobs.election import Job, run_elected
from holds.node import Node, open_node
from holds.settings import Settings

log = logging.getLogger(__name__)

OFFICE = "feed"
RESTART_S = 1.0


async def follow_feed(settings: Settings) -> None:
    async with open_node(settings, FOLLOWING | {"statement_timeout": "1min"}) as node:
        sealer = Sealer(configured_key_file(settings), replicated=settings.replicated)
        courier = Courier(node.pool, replicated=settings.replicated)

        async def seal(node: Node) -> bool:
            async with node.pool.acquire() as connection:
                return await sealer.seal(connection)

        async def snapshot(node: Node) -> bool:
            async with node.pool.acquire() as connection:
                return await take_snapshots(connection) > 0

        async def publish(node: Node) -> bool:
            await node.cache.publish()
            return False

        async def deliver(_: Node) -> bool:
            await courier.dispatch()
            return False

        jobs = (
            Job("seals", seal, 0.25),
            Job("snapshots", snapshot, 0.5),
            Job("read models", publish, 0.25),
            Job("webhooks", deliver, 0.5),
        )
        gc.freeze()
        gc.set_threshold(200_000)
        try:
            await run_elected(node, OFFICE, jobs)
        finally:
            await courier.close()


@contextmanager
def feed_process() -> Iterator[None]:
    """Keeps one running until the block ends. It stops when its input closes, as it does if we die."""
    stopping = threading.Event()

    def keep_running() -> None:
        while not stopping.is_set():
            command = [sys.executable, "-P", "-m", __name__]
            with subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0) as process:
                while not stopping.wait(RESTART_S) and process.poll() is None:
                    pass
                process.kill()  # Each of its steps is one database transaction.
            if not stopping.is_set():
                log.error("The feed's process ended with status %d. Starting another.", process.returncode)

    keeper = threading.Thread(target=keep_running, daemon=True)
    keeper.start()
    try:
        yield
    finally:
        stopping.set()
        keeper.join()


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    logging.config.dictConfig(logs.configuration(Settings()))
    logging.getLogger("httpx").setLevel(logging.WARNING)  # It would log each webhook's address.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    uvloop.run(follow_feed(Settings()))
