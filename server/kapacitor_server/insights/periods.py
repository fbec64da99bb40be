"""What a digest and the recurring failures are made from: the visible sessions of a period, and links into them."""

import bisect
from collections.abc import Hashable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from typing import NamedTuple
from urllib.parse import quote, urlencode

from msgspec import Struct
from pydantic import Field

from kapacitor.contract.times import parse_time
from kapacitor_server.access.sessions import VISIBLE
from kapacitor_server.arguments import Arguments, Name
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.problems import Invalid
from kapacitor_server.search.forks import Fork, repeating_forks
from kapacitor_server.sessions.filters import Narrowing, SessionFilters, Time, narrow
from kapacitor_server.sessions.model import Session
from kapacitor_server.sessions.repos import ALL_REPOS
from kapacitor_server.sessions.selection import count_sessions, latest_active

# Times between these two exist in every zone.
EARLIEST = datetime(1970, 1, 2, tzinfo=UTC)
LATEST = datetime(9000, 1, 1, tzinfo=UTC)

_OVERLAPS_PERIOD = "s.ended_at >= :since AND s.started_at <= :until"
_WITH_ANCESTORS = f"""
    WITH RECURSIVE family AS (
        SELECT s.id, s.predecessor_id, s.main_stream_id, s.copied_events FROM sessions s
        WHERE {VISIBLE} AND s.id = ANY(:forks)
        UNION
        SELECT s.id, s.predecessor_id, s.main_stream_id, s.copied_events
        FROM family f JOIN sessions s ON s.id = f.predecessor_id WHERE {VISIBLE} AND f.copied_events > 0)
    SELECT * FROM family"""


class PeriodArguments(Arguments):
    repo: Name = Field("", description='Default: the current repo. Or "all".')
    author: Name = ""
    since: Time = Field("", description="A date, or an age such as 2w.")
    until: Time = ""


class Period(NamedTuple):
    since: datetime
    until: datetime

    def holds(self, time: datetime) -> bool:
        return self.since <= time <= self.until


def period_of(arguments: PeriodArguments, usual_length: timedelta | None = None) -> Period:
    """Without `since`, it has `usual_length`, or else no start."""
    until = _in_every_zone(parse_time(arguments.until, end_of_day=True)) if arguments.until else LATEST
    if arguments.since:
        since = _in_every_zone(parse_time(arguments.since))
    elif usual_length:
        since = min(until + timedelta(microseconds=1), datetime.now(UTC)) - usual_length
    else:
        since = EARLIEST
    if since > until:
        raise Invalid("The period ends before it starts. Give a start that is earlier than the end.", field="since")
    return Period(since, until)


def _in_every_zone(time: datetime) -> datetime:
    return min(max(time, EARLIEST), LATEST)


class Turn(Struct, frozen=True, omit_defaults=True):
    """A place in a transcript."""

    session_id: str
    event_index: int | None
    url: str
    agent_id: str = ""


def turn_in(ctx: Context, session_id: str, event_index: int | None, agent_id: str = "") -> Turn:
    url = f"{ctx.services.settings.public_url}/sessions/{quote(session_id, safe='')}"
    if event_index is not None:
        query = {"agent_id": agent_id, "event": event_index} if agent_id else {"event": event_index}
        url += f"?{urlencode(query)}#e{event_index}"
    return Turn(session_id, event_index, url, agent_id)


@dataclass(frozen=True)
class Covered:
    """The sessions that a report reads. All of them have passed the access predicate."""

    period: Period
    narrowing: Narrowing
    """By repo and author, but not by time."""
    sessions: dict[int, Session]
    """By id, latest first."""
    total: int
    """Those left unread are counted too."""
    copied_events: dict[int, int]
    """By stream, how many of its first events are counted in another session."""

    @property
    def is_cut(self) -> bool:
        return self.total > len(self.sessions)

    @property
    def notes(self) -> list[str]:
        notes = list(self.narrowing.notes)
        if self.is_cut:
            notes.append(
                f"Only the latest {len(self.sessions):,} of {self.total:,} sessions were read. "
                "Choose a shorter period, a repo or an author."
            )
        return notes

    def is_copy(self, stream_id: int, event_index: int) -> bool:
        return event_index < self.copied_events.get(stream_id, 0)

    def identity(self, session_id: int, event_index: int, *content: Hashable) -> Hashable:
        """The same for an event and its copy, even where the session that linked two forks is hidden or deleted."""
        session = self.sessions[session_id]
        return session.owner_id, session.origin or session.id, event_index, content


async def covered_by(
    tx: Tx, ctx: Context, arguments: PeriodArguments, period: Period, most_sessions: int, most_events: int
) -> Covered:
    """The latest sessions of the period, as far as both bounds allow."""
    repo = arguments.repo or ctx.place.repo or ALL_REPOS
    filters = SessionFilters.parse({"repo": repo, "author": arguments.author})
    narrowing = await narrow(tx, filters, ctx.place)
    selection = narrowing.in_repo.with_events().where(_OVERLAPS_PERIOD, since=period.since, until=period.until)
    latest = await latest_active(tx, selection, most_sessions)
    total = len(latest) if len(latest) < most_sessions else await count_sessions(tx, selection)
    events_so_far = list(accumulate(session.event_count for session in latest))
    sessions = latest[: max(1, bisect.bisect_right(events_so_far, most_events))]
    by_id = {session.id: session for session in sessions}
    return Covered(period, narrowing, by_id, total, await _copied_events(tx, sessions))


async def _copied_events(tx: Tx, sessions: list[Session]) -> dict[int, int]:
    """A copy belongs to a visible ancestor even if that lies before the period, as some agents date it anew."""
    fork_ids = [session.id for session in sessions if session.copied_events]
    if not fork_ids:
        return {}
    family = await tx.rows(_WITH_ANCESTORS, forks=fork_ids)
    forks = [Fork(*member) for member in family if member["predecessor_id"] and member["copied_events"]]
    repeating = repeating_forks(forks, {member["id"] for member in family})
    return {fork.main_stream_id: fork.copied_events for fork in repeating.values()}


async def why_no_sessions(tx: Tx, covered: Covered) -> str:
    repo = covered.narrowing.repo
    place = "" if repo.key is None else f" in {repo.name}"
    for latest in await latest_active(tx, covered.narrowing.in_repo.with_events(), 1):
        return f"No session that you can see{place} was active in this period. The latest was on {latest.ended_at:%Y-%m-%d}."
    advice = "Upload some with: kapacitor import" if repo.key is None else "Try all repos."
    if "author" in covered.narrowing.applied:
        advice = "Try without an author."
    return f"You can see no such sessions{place}. {advice}"
