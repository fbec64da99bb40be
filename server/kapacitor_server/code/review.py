"""`POST /api/review`: who wrote each line of some changes, and the story of each of those sessions."""

from collections.abc import Collection

from msgspec import Struct

from kapacitor_server.code.attribution import Attribution, attribute, remember_links
from kapacitor_server.code.changes import ChangeArguments
from kapacitor_server.code.line_origins import Origins, origins_of
from kapacitor_server.code.review_stories import ProposedPlan, Story, story_of
from kapacitor_server.code.stored_edits import file_name
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.sessions.activities import activities_of
from kapacitor_server.sessions.model import Session
from kapacitor_server.sessions.texts import texts_by_session

_PROPOSED_PLANS = """
    SELECT stream_id, index AS event_index, left(text, 1000) AS text FROM events
    WHERE tenant_id = :tenant AND stream_id = ANY(:streams) AND kind = 'tool_call' AND tool = 'ExitPlanMode'
    ORDER BY stream_id, index"""


class Review(Struct):
    origins: Origins
    stories: dict[str, Story]
    """By session id."""
    dashboard_url: str


async def review(ctx: Context, arguments: ChangeArguments) -> Review:
    async with ctx.read() as tx:
        attribution = await attribute(tx, ctx, arguments)
        origins = await origins_of(tx, attribution)
        stories = await _stories(tx, attribution)
    await remember_links(ctx, arguments, attribution)
    return Review(origins, stories, ctx.services.settings.public_url)


async def _stories(tx: Tx, attribution: Attribution) -> dict[str, Story]:
    ids = [session.id for session in attribution.sessions]
    texts = await texts_by_session(tx, ids)
    activities = await activities_of(tx, ids)
    plans = await tx.all(ProposedPlan, _PROPOSED_PLANS, streams=[each.main_stream_id for each in attribution.sessions])
    file_names = {file_name(path) for change in attribution.changes for file in change.files for path in file.paths}
    stories = {}
    for session in attribution.sessions:
        copied = _told_by_its_parent(session, ids)
        its_activities = [each for each in activities[session.id] if each.agent_id or each.event_index >= copied]
        its_plans = [plan for plan in plans if plan.stream_id == session.main_stream_id and plan.event_index >= copied]
        stories[session.public_id] = story_of(texts[session.id], its_activities, its_plans, file_names)
    return stories


def _told_by_its_parent(session: Session, reviewed: Collection[int]) -> int:
    """How many of a fork's first events are in the review already."""
    return session.copied_events if session.predecessor_id in reviewed else 0
