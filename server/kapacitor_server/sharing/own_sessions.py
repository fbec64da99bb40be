"""Choosing among the caller's own sessions, to change many at once."""

from datetime import datetime
from typing import Literal, LiteralString

from msgspec import Struct
from pydantic import Field, ValidationInfo, field_validator

from kapacitor.contract.repos import DEFAULT_HOST, Repo
from kapacitor.contract.times import parse_time
from kapacitor.contract.uploads import id_key
from kapacitor_server.arguments import Arguments, Name
from kapacitor_server.context import Context, Workplace
from kapacitor_server.db.pool import Tx
from kapacitor_server.sessions.model import Visibility
from kapacitor_server.sessions.repos import ALL_REPOS, find_repo
from kapacitor_server.sessions.selection import Selection, count_sessions

MAX_SESSIONS = 5000
"""How many one request may name. That many of the longest ids still fit a request's body."""

_IS_OWN = "s.owner_id = :member"
_ACTIVE_SINCE = "s.ended_at >= :since"
_STARTED_BY = "s.started_at <= :until"
_IN_STATE = "CASE WHEN s.hidden THEN 'hidden' ELSE s.visibility END = :state"
_HAS_KEY = "(s.public_key = ANY(:keys) OR s.agent_key = ANY(:keys))"
_COLUMNS = """
    s.id, s.public_id, s.agent_key, s.title, s.repo, s.repo_host, s.ended_at, s.visibility, s.visibility_chosen,
    s.kept_private, s.hidden, s.used_recall, s.predecessor_id, s.copied_events"""
_OWN_REPOS = """
    SELECT DISTINCT coalesce(repo_host, '') AS host, lower(repo) AS slug FROM sessions
    WHERE tenant_id = :tenant AND owner_id = :member AND repo IS NOT NULL ORDER BY slug, host"""
# The rows are locked in the order of their ids, as other changes to many sessions do.
_LOCKED_WITH_PUBLIC_IDS = f"""
    SELECT {_COLUMNS} FROM sessions s WHERE s.tenant_id = :tenant AND {_IS_OWN} AND s.public_key = ANY(:keys)
    ORDER BY s.id FOR NO KEY UPDATE"""


class OwnFilters(Arguments):
    repo: Name = Field("", description='"owner/name" or a repo hash. Default: every repo.')
    since: Name = Field("", description="A date, or an age such as 2w.")
    until: Name = ""
    state: Literal["private", "shared", "org", "hidden"] | None = None
    session_ids: list[Name] | None = Field(None, max_length=MAX_SESSIONS, description="Only these whole ids.")

    @field_validator("since", "until")
    @classmethod
    def _is_time(cls, text: str, info: ValidationInfo) -> str:
        if text:
            parse_time(text, end_of_day=info.field_name == "until")
        return text


class OwnSession(Struct, frozen=True):
    id: int
    public_id: str
    agent_key: str
    title: str
    repo: str | None
    repo_host: str | None
    ended_at: datetime
    visibility: Visibility
    visibility_chosen: bool
    kept_private: bool
    hidden: bool
    used_recall: bool
    predecessor_id: int | None
    copied_events: int


class Listed(Struct):
    session_id: str
    title: str
    repo: str | None
    """With its host, unless that is github.com."""
    ended_at: datetime
    state: str


class OwnListing(Struct):
    sessions: list[Listed]
    total: int


def listed(session: OwnSession) -> Listed:
    is_elsewhere = session.repo and session.repo_host not in (None, DEFAULT_HOST)
    repo = f"{session.repo_host}/{session.repo}" if is_elsewhere else session.repo
    state = "hidden" if session.hidden else session.visibility
    return Listed(session.public_id, session.title, repo, session.ended_at, state)


async def _selection(tx: Tx, filters: OwnFilters) -> Selection:
    repo = await find_repo(tx, filters.repo or ALL_REPOS, Workplace())
    selection = repo.narrow(Selection().where(_IS_OWN))
    if filters.since:
        selection = selection.where(_ACTIVE_SINCE, since=parse_time(filters.since))
    if filters.until:
        selection = selection.where(_STARTED_BY, until=parse_time(filters.until, end_of_day=True))
    if filters.state:
        selection = selection.where(_IN_STATE, state=filters.state)
    if filters.session_ids is not None:
        selection = selection.where(_HAS_KEY, keys=list(map(id_key, filters.session_ids)))
    return selection


def _newest_sql(selection: Selection) -> LiteralString:
    return f"""
        SELECT {_COLUMNS} FROM sessions s WHERE {selection.sql}
        ORDER BY s.ended_at DESC, s.id DESC LIMIT :limit OFFSET :offset"""


async def matching_sessions(tx: Tx, filters: OwnFilters, limit: int | None = None, offset: int = 0) -> list[OwnSession]:
    """Newest first."""
    selection = await _selection(tx, filters)
    return await tx.all(OwnSession, _newest_sql(selection), **selection.values, limit=limit, offset=offset)


async def locked_sessions(tx: Tx, public_ids: list[str]) -> list[OwnSession]:
    """An id that names none of the caller's sessions is passed over."""
    return await tx.all(OwnSession, _LOCKED_WITH_PUBLIC_IDS, keys=list(map(id_key, public_ids)))


async def list_own_sessions(ctx: Context, filters: OwnFilters, limit: int, offset: int) -> OwnListing:
    async with ctx.read() as tx:
        sessions = await matching_sessions(tx, filters, limit, offset)
        total = await count_sessions(tx, await _selection(tx, filters))
    return OwnListing([listed(session) for session in sessions], total)


async def own_repos(tx: Tx) -> list[Repo]:
    """In lower case. A host that is not known is empty."""
    return await tx.all(Repo, _OWN_REPOS)


async def list_own_repos(ctx: Context) -> list[Repo]:
    async with ctx.read() as tx:
        return await own_repos(tx)
