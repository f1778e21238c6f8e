"""What the benchmark measures. A new scenario is a row here; a new kind of request goes in requests.lua."""

from dataclasses import dataclass

CARDS = 10_000


@dataclass(frozen=True)
class Load:
    """A stream of requests, each sent as soon as its connection is free."""

    request: str  # A key of `kinds` in requests.lua.
    connections: int
    cards: int = CARDS
    commands: int = 1  # In each request.


@dataclass(frozen=True)
class Scenario:
    title: str
    holds: Load
    textbook: Load
    measures_storage: bool = False


MANY_CARDS = Load("authorize", connections=64)
ONE_CARD = Load("authorize", connections=64, cards=1)
ONE_AT_A_TIME = Load("authorize", connections=1)
BATCHES = Load("authorize_then_capture", connections=4, commands=1_000)

SCENARIOS = {
    "many-cards": Scenario("10,000 cards, 64 connections", MANY_CARDS, MANY_CARDS, measures_storage=True),
    "one-card": Scenario("One card, 64 connections", ONE_CARD, ONE_CARD),
    "latency": Scenario("One request at a time", ONE_AT_A_TIME, ONE_AT_A_TIME),
    # The textbook design has no batches, so its best rate stands in.
    "batch": Scenario("Batches: authorise, then capture", BATCHES, MANY_CARDS),
}
