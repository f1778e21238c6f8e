"""A card's spend controls: where it may be used, and for how much."""

from functools import lru_cache

import msgspec
from msgspec import Struct

from holds.cards.facts import Fact
from holds.cards.networks import details
from holds.cards.usage import Usage
from holds.countries import country_code
from holds.ledger.money import BALANCE_MAX
from holds.profiles import Controls


class Leeway(Struct, gc=False):
    """What a card's controls leave to one hold."""

    blocked: bool  # Whether they rule its merchant out.
    allowance: int  # How much more it may take.


class Restrictions(Struct, frozen=True, gc=False):
    """A card's controls, ready to be checked."""

    controls: Controls
    allowed_mccs: frozenset[str] | None
    blocked_mccs: frozenset[str]
    blocked_countries: frozenset[str | None]

    def leeway(self, facts: list[Fact], used_by_hold: int, usage: Usage | None) -> Leeway:
        # A merchant of unknown category is on no list: an allow list stops it, and a block list does not.
        _, mcc, _, country = details(facts)
        blocked = (
            (self.allowed_mccs is not None and mcc not in self.allowed_mccs)
            or mcc in self.blocked_mccs
            or country_code(country) in self.blocked_countries
        )
        controls, left = self.controls, BALANCE_MAX
        if controls.per_transaction is not None:
            left = controls.per_transaction - used_by_hold
        if controls.daily is not None:
            left = min(left, controls.daily - usage.daily if usage else 0)
        if controls.monthly is not None:
            left = min(left, controls.monthly - usage.monthly if usage else 0)
        return Leeway(blocked, max(0, left))


@lru_cache(maxsize=4_096)  # A programme's cards share a few sets of controls.
def restrictions(stored: str) -> Restrictions:
    controls = msgspec.json.decode(stored, type=Controls)
    return Restrictions(
        controls,
        None if controls.allowed_mccs is None else frozenset(controls.allowed_mccs),
        frozenset(controls.blocked_mccs or ()),
        frozenset(map(country_code, controls.blocked_countries or ())),
    )


def limits_zone(stored: str | None) -> str | None:
    """The time zone of a card's daily and monthly limits, if it has either."""
    controls = restrictions(stored).controls if stored else None
    if not controls or (controls.daily is None and controls.monthly is None):
        return None
    return controls.time_zone or "UTC"
