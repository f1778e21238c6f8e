"""The journal in the feed's order, as CSV or JSON Lines."""

from collections.abc import AsyncIterator, Callable, Iterator

import msgspec

from holds.db.connections import Connection
from holds.feed.barrier import confirm
from holds.feed.encoding import FACT_COLUMNS, Record, described, leaf_hashes
from holds.feed.records import Reader, extent, in_runs, spans
from holds.ledger.money import to_major
from holds.spreadsheet import Cell, csv_lines

RUN_RECORDS = 5_000

CSV_COLUMNS = (
    "position", "transaction", "type", "occurred_at", "recorded_at", "leg", "account", "balance", "amount",
    "currency", "decimal_amount", "hold", "actor", "reverses", "linked", "rate", "external_ref",
    "end_to_end_id", "uetr", "metadata",
)  # fmt: skip

_HOLD = FACT_COLUMNS.index("hold_id")


async def export(
    connection: Connection,
    format: str,
    replicated: bool,
    *,
    start: int = 0,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> AsyncIterator[bytes]:
    """From position `start`, all that had committed when it began. An unsealed record has no position."""
    head, _, unsealed = await extent(connection)
    await confirm(connection, replicated)
    total = max(0, head.size - start) + sum(count for _, _, count in unsealed)
    write, reader, done = _csv if format == "csv" else _json_lines, Reader(), 0
    if format == "csv":
        yield "".join(csv_lines([CSV_COLUMNS])).encode()

    async def runs() -> AsyncIterator[tuple[list[Record], bool]]:
        for low in range(start, head.size, RUN_RECORDS):
            run = await spans(connection, low, min(low + RUN_RECORDS, head.size))
            yield await reader.read(connection, run), True
        for run in in_runs(unsealed, RUN_RECORDS):
            yield await reader.read(connection, run), False

    async for records, sealed in runs():
        yield write(records, sealed)
        done += len(records)
        progress(done, total)


def _json_lines(records: list[Record], sealed: bool) -> bytes:
    lines = list(map(described, records))
    for line, hash in zip(lines, leaf_hashes(records), strict=True):
        line["position"], line["leaf_hash"] = (line["position"], hash) if sealed else (None, None)
    return msgspec.json.Encoder().encode_lines(lines)


def _csv(records: list[Record], sealed: bool) -> bytes:
    return "".join(csv_lines(_entry_rows(records, sealed))).encode()


def _entry_rows(records: list[Record], sealed: bool) -> Iterator[tuple[Cell, ...]]:
    for _, position, id, transaction, entries, fact in records:
        if not transaction:
            continue
        _, occurred_at, recorded_at, reverses, linked, _, type, actor, *references = transaction
        for _, _, amount, _, _, _, leg, held, currency, account in entries:
            yield (
                *(position if sealed else None, id, type, occurred_at, recorded_at, leg, account),
                *("held" if held else "available", amount, currency, to_major(amount, currency)),
                *(fact[_HOLD] if fact else None, actor, reverses, linked, *references),
            )
