"""When a hold expires."""

from datetime import datetime, timedelta

from holds.cards.facts import OPENERS, Fact
from holds.commands import Kind

_EXTENDERS = frozenset((Kind.INCREMENT, Kind.REPORT))


def lapses_at(fact: Fact) -> datetime:
    # From when we learned of it, so that a message that was delayed still reserves its money.
    return fact.recorded_at + timedelta(0, fact.lifetime_s or 0)


def expiry(facts: list[Fact]) -> datetime:
    """A stated time beats the rules' default, and a confirmed authorisation's default beats a question's."""
    if len(facts) == 1:
        return facts[0].expires_at or lapses_at(facts[0])
    openers = [fact for fact in facts if fact.kind in OPENERS]
    stated = [fact.expires_at for fact in openers if fact.expires_at]
    confirmed = [fact for fact in openers if not fact.provisional]
    expires_at = max(stated) if stated else lapses_at((confirmed or openers or facts)[0])

    extenders = [fact for fact in facts if fact.kind in _EXTENDERS and not fact.declined]
    for fact in sorted(extenders, key=lambda fact: fact.occurred_at):
        if fact.occurred_at >= expires_at:
            break  # It came to a hold that had already expired.
        if fact.expires_at:
            expires_at = max(expires_at, fact.expires_at)
        elif not stated or (fact.kind == Kind.INCREMENT and fact.amount == 0):
            expires_at = max(expires_at, lapses_at(fact))
    return expires_at
