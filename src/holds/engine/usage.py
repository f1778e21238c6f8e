"""Keeps the running totals of cards that have a daily or monthly limit.

A card and those that replace it are a family, which shares one set of totals. They may be on different
accounts, so no one lock covers the totals: of two batches that continue from the same row, only one commits.
"""

from msgspec.structs import replace

from holds.cards.controls import limits_zone
from holds.cards.facts import Card
from holds.cards.usage import Usage, card_of, tally
from holds.db.connections import Connection
from holds.engine.book import Book, Hold, Loaded
from holds.queries.usage import accounts_ever, family_cards, latest_usage, recent_holds

_LOCK = "SELECT id, currency FROM ledger_account WHERE id = ANY ($1) ORDER BY id FOR NO KEY UPDATE"


def usage_of(book: Book, card: Card, currency: str) -> Usage | None:
    """The card's totals for today and this month, if they are kept in this currency."""
    if not card.usage_zone or card.usage_currency != currency:
        return None
    id = card.family_id
    return book.usage.get(id) or book.loaded.usage[id].at(book.now, card.usage_zone)


def count_last_fact(book: Book, hold: Hold) -> None:
    card = book.cards.get(card_of(hold.facts) or "")
    if not (card and card.usage_zone and (usage := usage_of(book, card, hold.account.currency))):
        return
    before = usage.daily, usage.monthly
    usage.add(hold.facts, card.usage_zone)
    if not hold.facts[-1].card:
        usage.add(hold.facts[:-1], card.usage_zone, -1)
    if (usage.daily, usage.monthly) != before:
        book.usage[card.family_id] = usage


def follow_limits(book: Book, card: Card, earlier: Card | None) -> None:
    """Starts, restarts or stops a family's totals, as a card that has just been saved requires."""
    zone, currency = _basis(book, card)
    if earlier:
        basis = _basis(book, earlier)
        if (zone, currency) == basis or not (zone or basis[0]):
            return
    elif not zone:
        return
    if (zone, currency) == (card.usage_zone, card.usage_currency):
        return

    id = card.family_id
    stored = [] if id >= book.first_id else book.loaded.spending.get(id)
    if stored is None:
        book.unread_families.add(id)
        return
    members = {token: each for token, each in book.cards.items() if each.family_id == id}
    limited = [each for each in members.values() if limits_zone(each.controls)]
    if limited and not zone:  # The totals go on, for a relative that still has limits.
        bases = [_basis(book, each) for each in limited]
        if (card.usage_zone, card.usage_currency) in bases:
            return
        zone, currency = bases[-1]
    for token, member in members.items():
        member = book.cards[token] = replace(member, usage_zone=zone, usage_currency=zone and currency)
        (book.new_cards if token in book.new_cards else book.changed_cards)[token] = member
    if zone:
        holds = {hold.facts[0].hold_id: hold.facts for hold in stored if hold.currency == currency}
        for fact in book.facts:
            hold = book.holds[fact.hold_id]
            if card_of(hold.facts) in members and hold.account.currency == currency:
                holds[hold.id] = hold.facts
        book.usage[id] = tally(id, holds.values(), book.now, zone)
        if id in book.loaded.usage:
            book.usage[id].sequence = book.loaded.usage[id].sequence


def _basis(book: Book, card: Card) -> tuple[str | None, str]:
    """The time zone of a card's limits, if it has any, and their currency."""
    account = book.accounts_by_id.get(card.account_id)
    currency = account.currency if account else book.loaded.currencies[card.account_id]
    return limits_zone(card.controls), currency


async def load_usage(connection: Connection, loaded: Loaded) -> None:
    if ids := {card["family_id"] for card in loaded.state["cards"] if card["usage_zone"]}:
        loaded.usage = await latest_usage(connection, list(ids))


async def load_families(connection: Connection, loaded: Loaded, ids: set[int]) -> None:
    """Locks every account that the families' cards have been on, and reads what they have spent."""
    locked: set[int] = set()
    while True:
        cards = await family_cards(connection, list(ids))
        accounts = await accounts_ever(connection, cards)
        if accounts <= locked:
            break
        loaded.currencies |= {row[0]: row[1] for row in await connection.fetch(_LOCK, list(accounts))}
        locked |= accounts
    loaded.relatives += cards
    loaded.usage |= await latest_usage(connection, list(ids))
    loaded.spending |= await recent_holds(connection, cards, accounts, loaded.state["now"])
