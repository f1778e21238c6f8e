"""Takes snapshots, a stretch of transactions at a time. holds.queries.snapshots reads them.

A stretch ends below any id that may still commit, so a transaction that commits late is in exactly one.
"""

from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
from asyncpg import Record

from holds.db.connections import Connection
from holds.queries.paging import horizon
from holds.queries.snapshots import ACCOUNT_ENTRIES, LINE_ENTRIES, Sums, decode_turnover

STRETCH_TRANSACTIONS = 1_000

# There may be millions of merchants, most of them small. One gets a snapshot of its own in a stretch where
# it has a transaction whose id is a multiple of this prime: about once in as many entries, at no cost.
MERCHANT_SAMPLE = 251

_LOCK = "SELECT pg_advisory_xact_lock(hashtext('holds'), hashtext('snapshots'))"
_NEXT_STRETCH = """
SELECT done, (SELECT id FROM ledger_transaction WHERE id >= done AND id < $1 ORDER BY id OFFSET $2 LIMIT 1)
FROM (SELECT coalesce(max(upto_id), 0) AS done FROM balance_snapshot) progress
"""

_BY_TIME = """
SELECT subject, currency, occurred_at, type, count(*) FILTER (WHERE counts), sum(amount),
       coalesce(sum(amount) FILTER (WHERE held), 0), min(recorded_at), max(recorded_at)
FROM ({}) e GROUP BY 1, 3, 2, 4 ORDER BY 1, 3
"""
_LINES_BY_TIME = _BY_TIME.format(LINE_ENTRIES.format(low="$1", high="$2"))
_MERCHANTS_BY_TIME = _BY_TIME.format(
    "SELECT e.* FROM unnest($1::text[], $2::bigint[], $3::bigint[]) m (name, id, low), LATERAL ("
    + ACCOUNT_ENTRIES.format(subject="m.name", account="m.id", low="m.low", high="$4")
    + "OFFSET 0) e"
)
_SAMPLED_MERCHANTS = f"""
SELECT name, id FROM ledger_account WHERE name LIKE 'merchant:%' AND id = ANY (ARRAY(
    SELECT account_id FROM ledger_entry WHERE transaction_id = ANY (ARRAY(
        SELECT id FROM ledger_transaction WHERE id >= $1 AND id < $2 AND id % {MERCHANT_SAMPLE} = 0
    ))
))
"""
_PREVIOUS = """
SELECT s.* FROM unnest($1::text[]) wanted, LATERAL (
    SELECT subject, upto_id, last_occurred, last_recorded, posted, held, by_type FROM balance_snapshot
    WHERE subject = wanted AND upto_id < $2 ORDER BY upto_id DESC LIMIT 1
) s
"""


class Snapshot(NamedTuple):
    """A row of balance_snapshot."""

    from_id: int
    upto_id: int
    first_occurred: datetime
    first_recorded: datetime
    last_occurred: datetime
    last_recorded: datetime
    subject: str
    currency: str
    posted: int
    held: int
    by_type: str
    times: list[datetime]
    posted_by: list[int]
    held_by: list[int]


async def take_snapshots(connection: Connection, transactions: int = STRETCH_TRANSACTIONS) -> int:
    """Covers the next stretch if it is full, and returns how many transactions that was."""
    limit = await horizon(connection)
    async with connection.transaction():
        await connection.execute(_LOCK)
        from_id, upto_id = (await connection.fetch(_NEXT_STRETCH, limit, transactions))[0]
        if upto_id is None:
            return 0
        # Losing a snapshot loses nothing, so there is no need to wait for the disk or the standby.
        await connection.execute("SET LOCAL synchronous_commit = off")
        await connection.execute(
            "INSERT INTO balance_snapshot SELECT * FROM unnest($1::balance_snapshot[])",
            await derive(connection, from_id, upto_id),
        )
    return transactions


async def discard_snapshots(connection: Connection) -> None:
    await connection.execute(f"{_LOCK}; DELETE FROM balance_snapshot")


async def derive(connection: Connection, from_id: int, upto_id: int) -> list[Snapshot]:
    """The snapshots that end at `upto_id`, in order of subject, from the entries and the snapshots before."""
    rows = await connection.fetch(_LINES_BY_TIME, from_id, upto_id)
    subjects = {row[0] for row in rows}
    merchants: dict[str, int] = {}
    if any(subject.startswith("merchants:") for subject in subjects):
        merchants = dict(map(tuple, await connection.fetch(_SAMPLED_MERCHANTS, from_id, upto_id)))
    previous = {row[0]: row for row in await connection.fetch(_PREVIOUS, [*subjects, *merchants], upto_id)}
    starts = {name: previous[name]["upto_id"] if name in previous else 0 for name in merchants}
    if merchants:
        rows += await connection.fetch(
            _MERCHANTS_BY_TIME, list(merchants), list(merchants.values()), list(starts.values()), upto_id
        )
    snapshots = [
        _snapshot(starts.get(subject, from_id), upto_id, list(group), previous.get(subject))
        for subject, group in groupby(rows, itemgetter(0))
    ]
    return sorted(snapshots, key=lambda snapshot: snapshot.subject)


def _snapshot(from_id: int, upto_id: int, rows: list[Record], previous: Record | None) -> Snapshot:
    subject, currency = rows[0][:2]
    stretch = Sums(currency, by_type=decode_turnover(previous["by_type"]) if previous else {})
    sums_by_time = {}
    for _, _, occurred_at, type, count, posted, held, _, _ in rows:
        stretch.add(type, count, int(posted), int(held))
        sums_by_time[occurred_at] = stretch.posted, stretch.held
    times = list(sums_by_time)
    last_recorded = max(map(itemgetter(8), rows))
    before: Any = previous or {
        "last_occurred": times[-1],
        "last_recorded": last_recorded,
        "posted": 0,
        "held": 0,
    }
    return Snapshot(
        from_id,
        upto_id,
        times[0],
        min(map(itemgetter(7), rows)),
        max(times[-1], before["last_occurred"]),
        max(last_recorded, before["last_recorded"]),
        subject,
        currency,
        stretch.posted + int(before["posted"]),
        stretch.held + int(before["held"]),
        msgspec.json.encode(stretch.by_type, order="sorted").decode(),
        times,
        [posted for posted, _ in sums_by_time.values()],
        [held for _, held in sums_by_time.values()],
    )
