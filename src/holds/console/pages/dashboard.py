"""Does it add up, and are we answering in time?"""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import cycle

from litestar import get
from msgspec import Struct

from holds.console.charts import Chart, Series, sparkline, stacked
from holds.console.formats import duration, number, words
from holds.console.rendering import Answer
from holds.console.traffic import Summary, quantile, slower_than
from holds.console.visit import Visit
from holds.metrics.gauges import read_state
from holds.metrics.history import HOUR_S, MINUTE_S, Period, read_readings, read_traffic
from holds.node import Node

PERIODS = {"hour": (MINUTE_S, 60), "recent": (MINUTE_S, 15), "day": (HOUR_S, 24), "week": (3 * HOUR_S, 56)}
_STYLES = ("s0", "s2", "s3", "s4", "s1", "s5")


class Latency(Struct):
    """Of one source's authorisations."""

    line: Series
    answers: int
    median_s: float
    p99_s: float
    deadline_s: float | None
    late: int


@get("/")
async def dashboard(visit: Visit) -> Answer:
    span, now = visit.choice("period", *PERIODS), datetime.now(UTC)
    period = Period.until(now, *PERIODS[span])
    state = await read_state(visit.node)
    async with visit.node.pool.acquire() as db:
        traffic, readings = Summary(await read_traffic(db, period)), await read_readings(db, period)
    latencies = list(_latencies(visit.node, traffic))

    def history(gauge: str, values: dict[str, int]) -> Chart:
        """Of the first currency, ending with what it is now."""
        currency = next(iter(values), "")
        line = readings.get((gauge, currency), {}) | {period.slots - 1: values.get(currency, 0)}
        return sparkline(period, Series(currency, "s0", line))

    suspense, held = _largest_first(state.suspense_minor_units), _largest_first(state.held_minor_units)
    decisions = [
        Series("Approved", "s0", traffic.approved),
        Series("Declined", "s1", traffic.declined),
        Series("No decision", "failed", traffic.undecided),
    ]
    failing = {slot: traffic.failures[slot] / requests for slot, requests in traffic.requests.items()}
    decided = traffic.approved + traffic.declined + traffic.undecided
    approving = {slot: traffic.approved[slot] / requests for slot, requests in decided.items()}
    return visit.page(
        "dashboard",
        span=span,
        now=now,
        state=state,
        traffic=traffic,
        suspense=suspense,
        held=held,
        latencies=latencies,
        suspense_chart=history("suspense_minor_units", suspense),
        held_chart=history("held_minor_units", held),
        error_chart=sparkline(period, Series("", "failed" if traffic.failures else "s0", failing)),
        approval_chart=sparkline(period, Series("", "s0", approving)),
        decision_chart=stacked(period, decisions, number),
        latency_chart=Chart(period, [each.line for each in latencies], duration, 0.001, 10, logarithmic=True),
    )


def _largest_first(amounts: dict[str, int]) -> dict[str, int]:
    return dict(sorted(amounts.items(), key=lambda each: -abs(each[1])))


def _latencies(node: Node, traffic: Summary) -> Iterator[Latency]:
    for (source, buckets), style in zip(sorted(traffic.latency.items()), cycle(_STYLES)):
        deadline_s = node.processors[source].limit_s if source in node.processors else None
        line = {slot: quantile(each, 0.99) for slot, each in traffic.latency_by_slot[source].items()}
        yield Latency(
            Series(words(source), style, line),
            buckets.total(),
            quantile(buckets, 0.5),
            quantile(buckets, 0.99),
            deadline_s,
            slower_than(buckets, deadline_s) if deadline_s else 0,
        )


ROUTES = [dashboard]
