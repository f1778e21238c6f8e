"""The card networks' rules: how long an authorisation lasts, and how far a capture may exceed it.

In each list the first rule that fits a payment applies, and a programme's own rules come before these.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Meta, Struct

from holds.cards.facts import Fact
from holds.commands import Kind
from holds.countries import country_code
from holds.fields import AmountOrZero, Country, currency_code

DAY_S = 86_400

Channel = Literal[
    "card_present", "card_absent", "merchant_initiated", "extended", "preauthorization", "final"
]
Network = Annotated[str, Meta(pattern=r"^[A-Za-z][A-Za-z0-9 _-]*$(?!\n)")]
Days = Annotated[float, Meta(gt=0, le=366)]
MccRange = Annotated[str, Meta(pattern=r"^[0-9]{4}(-[0-9]{4})?$(?!\n)")]

_CHANNELS: dict[str, Channel] = {
    **dict.fromkeys(
        ("cardpresent", "inperson", "pos", "chip", "contactless", "swipe", "atm"), "card_present"
    ),
    **dict.fromkeys(("cardabsent", "cardnotpresent", "online", "ecommerce", "moto"), "card_absent"),
    **dict.fromkeys(("merchantinitiated", "recurring", "installment", "instalment"), "merchant_initiated"),
    **dict.fromkeys(("preauthorization", "preauthorisation", "preauth"), "preauthorization"),
    "extended": "extended",
    "final": "final",
}


class Payment(NamedTuple):
    """What rules are chosen by."""

    network: str | None
    mcc: str | None
    channel: str | None
    country: str | None


def details(facts: list[Fact]) -> tuple[str | None, str | None, str | None, str | None]:
    """Network, MCC, channel and country, each as the first fact that has it gives it."""
    network = mcc = channel = country = None
    for fact in facts:
        network, mcc = network or fact.network, mcc or fact.mcc
        channel, country = channel or fact.channel, country or fact.country
    return network, mcc, channel, country


def _payment(network: str | None, mcc: str | None, channel: str | None, country: str | None) -> Payment:
    return Payment(
        network and _plain(network), mcc, channel and _CHANNELS.get(_plain(channel)), country_code(country)
    )


def _plain(name: str) -> str:
    return re.sub("[ _-]", "", name.lower())


class Rule(Struct, kw_only=True, forbid_unknown_fields=True):
    """A condition that is left out fits every payment."""

    network: Network | None = None
    mccs: frozenset[MccRange] | None = None
    channels: frozenset[Channel] | None = None
    countries: frozenset[Country] | None = None

    def __post_init__(self) -> None:
        self.network = self.network and _plain(self.network)
        if self.mccs is not None:
            ranges = [range(int(each[:4]), int(each[-4:]) + 1) for each in self.mccs]
            if not all(ranges):
                raise ValueError("A range in `mccs` must start with its lower end")
            self.mccs = frozenset(f"{mcc:04}" for each in ranges for mcc in each)
        if self.countries is not None:
            if not all(map(country_code, self.countries)):
                raise ValueError("`countries` must be ISO 3166 codes")
            self.countries = frozenset(filter(None, map(country_code, self.countries)))

    def fits(self, payment: Payment) -> bool:
        return (
            self.network in (None, payment.network)
            and (self.mccs is None or payment.mcc in self.mccs)
            and (self.channels is None or payment.channel in self.channels)
            and (self.countries is None or payment.country in self.countries)
        )


class Lifetime(Rule, kw_only=True):
    days: Days
    increments_extend: bool = True


class Tolerance(Rule, kw_only=True):
    percent: Annotated[int, Meta(ge=0, le=1_000)]
    at_least: dict[str, AmountOrZero] = {}  # By currency.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.at_least = {currency_code(currency): amount for currency, amount in self.at_least.items()}


_RENTAL = ["3351-3500", "7512", "7513"]
_LODGING_AND_CRUISES = ["3501-3999", "7011", "4411"]
_TRAVEL = _RENTAL + _LODGING_AND_CRUISES
_OTHER_RENTALS = ["4457", "7033", "7296", "7394", "7519", "7841", "7999"]
_TIPS = ["4121", "5811-5814", "7230", "7298"]
_EEA = "AT BE BG HR CY CZ DK EE FI FR DE GR HU IS IE IT LV LI LT LU MT NL NO PL PT RO SK SI ES SE".split()
_VISA = {"network": "visa", "increments_extend": False}

_LIFETIMES = msgspec.convert(
    [
        {**_VISA, "mccs": ["5542"], "days": 5},  # The two hours are for the pump's advice, not its clearing.
        {**_VISA, "mccs": _TRAVEL, "days": 30},
        {**_VISA, "mccs": _OTHER_RENTALS, "days": 10},
        {**_VISA, "channels": ["extended"], "days": 30},
        {**_VISA, "channels": ["card_present", "merchant_initiated"], "days": 5},
        {**_VISA, "days": 10},
        {"network": "mastercard", "channels": ["final"], "days": 7},
        {"network": "mastercard", "channels": ["preauthorization"], "days": 30},
        {"network": "mastercard", "mccs": _TRAVEL, "days": 30},  # These merchants pre-authorise.
        {"mccs": _TRAVEL, "days": 31},
        {"days": 7},
    ],
    list[Lifetime],
)
_TOLERANCES = msgspec.convert(
    [
        {"network": "mastercard", "channels": ["final"], "percent": 0},
        {"network": "mastercard", "mccs": ["5812", "5814"], "countries": ["US"], "percent": 30},
        {"network": "mastercard", "channels": ["card_absent", "merchant_initiated"], "percent": 0},
        {"network": "mastercard", "mccs": _TIPS, "countries": ["US"], "percent": 30},
        {"network": "mastercard", "mccs": _TIPS, "percent": 20},
        {"network": "mastercard", "percent": 0},
        {"network": "visa", "mccs": _TIPS, "countries": _EEA, "percent": 0},
        {"mccs": _TIPS, "percent": 20},
        {"mccs": _RENTAL, "percent": 15, "at_least": {"USD": 7_500}},
        {"mccs": _LODGING_AND_CRUISES, "percent": 15},
        {"channels": ["card_absent", "extended"], "percent": 15},
        {"percent": 0},
    ],
    list[Tolerance],
)

_R = TypeVar("_R", bound=Rule)


class NetworkRules(Struct, forbid_unknown_fields=True, eq=False):
    """The file that HOLDS_NETWORK_RULES names."""

    lifetime: list[Lifetime] = []
    tolerance: list[Tolerance] = []
    backstop_days: Days = 35
    fuel_check_hold: Annotated[int, Meta(ge=100, le=1_000_000)] = 17_500  # US cents.

    def lifetime_of(self, facts: list[Fact]) -> Lifetime:
        return _lifetime(self, *details(facts))

    def tolerated(self, facts: list[Fact], authorized: int, currency: str) -> int:
        """How much more than was authorised may be captured."""
        rule = _first((*self.tolerance, *_TOLERANCES), _payment(*details(facts)))
        return max(authorized * rule.percent // 100, rule.at_least.get(currency, 0))

    def lifetime_s(self, fact: Fact, facts: list[Fact]) -> int:
        """For how long `fact` keeps open a hold that has `facts`."""
        if fact.processor:
            return int(self.backstop_days * DAY_S)  # The processor says when the hold expires.
        rule = self.lifetime_of([fact, *facts])
        if facts and fact.kind == Kind.INCREMENT and fact.amount and not rule.increments_extend:
            return 0
        return int(rule.days * DAY_S)


@lru_cache(maxsize=16_384)  # This is on every authorisation's path, and most are like one seen before.
def _lifetime(rules: NetworkRules, *details: str | None) -> Lifetime:
    return _first((*rules.lifetime, *_LIFETIMES), _payment(*details))


def _first(rules: Iterable[_R], payment: Payment) -> _R:
    return next(rule for rule in rules if rule.fits(payment))
