"""Counts and times this process's requests. This is on the authorisation path: two additions, no lock."""

from bisect import bisect_left
from collections import defaultdict
from time import perf_counter

from msgspec import Struct, field

from holds.commands import HoldCommand, Request
from holds.logs import Call, current_call
from holds.outcomes import DECLINES, STATUSES, Outcome

# Upper bounds of the latency buckets. One more takes everything slower. `traffic` stores their places.
BOUNDS_S = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 10)

AUTHORIZE = "authorize"
OK, REPLAYED = "ok", "replayed"
FAILURES = frozenset(str(code) for code, status in STATUSES.items() if status >= 500)
# Whatever else a processor is told, it takes as a decline, unless its question could not be read at all.
_NOT_ASKED = frozenset({"unauthorized", "invalid_request", "too_large"})

Series = tuple[str, str, str, int]  # Source, operation, result and latency bucket.


class Tally(Struct):
    requests: dict[Series, int] = field(default_factory=lambda: defaultdict(int))
    seconds: dict[tuple[str, str], float] = field(default_factory=lambda: defaultdict(float))


tally = Tally()  # Since this process started.


def count(call: Call) -> None:
    elapsed = perf_counter() - call.started
    tally.requests[call.source, call.operation, call.result, bisect_left(BOUNDS_S, elapsed)] += 1
    tally.seconds[call.source, call.operation] += elapsed


def count_batched(requests: list[Request], outcomes: list[Outcome]) -> None:
    """The authorisations in a batch are counted one by one, each as taking as long as the whole."""
    started = current_call.get().started
    for request, outcome in zip(requests, outcomes, strict=True):
        if type(request.command) is HoldCommand and request.command.kind == AUTHORIZE:
            count(Call(None, started, "batch", AUTHORIZE, result_of(outcome)))


def result_of(outcome: Outcome) -> str:
    if outcome.replayed:
        return REPLAYED
    return OK if outcome.status < 400 else str(outcome.code)


def verdict(source: str, operation: str, result: str) -> str:
    """`ok`, `declined`, `refused` (the caller's fault) or `failed` (ours)."""
    if result in (OK, REPLAYED):
        return "ok"
    if result in FAILURES:
        return "failed"
    asked = operation == AUTHORIZE and source not in ("api", "batch") and result not in _NOT_ASKED
    return "declined" if asked or result in DECLINES else "refused"
