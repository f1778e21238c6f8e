"""What the benchmark measures. A new scenario is a row here; a new kind of request goes in requests.lua."""

from dataclasses import dataclass

CARDS = 10_000
NATIVE = "native API"

# Every kind of control, set so that no request of the benchmark is declined.
CONTROLS = {
    "per_transaction": 10**6,
    "daily": 10**9,
    "monthly": 10**10,
    "blocked_mccs": ["7995", "6051"],
}


@dataclass(frozen=True)
class Load:
    """A stream of requests, each sent as soon as its connection is free."""

    request: str  # A key of `kinds` in requests.lua.
    connections: int
    cards: int = CARDS
    commands: int = 1  # In each request.
    controlled: bool = False  # Whether the cards have CONTROLS.
    processor: str | None = None


@dataclass(frozen=True)
class Scenario:
    title: str
    holds: Load
    baseline: Load
    against: str = "textbook"  # Who is sent the baseline.
    measures_storage: bool = False


MANY_CARDS = Load("authorize", connections=64)
CONTROLLED = Load("authorize", connections=64, controlled=True)
ONE_CARD = Load("authorize", connections=64, cards=1)
ONE_AT_A_TIME = Load("authorize", connections=1)
BATCHES = Load("pairs", connections=4, commands=1_000)
CAPTURES_LAST = Load("captures_last", connections=4, commands=1_000)

SCENARIOS = {
    "many-cards": Scenario("10,000 cards, 64 connections", MANY_CARDS, MANY_CARDS, measures_storage=True),
    # The textbook design has no controls and no batches, so its plain rate stands in.
    "controls": Scenario("The same, with spend limits", CONTROLLED, MANY_CARDS, measures_storage=True),
    "one-card": Scenario("One card, 64 connections", ONE_CARD, ONE_CARD),
    "latency": Scenario("One request at a time", ONE_AT_A_TIME, ONE_AT_A_TIME),
    "batch": Scenario("Batches: each hold, then its capture", BATCHES, MANY_CARDS),
    "batch-apart": Scenario("Batches: all holds, then all captures", CAPTURES_LAST, MANY_CARDS),
    **{
        name: Scenario(f"Signed by {name}", Load("recorded", 64, processor=name), MANY_CARDS, NATIVE)
        for name in ("stripe", "lithic", "marqeta", "adyen", "generic")
    },
}
