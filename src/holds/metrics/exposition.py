"""The node's counts and the ledger's state, in Prometheus's text format."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from holds.db.connections import OUTAGES
from holds.metrics.gauges import GAUGES, State, read_state
from holds.metrics.meter import AUTHORIZE, BOUNDS_S, FAILURES, OK, Tally, verdict
from holds.metrics.workers import node_tally
from holds.node import Node

STATE_TIMEOUT_S = 5.0  # Half of Prometheus's own patience, so that the counts get through in an outage.


async def exposition(node: Node) -> bytes:
    state = None
    with suppress(*OUTAGES):
        async with asyncio.timeout(STATE_TIMEOUT_S):
            state = await read_state(node)
    registry = CollectorRegistry()
    registry.register(_Scrape(node, node_tally(), state))
    return generate_latest(registry)


class _Scrape(Collector):
    def __init__(self, node: Node, tally: Tally, state: State | None) -> None:
        self._node, self._tally, self._state = node, tally, state
        self._processors = [processor for processor in node.processors.values() if processor.configured]

    def collect(self) -> Iterator[Metric]:
        yield self._requests()
        yield self._durations()
        deadlines = GaugeMetricFamily(
            "holds_processor_deadline_seconds",
            "How long a processor waits for a decision.",
            labels=["source"],
        )
        for processor in self._processors:
            if processor.asks:
                deadlines.add_metric([processor.name], processor.limit_s)
        yield deadlines
        yield _flag("writable", "Whether this node takes writes.", not self._node.engine.obstacle)
        yield _flag("database_up", "Whether this node could read the ledger's state.", bool(self._state))
        if self._state:
            yield from _gauges(self._state)

    def _requests(self) -> Metric:
        # rate() misses the first step of a series that was not there before, so these begin at zero.
        requests = Counter(
            {
                (source, AUTHORIZE, result): 0
                for source in ("api", *(processor.name for processor in self._processors))
                for result in (OK, "unauthorized", *sorted(FAILURES))
            }
        )
        for (source, operation, result, _), number in self._tally.requests.items():
            requests[source, operation, result] += number
        family = CounterMetricFamily(
            "holds_requests",
            "Requests that this node has answered.",
            labels=["source", "operation", "result", "verdict"],
        )
        for series, number in sorted(requests.items()):
            family.add_metric([*series, verdict(*series)], number)
        return family

    def _durations(self) -> Metric:
        buckets: dict[tuple[str, str], list[int]] = defaultdict(lambda: [0] * (len(BOUNDS_S) + 1))
        for (source, operation, _, bucket), number in self._tally.requests.items():
            buckets[source, operation][bucket] += number
        family = HistogramMetricFamily(
            "holds_request_duration_seconds",
            "From a request's arrival to its answer.",
            labels=["source", "operation"],
        )
        bounds = [*(str(float(bound)) for bound in BOUNDS_S), "+Inf"]
        for route, numbers in sorted(buckets.items()):
            family.add_metric(
                route, list(zip(bounds, accumulate(numbers), strict=True)), self._tally.seconds[route]
            )
        return family


def _flag(name: str, meaning: str, value: bool) -> Metric:
    return GaugeMetricFamily(f"holds_{name}", meaning, value=int(value))


def _gauges(state: State) -> Iterator[Metric]:
    families = {
        name: GaugeMetricFamily(f"holds_{name}", meaning, labels=[label] if label else [])
        for name, (label, meaning) in GAUGES.items()
    }
    for name, label, value in state.readings():
        families[name].add_metric([label], value)
    yield from families.values()
