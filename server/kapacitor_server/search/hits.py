"""Turns ranked matches into the hits that a caller sees."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import LiteralString

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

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
_TEXTS_PER_READ = 64
_CHARACTERS_PER_UNIT = 20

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
    snippets = await _snippets(tx, plan, matches, term_weights)
    of_sessions = await texts_by_session(tx, [match.session_id for match in matches])
    return [
        replace(
            hit,
            snippet=its_snippet,
            gist=_gist(of_sessions[match.session_id]),
            model_written=bool(of_sessions[match.session_id].written_summary),
        )
        for hit, match, its_snippet in zip(hits, matches, snippets, strict=True)
    ]


async def _snippets(tx: Tx, plan: Plan, matches: Sequence[Match], term_weights: Mapping[str, float]) -> list[str]:
    """A page may have 500 long texts, so they are read and cut a few at a time."""
    phrases = [phrase.text for phrase in plan.query.phrases]
    snippets = []
    for start in range(0, len(matches), _TEXTS_PER_READ):
        locations = [match.location for match in matches[start : start + _TEXTS_PER_READ]]
        texts = await read_texts(tx, locations, plan.tiers)
        for location in locations:
            await plan.budget.spend(len(texts[location]) // _CHARACTERS_PER_UNIT * (1 + len(term_weights) // 8))
            snippets.append(snippet(texts[location], term_weights, phrases))
    return snippets


def _newest_first_sql(selection: Selection) -> LiteralString:
    return f"""
        SELECT string_agg(int8send(s.id), '' ORDER BY s.started_at DESC, s.id DESC)
        FROM sessions s WHERE {selection.sql}"""


async def ids_newest_first(tx: Tx, selection: Selection) -> NDArray[np.int64]:
    packed = await tx.value(_newest_first_sql(selection), **selection.values)
    return np.frombuffer(packed or b"", ">i8").astype(np.int64)


async def newest_hits(tx: Tx, selection: Selection, limit: int, offset: int) -> list[Hit]:
    """For a search with no query. The start of each summary stands in for a snippet."""
    sessions = await latest_started(tx, selection, limit, offset)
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
