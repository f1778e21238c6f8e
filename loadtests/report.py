"""Turns samples into figures, and figures into a table."""

from dataclasses import dataclass
from statistics import median

from rich import box
from rich.table import Table

from loadtests.runner import Side
from loadtests.scenarios import Scenario
from loadtests.wrk import Sample

MEASURES = {
    "per_second": ("commands a second", ",.0f"),
    "median_ms": ("median, ms", ",.2f"),
    "p99_ms": ("p99, ms", ",.2f"),
    "bytes_per_authorization": ("bytes stored, each", ",.0f"),
}


@dataclass(frozen=True)
class Figure:
    holds: float
    baseline: float | None = None
    ratio: float | None = None


@dataclass(frozen=True)
class Result:
    title: str
    figures: dict[str, Figure]
    textbook_pool_size: int | None
    rounds: dict[str, list[Sample]]


def summarise(scenario: Scenario, sides: list[Side]) -> Result:
    figures = {
        measure: _figure(*([getattr(sample, measure) for sample in side.samples] for side in sides))
        for measure in ("per_second", "median_ms", "p99_ms")
    }
    if scenario.holds.commands != scenario.baseline.commands:
        # A batch's latency says nothing beside that of a single request.
        figures |= {measure: Figure(figures[measure].holds) for measure in ("median_ms", "p99_ms")}
    if scenario.measures_storage:
        figures["bytes_per_authorization"] = _figure(
            *([side.stored_bytes / sum(sample.commands for sample in side.samples)] for side in sides)
        )
    return Result(scenario.title, figures, sides[-1].pool_size, {side.name: side.samples for side in sides})


def table(results: dict[str, Result], caption: str) -> Table:
    grid = Table("Scenario", "Measure", box=box.HORIZONTALS, caption=caption)
    for heading in ("holds", "baseline", "ratio"):
        grid.add_column(heading, justify="right")
    for result in results.values():
        pool = f", pool of {result.textbook_pool_size}" if result.textbook_pool_size else ""
        labels = iter([result.title, *(f"(against: {name}{pool})" for name in list(result.rounds)[1:])])
        for measure, figure in result.figures.items():
            title, style = MEASURES[measure]
            cells = ((figure.holds, style), (figure.baseline, style), (figure.ratio, ".2f"))
            grid.add_row(next(labels, ""), title, *("" if n is None else format(n, s) for n, s in cells))
        grid.add_section()
    return grid


def _figure(holds: list[float], baseline: list[float] | None = None) -> Figure:
    """Medians over the rounds. A ratio is taken within each round, so a slow minute affects both sides."""
    if baseline is None:
        return Figure(median(holds))
    ratios = [ours / theirs for ours, theirs in zip(holds, baseline, strict=True)]
    return Figure(median(holds), median(baseline), median(ratios))
