"""What the dashboard says of all nodes' requests in a period."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from holds.metrics.history import Traffic
from holds.metrics.meter import AUTHORIZE, BOUNDS_S, OK, verdict

Buckets = Counter[int]


class Summary:
    """The console's own requests are left out, and a replay is not another approval or decline."""

    def __init__(self, rows: Iterable[Traffic]) -> None:
        # By slot.
        self.requests, self.failures = Counter[int](), Counter[int]()
        self.approved, self.declined, self.undecided = Counter[int](), Counter[int](), Counter[int]()
        self.reasons = Counter[str]()
        # Of authorisations, by source.
        self.latency = defaultdict[str, Buckets](Counter)
        self.latency_by_slot = defaultdict[str, dict[int, Buckets]](lambda: defaultdict(Counter))
        for row in rows:
            if row.source != "console":
                self._add(row, verdict(row.source, row.operation, row.result))

    def _add(self, row: Traffic, verdict: str) -> None:
        self.requests[row.slot] += row.requests
        if verdict == "failed":
            self.failures[row.slot] += row.requests
        if row.operation != AUTHORIZE or verdict == "refused":
            return
        if row.result == OK:
            self.approved[row.slot] += row.requests
        elif verdict == "failed":
            self.undecided[row.slot] += row.requests
        elif verdict == "declined":
            self.declined[row.slot] += row.requests
            self.reasons["unknown_card" if row.result == "not_found" else row.result] += row.requests
        if row.source != "batch":
            self.latency[row.source][row.bucket] += row.requests
            self.latency_by_slot[row.source][row.slot][row.bucket] += row.requests


def quantile(buckets: Buckets, share: float) -> float:
    """In seconds, as Prometheus estimates it: the requests of a bucket are taken to be spread evenly."""
    rank = share * buckets.total()
    for bucket, (low, high) in enumerate(zip((0, *BOUNDS_S), BOUNDS_S, strict=False)):
        if 0 < buckets[bucket] >= rank:
            return low + (high - low) * rank / buckets[bucket]
        rank -= buckets[bucket]
    return BOUNDS_S[-1]


def slower_than(buckets: Buckets, seconds: float) -> int:
    return sum(requests for bucket, requests in buckets.items() if (0, *BOUNDS_S)[bucket] >= seconds)
