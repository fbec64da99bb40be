"""Recent sessions, with the values that they can be filtered by and a chart of when they ran."""

from datetime import UTC, datetime, tzinfo

from msgspec import Struct

from kapacitor_server.access.sessions import VISIBLE
from kapacitor_server.context import Context
from kapacitor_server.sessions.chart import Chart, chart_of
from kapacitor_server.sessions.filters import SessionFilters, narrow
from kapacitor_server.sessions.model import WITH_OWNER, Session
from kapacitor_server.sessions.selection import latest_active
from kapacitor_server.sessions.status import Status, statuses_of
from kapacitor_server.sessions.texts import SessionTexts, texts_by_session

PAGE_SIZE = 25

_FACETS = f"""
    SELECT coalesce(array_agg(DISTINCT lower(s.repo)) FILTER (WHERE s.repo IS NOT NULL), ARRAY[]::text[]) AS repos,
           coalesce(array_agg(DISTINCT o.username), ARRAY[]::text[]) AS authors,
           coalesce(array_agg(DISTINCT s.provider), ARRAY[]::text[]) AS providers
    FROM {WITH_OWNER} WHERE {VISIBLE}"""


class Listed(Struct):
    session_id: str
    title: str
    owner: str
    repo: str | None
    branch: str | None
    provider: str
    ended_at: datetime
    event_count: int
    visibility: str
    gist: str
    state: str | None
    note: str | None


class Listing(Struct):
    sessions: list[Listed]
    total: int
    chart: Chart


class Facets(Struct):
    repos: list[str]
    authors: list[str]
    providers: list[str]


async def list_sessions(ctx: Context, filters: SessionFilters, offset: int = 0, zone: tzinfo = UTC) -> Listing:
    async with ctx.read() as tx:
        narrowing = await narrow(tx, filters, ctx.place)
        selection = narrowing.in_repo.with_events()
        page = await latest_active(tx, selection, PAGE_SIZE, offset)
        texts = await texts_by_session(tx, [session.id for session in page])
        statuses = await statuses_of(tx, page)
        chart = await chart_of(tx, selection, *filters.time_range, zone)
    listed = [_listed(session, texts[session.id], statuses.get(session.id)) for session in page]
    return Listing(listed, sum(bar.sessions for bar in chart.bars), chart)


def _listed(session: Session, texts: SessionTexts, status: Status | None) -> Listed:
    return Listed(
        session_id=session.public_id,
        title=session.title,
        owner=session.owner,
        repo=session.repo,
        branch=session.branch,
        provider=session.provider,
        ended_at=session.ended_at,
        event_count=session.event_count,
        visibility=session.shown_visibility,
        gist=texts.gist,
        state=status.state if status else None,
        note=status.note if status else None,
    )


async def facets(ctx: Context) -> Facets:
    async with ctx.read() as tx:
        return await tx.only(Facets, _FACETS)
