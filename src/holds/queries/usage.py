"""What cards have spent against their limits."""

from datetime import date, datetime, timedelta

from msgspec import Struct

from holds.cards.controls import restrictions
from holds.cards.facts import Card
from holds.cards.usage import Usage, card_of, start_of, tally
from holds.db.connections import Connection
from holds.profiles import Controls
from holds.queries.holds import StoredHold, read_holds

_LATEST = """
SELECT u.* FROM unnest($1::bigint[]) family (id),
LATERAL (SELECT * FROM card_usage WHERE family_id = family.id ORDER BY sequence DESC LIMIT 1) u
"""
_MEMBERS = """
SELECT * FROM card WHERE id = ANY ($1)
UNION ALL SELECT * FROM card WHERE family_id = ANY ($1) AND replaces IS NOT NULL
"""
_ACCOUNTS = """
SELECT DISTINCT (SELECT id FROM ledger_account WHERE name = p.profile ->> 'account')
FROM profile_change p WHERE p.kind = 'card' AND p.subject = ANY ($1)
"""
# No index leads from a card to its holds, since every authorisation would pay for it. But whatever changes
# a card's usage is posted on one of its accounts, whose recent entries can be read from the end.
_RECENT_HOLDS = """
SELECT DISTINCT h.hold_id FROM unnest($1::bigint[]) account (id),
LATERAL (
    SELECT transaction_id FROM ledger_entry
    WHERE account_id = account.id AND available_after IS NOT NULL AND sequence > coalesce((
        SELECT e.sequence FROM ledger_entry e
        WHERE e.account_id = account.id AND e.available_after IS NOT NULL
        AND (SELECT recorded_at FROM ledger_transaction WHERE id = e.transaction_id) < $3
        ORDER BY e.sequence DESC LIMIT 1
    ), 0) OFFSET 0
) recent,
LATERAL (SELECT hold_id, card FROM reservation WHERE id = recent.transaction_id OFFSET 0) h
WHERE coalesce(h.card, (SELECT max(card) FROM reservation WHERE hold_id = h.hold_id)) = ANY ($2)
"""
_CARD = """
SELECT c, a.currency, clock_timestamp() FROM card c JOIN ledger_account a ON a.id = c.account_id
WHERE c.token = $1
"""


class Period(Struct):
    limit: int | None
    used: int
    remaining: int | None
    resets_at: datetime


class CardUsage(Struct):
    card: str
    currency: str
    time_zone: str
    daily: Period
    monthly: Period


async def latest_usage(connection: Connection, families: list[int]) -> dict[int, Usage]:
    stored = {row[0]: Usage(*row) for row in await connection.fetch(_LATEST, families)}
    return {id: stored.get(id) or Usage(id) for id in families}


async def family_cards(connection: Connection, families: list[int]) -> list[Card]:
    return [Card(*row) for row in await connection.fetch(_MEMBERS, families)]


async def accounts_ever(connection: Connection, cards: list[Card]) -> set[int]:
    """Every account that any of the cards has been on."""
    return {row[0] for row in await connection.fetch(_ACCOUNTS, [card.token for card in cards])}


async def recent_holds(
    connection: Connection, cards: list[Card], accounts: set[int], now: datetime
) -> dict[int, list[StoredHold]]:
    """By family, the cards' holds that have moved money this month, in whichever time zone."""
    since = start_of((now - timedelta(1)).date().replace(day=1), "UTC") - timedelta(1)
    rows = await connection.fetch(_RECENT_HOLDS, list(accounts), [card.token for card in cards], since)
    family_of: dict[str | None, int] = {card.token: card.family_id for card in cards}
    holds: dict[int, list[StoredHold]] = {card.family_id: [] for card in cards}
    for hold in (await read_holds(connection, (row[0] for row in rows))).values():
        holds[family_of[card_of(hold.facts)]].append(hold)
    return holds


async def card_usage(connection: Connection, token: str) -> CardUsage | None:
    row = await connection.fetchrow(_CARD, token)
    if not row:
        return None
    card, currency, now = Card(*row[0]), row[1], row[2]
    controls = restrictions(card.controls).controls if card.controls else Controls()
    zone = card.usage_zone or controls.time_zone or "UTC"
    if card.usage_currency == currency:
        usage = (await latest_usage(connection, [card.family_id]))[card.family_id].at(now, zone)
    else:  # It has no running totals.
        cards = await family_cards(connection, [card.family_id])
        holds = await recent_holds(connection, cards, await accounts_ever(connection, cards), now)
        spent = (hold.facts for hold in holds[card.family_id] if hold.currency == currency)
        usage = tally(card.family_id, spent, now, zone)

    def period(limit: int | None, used: int, next_day: date) -> Period:
        return Period(limit, used, None if limit is None else max(0, limit - used), start_of(next_day, zone))

    next_month = (usage.day.replace(day=1) + timedelta(31)).replace(day=1)
    daily = period(controls.daily, usage.daily, usage.day + timedelta(1))
    return CardUsage(token, currency, zone, daily, period(controls.monthly, usage.monthly, next_month))
