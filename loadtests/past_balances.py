"""One merchant with a year of entries, written straight into the tables, and how fast its balance is read."""

import random
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from statistics import median

from holds.db.connections import OWNER, READING, connect
from holds.feed.rebuild import rebuild_snapshots
from holds.feed.records import FOLLOWING
from holds.ledger.accounts import Account
from holds.queries.balances import balance, trial_balance

from loadtests.wrk import BenchmarkError

START, YEAR = datetime(2023, 7, 1, tzinfo=UTC), timedelta(365)
SAMPLES = 50

Read = Callable[[datetime | None, datetime | None], Awaitable[object]]

_FILL = """
SET session_replication_role = replica;
INSERT INTO ledger_account (id, credit_limit, created_at, customer, name, currency, status)
VALUES (1, 0, now(), false, 'merchant:large', 'USD', 'active'),
       (2, 0, now(), false, 'system:network:USD', 'USD', 'active');
INSERT INTO ledger_transaction (id, recorded_at, occurred_at, legs, type, actor)
SELECT n, recorded, recorded - random() * interval '{days} days', 2, 'capture', 'benchmark'
FROM generate_series(1, {entries}) n,
     LATERAL (SELECT '{start}'::timestamptz + interval '365 days' * (n::float8 / {entries}) AS recorded) r;
INSERT INTO ledger_entry (transaction_id, leg, account_id, amount, held, currency)
SELECT n, leg, leg, (n % 9973 + 1) * (3 - 2 * leg), false, 'USD'
FROM generate_series(1, {entries}) n, LATERAL generate_series(1, 2 + n * 0) leg;
SELECT setval('id_block', ({entries} / 100000 + 1) * 100000);
ANALYZE;
"""
_PLAIN_SUM = """
SELECT sum(amount) FROM ledger_entry JOIN ledger_transaction t ON t.id = transaction_id
WHERE account_id = 1 AND occurred_at <= $1 AND recorded_at <= $2
"""


async def measure(url: str, entries: int, backdated_days: int) -> dict[str, float]:
    owner, follower, reader = [await connect(url, settings) for settings in (OWNER, FOLLOWING, READING)]
    await owner.execute(_FILL.format(entries=entries, days=backdated_days, start=START))
    started = time.monotonic()
    await rebuild_snapshots(follower)
    figures: dict[str, float] = {"entries": entries, "snapshot_s": round(time.monotonic() - started, 1)}

    merchant = partial(balance, reader, Account(1, "merchant:large", "USD"))
    at, known_at = START + YEAR / 2, START + YEAR / 2 + timedelta(1)
    started = time.monotonic()
    plain = await owner.fetchval(_PLAIN_SUM, at, known_at)
    figures["plain_sum_ms"] = round((time.monotonic() - started) * 1e3)
    if plain != (await merchant(at, known_at)).posted:
        raise BenchmarkError("The balance from snapshots is not the sum of the entries.")
    reads: dict[str, Read] = {"merchant": merchant, "trial": partial(trial_balance, reader)}
    for name, read in reads.items():
        figures[f"{name}_now_ms"] = await _median_ms(read, at=False, known_at=False)
        figures[f"{name}_at_ms"] = await _median_ms(read, at=True, known_at=False)
        figures[f"{name}_at_and_known_at_ms"] = await _median_ms(read, at=True, known_at=True)
    for connection in (owner, follower, reader):
        await connection.close()
    return figures


async def _median_ms(read: Read, *, at: bool, known_at: bool) -> float:
    times = []
    for _ in range(SAMPLES):
        moment = START + YEAR * random.random()
        started = time.perf_counter()
        await read(moment if at else None, moment + timedelta(1) if known_at else None)
        times.append(time.perf_counter() - started)
    return round(median(times) * 1e3, 1)
