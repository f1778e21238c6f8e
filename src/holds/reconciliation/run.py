"""Books what has been imported. Each slice commits alone, so a run that is cut short is just run again."""

from collections.abc import AsyncIterator, Iterator

from msgspec import Struct

from holds.commands import Bookkeeping
from holds.reconciliation.lines import Line, clear, find_lines, keep_open
from holds.reconciliation.matching import Matcher
from holds.reconciliation.processors import book_processor_days
from holds.settlement.desk import Desk

SLICE_LINES = 500

BOOKED_UP_TO = "SELECT coalesce(max(line_id), 0) FROM line_event"
_RETRIED = "s.status = 'open' AND s.retried"
_COUNT = f"""
SELECT (SELECT count(*) FROM external_line WHERE id > $1)
     + (SELECT count(*) FROM suspense_item s WHERE {_RETRIED})
"""
_OPEN = f"""
l.id = ANY (ARRAY(SELECT line_id FROM suspense_item s WHERE {_RETRIED} AND line_id > $1 ORDER BY 1 LIMIT $2))
ORDER BY l.id
"""
_NEW = "l.id > $1 ORDER BY l.id LIMIT $2"


class Tally(Struct):
    matched: int = 0  # New lines that found their match.
    unmatched: int = 0  # New lines that went to suspense.
    cleared: int = 0  # Open items that have now found theirs.


async def match_lines(desk: Desk) -> Tally:
    """Tries the open items again, and then books every new line."""
    await book_processor_days(desk)
    booked_up_to = await desk.connection.fetchval(BOOKED_UP_TO)
    tally, done, total = Tally(), 0, await desk.connection.fetchval(_COUNT, booked_up_to)
    for condition, after in ((_OPEN, 0), (_NEW, booked_up_to)):
        async for lines in _slices(desk, condition, after):
            matcher = Matcher()
            await matcher.load(desk.connection, lines)
            for work in _decide(matcher, lines, desk.actor, tally):
                await desk.book(work)
            done += len(lines)
            desk.progress("Matching", done, total)
    return tally


async def _slices(desk: Desk, condition: str, after: int) -> AsyncIterator[list[Line]]:
    while lines := await find_lines(desk.connection, condition, after, SLICE_LINES):
        yield lines
        after = lines[-1].id


def _decide(matcher: Matcher, lines: list[Line], actor: str, tally: Tally) -> Iterator[Bookkeeping]:
    work, payouts = Bookkeeping(), 0
    for line in lines:
        found, is_new = matcher.match(line), not line.status
        if isinstance(found, str):
            tally.unmatched += is_new
            keep_open(work, line, found, actor)
        else:
            tally.matched += is_new
            tally.cleared += not is_new
            clear(work, line, found, actor)
            payouts += len(found.payouts)
        if payouts > SLICE_LINES:  # A debit for a whole file is enough for one commit.
            yield work
            work, payouts = Bookkeeping(), 0
    yield work
