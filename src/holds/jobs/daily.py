"""The daily settlement, and the end of any reconciliation that was cut short."""

import logging
from datetime import UTC, datetime, time
from zoneinfo import ZoneInfo

from holds.node import Node
from holds.reconciliation.run import BOOKED_UP_TO, match_lines
from holds.settlement.calendar import DAY
from holds.settlement.desk import open_desk
from holds.settlement.run import settle

log = logging.getLogger(__name__)

ACTOR = "schedule"

# A ledger owes no run for a time before it existed, or while it has no merchants.
_IS_DUE = """
SELECT $1 > (SELECT min(applied_at) FROM schema_migration)
   AND EXISTS (SELECT FROM ledger_account WHERE name > 'merchant:' AND name < 'merchant;')
   AND NOT EXISTS (SELECT FROM settlement WHERE actor = $2 AND until >= $1 AND finished_at IS NOT NULL)
"""
_HAS_UNBOOKED_LINES = f"SELECT (SELECT max(id) FROM external_line) > ({BOOKED_UP_TO})"


def last_occurrence(now: datetime, at: time, zone: ZoneInfo) -> datetime:
    today = now.astimezone(zone).date()
    times = (datetime.combine(day, at, zone).astimezone(UTC) for day in (today, today - DAY))
    return next(each for each in times if each <= now)


async def settle_daily(node: Node) -> bool:
    """After downtime, one run makes up for all that were missed."""
    if not (schedule := node.settings.settlement_schedule):
        return False
    until = last_occurrence(datetime.now(UTC), *schedule)
    async with node.pool.acquire() as connection:
        if not await connection.fetchval(_IS_DUE, until, ACTOR):
            return False
    async with open_desk(node, ACTOR) as desk:
        await match_lines(desk)  # A payout that has come back is then not sent the same way again.
        settlement = await settle(desk, until)
    node.audit.record(ACTOR, "job.settled", settlement.id, payouts=len(settlement.payouts))
    log.info("Settlement %s made %d payouts.", settlement.id, len(settlement.payouts))
    return False


async def finish_reconciling(node: Node) -> bool:
    async with node.pool.acquire() as connection:
        if not await connection.fetchval(_HAS_UNBOOKED_LINES):
            return False
    async with open_desk(node, ACTOR) as desk:
        if await desk.connection.fetchval(_HAS_UNBOOKED_LINES):  # Or it waited for the run that had them.
            await match_lines(desk)
    return False
