"""The rows that the server would have stored for generated sessions, and copying them into PostgreSQL."""

import uuid
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import psycopg
from msgspec.structs import astuple

from kapacitor_server.search.keyword.passages import SlotKind, build_passage, event_passages, header_window
from kapacitor_server.search.meaning.pieces import PieceKind
from kapacitor_server.search.meaning.turn_vectors import recipe_of
from kapacitor_server.search.texts import TIERS_OF_EVENTS, Tier, header_of
from kapacitor_server.sessions.events import EVENT_COLUMNS
from kapacitor_server.sessions.repos import repo_key
from kapacitor_server.sessions.sections import Label, Quote, Section
from kapacitor_server.sessions.texts import SessionTexts
from kapacitor_server.sessions.wording import SUMMARY_VERSION

_SHORTEST_REMARK = 200
# Each row also starts with its tenant's id.
_COLUMNS = {
    "sessions": """id, owner_id, repo_key, repo, repo_host, branch, title, predecessor_id, copied_events, main_stream_id,
        started_at, ended_at, uploaded_at, event_count, term_counts, visibility, provider, public_id, public_key, agent_key""",
    "session_texts": "session_id, agent_session_id, cwd, summary, summary_sections, revision, summary_version",
    "shares": "session_id, member_id",
    "sources": "id, session_id, file_key, generation, state, text_bytes",
    "streams": "id, session_id, source_id, agent_id, agent_key, live, event_count, started_at, ended_at",
    "edit_progress": "stream_id, indexed_events",
    "events": f"stream_id, {EVENT_COLUMNS}",
    "passages": "session_id, repo_key, id, part, term_count, shape, tsv, triples",
    "embeddings": "session_id, stream_id, event_index, piece, kind, vector",
    "embedding_progress": "stream_id, model, events_done",
    "session_vectors": "session_id, stream_id, kind, text_hash, vector",
    "session_vector_progress": "session_id, model, revision",
}
# These go in binary, which is faster. A vector is passed as its bytes.
_BINARY_TYPES = {
    "events": "int8 int8 int4 text text timestamptz text text int4 bool text[] text int8 int8",
    "embeddings": "int8 int8 int8 int4 int2 text bytea",
    "session_vectors": "int8 int8 int8 int2 bytea bytea",
}


@dataclass(frozen=True)
class Tenant:
    id: int
    member_ids: list[int]
    first_session_id: int
    most_streams: int
    """Of one session. Ids are set aside for that many, so that batches need not know of each other."""


