"""How much of its daily and monthly limits a card has used.

A hold uses what it holds plus what it has captured. A rise counts in the period in which it came, and a fall
undoes the latest rises, so voiding yesterday's hold gives nothing back to today.
"""

from collections.abc import Iterable
from datetime import UTC, date, datetime, time
from functools import lru_cache
from zoneinfo import ZoneInfo

from msgspec import Struct

from holds.cards.facts import Fact
from holds.commands import Kind

_CAPTURED: dict[str, int] = {Kind.CAPTURE: 1, Kind.CAPTURE_REVERSAL: -1}


class Usage(Struct, gc=False):
    """A `card_usage` row: the running totals of a card and those that replace it."""

    family_id: int
    sequence: int = 0
    daily: int = 0
    monthly: int = 0
    day: date = date.min

    def at(self, now: datetime, zone: str) -> "Usage":
        """A copy for the day and month that `now` is in."""
        today = max(self.day, local_day(now, zone))  # A clock that steps back must not start a day afresh.
        daily = self.daily if today == self.day else 0
        monthly = self.monthly if today.replace(day=1) <= self.day else 0
        return Usage(self.family_id, self.sequence, daily, monthly, today)

    def add(self, facts: list[Fact], zone: str, sign: int = 1) -> None:
        """Counts a hold in or, with a `sign` of -1, out."""
        day_start, month_start = _starts(self.day, zone)
        self.daily += sign * _used_since(facts, day_start)
        self.monthly += sign * _used_since(facts, month_start)


def tally(family_id: int, holds: Iterable[list[Fact]], now: datetime, zone: str) -> Usage:
    usage = Usage(family_id, day=local_day(now, zone))
    for facts in holds:
        usage.add(facts, zone)
    return usage


def card_of(facts: list[Fact]) -> str | None:
    for fact in facts:
        if fact.card:
            return fact.card
    return None


def local_day(now: datetime, zone: str) -> date:
    return now.astimezone(ZoneInfo(zone)).date()


def start_of(day: date, zone: str) -> datetime:
    return datetime.combine(day, time(), ZoneInfo(zone)).astimezone(UTC)


@lru_cache(maxsize=1_024)
def _starts(day: date, zone: str) -> tuple[datetime, datetime]:
    return start_of(day, zone), start_of(day.replace(day=1), zone)


def _used_since(facts: list[Fact], start: datetime) -> int:
    captured = used = earlier = 0
    for fact in facts:
        if not fact.declined:
            captured += _CAPTURED.get(fact.kind, 0) * fact.amount
        rise = fact.held + max(captured, 0) - used
        used += rise
        # What we decide counts when we decide it, so that no `occurred_at` gets round a limit.
        if rise > 0 and (fact.recorded_at < start or (fact.forced and fact.occurred_at < start)):
            earlier += rise
        earlier = min(earlier, used)
    return used - earlier
