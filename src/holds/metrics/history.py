"""All nodes' figures by the minute and by the hour, in PostgreSQL, for the console's charts."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from holds.db.connections import OUTAGES, Connection
from holds.metrics.meter import Series, tally
from holds.node import Node

log = logging.getLogger(__name__)

MINUTE_S, HOUR_S = 60, 3_600
KEPT = {MINUTE_S: timedelta(hours=3), HOUR_S: timedelta(days=8)}
FLUSH_INTERVAL_S = 2.0
FLUSH_TIMEOUT_S = 2.0

# Charts need not wait for a disk or a standby, and matter most when the standby is gone.
_BEGIN = "BEGIN; SET LOCAL synchronous_commit = off"
# Sorted, so that two nodes queue instead of deadlocking.
_ADD_TRAFFIC = """
INSERT INTO traffic (span_s, started_at, source, operation, result, bucket, requests)
SELECT span_s, to_timestamp(at / span_s * span_s), source, operation, result, bucket, sum(requests)
FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[], $5::smallint[], $6::bigint[])
     AS counted (at, source, operation, result, bucket, requests), unnest($7::integer[]) span_s
GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY 1, 2, 3, 4, 5, 6
ON CONFLICT ON CONSTRAINT traffic_pkey DO UPDATE SET requests = traffic.requests + excluded.requests
"""
_SET_READINGS = """
INSERT INTO reading (span_s, started_at, name, label, value)
SELECT span_s, to_timestamp(extract(epoch FROM now())::bigint / span_s * span_s), name, label, value
FROM unnest($1::text[], $2::text[], $3::float8[]) AS taken (name, label, value), unnest($4::integer[]) span_s
ORDER BY 1, 2, 3, 4
ON CONFLICT ON CONSTRAINT reading_pkey DO UPDATE SET value = excluded.value
"""
_FORGET = "DELETE FROM {table} WHERE span_s = $1 AND started_at < now() - $2::interval"

_TRAFFIC = """
SELECT extract(epoch FROM started_at - $2)::integer / $3 AS slot, source, operation, result, bucket,
       sum(requests)::bigint
FROM traffic WHERE span_s = $1 AND started_at >= $2 AND started_at < $4 GROUP BY 1, 2, 3, 4, 5
"""
_READINGS = """
SELECT extract(epoch FROM started_at - $2)::integer / $3 AS slot, name, label, value
FROM reading WHERE span_s = $1 AND started_at >= $2 AND started_at < $4 ORDER BY started_at
"""


class Period(NamedTuple):
    """`slots` steps of `step_s` seconds. The last is still running."""

    start: datetime
    step_s: int
    slots: int

    @classmethod
    def until(cls, now: datetime, step_s: int, slots: int) -> "Period":
        first = (int(now.timestamp()) // step_s - slots + 1) * step_s
        return cls(datetime.fromtimestamp(first, now.tzinfo), step_s, slots)

    def start_of(self, slot: int) -> datetime:
        return self.start + timedelta(seconds=slot * self.step_s)

    @property
    def arguments(self) -> tuple[int, datetime, int, datetime]:
        span_s = MINUTE_S if self.step_s < HOUR_S else HOUR_S
        return span_s, self.start, self.step_s, self.start_of(self.slots)


class Traffic(NamedTuple):
    slot: int
    source: str
    operation: str
    result: str
    bucket: int
    requests: int


async def read_traffic(connection: Connection, period: Period) -> list[Traffic]:
    return [Traffic(*row) for row in await connection.fetch(_TRAFFIC, *period.arguments)]


async def read_readings(connection: Connection, period: Period) -> dict[tuple[str, str], dict[int, float]]:
    """By name and label, the last value in each slot that has one."""
    lines: dict[tuple[str, str], dict[int, float]] = {}
    for slot, name, label, value in await connection.fetch(_READINGS, *period.arguments):
        lines.setdefault((name, label), {})[slot] = value
    return lines


async def keep_readings(connection: Connection, readings: Iterable[tuple[str, str, float]]) -> None:
    """Stores the present value of each name and label, and forgets what has grown too old to chart."""
    await connection.execute(_BEGIN)
    if columns := list(zip(*readings, strict=True)):
        await connection.execute(_SET_READINGS, *columns, list(KEPT))
    for table in ("traffic", "reading"):
        await connection.executemany(_FORGET.format(table=table), KEPT.items())
    await connection.execute("COMMIT")


class TrafficWriter:
    """Adds this process's counts to the table. Through an outage they wait here, each with its minute."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._seen: dict[Series, int] = dict(tally.requests)
        self._waiting: Counter[tuple[int, Series]] = Counter()

    async def run(self) -> None:
        try:
            while True:
                await asyncio.sleep(FLUSH_INTERVAL_S)
                await self.flush()
        finally:
            await self.flush()

    async def flush(self) -> None:
        minute = int(time.time()) // MINUTE_S * MINUTE_S
        for series, requests in tally.requests.items():
            if new := requests - self._seen.get(series, 0):
                self._waiting[minute, series] += new
        self._seen = dict(tally.requests)
        if not self._waiting:
            return
        rows = [(at, *series, requests) for (at, series), requests in self._waiting.items()]
        try:
            async with asyncio.timeout(FLUSH_TIMEOUT_S), self._node.pool.acquire() as connection:
                await connection.execute(_BEGIN)
                await connection.execute(_ADD_TRAFFIC, *zip(*rows, strict=True), list(KEPT))
                await connection.execute("COMMIT")
            self._waiting.clear()
        except OUTAGES:
            pass  # The engine has logged it.
        except Exception:
            log.exception("The counts of requests could not be stored")
