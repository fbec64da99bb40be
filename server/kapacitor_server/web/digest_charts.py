"""Divides a period into the bars of a chart. Pure."""

import math
from collections.abc import Mapping
from datetime import date, timedelta
from typing import NamedTuple

_MOST_BARS = 62


class Timeline(NamedTuple):
    first: date
    last: date

    @property
    def days_per_bar(self) -> int:
        """One, or whole weeks."""
        days = (self.last - self.first).days + 1
        return 1 if days <= _MOST_BARS else 7 * math.ceil(days / (7 * _MOST_BARS))

    @property
    def unit(self) -> str:
        return {1: "day", 7: "week"}.get(self.days_per_bar) or f"{self.days_per_bar // 7} weeks"

    @property
    def starts(self) -> list[date]:
        offsets = range(0, (self.last - self.first).days + 1, self.days_per_bar)
        return [self.first + timedelta(days=offset) for offset in offsets]

    def bars(self, counts: Mapping[date, int]) -> list[int]:
        """They add up to the counts, whose days must all lie on the timeline."""
        bars = [0] * len(self.starts)
        for day, count in counts.items():
            bars[(day - self.first).days // self.days_per_bar] += count
        return bars
