"""Which sessions a search covers. Every statistic comes from this set, so nothing else can sway a result."""

import functools
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import fuzz

from kapacitor.contract.repos import parse_repo
from kapacitor_server.access.sessions import VISIBLE
from kapacitor_server.context import Workplace
from kapacitor_server.db.pool import Row, Tx
from kapacitor_server.problems import Invalid
from kapacitor_server.search.indexing import key_of_hash, repo_key
from kapacitor_server.search.passages import PASSAGE_EVENTS, Tier
from kapacitor_server.text.tokens import fold

ALL_REPOS = "all"

_SESSION = np.dtype([("id", ">i8"), ("events", ">i4"), ("terms", ">i4", len(Tier))])
_FUZZY_NAME_SCORE = 75


@dataclass
class Filter:
    """Conditions on `sessions s`, on top of the access predicate."""

    conditions: list[str] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)

    def add(self, condition: str, **values: Any) -> None:
        self.conditions.append(condition)
        self.values |= values

    @property
    def sql(self) -> str:
        return " AND ".join([VISIBLE, *self.conditions])


@dataclass(frozen=True)
class RepoChoice:
    name: str
    key: int | None
    """None for all repos."""

    def narrow(self, sessions: Filter) -> None:
        if self.key is not None:
            sessions.add("s.repo_key = :repo_key", repo_key=self.key)


def choose_repo(requested: str | None, place: Workplace) -> RepoChoice:
    name = requested or place.repo or ALL_REPOS
    if name.lower() == ALL_REPOS:
        return RepoChoice(ALL_REPOS, None)
    if re.fullmatch(r"[0-9a-fA-F]{16}", name):
        return RepoChoice(name.lower(), key_of_hash(name))
    if repo := parse_repo(name):
        return RepoChoice(repo.slug, repo_key(repo.slug))
    raise Invalid('repo must be "all", "owner/name" or a 16-digit hex hash.')


async def matching_authors(tx: Tx, name: str | None, github_id: int | None) -> list[Row]:
    """Matched among all members, whatever sessions they have, so the answer reveals none."""
    members = await tx.rows(
        "SELECT id, username, display_name, github_id FROM members WHERE tenant_id = :tenant ORDER BY username"
    )
    if github_id is not None:
        return [member for member in members if member["github_id"] == github_id]
    wanted = fold(name or "").lower().removeprefix("@")
    scores = [_name_score(wanted, member["username"], fold(member["display_name"]).lower()) for member in members]
    best = max([*scores, _FUZZY_NAME_SCORE])
    return [member for member, score in zip(members, scores, strict=True) if score == best]


def _name_score(wanted: str, username: str, display_name: str) -> float:
    names = [username, display_name, *display_name.split()]
    if wanted == username:
        return 500
    if wanted in names:
        return 400
    if any(name.startswith(wanted) for name in names):
        return 300
    if len(wanted) > 2 and any(wanted in name for name in names):
        return 200
    return max(fuzz.ratio(wanted, name) for name in names)


@dataclass(frozen=True)
class Scope:
    """The sessions searched, as arrays ordered by id."""

    ids: NDArray[np.int64]
    term_counts: NDArray[np.float64]
    event_counts: NDArray[np.float64]
    repeats: dict[int, tuple[int, int]]
    """For a fork, its main stream's id and how many leading events another searched session also has."""

    def __len__(self) -> int:
        return len(self.ids)

    @functools.cached_property
    def window_counts(self) -> NDArray[np.float64]:
        """By session, its header included."""
        return np.ceil(self.event_counts / PASSAGE_EVENTS) + 1

    @property
    def windows(self) -> float:
        return float(self.window_counts.sum())

    def locate(self, session_ids: NDArray[np.int64]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Each id's place in the arrays, and whether it is there at all."""
        places = np.minimum(np.searchsorted(self.ids, session_ids), len(self.ids) - 1)
        return places, self.ids[places] == session_ids


async def read_scope(tx: Tx, sessions: Filter, tiers: list[Tier]) -> Scope:
    packed, forks = await tx.one(
        f"""SELECT string_agg(s.search_counts, ''),
                   array_agg(ARRAY[s.copied_events, s.id, s.predecessor_id, s.main_stream_id])
                       FILTER (WHERE s.copied_events > 0)
            FROM sessions s WHERE {sessions.sql}""",
        **sessions.values,
    )
    rows = np.frombuffer(packed or b"", _SESSION)
    ids = rows["id"].astype(np.int64)
    order = np.argsort(ids, kind="stable")
    return Scope(
        ids[order],
        rows["terms"][:, tiers].sum(1, dtype=float)[order],
        rows["events"][order].astype(float),
        _repeats(ids, forks or []),
    )


def _repeats(ids: NDArray[np.int64], forks: list[list[int]]) -> dict[int, tuple[int, int]]:
    """Copied history counts once: in the parent if that is searched, else in the fork that copied most."""
    holders = set(ids.tolist()) if forks else set()
    repeats = {}
    for copied, session_id, parent_id, stream_id in sorted(forks, key=lambda fork: (-fork[0], fork[1])):
        if parent_id in holders:
            repeats[session_id] = (stream_id, copied)
        holders.add(parent_id)
    return repeats
