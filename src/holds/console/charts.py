"""Where the marks of a chart go, in percent of its width and height. charts.html draws them."""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from math import floor, log10
from typing import NamedTuple

from msgspec import Struct

from holds.metrics.history import Period

_LABELS_MAX = 7
_LABEL_STEPS_S = (180, 600, 14_400, 86_400)


class Series(NamedTuple):
    name: str
    style: str
    values: Mapping[int, float]  # By slot. A slot with no value is a gap.


class Chart(Struct):
    period: Period
    series: Sequence[Series]
    show: Callable[[float], str]
    low: float
    high: float
    logarithmic: bool = False

    @property
    def width(self) -> float:
        """Of one slot."""
        return 100 / self.period.slots

    def x(self, slot: float) -> float:
        return round(slot * self.width, 2)

    def y(self, value: float) -> float:
        value, low, high = min(max(value, self.low), self.high), self.low, self.high
        if self.logarithmic:
            value, low, high = log10(value), log10(low), log10(high)
        return round(100 - 100 * (value - low) / (high - low), 2)

    def levels(self) -> list[tuple[float, str]]:
        values = [self.low, (self.low + self.high) / 2, self.high]
        if self.logarithmic:
            values = [10.0**power for power in range(round(log10(self.low)), round(log10(self.high)) + 1)]
        return [(self.y(value), self.show(value)) for value in values]

    def times(self) -> list[tuple[float, str]]:
        period = self.period
        every_s = next(s for s in _LABEL_STEPS_S if period.step_s * period.slots <= s * _LABELS_MAX)
        starts = ((slot, period.start_of(slot)) for slot in range(period.slots))
        form = "%d %b" if every_s == 86_400 else "%H:%M"
        return [(self.x(slot), f"{time:{form}}") for slot, time in starts if time.timestamp() % every_s == 0]

    def bars(self) -> list[tuple[str, float, float, float]]:
        """The style, left edge, top and height of each, stacked. Even a single request can be seen."""
        bars = []
        for slot in range(self.period.slots):
            top = 100.0
            for series in self.series:
                if value := series.values.get(slot):
                    top -= (height := max(100 - self.y(value), 1.5))
                    bars.append((series.style, self.x(slot + 0.12), round(top, 2), round(height, 2)))
        return bars

    def runs(self, series: Series) -> list[list[tuple[float, float]]]:
        """The points of each unbroken stretch of a line."""
        stretches = groupby(range(self.period.slots), series.values.__contains__)
        return [
            [(self.x(slot + 0.5), self.y(series.values[slot])) for slot in slots]
            for present, slots in stretches
            if present
        ]

    def tips(self) -> list[tuple[float, str]]:
        return [
            (self.x(slot), "\n".join([f"From {self.period.start_of(slot):%d %b %H:%M}", *lines]))
            for slot in range(self.period.slots)
            if (lines := [f"{s.name}: {self.show(s.values[slot])}" for s in self.series if slot in s.values])
        ]


def stacked(period: Period, series: Sequence[Series], show: Callable[[float], str]) -> Chart:
    """Its top is a round number whose half is a whole one."""
    tallest = max(2, *(sum(s.values.get(slot, 0) for s in series) for slot in range(period.slots)))
    power = 10 ** floor(log10(tallest))
    return Chart(
        period, series, show, 0, next(n * power for n in (1, 2, 4, 6, 8, 10) if n * power >= tallest)
    )


def sparkline(period: Period, series: Series) -> Chart:
    values = [0, *series.values.values()]
    return Chart(period, [series], str, min(values), max(values) if any(values) else 1)
