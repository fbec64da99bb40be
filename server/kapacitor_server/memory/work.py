"""`work_context` and `report_status`: where a piece of work stands."""

import re
from datetime import datetime
from typing import Annotated, Literal

from msgspec import Struct

from kapacitor.contract.uploads import id_key, is_id
from kapacitor_server.access.sessions import WITH_OWNER, changeable_session, lock_session, readable_session
from kapacitor_server.arguments import Arguments, Name, Text, at_most, between
from kapacitor_server.context import Context, Workplace
from kapacitor_server.db.pool import Row, Tx
from kapacitor_server.memory.code_history import Act, activities_of, as_act
from kapacitor_server.memory.recalling import Memory, RecallArguments, memories_with_ids, ranked
from kapacitor_server.problems import Gone, Invalid
from kapacitor_server.search.scope import Filter, choose_repo
from kapacitor_server.sessions.chains import chain_of
from kapacitor_server.sessions.listing import STATUS_JOIN
from kapacitor_server.sharing.upload_rules import rules_for
from kapacitor_server.text.clean import sanitise

_DID = """s.id IN (SELECT st.session_id FROM streams st JOIN activities a ON a.tenant_id = st.tenant_id AND a.stream_id = st.id
                   WHERE st.tenant_id = :tenant AND st.live AND a.kind = :did AND a.subject <> '' AND {})"""
_TRUNKS = ("main", "master")
_SHOWN = 8


class ContextArguments(Arguments):
    branch: Name = ""
    pull_request: int | Name = ""
    commit: Name = ""
    session_id: Name = ""
    repo: Name = ""
    limit: Annotated[int, between(1, 50)] = 5


class StatusArguments(Arguments):
    state: Literal["working", "blocked", "needs_review", "done"]
    note: Annotated[Text, at_most(500)] = ""
    session_id: Name = ""


class Status(Struct):
    """The agent's own claim."""

    state: str
    note: str


class LinkedSession(Struct):
    session_id: str
    title: str
    owner: str
    branch: str | None
    ended_at: datetime
    claimed_status: Status | None
    commits: list[Act]
    pull_requests: list[str]
    tests: list[Act]
    unfinished: list[str]


class WorkContext(Struct):
    about: str
    sessions: list[LinkedSession]
    total_sessions: int
    plan: str | None
    handoff: Memory | None


async def _link(tx: Tx, ctx: Context, arguments: ContextArguments, sessions: Filter) -> str:
    """Narrows to the linked sessions, and says to what they are linked."""
    if sum(map(bool, (arguments.branch, arguments.pull_request, arguments.commit, arguments.session_id))) > 1:
        raise Invalid("Give only one of branch, pull_request, commit and session_id.")
    if arguments.session_id:
        session = await readable_session(tx, arguments.session_id)
        sessions.add("s.id = ANY(:ids)", ids=[row["id"] for row in await chain_of(tx, session)])
        return f"session {session['public_id']}"
    choose_repo(arguments.repo, ctx.place).narrow(sessions)
    if arguments.commit:
        if not re.fullmatch(r"[0-9a-f]{7,64}", sha := arguments.commit.lower()):
            raise Invalid("commit must be at least 7 hex digits of its hash.")
        sessions.add(
            _DID.format("(starts_with(:sha, a.subject) OR starts_with(a.subject, :sha))"), did="commit", sha=sha
        )
        return f"commit {sha}"
    if arguments.pull_request:
        if not (number := re.search(r"(?:^#?|/pull/|/merge_requests/)(\d+)", str(arguments.pull_request))):
            raise Invalid("pull_request must be its number or its URL.")
        opened = _DID.format("a.subject = :number")
        branches = await tx.column(
            f"SELECT s.branch FROM sessions s WHERE {sessions.sql} AND {opened}",
            **sessions.values,
            did="pull_request",
            number=number[1],
        )
        topics = [branch for branch in branches if branch and branch not in _TRUNKS]
        sessions.add(f"({opened} OR s.branch = ANY(:branches))", did="pull_request", number=number[1], branches=topics)
        return f"pull request {number[1]}"
    if not (branch := arguments.branch or ctx.place.branch):
        raise Invalid("There is no current branch. Give a branch, pull_request, commit or session_id.")
    sessions.add("s.branch = :branch", branch=branch)
    return f"branch {branch}"


