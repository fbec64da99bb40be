"""`recurring_errors`: failed tool calls, grouped by cause across sessions."""

from collections import Counter, defaultdict
from datetime import UTC, date, datetime, tzinfo
from typing import Annotated, NamedTuple

from msgspec import Struct

from kapacitor_server.arguments import between
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.insights.calls import RESULT_OF_CALL, command_in, is_shell
from kapacitor_server.insights.failure_causes import Cause, FailedCall, causes_of
from kapacitor_server.insights.failure_fixes import Failure, Remedy, remedies_for
from kapacitor_server.insights.periods import (
    EARLIEST,
    LATEST,
    Covered,
    PeriodArguments,
    Turn,
    covered_by,
    period_of,
    turn_in,
    why_no_sessions,
)
from kapacitor_server.sessions.activities import WITH_STREAMS
from kapacitor_server.text.clean import one_line
from kapacitor_server.transcripts.outcomes import NEVER_RAN

MOST_SESSIONS = 3000
MOST_EVENTS = 1_000_000
MOST_FAILURES = 2000
_TRIES_FOR_A_FIX = 5
_SESSIONS_LISTED = 3

# A test run that was piped into `tail` has a failed activity, though its call did not fail.
_FAILED_CALLS = f"""
    WITH latest AS MATERIALIZED (
        SELECT DISTINCT st.session_id, st.agent_id, a.stream_id, a.event_index, coalesce(a.at, s.ended_at) AS at
        FROM {WITH_STREAMS} JOIN sessions s ON s.tenant_id = st.tenant_id AND s.id = st.session_id
        WHERE st.tenant_id = :tenant AND st.session_id = ANY(:sessions) AND st.live AND a.failed
        AND coalesce(a.at, s.ended_at) BETWEEN :since AND :until AND NOT a.detail ^@ ANY(:never_ran::text[])
        ORDER BY at DESC, a.stream_id, a.event_index DESC LIMIT :limit)
    SELECT l.*, coalesce(c.tool, '') AS tool, left(c.text, 2000) AS call_text, c.files, r.index AS result_index, r.output
    FROM latest l JOIN events c ON c.tenant_id = :tenant AND c.stream_id = l.stream_id AND c.index = l.event_index
    CROSS JOIN LATERAL ({RESULT_OF_CALL}) r ORDER BY l.at DESC, l.stream_id, l.event_index DESC"""


class RecurringArguments(PeriodArguments):
    limit: Annotated[int, between(1, 50)] = 20


class Fix(Struct, omit_defaults=True):
    turn: Turn
    """The first thing that was done about the failure."""
    evidence: str
    failed_event_index: int
    passed_event_index: int
    files: list[str] = []
    explanation: str = ""
    """The agent's words."""


class RecurringFailure(Struct):
    cause: str
    example: str
    """The line as it was printed: where it was fixed, or else the last time."""
    tool: str
    command: str
    count: int
    session_count: int
    last_at: datetime
    latest: list[Turn]
    """The last time in each of the latest sessions."""
    fix: Fix | None
    days: dict[date, int]


class RecurringFailures(Struct):
    repo: str
    since: datetime | None
    until: datetime | None
    sessions_read: int
    failed_calls: int
    """Those with a cause, whether or not it recurs."""
    total_groups: int
    groups: list[RecurringFailure]
    truncated: bool
    notes: list[str]


class _Call(Struct):
    session_id: int
    agent_id: str
    stream_id: int
    event_index: int
    at: datetime
    tool: str
    call_text: str
    files: list[str]
    result_index: int
    output: str

    @property
    def command(self) -> str:
        return command_in(self.call_text) if is_shell(self.tool) else ""


class _Occurrence(NamedTuple):
    call: _Call
    cause: Cause


class _Fixed(NamedTuple):
    occurrence: _Occurrence
    remedy: Remedy


_Group = list[_Occurrence]
"""Latest first."""


async def recurring_errors(ctx: Context, arguments: RecurringArguments, zone: tzinfo = UTC) -> RecurringFailures:
    """`zone` is the one in which days are counted."""
    period = period_of(arguments)
    async with ctx.read() as tx:
        covered = await covered_by(tx, ctx, arguments, period, MOST_SESSIONS, MOST_EVENTS)
        calls = await tx.all(
            _Call,
            _FAILED_CALLS,
            sessions=list(covered.sessions),
            never_ran=NEVER_RAN,
            limit=MOST_FAILURES + 1,
            **period._asdict(),
        )
        notes = covered.notes if covered.sessions else [*covered.notes, await why_no_sessions(tx, covered)]

    # Grouping may wait for a worker that is busy with an import, so it holds no connection.
    groups = await _grouped(ctx, _each_once(covered, calls[:MOST_FAILURES]))
    recurring = [group for group in groups if _session_count(group) > 1]
    shown = recurring[: arguments.limit]
    async with ctx.read() as tx:
        fixes = await _fixes_for(tx, shown)

    has_more_calls = len(calls) > MOST_FAILURES
    if has_more_calls:
        notes.append(f"Only the latest {MOST_FAILURES:,} failed calls were read. Choose a shorter period or a repo.")
    if covered.sessions and not recurring:
        wider = "a longer period" if covered.narrowing.repo.key is None else "a longer period, or all repos"
        notes.append(f"No failure had the same cause in two sessions. Try {wider}.")
    return RecurringFailures(
        repo=covered.narrowing.repo.name,
        since=None if period.since == EARLIEST else period.since,
        until=None if period.until == LATEST else period.until,
        sessions_read=len(covered.sessions),
        failed_calls=sum(map(len, groups)),
        total_groups=len(recurring),
        groups=[_described(ctx, covered, group, fixes.get(place), zone) for place, group in enumerate(shown)],
        truncated=covered.is_cut or has_more_calls,
        notes=notes,
    )


