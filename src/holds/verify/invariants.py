"""Verifies the whole ledger, in bounded memory and short transactions, while traffic goes on."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Sequence
from contextlib import aclosing
from itertools import chain

from msgspec import Struct

from holds.db.connections import Connection
from holds.feed.checkpoints import Checkpoint, MissingHead
from holds.feed.records import extent, in_runs
from holds.verify import back_office, derived, runs, strays
from holds.verify.faults import IMPOSSIBLE_TIME, Fault
from holds.verify.seals import SealCheck
from holds.verify.usage import wrong_usage

# Besides the walk along the feed. Each returns the first fault that it finds. It should read in pages,
# and by index: see holds.feed.records.FOLLOWING for its connection's settings.
CHECKS: list[Callable[[Connection], Awaitable[Fault | str | None]]] = [
    strays.stray_rows,
    strays.orphaned_answers,
    strays.orphaned_checkpoints,
    derived.held_balances,
    derived.snapshots,
    wrong_usage,
    back_office.broken_rule,
]


class Verdict(Struct):
    ok: bool
    transactions: int = 0
    fault: str | None = None
    transaction: str | None = None  # The id of the first bad record, if one is to blame.
    records: int = 0  # Transactions, and hold facts that moved no money.
    checkpoint: Checkpoint | None = None  # The latest, when it started. Later records have no seal to check.


async def verify(
    connection: Connection,
    *,
    trusted: Collection[bytes] | None = None,
    kept: Sequence[Checkpoint] = (),
    url: str | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Verdict:
    """`trusted` are public keys, and `kept` checkpoints from elsewhere. With `url`, it uses every core."""
    try:
        head, edge, unsealed = await extent(connection)
    except MissingHead:
        return Verdict(False, fault="the latest checkpoint has been deleted")
    except OverflowError:
        return Verdict(False, fault=f"the latest checkpoint {IMPOSSIBLE_TIME}")
    total = head.size + sum(count for _, _, count in unsealed)
    verdict, seals = Verdict(True, checkpoint=head), SealCheck(head, kept, trusted)

    async def walk(checked: AsyncGenerator[runs.Checked, None]) -> Fault | None:
        async with aclosing(checked):
            async for run in checked:
                if fault := run.fault or seals.add(run):
                    return fault
                verdict.records += len(run.ids)
                verdict.transactions += run.transactions
                progress(verdict.records, total)
        return seals.finish(edge)

    async def check_the_rest() -> list[Fault | None]:
        return [await _fault_of(check(connection)) for check in CHECKS]

    step = runs.RUN_RECORDS
    sealed = (range(start, min(start + step, head.size)) for start in range(0, head.size, step))
    all_runs = chain[runs.Run](sealed, in_runs(unsealed, step))
    if first := seals.start():
        others: list[Fault | None] = []
    elif url and total > 3 * step:
        walking = _fault_of(walk(runs.check_in_processes(url, all_runs)))
        first, others = await asyncio.gather(walking, check_the_rest())
    else:
        first, others = await _fault_of(walk(runs.check_here(connection, all_runs))), await check_the_rest()

    # A row that was changed or inserted also upsets what comes after it, and what is derived from it.
    if faults := [fault for fault in (first, *others) if fault]:
        named = [fault for fault in faults if fault.record is not None]
        fault = min(named, key=lambda fault: fault.record or 0) if faults[0] in named else faults[0]
        verdict.ok, verdict.fault = False, fault.message
        verdict.transaction = None if fault.record is None else str(fault.record)
    return verdict


async def _fault_of(check: Awaitable[Fault | str | None]) -> Fault | None:
    try:
        found = await check
    except OverflowError:
        return Fault(f"a row {IMPOSSIBLE_TIME}")
    return Fault(found) if isinstance(found, str) else found
