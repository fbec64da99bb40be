"""`work_digest`: what was done, decided, merged and left blocked in a period."""

from collections import defaultdict
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Annotated

from pydantic import Field

from kapacitor_server.arguments import between
from kapacitor_server.context import Context
from kapacitor_server.insights import digest_merges, digest_notes, digest_work
from kapacitor_server.insights.digest_merges import Merge
from kapacitor_server.insights.digest_model import Day, Digest, Entry, Totals
from kapacitor_server.insights.digest_work import Work
from kapacitor_server.insights.periods import LATEST, Covered, PeriodArguments, covered_by, period_of, why_no_sessions

MOST_SESSIONS = 1000
MOST_EVENTS = 300_000


class DigestArguments(PeriodArguments):
    limit: Annotated[int, between(1, 200)] = Field(8, description="For each section.")


async def work_digest(ctx: Context, arguments: DigestArguments, zone: tzinfo = UTC) -> Digest:
    """`zone` is the one in which days are counted."""
    period = period_of(arguments, usual_length=timedelta(weeks=1))
    async with ctx.read() as tx:
        covered = await covered_by(tx, ctx, arguments, period, MOST_SESSIONS, MOST_EVENTS)
        all_work = await digest_work.work_in(tx, covered)
        quoted = await digest_work.quoted_decisions(tx, ctx, all_work)
        merges, has_more_merges = await digest_merges.merges_in(tx, covered)
        states = await digest_notes.standing_states(tx, ctx, covered)
        memories = await digest_notes.memories_of(tx, covered)
        notes = covered.notes if all_work else [*covered.notes, await why_no_sessions(tx, covered)]

    pieces = digest_work.by_branch(all_work)
    worked = [digest_work.done_entry(ctx, piece) for piece in pieces]
    changes = [entry for entry in worked if entry.kind == "changes"]
    discussions = [entry for entry in worked if entry.kind == "discussion"]
    done = [*changes, *digest_notes.handed_over(ctx, memories), *discussions]
    decided = [*digest_notes.decisions(ctx, memories), *quoted]
    merged = [_merged(ctx, covered, merge) for merge in sorted(merges, key=lambda merge: merge.at, reverse=True)]
    blocked = [*states, *digest_notes.left_open(ctx, memories), *_failing(ctx, pieces, states)]

    has_more_notes = digest_notes.MOST_NOTES in (len(states), len(memories))
    if has_more_merges or has_more_notes:
        notes.append(
            "Only the latest merges, memories and reported states were read. Choose a shorter period or a repo."
        )
    totals = Totals(
        sessions=len(all_work),
        people=len({work.session.owner_id for work in all_work}),
        commits=sum(entry.commit_count for entry in worked),
        pull_requests=len({address for entry in worked for address in entry.pull_requests}),
        done=len(done),
        decided=len(decided),
        merged=len(merged),
        blocked=len(blocked),
    )
    return Digest(
        repo=covered.narrowing.repo.name,
        since=period.since,
        until=max(period.since, datetime.now(UTC)) if period.until == LATEST else period.until,
        totals=totals,
        done=done[: arguments.limit],
        decided=decided[: arguments.limit],
        merged=merged[: arguments.limit],
        blocked=blocked[: arguments.limit],
        days=_days(pieces, zone),
        truncated=covered.is_cut or has_more_merges or has_more_notes,
        notes=notes,
    )


def _merged(ctx: Context, covered: Covered, merge: Merge) -> Entry:
    session = covered.sessions[merge.session_id]
    return digest_work.entry_at(ctx, session, merge.kind, merge.text, merge.at, merge.event_index, merge.agent_id)


def _failing(ctx: Context, pieces: list[list[Work]], states: list[Entry]) -> list[Entry]:
    """A session that has reported its state is not listed a second time."""
    reported = {state.turn.session_id for state in states if state.turn}
    unreported = [piece for piece in pieces if piece[-1].session.public_id not in reported]
    return [entry for piece in unreported if (entry := digest_work.failing_entry(ctx, piece))]


def _days(pieces: list[list[Work]], zone: tzinfo) -> dict[date, Day]:
    days: dict[date, Day] = defaultdict(Day)
    for piece in pieces:
        for work in piece:
            days[work.span.last_at.astimezone(zone).date()].sessions += 1
        for _, committed_at in digest_work.commits_of(piece):
            days[committed_at.astimezone(zone).date()].commits += 1
    return dict(sorted(days.items()))
