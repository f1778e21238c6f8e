"""Checks the running totals behind spend limits against the facts of the cards' holds."""

from itertools import batched

from holds.cards.controls import limits_zone
from holds.cards.usage import tally
from holds.db.connections import Connection
from holds.queries.usage import accounts_ever, family_cards, latest_usage, recent_holds

FAMILIES_AT_ONCE = 1_000

_LIMITED = """
SELECT DISTINCT family_id FROM card
WHERE usage_zone IS NOT NULL OR controls ->> 'daily' IS NOT NULL OR controls ->> 'monthly' IS NOT NULL
ORDER BY 1
"""


async def wrong_usage(connection: Connection) -> str | None:
    """Names the first card whose totals are wrong. It uses a snapshot of its own, unless it is given one."""
    for families in batched((row[0] for row in await connection.fetch(_LIMITED)), FAMILIES_AT_ONCE):
        async with connection.transaction(isolation="repeatable_read", readonly=True):
            if fault := await _check(connection, list(families)):
                return fault
    return None


async def _check(connection: Connection, families: list[int]) -> str | None:
    cards = await family_cards(connection, families)
    now = await connection.fetchval("SELECT clock_timestamp()")
    totals = await latest_usage(connection, families)
    recent = await recent_holds(connection, cards, await accounts_ever(connection, cards), now)
    for card in cards:
        id, zone = card.family_id, card.usage_zone
        if zone:
            holds = (hold.facts for hold in recent[id] if hold.currency == card.usage_currency)
            kept, right = totals[id].at(now, zone), tally(id, holds, now, zone)
            if (kept.daily, kept.monthly) != (right.daily, right.monthly):
                return f"usage row {kept.sequence} of card {card.token} is not what its holds come to"
        elif limits_zone(card.controls):
            return f"card {card.token} has limits, and its usage is not being counted"
    return None