class Rows:
    def __init__(self, tenant, rng, word_vectors=None):
        self._tenant, self._rng, self._word_vectors = tenant, rng, word_vectors
        self._tables = defaultdict(list)

    def add(self, session):
        session_id = self._tenant.first_session_id + session.number
        streams = dict(enumerate(session.streams, session_id * self._tenant.most_streams))
        texts = _texts(session_id, session, uuid.UUID(bytes=self._rng.bytes(16), version=4))
        passages = event_passages(self._tenant.id, [(stream_id, each.events) for stream_id, each in streams.items()])
        passages += _header_passages(self._tenant.id, texts)
        key = repo_key(session.repo)
        for passage in passages:
            self._add("passages", session_id, key, *passage)
        self._add_session(session, texts, min(streams), _term_counts(passages))
        for stream_id, stream in streams.items():
            self._add_stream(session_id, stream_id, stream.events, is_main=stream_id == min(streams))
        if self._word_vectors:
            self._add_vectors(session_id, streams)

    def copy_into(self, admin_url):
        with psycopg.connect(admin_url) as admin:
            # No trigger runs, so the database looks like one that an earlier release filled.
            admin.execute("SET session_replication_role = replica")
            for table, rows in self._tables.items():
                _copy(admin, table, rows)

    def _add(self, table, *values):
        self._tables[table].append((self._tenant.id, *values))

    def _add_session(self, session, texts, main_stream_id, term_counts):
        session_id, public_id, members = texts.session_id, texts.agent_session_id, self._tenant.member_ids
        events = session.streams[0].events
        owner_id = members[session.member % len(members)]
        key = public_id.replace("-", "")
        self._add(
            "sessions",
            *(session_id, owner_id, repo_key(session.repo), session.repo, "github.com"),
            *(texts.branch, texts.title, session_id - 1 if session.copied_events else None, session.copied_events),
            *(main_stream_id, events[0].at, events[-1].at, events[-1].at),
            *(sum(len(stream.events) for stream in session.streams), term_counts),
            *(session.visibility, "claude", public_id, key, key),
        )
        summary = (texts.derived_summary, texts.sections_json)
        self._add("session_texts", session_id, public_id, texts.cwd, *summary, 1, SUMMARY_VERSION)
        if session.visibility == "shared":
            others = [member for member in members if member != owner_id]
            for member in self._rng.choice(others, len(others) // 2, replace=False).tolist():
                self._add("shares", session_id, member)

    def _add_stream(self, session_id, stream_id, events, is_main):
        agent = "" if is_main else f"a{stream_id:x}"
        text_bytes = sum(len(event.text) for event in events)
        self._add("sources", stream_id, session_id, agent, 1, "live", text_bytes)
        span = (events[0].at, events[-1].at)
        self._add("streams", stream_id, session_id, stream_id, agent, agent, True, len(events), *span)
        self._add("edit_progress", stream_id, len(events))
        self._tables["events"] += [(self._tenant.id, stream_id, *astuple(event)) for event in events]

    def _add_vectors(self, session_id, streams):
        model, main_id = self._word_vectors.model, min(streams)
        for stream_id, stream in streams.items():
            for event, kind, units in _pieces(stream, with_remarks=stream_id == main_id):
                vector = self._word_vectors.halfvec(self._rng, units)
                self._add("embeddings", session_id, stream_id, event.index, kind, event.kind, vector)
            self._add("embedding_progress", stream_id, recipe_of(model), len(stream.events))
        units = streams[main_id].units
        digest = self._word_vectors.halfvec(self._rng, np.concatenate([*units[:8], units[-1]]))
        self._add("session_vectors", session_id, main_id, PieceKind.DIGEST, self._rng.bytes(16), digest)
        self._add("session_vector_progress", session_id, model, 1)


def _copy(admin, table, rows):
    form = "binary" if table in _BINARY_TYPES else "text"
    with admin.cursor().copy(f"COPY {table} (tenant_id, {_COLUMNS[table]}) FROM STDIN (FORMAT {form})") as copy:
        if form == "binary":
            copy.set_types(_BINARY_TYPES[table].split())
        for row in rows:
            copy.write_row(row)


def _texts(session_id, session, public_id):
    events = session.streams[0].events
    prompt = events[session.copied_events].text.split()
    replies = [event for event in events if event.kind == "assistant"][-3:]
    quotes = [Quote(" ".join(reply.text.split()[:30]), reply.index, reply is replies[-1]) for reply in replies]
    sections = [Section(Label.ASKED, " ".join(prompt[:50])), Section(Label.OUTCOME, quotes=quotes)]
    blank = dict.fromkeys(SessionTexts.__struct_fields__) | {"written_topics": [], "opens_with_plan": False}
    known = {"session_id": session_id, "branch": "main", "agent_session_id": str(public_id), "cwd": f"/{session.repo}"}
    return SessionTexts(**blank | known).described_as(" ".join(prompt[:8]), sections)


def _header_passages(tenant_id, texts):
    slots = [(number, SlotKind.DERIVED, text) for number, text in enumerate(header_of(texts))]
    return build_passage(tenant_id, header_window(texts.session_id), Tier.DEFAULT, slots)


def _term_counts(passages):
    return [
        sum(each.term_count for each in passages if each.id & 3 == tier and not each.part) for tier in TIERS_OF_EVENTS
    ]


def _pieces(stream, with_remarks):
    """The event, kind and units of each turn and long remark."""
    pairs = zip(stream.events, stream.units, strict=True)
    speech = [(event, units) for event, units in pairs if event.kind in ("user", "assistant")]
    prompt = np.array([], int)
    for (event, units), (following, _) in pairwise([*speech, (None, None)]):
        if event.kind == "user":
            prompt = units
        if following is None or following.kind == "user":
            yield event, PieceKind.TURN, np.concatenate([prompt, units])
        elif with_remarks and event.kind == "assistant" and len(event.text) >= _SHORTEST_REMARK:
            yield event, PieceKind.REMARK, units
