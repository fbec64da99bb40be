"""`code_history`: the sessions that edited a file or a symbol, and what happened around those edits."""

import re
from datetime import datetime
from typing import Annotated, LiteralString

from msgspec import Struct
from pydantic import Field

from kapacitor_server.arguments import Arguments, Name, between
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.problems import Invalid
from kapacitor_server.sessions.activities import (
    ACTIVITY_COLUMNS,
    WITH_STREAMS,
    StoredActivity,
    activities_of,
    failed_calls,
    of_kind,
)
from kapacitor_server.sessions.model import WITH_OWNER
from kapacitor_server.sessions.repos import find_repo
from kapacitor_server.sessions.selection import Selection

_HAS_FILE_NAME = "a.file_name = :file_name"
_HOLDS_SYMBOL = """EXISTS (SELECT FROM events e WHERE e.tenant_id = a.tenant_id AND e.stream_id = a.stream_id
                           AND e.index = a.event_index AND strpos(e.text, :symbol) > 0 AND e.text ~ :pattern)"""
_IN_WORKTREE = re.compile(r"(?:.*/)?\.?worktrees/[^/]+/")


def _edits_sql(selection: Selection) -> LiteralString:
    """The selection's conditions may also refer to the edit, as `a`."""
    return f"""
        SELECT {ACTIVITY_COLUMNS}, s.public_id, s.title, o.username AS owner, s.branch, coalesce(t.root, t.cwd) AS root,
               coalesce(a.at, s.ended_at) AS time,
               CASE WHEN st.agent_id = '' AND a.event_index < s.copied_events THEN s.predecessor_id END AS copied_from
        FROM {WITH_OWNER} JOIN session_texts t ON t.tenant_id = s.tenant_id AND t.session_id = s.id, {WITH_STREAMS}
        WHERE st.tenant_id = s.tenant_id AND st.session_id = s.id AND st.live AND a.kind = 'edit' AND {selection.sql}
        ORDER BY time DESC, a.event_index DESC"""


class _Edit(StoredActivity, frozen=True):
    """An edit, with what is shown of its session."""

    public_id: str
    title: str
    owner: str
    branch: str | None
    root: str | None
    time: datetime
    copied_from: int | None
    """The parent's id, if this edit is in the history that a fork copied."""


class HistoryArguments(Arguments):
    path: Name = Field("", description="Relative to the repo's root.")
    symbol: Name = Field("", description="A name in the edited text.")
    repo: Name = ""
    limit: Annotated[int, between(1, 500)] = 10
    each: Annotated[int, between(1, 500)] = Field(3, description="Most items of a kind per session.")


class Act(Struct, omit_defaults=True):
    """Something that a session did, and the event at which to read about it."""

    event_index: int
    subject: str
    detail: str = ""
    agent_id: str = ""
    failed: bool = False


class Editing(Struct, omit_defaults=True):
    session_id: str
    title: str
    owner: str
    branch: str | None
    edited_at: datetime
    edit_count: int
    edits: list[Act]
    commits: list[Act] = []
    reverts: list[Act] = []
    failing_tests: list[Act] = []


class History(Struct):
    sessions: list[Editing]
    total_sessions: int
    repo: str


def as_act(activity: StoredActivity, failed: bool = False) -> Act:
    return Act(activity.event_index, activity.subject, activity.detail, activity.agent_id, activity.failed or failed)


async def code_history(ctx: Context, arguments: HistoryArguments) -> History:
    path = arguments.path.replace("\\", "/").removeprefix("./")
    if not path and not arguments.symbol:
        raise Invalid("Give a path, a symbol or both.")
    async with ctx.read() as tx:
        repo = await find_repo(tx, arguments.repo, ctx.place)
        edits = await _edits(tx, repo.narrow(Selection()), path, arguments.symbol)
        edits_by_session = _by_session(edits)
        activities = await activities_of(tx, list(edits_by_session)[: arguments.limit])
    shown = [_editing(edits_by_session[session_id], its, arguments.each) for session_id, its in activities.items()]
    return History(shown, len(edits_by_session), repo.name)


async def _edits(tx: Tx, selection: Selection, path: str, symbol: str) -> list[_Edit]:
    """Newest first."""
    if path:
        selection = selection.where(_HAS_FILE_NAME, file_name=path.rpartition("/")[2])
    if symbol:
        selection = selection.where(_HOLDS_SYMBOL, symbol=symbol, pattern=_whole_word_pattern(symbol))
    edits = await tx.all(_Edit, _edits_sql(selection), **selection.values)
    if not path:
        return edits
    if of_the_file := [edit for edit in edits if _is_the_file(edit, path)]:
        return of_the_file
    return [edit for edit in edits if edit.subject.endswith(f"/{path}")]  # the caller may have given only a path's end


def _whole_word_pattern(symbol: str) -> str:
    """For PostgreSQL. Its word boundaries know only ASCII, so any other symbol matches as a substring."""
    if not symbol.isascii():
        return ""
    escaped = re.sub(r"([^\w])", r"\\\1", symbol, flags=re.ASCII)
    return rf"(?<!\w){escaped}(?!\w)"


def _is_the_file(edit: _Edit, path: str) -> bool:
    """A stored path counts from the checkout's root. Where the checkout was gone, it counts from the session's folder."""
    stored = edit.subject
    if stored == path or (path.startswith("/") and path.endswith(f"/{stored}")):
        return True
    is_absolute = bool(re.match("/|[A-Za-z]:/", stored))
    absolute = stored if is_absolute else f"{edit.root}/{stored}"
    if not absolute.endswith(f"/{path}"):
        return False
    leading_folders = stored.removesuffix(path)
    session_began_in_a_subfolder = len(stored) < len(path)
    is_in_a_worktree = bool(_IN_WORKTREE.fullmatch(leading_folders))
    # A bare file name is too little to recognise a file of another checkout by.
    is_in_another_checkout = "/" in path and (is_absolute or "worktrees/" in leading_folders)
    return session_began_in_a_subfolder or is_in_a_worktree or is_in_another_checkout


def _by_session(edits: list[_Edit]) -> dict[int, list[_Edit]]:
    """What a fork copied is its parent's doing, if the caller can see the parent."""
    editors = {edit.session_id for edit in edits}
    by_session: dict[int, list[_Edit]] = {}
    for edit in edits:
        if edit.copied_from not in editors:
            by_session.setdefault(edit.session_id, []).append(edit)
    return by_session


def _editing(edits: list[_Edit], activities: list[StoredActivity], most: int) -> Editing:
    latest, first = edits[0], edits[-1]
    failed = failed_calls(activities)
    afterwards = [each for each in reversed(activities) if each.at is None or each.at >= first.time]
    return Editing(
        session_id=latest.public_id,
        title=latest.title,
        owner=latest.owner,
        branch=latest.branch,
        edited_at=latest.time,
        edit_count=len(edits),
        edits=[as_act(edit, edit.call in failed) for edit in edits[:most]],
        commits=[as_act(commit) for commit in of_kind(afterwards, "commit")][:most],
        reverts=[as_act(revert) for revert in of_kind(afterwards, "revert")][:most],
        failing_tests=[as_act(test) for test in of_kind(afterwards, "test") if test.failed][:most],
    )