async def work_context(ctx: Context, arguments: ContextArguments) -> WorkContext:
    sessions = Filter()
    async with ctx.read() as tx:
        about = await _link(tx, ctx, arguments, sessions)
        rows = await tx.rows(
            f"""SELECT s.*, o.username, t.plan, t.summary, claim.state, claim.note, count(*) OVER () AS total
                FROM {WITH_OWNER} JOIN session_texts t ON t.tenant_id = s.tenant_id AND t.session_id = s.id {STATUS_JOIN}
                WHERE {sessions.sql} ORDER BY s.ended_at DESC, s.id DESC LIMIT :limit""",
            **sessions.values,
            limit=arguments.limit,
        )
        activities = await activities_of(tx, [row["id"] for row in rows])
        handoff = None
        if rows:
            handoff = await _last_handoff(tx, Workplace(rows[0]["repo"], rows[0]["branch"]))
        elif about.startswith("branch "):
            handoff = await _last_handoff(
                tx, Workplace(arguments.repo or ctx.place.repo, about.removeprefix("branch "))
            )
    return WorkContext(
        about,
        [_linked(row, activities[row["id"]]) for row in rows],
        rows[0]["total"] if rows else 0,
        next((row["plan"] for row in rows if row["plan"]), None),
        handoff,
    )


async def _last_handoff(tx: Tx, place: Workplace) -> Memory | None:
    if not place.repo:
        return None
    handoffs = await ranked(tx, RecallArguments.parse({"kind": "handoff"}), place)
    latest = await memories_with_ids(tx, [found[0] for found in handoffs[:1]])
    return next((handoff for handoff in latest if handoff.branch == place.branch), None)


def _linked(session: Row, activities: list[Row]) -> LinkedSession:
    of_kind = {kind: [row for row in activities if row["kind"] == kind] for kind in ("commit", "test", "pull_request")}
    last_commit = max((place for place, row in enumerate(activities) if row["kind"] == "commit"), default=-1)
    uncommitted = list(dict.fromkeys(row["subject"] for row in activities[last_commit + 1 :] if row["kind"] == "edit"))
    unanswered = re.search(r"\*\*Left unanswered:\*\* (.*)", session["summary"])
    signs = [
        session["state"] not in (None, "done") and f"The agent says {session['state']}: {session['note']}",
        of_kind["test"]
        and of_kind["test"][-1]["failed"]
        and f"The last test run failed: {of_kind['test'][-1]['subject']}",
        uncommitted and f"Edited, with no commit seen afterwards: {', '.join(uncommitted[:_SHOWN])}",
        unanswered and f"Left unanswered: {unanswered[1]}",
    ]
    return LinkedSession(
        session["public_id"],
        session["title"],
        session["username"],
        session["branch"],
        session["ended_at"],
        claimed_status=Status(session["state"], session["note"]) if session["state"] else None,
        commits=[as_act(row) for row in of_kind["commit"][-_SHOWN:]],
        pull_requests=list(dict.fromkeys(row["detail"] for row in of_kind["pull_request"])),
        tests=[as_act(row) for row in {row["subject"]: row for row in of_kind["test"][-_SHOWN:]}.values()],
        unfinished=[sign for sign in signs if isinstance(sign, str)],
    )


async def report_status(ctx: Context, arguments: StatusArguments) -> Status:
    """The calling session may report before its first upload."""
    status, key = Status(arguments.state, sanitise(arguments.note)), id_key(ctx.place.session_id or "")
    async with ctx.write() as tx:
        if arguments.session_id and id_key(arguments.session_id) != key:
            key = (await changeable_session(tx, ctx.caller, arguments.session_id))["agent_key"]
        elif not is_id(key):
            raise Invalid("The calling session is not known here. Give session_id.")
        await lock_session(tx, tx.member_id, key)
        if "deleted" in await rules_for(tx, key):
            raise Gone("This session was deleted, so it has no status.")
        await tx.run(
            """INSERT INTO session_status VALUES (:tenant, :member, :key, :state, :note)
               ON CONFLICT (tenant_id, owner_id, agent_key) DO UPDATE SET state = :state, note = :note""",
            key=key,
            state=status.state,
            note=status.note,
        )
    return status
