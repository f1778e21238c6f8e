"""Business days, and which of a merchant's sales are due."""

import warnings
from datetime import UTC, date, datetime, time, timedelta
from functools import cache, lru_cache
from zoneinfo import ZoneInfo

DAY = timedelta(days=1)


@cache
def _holidays(currency: str, year: int) -> frozenset[date]:
    with warnings.catch_warnings(action="ignore"):  # It asks, at length, to have its version pinned.
        import holidays  # Slow to load, and most commands have no need of it.

    if currency == "EUR":
        return frozenset(holidays.financial_holidays("ECB", years=year))
    country = currency[:2]  # ISO 4217 codes begin with their country's.
    try:
        return frozenset(holidays.country_holidays(country, "ENG" if country == "GB" else None, year))
    except (NotImplementedError, TypeError):  # No such country, or a year past its lunar calendar.
        return frozenset()


def is_business_day(day: date, currency: str) -> bool:
    return day.weekday() < 5 and day not in _holidays(currency, day.year)


def roll(day: date, currency: str, step: timedelta = DAY) -> date:
    """The day itself if it is a business day, or else the next one in the direction of `step`."""
    while not is_business_day(day, currency):
        day += step
    return day


def day_end(day: date, cutoff: time, zone: ZoneInfo) -> datetime:
    """When a sales day ends. A cut-off of midnight is at the end of the day, not at its start."""
    return datetime.combine(day + DAY if cutoff == time() else day, cutoff, zone).astimezone(UTC)


@lru_cache(maxsize=4096)
def due_before(
    now: datetime, currency: str, delay_days: int, cutoff: str | None, time_zone: str | None
) -> datetime:
    """The end of the last sales day that is due by `now`: day T is due from the start of T + n."""
    if not (delay_days or cutoff):
        return now
    zone, ends_at = ZoneInfo(time_zone or "UTC"), time.fromisoformat(cutoff or "00:00")
    day = now.astimezone(zone).date()
    for _ in range(delay_days):
        day = roll(day, currency, -DAY) - DAY
    while day_end(day, ends_at, zone) > now:
        day -= DAY
    return day_end(day, ends_at, zone)