def _each_once(covered: Covered, calls: list[_Call]) -> list[_Call]:
    own = [call for call in calls if not covered.is_copy(call.stream_id, call.result_index)]
    distinct = {covered.identity(call.session_id, call.event_index, call.at, call.output): call for call in own}
    return list(distinct.values())


async def _grouped(ctx: Context, calls: list[_Call]) -> list[_Group]:
    """Those in most sessions first."""
    failed = [FailedCall(call.tool, call.command, call.output) for call in calls]
    causes = await ctx.services.workers.run(sum(len(call.output) for call in calls), causes_of, failed)
    groups: dict[str, _Group] = defaultdict(list)
    for call, cause in zip(calls, causes, strict=True):
        if cause:
            groups[cause.shared.lower()].append(_Occurrence(call, cause))
    return sorted(groups.values(), key=lambda group: (-_session_count(group), -len(group)))


def _session_count(group: _Group) -> int:
    return len({each.call.session_id for each in group})


def _last_in_each_session(group: _Group) -> _Group:
    last: dict[int, _Occurrence] = {}
    for each in group:
        last.setdefault(each.call.session_id, each)
    return list(last.values())


async def _fixes_for(tx: Tx, groups: list[_Group]) -> dict[int, _Fixed]:
    """By the group's place in the list, its clearest fix."""
    tries = [(place, each) for place, group in enumerate(groups) for each in _worth_trying(group)]
    remedies = await remedies_for(tx, [_as_failure(each, groups[place]) for place, each in tries])
    found: dict[int, list[_Fixed]] = defaultdict(list)
    for (place, occurrence), remedy in zip(tries, remedies, strict=True):
        if remedy:
            found[place].append(_Fixed(occurrence, remedy))
    return {place: min(fixes, key=_doubt) for place, fixes in found.items()}


def _worth_trying(group: _Group) -> _Group:
    last_times = _last_in_each_session(group)[:_TRIES_FOR_A_FIX]
    earlier_times = [each for each in group if not any(each is last for last in last_times)]
    return [*last_times, *earlier_times][:_TRIES_FOR_A_FIX]


def _as_failure(occurrence: _Occurrence, group: _Group) -> Failure:
    call, cause = occurrence
    in_stream = [each.call.event_index for each in group if each.call.stream_id == call.stream_id]
    next_time = min((index for index in in_stream if index > call.result_index), default=None)
    return Failure(call.stream_id, call.result_index, call.tool, call.call_text, call.files, cause.line, next_time)


def _doubt(fixed: _Fixed) -> int:
    """The less that happened before the call passed, the surer it is what fixed it. An explanation helps too."""
    events_between = fixed.remedy.passed_index - fixed.occurrence.call.result_index
    return events_between if fixed.remedy.explanation else events_between + 10


def _described(ctx: Context, covered: Covered, group: _Group, fixed: _Fixed | None, zone: tzinfo) -> RecurringFailure:
    def turn(call: _Call, event_index: int) -> Turn:
        return turn_in(ctx, covered.sessions[call.session_id].public_id, event_index, call.agent_id)

    call, cause = fixed.occurrence if fixed else group[0]
    fix = None
    if fixed:
        remedy = fixed.remedy
        fix = Fix(
            turn=turn(call, remedy.event_index),
            evidence=remedy.evidence,
            failed_event_index=call.event_index,
            passed_event_index=remedy.passed_index,
            files=remedy.files,
            explanation=remedy.explanation,
        )
    return RecurringFailure(
        cause=cause.shared,
        example=one_line(cause.line, 200),
        tool=call.tool,
        command=one_line(call.command, 120),
        count=len(group),
        session_count=_session_count(group),
        last_at=group[0].call.at,
        latest=[turn(each.call, each.call.event_index) for each in _last_in_each_session(group)[:_SESSIONS_LISTED]],
        fix=fix,
        days=dict(Counter(each.call.at.astimezone(zone).date() for each in reversed(group))),
    )
