"""Sums of the programme's accounts: what the snapshots say, plus the few entries that they leave open.

A subject is one of the programme's accounts, or `customers:{CUR}` or `merchants:{CUR}`: all of those
together. Every subject but a single merchant is a line of the trial balance.
"""

from collections import defaultdict
from datetime import datetime

import msgspec
from msgspec import Struct

from holds.db.connections import Connection
from holds.ledger.accounts import Account

_NO_END = 2**63 - 1

# Each has the entries of the transactions with ids from `low` and below `high`, under their subjects.
# `counts` is true once for each account that a transaction touches. LATERAL leaves the planner no way to
# go wrong on the newest rows, of which its statistics know nothing.
LINE_ENTRIES = """
SELECT CASE WHEN e.sequence IS NOT NULL THEN 'customers:' || e.currency ELSE coalesce((
           SELECT CASE WHEN a.name LIKE 'merchant:%' THEN 'merchants:' || a.currency ELSE a.name END
           FROM ledger_account a WHERE a.id = e.account_id
       ), 'missing') END AS subject,
       e.currency, e.amount, e.held, e.sequence IS NULL OR e.available_after IS NOT NULL AS counts,
       t.type, t.occurred_at, t.recorded_at
FROM ledger_transaction t, LATERAL (SELECT * FROM ledger_entry WHERE transaction_id = t.id OFFSET 0) e
WHERE t.id >= {low} AND t.id < {high}
"""
ACCOUNT_ENTRIES = """
SELECT {subject} AS subject, e.currency, e.amount, e.held, true AS counts, t.*
FROM ledger_entry e, LATERAL (
    SELECT type, occurred_at, recorded_at FROM ledger_transaction WHERE id = e.transaction_id LIMIT 1
) t
WHERE e.account_id = {account} AND e.sequence IS NULL
  AND e.transaction_id >= {low} AND e.transaction_id < {high}
"""

_SUMS = """
SELECT subject, currency, type, count(*) FILTER (WHERE counts), sum(amount),
       coalesce(sum(amount) FILTER (WHERE held), 0)
FROM ({}) e
WHERE ($3::timestamptz IS NULL OR occurred_at <= $3) AND ($4::timestamptz IS NULL OR recorded_at <= $4)
GROUP BY 1, 2, 3
"""
_LINE_SUMS = _SUMS.format(LINE_ENTRIES.format(low="$1", high="$2"))
_ACCOUNT_SUMS = _SUMS.format(ACCOUNT_ENTRIES.format(low="$1", high="$2", subject="$5::text", account="$6"))

_LINES = """
WITH RECURSIVE line (subject) AS (
    SELECT min(subject) FROM balance_snapshot WHERE subject NOT LIKE 'merchant:%'
    UNION ALL
    SELECT (SELECT min(subject) FROM balance_snapshot
            WHERE subject NOT LIKE 'merchant:%' AND subject > line.subject)
    FROM line WHERE subject IS NOT NULL
) SELECT subject FROM line WHERE subject IS NOT NULL
"""

# `whole` is the last snapshot in which everything counts. A later stretch counts up to the time asked
# for, unless it was still being recorded at `known_at`: then its entries must be read.
_SNAPSHOTS = """
SELECT wanted.subject, last.currency, last.upto_id, whole.by_type, later.open_stretches,
       whole.posted IS NOT NULL OR later.posted IS NOT NULL AS found,
       coalesce(whole.posted, 0) + coalesce(later.posted, 0) AS posted,
       coalesce(whole.held, 0) + coalesce(later.held, 0) AS held
FROM ({subjects}) wanted (subject)
CROSS JOIN LATERAL (
    SELECT currency, upto_id FROM balance_snapshot WHERE subject = wanted.subject
    ORDER BY upto_id DESC LIMIT 1
) last
LEFT JOIN LATERAL (
    SELECT upto_id, posted, held, by_type FROM balance_snapshot
    WHERE subject = wanted.subject AND last_occurred <= {at} AND last_recorded <= {known_at}
    ORDER BY upto_id DESC LIMIT 1
) whole ON true
CROSS JOIN LATERAL (
    SELECT sum(posted_by[width_bucket({at}, times)]) FILTER (WHERE last_recorded <= {known_at}) AS posted,
           sum(held_by[width_bucket({at}, times)]) FILTER (WHERE last_recorded <= {known_at}) AS held,
           array_agg((from_id, upto_id)) FILTER (WHERE last_recorded > {known_at}) AS open_stretches
    FROM balance_snapshot
    WHERE subject = wanted.subject AND upto_id > coalesce(whole.upto_id, 0)
      AND first_occurred <= {at} AND first_recorded <= {known_at}
) later
"""
_CLOCKS = {"at": "coalesce($1::timestamptz, 'infinity')", "known_at": "coalesce($2::timestamptz, 'infinity')"}
_LINE_SNAPSHOTS = _SNAPSHOTS.format(subjects=_LINES, **_CLOCKS)
_ACCOUNT_SNAPSHOTS = _SNAPSHOTS.format(subjects="SELECT $3::text", **_CLOCKS)


class Turnover(Struct):
    """What the transactions of one type did to a subject."""

    count: int = 0
    posted: int = 0
    held: int = 0


decode_turnover = msgspec.json.Decoder(dict[str, Turnover]).decode


class Sums(Struct):
    currency: str
    posted: int = 0
    held: int = 0
    by_type: dict[str, Turnover] = {}  # Complete only in sums of the present.

    def add(self, type: str, count: int, posted: int, held: int) -> None:
        self.posted += posted
        self.held += held
        turnover = self.by_type.get(type) or self.by_type.setdefault(type, Turnover())
        turnover.count += count
        turnover.posted += posted
        turnover.held += held


async def account_sums(
    connection: Connection, account: Account, at: datetime | None = None, known_at: datetime | None = None
) -> Sums:
    """Of one of the programme's accounts."""
    sums = await _sums(connection, at, known_at, account)
    return sums.get(account.name) or Sums(account.currency)


async def line_sums(
    connection: Connection, at: datetime | None = None, known_at: datetime | None = None
) -> dict[str, Sums]:
    """Of each line of the trial balance, by subject."""
    return await _sums(connection, at, known_at, None)


async def _sums(
    connection: Connection, at: datetime | None, known_at: datetime | None, account: Account | None
) -> dict[str, Sums]:
    if account:
        snapshots = await connection.fetch(_ACCOUNT_SNAPSHOTS, at, known_at, account.name)
    else:
        snapshots = await connection.fetch(_LINE_SNAPSHOTS, at, known_at)
    sums: dict[str, Sums] = {}
    stretches = defaultdict[tuple[int, int], set[str]](set)
    for row in snapshots:
        if row["found"]:
            by_type = decode_turnover(row["by_type"] or "{}")
            sums[row["subject"]] = Sums(row["currency"], int(row["posted"]), int(row["held"]), by_type)
        for stretch in row["open_stretches"] or ():
            stretches[stretch].add(row["subject"])

    tail = max((row["upto_id"] for row in snapshots), default=0), _NO_END
    query, which = (_ACCOUNT_SUMS, (account.name, account.id)) if account else (_LINE_SUMS, ())
    for stretch in (*stretches, tail):
        for subject, currency, type, *amounts in await connection.fetch(
            query, *stretch, at, known_at, *which
        ):
            if stretch == tail or subject in stretches[stretch]:
                sums.setdefault(subject, Sums(currency)).add(type, *map(int, amounts))
    return sums
