"""Runs the scenarios: holds and the textbook design in turn, round after round."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from pathlib import Path

from loadtests import database, webhooks, wrk
from loadtests.scenarios import CARDS, CONTROLS, NATIVE, Load, Scenario
from loadtests.systems import API_KEY, Holds, Textbook

SHARED_CARDS = "card_"
CONTROLLED_CARDS = "controlled_"
WARM_UP_SECONDS = 1
SWEEP_SECONDS = 2

_card_sets = count(1)


@dataclass
class Side:
    """One system's part in one scenario, and what it scored."""

    name: str
    system: Holds | Textbook
    url: str
    load: Load
    pool_size: int | None = None
    samples: list[wrk.Sample] = field(default_factory=list)
    stored_bytes: int = 0

    def send(self, seconds: int) -> tuple[wrk.Sample, int]:
        """Send the load, and return its figures and the bytes that the database grew by."""
        prefix = CONTROLLED_CARDS if self.load.controlled else SHARED_CARDS
        if self.load.cards < CARDS:
            # New cards each time: summing a long history would slow the textbook design round by round.
            prefix = f"card{next(_card_sets)}_"
            self.system.add_cards(prefix, self.load.cards)
        before = database.stored_bytes(self.system.database_url)
        if self.load.processor:
            assert isinstance(self.system, Holds)
            sample = webhooks.send(self.load, self.system, prefix, seconds)
        else:
            sample = wrk.send(self.load, self.url, API_KEY, prefix, seconds)
        if isinstance(self.system, Holds):
            database.wait_for_feed(self.system.database_url)
        database.settle(self.system.database_url)
        return sample, database.stored_bytes(self.system.database_url) - before


def run(
    scenarios: Mapping[str, Scenario], holds: Holds, *, seconds: int, rounds: int, pool_sizes: Sequence[int]
) -> dict[str, list[Side]]:
    """Return each scenario's sides, holds first. With no `pool_sizes`, the textbook design is left out."""
    with ExitStack() as stack:
        stack.enter_context(holds.serving())
        say(f"Seeding {CARDS:,} cards.")
        holds.add_cards(SHARED_CARDS, CARDS)
        if any(each.holds.controlled for each in scenarios.values()):
            holds.add_cards(CONTROLLED_CARDS, CARDS, CONTROLS)
        sides = {name: [Side("holds", holds, holds.url, each.holds)] for name, each in scenarios.items()}
        for name, each in scenarios.items():
            if each.against == NATIVE:
                sides[name].append(Side(NATIVE, holds, holds.url, each.baseline))
        if pool_sizes and (
            rivals := {name: each for name, each in scenarios.items() if each.against != NATIVE}
        ):
            baselines = tuned_textbook(rivals, holds.database_url, holds.folder, pool_sizes)
            for name, side in stack.enter_context(baselines).items():
                sides[name].append(side)
        measure(sides, seconds, rounds)
    say("Running holds verify.")
    holds.run("verify")
    return sides


def measure(sides: Mapping[str, list[Side]], seconds: int, rounds: int) -> None:
    for side in (side for pair in sides.values() for side in pair):
        side.send(WARM_UP_SECONDS)
        database.execute(side.system.database_url, "ANALYZE")
    for number in range(1, rounds + 1):
        for name, pair in sides.items():
            # Taking turns to go first evens out what one run leaves to the next, such as a vacuum.
            for side in pair if number % 2 else reversed(pair):
                sample, growth = side.send(seconds)
                side.samples.append(sample)
                side.stored_bytes += growth
                say(f"Round {number}, {name}, {side.name}: {_brief(sample)}")


@contextmanager
def tuned_textbook(
    scenarios: Mapping[str, Scenario], database_url: str, folder: Path, pool_sizes: Sequence[int]
) -> Iterator[dict[str, Side]]:
    """Serve the textbook design, giving each scenario the pool size that is fastest for its load."""
    textbook = Textbook(database_url, folder)
    textbook.add_cards(SHARED_CARDS, CARDS)
    database.execute(textbook.database_url, "VACUUM ANALYZE")
    with ExitStack() as stack:
        urls = {size: stack.enter_context(textbook.serving(size)) for size in pool_sizes}

        def side(load: Load, size: int) -> Side:
            return Side("textbook", textbook, urls[size], load, size)

        def rate(load: Load, size: int) -> float:
            side(load, size).send(WARM_UP_SECONDS)
            sample, _ = side(load, size).send(SWEEP_SECONDS)
            say(f"Tuning the textbook design, cards={load.cards}, pool={size}: {_brief(sample)}")
            return sample.per_second

        @cache
        def best_size(load: Load) -> int:
            if len(urls) == 1 or load.connections == 1:
                return min(urls)
            return max(urls, key=lambda size: rate(load, size))

        yield {name: side(each.baseline, best_size(each.baseline)) for name, each in scenarios.items()}


def _brief(sample: wrk.Sample) -> str:
    return f"{sample.per_second:,.0f}/s, median {sample.median_ms:.2f} ms, p99 {sample.p99_ms:.2f} ms"


def say(line: str) -> None:
    print(line, file=sys.stderr)
