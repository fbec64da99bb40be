"""Reading memories: by id, by scope, or ranked for a query."""

from collections import Counter
from datetime import datetime
from typing import Annotated, Literal

import numpy as np
from msgspec import Struct
from pydantic import Field

from kapacitor_server.access.memories import MEMORY_VISIBLE, is_author, readable_memory
from kapacitor_server.access.sessions import VISIBLE
from kapacitor_server.arguments import Arguments, Name, Text, WholeNumber, at_most, between
from kapacitor_server.context import Context, Workplace
from kapacitor_server.db.pool import Tx
from kapacitor_server.search.bm25 import bm25, idf, saturation
from kapacitor_server.search.query import parse_query
from kapacitor_server.search.scope import RepoChoice, choose_repo
from kapacitor_server.text.tokens import stem
from kapacitor_server.text.variants import synonyms_of

Kind = Literal["decision", "preference", "fact", "risk", "handoff"]

_IN_SCOPE = f"{MEMORY_VISIBLE} AND (:repo::bigint IS NULL OR m.repo_key = :repo OR m.everywhere)"
# What the caller has corrected is no longer current for them, until its author changes it again.
_CURRENT = """NOT m.archived AND NOT EXISTS (
    SELECT FROM memories c WHERE c.tenant_id = :tenant AND c.corrects_id = m.id AND c.author_id = :member
                               AND NOT c.archived AND c.updated_at >= m.updated_at)"""
_DETAILS = f"""
    WITH seen AS NOT MATERIALIZED (SELECT m.* FROM memories m WHERE {MEMORY_VISIBLE})
    SELECT m.id AS key, m.public_id AS id, m.kind, m.content, a.username AS author, m.repo, m.branch, m.everywhere,
           m.archived, m.updated_at, CASE WHEN g.slug IS NULL THEN m.audience ELSE 'group:' || g.slug END AS audience,
           (SELECT public_id FROM seen WHERE id = m.corrects_id) AS corrects,
           ARRAY(SELECT public_id FROM seen WHERE corrects_id = m.id AND NOT archived ORDER BY id) AS corrected_by,
           s.public_id AS session_id, CASE WHEN s.id IS NOT NULL THEN coalesce(
               (SELECT min(index) FROM events e
                WHERE e.tenant_id = :tenant AND e.stream_id = s.main_stream_id AND m.cites_own_call
                AND e.index BETWEEN m.cited_event AND m.cited_event + 500 AND e.tool ~ 'memory_(memorize|handoff|correct)'),
               (SELECT max(index) FROM events e WHERE e.tenant_id = :tenant AND e.stream_id = s.main_stream_id
                AND e.index <= m.cited_event)) END AS event_index
    FROM seen m JOIN members a ON a.tenant_id = m.tenant_id AND a.id = m.author_id
    LEFT JOIN groups g ON g.tenant_id = m.tenant_id AND g.id = m.group_id
    LEFT JOIN sessions s ON s.owner_id = m.cited_owner_id AND s.agent_key = m.cited_key AND {VISIBLE}
    WHERE m.id = ANY(:ids)"""


class RecallArguments(Arguments):
    query: Annotated[Text, at_most(2000)] = Field("", description="With neither query nor id: the newest.")
    id: Name = ""
    kind: Kind | None = None
    repo: Name = Field("", description='Default: the current repo. Or "all".')
    archived: bool = False
    limit: Annotated[int, between(1, 200)] = 10
    offset: WholeNumber = 0


class Citation(Struct):
    session_id: str
    event_index: int | None


class Version(Struct):
    content: str
    superseded_at: datetime


class Memory(Struct, omit_defaults=True):
    id: str
    kind: str
    content: str
    author: str
    audience: str
    repo: str | None
    branch: str | None
    updated_at: datetime
    citation: Citation | None
    everywhere: bool = False
    archived: bool = False
    corrects: str | None = None
    corrected_by: list[str] = []
    history: list[Version] = []


class Recalled(Struct):
    memories: list[Memory]
    scope: str
    total: int


class Stats(Struct):
    scope: str
    total: int
    by_kind: dict[str, int]
    by_audience: dict[str, int]
    yours: int


