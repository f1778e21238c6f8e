"""The little SQL that the benchmark itself needs."""

import asyncio
import time
from typing import Any

import asyncpg

from loadtests.wrk import BenchmarkError

SETTLE_SECONDS_MAX = 30

STORED_BYTES = """
    SELECT sum(pg_total_relation_size(class.oid))::bigint
    FROM pg_class class JOIN pg_namespace schema ON schema.oid = class.relnamespace
    WHERE class.relkind IN ('r', 'm') AND schema.nspname NOT IN ('pg_catalog', 'information_schema')
"""
BUSY = """
    SELECT count(*) FROM pg_stat_activity
    WHERE backend_type = 'client backend' AND state <> 'idle' AND pid <> pg_backend_pid()
"""
FEED_BEHIND = """
SELECT EXISTS (SELECT FROM feed_queue) OR EXISTS (
    SELECT FROM ledger_transaction WHERE id >= (SELECT coalesce(max(upto_id), 0) FROM balance_snapshot)
    OFFSET 1000
)
"""


def execute(url: str, script: str) -> None:
    _call(url, "execute", script)


def value(url: str, query: str) -> Any:
    return _call(url, "fetchval", query)


def stored_bytes(url: str) -> int:
    """The size of every table, with its indexes and its dead rows."""
    return int(value(url, STORED_BYTES))


def settle(url: str) -> None:
    """Wait for the requests that wrk left in flight, so that they do not weigh on the next run."""
    deadline = time.monotonic() + SETTLE_SECONDS_MAX
    time.sleep(0.3)
    while value(url, BUSY):
        if time.monotonic() > deadline:
            raise BenchmarkError(f"The database was still busy {SETTLE_SECONDS_MAX} seconds after a run.")
        time.sleep(0.1)


def wait_for_feed(url: str) -> None:
    while value(url, FEED_BEHIND):
        time.sleep(0.3)


def _call(url: str, method: str, sql: str) -> Any:
    async def call() -> Any:
        connection = await asyncpg.connect(url)
        try:
            return await getattr(connection, method)(sql)
        finally:
            await connection.close()

    return asyncio.run(call())
