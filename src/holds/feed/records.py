"""Reads records, a run of positions at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from holds.db.connections import READING, Connection
from holds.feed.checkpoints import Checkpoint, read_head
from holds.feed.encoding import ENTRY_COLUMNS, FACT_COLUMNS, TRANSACTION_COLUMNS, VERSION, Record, Row

NAMES_KEPT_MAX = 200_000

# For connections that follow the feed. They read the newest rows, of which the planner's statistics know
# nothing, always by index.
FOLLOWING = READING | {
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_memoize": "off",
    "max_parallel_workers_per_gather": "0",
    "work_mem": "32MB",
    "statement_timeout": "10min",
    "idle_in_transaction_session_timeout": "10s",
}

Span = tuple[int, int, int]  # Records with consecutive ids and positions: position, first id, how many.


def _in_spans(table: str, columns: Sequence[str], order: str) -> str:
    return f"""
        SELECT found.* FROM unnest($1::bigint[], $2::bigint[]) span (low, high), LATERAL (
            SELECT {", ".join(columns)} FROM {table}
            WHERE {columns[0]} >= span.low AND {columns[0]} < span.high ORDER BY {order}
        ) found
    """


_TRANSACTIONS = _in_spans("ledger_transaction", TRANSACTION_COLUMNS, "id")
_ENTRIES = _in_spans("ledger_entry", ENTRY_COLUMNS, "transaction_id, leg")
_FACTS = _in_spans("reservation", FACT_COLUMNS, "id")
_ACCOUNTS = """
SELECT wanted, a.* FROM unnest($1::bigint[]) wanted
LEFT JOIN LATERAL (SELECT name, currency FROM ledger_account WHERE id = wanted LIMIT 1) a ON true
"""


async def sealed_size(connection: Connection) -> int:
    size: int = await connection.fetchval("SELECT size FROM feed_head")
    return size


async def spans(connection: Connection, low: int, high: int) -> list[Span]:
    """Of the positions from `low` and below `high`."""
    return list(map(tuple, await connection.fetch("SELECT * FROM feed_spans($1, $2)", low, high)))


async def extent(connection: Connection) -> tuple[Checkpoint, list[bytes], list[Span]]:
    """The ledger at one instant: its latest checkpoint, that tree's edge, and the commits not sealed yet."""
    async with connection.transaction(isolation="repeatable_read", readonly=True):
        head, edge = await read_head(connection)
        waiting = await connection.fetch("SELECT first_id, records FROM feed_queue ORDER BY first_id")
    return head, edge, numbered(head.size, map(tuple, waiting))


def numbered(position: int, commits: Iterable[tuple[int, int]]) -> list[Span]:
    """Gives commits, each a first id and a count, the positions from `position` on."""
    spans = []
    for first_id, records in commits:
        spans.append((position, first_id, records))
        position += records
    return spans


def in_runs(spans: list[Span], records: int) -> Iterator[list[Span]]:
    """Groups spans into runs of about this many records."""
    return (list(run) for _, run in groupby(spans, lambda span: span[0] // records))


class Reader:
    """Remembers accounts' names and currencies, which never change."""

    def __init__(self) -> None:
        self._names: dict[int, str | None] = {}
        self.currencies: dict[int, str | None] = {}  # Of every account in the last records read, at least.

    async def read(self, connection: Connection, spans: list[Span]) -> list[Record]:
        bounds = [first for _, first, _ in spans], [first + count for _, first, count in spans]
        transactions = {row[0]: tuple(row) for row in await connection.fetch(_TRANSACTIONS, *bounds)}
        entry_rows = await connection.fetch(_ENTRIES, *bounds)
        fact_rows = await connection.fetch(_FACTS, *bounds)

        if len(self._names) > NAMES_KEPT_MAX:
            self._names, self.currencies = {}, {}
        names = self._names
        if unknown := {row[1] for rows in (entry_rows, fact_rows) for row in rows}.difference(names):
            for id, name, currency in await connection.fetch(_ACCOUNTS, list(unknown)):
                names[id], self.currencies[id] = name, currency

        facts = {row[0]: (*row, names[row[1]]) for row in fact_rows}
        entries = defaultdict[int, list[Row]](list)
        for row in entry_rows:
            entries[row[0]].append((*row, names[row[1]]))
        return [
            (VERSION, position, id, transactions.get(id), entries[id], facts.get(id))
            for start, first, count in spans
            for position, id in enumerate(range(first, first + count), start)
        ]
