"""Turns ranked matches into the hits that a caller sees."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from kapacitor_server.access.sessions import VISIBLE
from kapacitor_server.db.pool import Tx
from kapacitor_server.search.matches import Match
from kapacitor_server.search.plan import Plan
from kapacitor_server.search.texts import read_texts
from kapacitor_server.sessions.model import WITH_OWNER
from kapacitor_server.sessions.selection import Selection, latest_started
from kapacitor_server.sessions.texts import SessionTexts, texts_by_session
from kapacitor_server.text.clean import one_line
from kapacitor_server.text.snippets import snippet

_GIST_CHARS = 140  # an agent pays for it at every hit

# LIMIT keeps each lookup on the primary key, whatever the planner believes about a table that has just been filled.
# A match in a header has no stream and no event, so those columns are null for it.
_MATCHED = f"""
    unnest(:sessions::bigint[], :streams::bigint[], :indexes::int[]) WITH ORDINALITY AS m(session_id, stream_id, index, rank)
    JOIN LATERAL (SELECT s.public_id AS session_id, s.title, o.username AS owner, s.repo, s.provider, s.started_at
                  FROM {WITH_OWNER} WHERE s.id = m.session_id AND {VISIBLE} LIMIT 1) s ON true
    LEFT JOIN LATERAL (SELECT agent_id FROM streams WHERE tenant_id = :tenant AND id = m.stream_id LIMIT 1) st ON true
    LEFT JOIN LATERAL (SELECT index, kind, at FROM events
                       WHERE tenant_id = :tenant AND stream_id = m.stream_id AND index = m.index LIMIT 1) e ON true
    ORDER BY m.rank"""
_HITS_WITHOUT_SNIPPETS = f"""
    SELECT s.*, '' AS snippet, e.index AS hit_event_index, nullif(st.agent_id, '') AS agent_id, e.kind AS speaker,
           e.at AS timestamp
    FROM {_MATCHED}"""
_TIMES = f"SELECT coalesce(e.at, s.started_at) FROM {_MATCHED}"


class Hit(Struct, omit_defaults=True):
    session_id: str
    title: str
    owner: str
    repo: str | None
    provider: str
    started_at: datetime
    snippet: str
    hit_event_index: int | None
    agent_id: str | None
    speaker: str | None = None
    timestamp: datetime | None = None
    gist: str | None = None
    model_written: bool = False
    """The gist is from a written summary, and no quote of the session."""
    """One line on what came of the session."""


def _gist(texts: SessionTexts) -> str:
    return one_line(texts.gist, _GIST_CHARS)


def _as_arrays(matches: Sequence[Match]) -> dict[str, list[int]]:
    return {
        "sessions": [match.session_id for match in matches],
        "streams": [match.location.stream_id for match in matches],
        "indexes": [match.location.event_index for match in matches],
    }


async def hits_for(tx: Tx, plan: Plan, matches: Sequence[Match], term_weights: Mapping[str, float]) -> list[Hit]:
    if not matches:
        return []
    hits = await tx.all(Hit, _HITS_WITHOUT_SNIPPETS, **_as_arrays(matches))
    texts = await read_texts(tx, [match.location for match in matches], plan.tiers)
    of_sessions = await texts_by_session(tx, [match.session_id for match in matches])
    phrases = [phrase.text for phrase in plan.query.phrases]
    return [
        replace(
            hit,
            snippet=snippet(texts[match.location], term_weights, phrases),
            gist=_gist(of_sessions[match.session_id]),
            model_written=bool(of_sessions[match.session_id].written_summary),
        )
        for hit, match in zip(hits, matches, strict=True)
    ]


async def event_times(tx: Tx, matches: Sequence[Match]) -> list[datetime]:
    """An event with no time of its own has its session's start."""
    return await tx.column(_TIMES, **_as_arrays(matches))


async def newest_hits(tx: Tx, session_ids: list[int], limit: int, offset: int) -> list[Hit]:
    """For a search with no query. The start of each summary stands in for a snippet."""
    sessions = await latest_started(tx, Selection().with_ids(session_ids), limit, offset)
    texts = await texts_by_session(tx, [session.id for session in sessions])
    return [
        Hit(
            session_id=session.public_id,
            title=session.title,
            owner=session.owner,
            repo=session.repo,
            provider=session.provider,
            started_at=session.started_at,
            snippet=snippet(texts[session.id].summary, {}),
            hit_event_index=None,
            agent_id=None,
            gist=_gist(texts[session.id]),
            model_written=bool(texts[session.id].written_summary),
        )
        for session in sessions
    ]