class ScopeArguments(Arguments):
    repo: Name = ""


def memory_scope(repo: str, place: Workplace) -> RepoChoice:
    return choose_repo(repo, place) if repo or place.repo else RepoChoice("personal", 0)


async def memories_with_ids(tx: Tx, ids: list[int]) -> list[Memory]:
    found = {}
    for row in await tx.rows(_DETAILS, ids=ids):
        fields = dict(row)
        key, cited = fields.pop("key"), (fields.pop("session_id"), fields.pop("event_index"))
        found[key] = Memory(**fields, citation=Citation(*cited) if cited[0] else None)
    return [found[key] for key in ids if key in found]


async def versions_of(tx: Tx, memory_id: int) -> list[Version]:
    rows = await tx.rows(
        "SELECT content, superseded_at FROM memory_versions WHERE tenant_id = :tenant AND memory_id = :id ORDER BY 2",
        id=memory_id,
    )
    return [Version(*row) for row in rows]


async def ranked(tx: Tx, arguments: RecallArguments, place: Workplace) -> list[tuple[int, int, float]]:
    """Best first: each memory's id, how many of the query's words it holds, and what share of the shorter text those are."""
    words = [
        {*term.forms, *map(stem, synonyms_of(term.forms[0]))}
        for term in parse_query(arguments.query).terms
        if not term.is_bonus
    ]
    rows = await tx.rows(
        f"""SELECT m.id, CASE WHEN :has_query THEN m.terms END AS terms FROM memories m
            WHERE {_IN_SCOPE} AND {"m.archived" if arguments.archived else _CURRENT} AND m.kind = coalesce(:kind, m.kind)
            ORDER BY m.kind = 'handoff' AND m.branch IS DISTINCT FROM coalesce(:branch, m.branch),
                     m.updated_at DESC, m.id DESC""",
        repo=memory_scope(arguments.repo, place).key,
        has_query=bool(arguments.query),
        kind=arguments.kind,
        branch=place.branch,
    )
    if not arguments.query:
        return [(row["id"], 0, 0) for row in rows]
    if not rows or not words:
        return []
    counts = np.array([[_count(row["terms"], forms) for forms in words] for row in rows], float)
    lengths = np.array([len(row["terms"]) for row in rows], float)
    scores = bm25(counts, saturation(lengths), idf(len(rows), np.count_nonzero(counts, 0).astype(float)))
    held = np.count_nonzero(counts, 1).tolist()
    order = [place for place in np.argsort(-scores.round(9), kind="stable").tolist() if held[place]]
    return [(rows[at]["id"], held[at], held[at] / min(len(words), len(set(rows[at]["terms"])))) for at in order]


def _count(terms: list[str], forms: set[str]) -> int:
    return sum(
        sum(term.startswith(form[:-1]) for term in terms) if form[-1] == "*" else terms.count(form) for form in forms
    )


async def recall(ctx: Context, arguments: RecallArguments) -> Recalled:
    async with ctx.read() as tx:
        if arguments.id:
            row = await readable_memory(tx, arguments.id)
            (memory,) = await memories_with_ids(tx, [row["id"]])
            memory.history = await versions_of(tx, row["id"]) if is_author(tx, row) else []
            return Recalled([memory], memory.repo or "personal", 1)
        ids = [found[0] for found in await ranked(tx, arguments, ctx.place)]
        page = await memories_with_ids(tx, ids[arguments.offset : arguments.offset + arguments.limit])
    return Recalled(page, memory_scope(arguments.repo, ctx.place).name, len(ids))


async def stats(ctx: Context, arguments: ScopeArguments) -> Stats:
    scope = memory_scope(arguments.repo, ctx.place)
    async with ctx.read() as tx:
        rows = await tx.rows(
            f"SELECT kind, audience, author_id = :member FROM memories m WHERE {_IN_SCOPE} AND {_CURRENT}",
            repo=scope.key,
        )
    kinds, audiences = (dict(Counter(row[column] for row in rows)) for column in (0, 1))
    return Stats(scope.name, len(rows), kinds, audiences, sum(row[2] for row in rows))
