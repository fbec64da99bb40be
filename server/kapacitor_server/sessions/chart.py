"""How many sessions ran in each day, week, month or year of a range. Every session is in exactly one bar."""

from datetime import UTC, date, datetime, time, tzinfo
from typing import LiteralString

from msgspec import Struct

from kapacitor_server.db.pool import Tx
from kapacitor_server.sessions.selection import Selection

_MOST_BARS = 92
_FEWEST_DAYS = 30
"""Of a chart whose start was not chosen."""

# A session that went on after the range counts at the range's end. LEAST ignores a null.
_LAST_ACTIVE = "least(s.ended_at, :chart_end::timestamptz)"


def _extent_sql(selection: Selection) -> LiteralString:
    return (
        f"SELECT min({_LAST_ACTIVE}) AS earliest, max({_LAST_ACTIVE}) AS latest FROM sessions s WHERE {selection.sql}"
    )


# The bars' borders are worked out here, because PostgreSQL may not know the zone by the name that a browser gives it.
def _count_by_bar_sql(selection: Selection) -> LiteralString:
    return f"""
        SELECT width_bucket({_LAST_ACTIVE}, :borders::timestamptz[]) AS bar, count(*)
        FROM sessions s WHERE {selection.sql} GROUP BY bar"""


class _Extent(Struct):
    earliest: datetime | None
    latest: datetime | None


class Bar(Struct):
    first: date
    last: date
    sessions: int


class Chart(Struct):
    period: str
    """What one bar stands for, such as "day" or "10 years"."""
    bars: list[Bar]


async def chart_of(tx: Tx, selection: Selection, since: datetime | None, until: datetime | None, zone: tzinfo) -> Chart:
    """Covers the chosen range. An end that was not chosen reaches as far as the sessions do."""
    extent = await tx.only(_Extent, _extent_sql(selection), **selection.values, chart_end=until)
    if extent.earliest is None or extent.latest is None:
        return Chart("day", [])
    if until is None and since is not None:
        last = _day_of(max(extent.latest, datetime.now(UTC)), zone)
    else:
        last = _day_of(until or extent.latest, zone)
    if since is None:
        first = min(_day_of(extent.earliest, zone), _days_before(last, _FEWEST_DAYS - 1))
    else:
        first = min(_day_of(since, zone), last)

    period, starts = _periods(first, last)
    borders = [datetime.combine(start, time.min, zone) for start in starts[1:]]
    rows = await tx.rows(_count_by_bar_sql(selection), **selection.values, chart_end=until, borders=borders)
    counts = {bar: int(count) for bar, count in rows}
    ends = [*(_days_before(start, 1) for start in starts[1:]), last]
    return Chart(period, [Bar(start, ends[bar], counts.get(bar, 0)) for bar, start in enumerate(starts)])


def _periods(first: date, last: date) -> tuple[str, list[date]]:
    """The shortest period that gives few enough bars, and the day on which each bar starts."""
    days = range(first.toordinal() + 1, last.toordinal() + 1)
    mondays = days[6 - first.weekday() :: 7]
    for period, ordinals in (("day", days), ("week", mondays)):
        if len(ordinals) < _MOST_BARS:
            return period, [first, *map(date.fromordinal, ordinals)]
    # Months are numbered from January of year 0.
    months = range(first.year * 12 + first.month, last.year * 12 + last.month)
    if len(months) < _MOST_BARS:
        return "month", [first, *(date(month // 12, month % 12 + 1, 1) for month in months)]
    step = (last.year - first.year) // _MOST_BARS + 1
    years = range(first.year + step, last.year + 1, step)
    return "year" if step == 1 else f"{step} years", [first, *(date(year, 1, 1) for year in years)]


def _day_of(moment: datetime, zone: tzinfo) -> date:
    try:
        return moment.astimezone(zone).date()
    except OverflowError:  # At the ends of the calendar there may be no such local time.
        return moment.date()


def _days_before(day: date, days: int) -> date:
    return date.fromordinal(max(day.toordinal() - days, 1))
