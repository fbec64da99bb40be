"""`POST /api/context`: where some commits stand, with their sessions found by the lines that they changed."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated

import msgspec
from pydantic import Field

from kapacitor_server.arguments import Name, between
from kapacitor_server.code import work_context as work
from kapacitor_server.code.attribution import Attribution, attribute, remember_links
from kapacitor_server.code.changes import ChangeArguments
from kapacitor_server.code.reasons import Reasons, reasons_for
from kapacitor_server.context import Context, Workplace
from kapacitor_server.db.pool import Tx
from kapacitor_server.memory.model import Memory
from kapacitor_server.sessions.activities import activities_of, of_kind
from kapacitor_server.sessions.filters import on_branch
from kapacitor_server.sessions.model import Session
from kapacitor_server.sessions.repos import find_repo
from kapacitor_server.sessions.selection import Selection, count_sessions, latest_active

_MOST_WITHOUT_LINES = 1000
_SHOWN = 8


class ChangeContextArguments(ChangeArguments):
    about: Name = Field("these changes", description="What to call them in the answer.")
    commit: str = Field("", pattern=r"^(?:[0-9a-f]{7,64})?$", description="Add the session that made this commit.")
    pull_request: Annotated[int, between(0, 10**9)] = Field(0, description="Add the sessions that opened it.")
    branch: Name = Field("", description="List the sessions that ran on this branch instead, latest first.")
    is_merged: bool = False
    limit: Annotated[int, between(1, 50)] = 5
    budget: Annotated[int, between(200, 10**7)] | None = Field(None, description="Most tokens to return.")


class ExplainedSession(work.LinkedSession):
    match: Reasons


class ChangeContext(msgspec.Struct):
    """A `WorkContext` whose sessions say why they are in it."""

    about: str
    sessions: list[ExplainedSession]
    total_sessions: int
    plan: str | None
    handoff: Memory | None
    is_merged: bool
    index_pending: bool


_Findings = dict[int, list[str]]
"""What links each session to the changes, apart from their lines."""


async def change_context(ctx: Context, arguments: ChangeContextArguments) -> ChangeContext:
    async with ctx.read() as tx:
        attribution = await attribute(tx, ctx, arguments)
        in_repo = (await find_repo(tx, arguments.repo, ctx.place)).narrow(Selection())
        if arguments.only_org_visible:
            in_repo = in_repo.seen_by_everyone()
        if arguments.branch:
            selection = on_branch(in_repo, arguments.branch)
            sessions = await latest_active(tx, selection, arguments.limit)
            total = await count_sessions(tx, selection)
            findings = {session.id: [f"it ran on {session.branch}"] for session in sessions}
        else:
            others, findings = await _named_in_transcripts(tx, in_repo, arguments)
            found = list({session.id: session for session in [*attribution.sessions, *others]}.values())
            sessions, total = found[: arguments.limit], len(found)
        linked, plan = await work.describe(tx, sessions, await _progress(tx, sessions, arguments, attribution))
        handoff = await work.handoff_for(tx, sessions, Workplace(arguments.repo or ctx.place.repo, arguments.branch))
    await remember_links(ctx, arguments, attribution)
    explained = [
        ExplainedSession(**msgspec.structs.asdict(each), match=_reasons(session, attribution, findings))
        for session, each in zip(sessions, linked, strict=True)
    ]
    return ChangeContext(
        arguments.about, explained, total, plan, handoff, arguments.is_merged, attribution.index_pending
    )


async def _named_in_transcripts(
    tx: Tx, in_repo: Selection, arguments: ChangeContextArguments
) -> tuple[list[Session], _Findings]:
    """The sessions that printed the commit's hash or the pull request's number, and those on the same branch."""
    found: list[tuple[Session, str]] = []
    if arguments.commit:
        makers = await latest_active(tx, work.that_made_commit(in_repo, arguments.commit), _MOST_WITHOUT_LINES)
        found += [(session, "it made the commit") for session in makers]
    if arguments.pull_request:
        number = str(arguments.pull_request)
        openers = await latest_active(tx, work.that_opened(in_repo, number), _MOST_WITHOUT_LINES)
        found += [(session, "it opened the pull request") for session in openers]
        around = await latest_active(tx, await work.around_pull_request(tx, in_repo, number), _MOST_WITHOUT_LINES)
        found += [(session, f"it ran on {session.branch}") for session in around if session not in openers]
    findings: _Findings = defaultdict(list)
    for session, finding in found:
        findings[session.id].append(finding)
    return [session for session, _ in found], findings


async def _progress(
    tx: Tx, sessions: Sequence[Session], arguments: ChangeContextArguments, attribution: Attribution
) -> dict[int, work.Progress]:
    went_on = await _went_on_afterwards(tx, sessions, arguments) if arguments.branch else set()
    pairs = list(zip(attribution.changes, attribution.matches, strict=True))
    return {
        session.id: work.Progress(
            committed_at=max(
                (each.committed_at for each, match in pairs if session.id in match.sessions), default=None
            ),
            is_merged=arguments.is_merged and session.id not in went_on,
        )
        for session in sessions
    }


async def _went_on_afterwards(tx: Tx, sessions: Sequence[Session], arguments: ChangeContextArguments) -> set[int]:
    """A branch may be worked on after its last commit, and a merge does not finish that work."""
    last_commit = max((change.committed_at for change in arguments.changes), default=None)
    if not (last_commit and arguments.is_merged):
        return set()
    activities = await activities_of(tx, [session.id for session in sessions])
    return {
        session.id
        for session in sessions
        if session.started_at > last_commit
        or any(work.is_after(edit, last_commit) for edit in of_kind(activities[session.id], "edit"))
    }


def _reasons(session: Session, attribution: Attribution, findings: _Findings) -> Reasons:
    reasons = reasons_for(session, attribution)
    why = list(dict.fromkeys([*reasons.why, *findings.get(session.id, ())]))
    return msgspec.structs.replace(reasons, why=why, files=reasons.files[:_SHOWN], commits=reasons.commits[:_SHOWN])
