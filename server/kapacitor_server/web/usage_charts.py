"""Lays out stacked bars over time. Positions are percentages, so a chart fills any width and its text keeps its size."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

_MOST_BARS = 92
_MOST_DATE_LABELS = 5
_MOST_GRID_STEPS = 4
_MOST_SERIES = 6
_WIDEST_BAR = 8
_OTHERS = "All others"


class Point(NamedTuple):
    day: date
    series: str
    value: float


class Mark(NamedTuple):
    position: float
    text: str


class Segment(NamedTuple):
    x: float
    y: float
    height: float
    colour: int
    tooltip: str


@dataclass(frozen=True)
class Chart:
    unit: str
    """What one bar covers."""
    description: str
    legend: list[str]
    """In the order of the colours."""
    bar_width: float
    segments: list[Segment]
    grid: list[Mark]
    dates: list[Mark]


class _Unit(NamedTuple):
    name: str
    days: int
    """At most."""
    start_of: Callable[[date], date]
    short_pattern: str
    long_pattern: str


_UNITS = (
    _Unit("day", 1, lambda day: day, "{0.day} {0:%b}", "{0.day} {0:%b %Y}"),
    _Unit("week", 7, lambda day: day - timedelta(day.weekday()), "{0.day} {0:%b}", "the week from {0.day} {0:%b %Y}"),
    _Unit("month", 31, lambda day: day.replace(day=1), "{0:%b %Y}", "{0:%B %Y}"),
    _Unit("year", 366, lambda day: day.replace(month=1, day=1), "{0:%Y}", "{0:%Y}"),
)


def stacked_bars(points: list[Point], first: date, last: date, show: Callable[[float], str]) -> Chart | None:
    """From the day `first` to the day `last`. `show` writes a value. None if there is nothing to draw."""
    points = [point for point in points if point.value > 0]
    if not points:
        return None
    unit = next((unit for unit in _UNITS if (last - first).days < unit.days * _MOST_BARS), _UNITS[-1])
    starts = _bar_starts(unit, first, last)
    legend = _legend(points)
    stacks: dict[date, list[float]] = defaultdict(lambda: [0.0] * len(legend))
    for point in points:
        colour = legend.index(point.series) if point.series in legend else -1
        stacks[unit.start_of(point.day)][colour] += point.value

    peak = max(stacks, key=lambda start: sum(stacks[start]))
    grid_values = _grid_values(sum(stacks[peak]))
    top = grid_values[-1]
    slot = 100 / len(starts)
    bar_width = min(slot * 0.8, _WIDEST_BAR)
    centres = {start: (number + 0.5) * slot for number, start in enumerate(starts)}
    segments = []
    for start, values in sorted(stacks.items()):
        y = 100.0
        for colour, value in enumerate(values):
            if value:
                height = 100 * value / top
                y -= height
                tooltip = f"{legend[colour]}: {show(value)} of {show(sum(values))}, {unit.long_pattern.format(start)}"
                segments.append(Segment(centres[start] - bar_width / 2, y, height, colour, tooltip))

    return Chart(
        unit=unit.name,
        description=(
            f"Bars from {unit.long_pattern.format(starts[0])} to {unit.long_pattern.format(starts[-1])}. "
            f"The highest is {show(sum(stacks[peak]))}, for {unit.long_pattern.format(peak)}."
        ),
        legend=legend,
        bar_width=bar_width,
        segments=segments,
        grid=[Mark(100 - 100 * value / top, show(value)) for value in grid_values],
        dates=[Mark(centres[start], unit.short_pattern.format(start)) for start in _labelled(starts)],
    )


def _bar_starts(unit: _Unit, first: date, last: date) -> list[date]:
    starts = [unit.start_of(first)]
    while (following := unit.start_of(starts[-1] + timedelta(unit.days))) <= last:
        starts.append(following)
    return starts


def _labelled(starts: list[date]) -> list[date]:
    """Evenly spaced, and clear of the edges."""
    step = math.ceil(len(starts) / _MOST_DATE_LABELS)
    return starts[step // 2 :: step]


def _legend(points: Iterable[Point]) -> list[str]:
    """The largest series first. Those for which no colour is left share the last."""
    totals: dict[str, float] = defaultdict(float)
    for point in points:
        totals[point.series] += point.value
    names = sorted(totals, key=lambda name: (-totals[name], name))
    return names if len(names) <= _MOST_SERIES else [*names[: _MOST_SERIES - 1], _OTHERS]


def _grid_values(highest: float) -> list[float]:
    """Round numbers from zero, of which the last is at least `highest`."""
    least_step = max(highest / _MOST_GRID_STEPS, 0.01)
    magnitude = 10.0 ** math.floor(math.log10(least_step))
    step = next(magnitude * factor for factor in (1, 2, 5, 10) if magnitude * factor >= least_step)
    return [step * number for number in range(math.ceil(highest / step) + 1)]
