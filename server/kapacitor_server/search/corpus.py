"""The sessions that a search covers. Every statistic comes from them, so no other session can sway a result."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import LiteralString

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.access.sessions import MY_GROUPS
from kapacitor_server.db.pool import Tx
from kapacitor_server.search import cache
from kapacitor_server.search.changes import Mark, changes_since
from kapacitor_server.search.forks import Fork, families_of, repeating_in_families
from kapacitor_server.search.texts import TIERS_OF_EVENTS, Tier
from kapacitor_server.sessions.lookup import own_session
from kapacitor_server.sessions.selection import Selection

Sessions = NDArray[np.intp]
"""Positions in the corpus."""

REMEMBERED_FROM_SESSIONS = 500

_HAS_CHANGED = "s.id = ANY(:changed_ids)"
# The layout of `sessions.search_counts`.
_PACKED_SESSION = np.dtype([("id", ">i8"), ("events", ">i4"), ("terms", ">i4", len(TIERS_OF_EVENTS))])


def _counts_and_forks_sql(selection: Selection) -> LiteralString:
    return f"""
        SELECT string_agg(s.search_counts, ''),
               array_agg(ARRAY[s.id, s.predecessor_id, s.main_stream_id, s.copied_events]) FILTER (WHERE s.copied_events > 0)
        FROM sessions s WHERE {selection.sql}"""


@dataclass(frozen=True)
class Corpus:
    """Arrays ordered by id. The engines refer to a session by its position in them."""

    ids: NDArray[np.int64]
    term_counts: NDArray[np.float64]
    event_counts: NDArray[np.float64]
    forks: tuple[Fork, ...]

    def __len__(self) -> int:
        return len(self.ids)

    @functools.cached_property
    def repeating_forks(self) -> Mapping[int, Fork]:
        """For a query that rules no session out. `KeywordEngine.repeating_forks` holds for any query."""
        return self.repeating_among(np.ones(len(self), bool))

    def repeating_among(self, findable: NDArray[np.bool_]) -> Mapping[int, Fork]:
        """By id, the forks whose copied history is skipped, because another of these sessions holds it too."""
        if not self.forks:
            return {}
        return repeating_in_families(self.forks, frozenset(self.ids[findable & self.in_families()].tolist()))

    def in_families(self) -> NDArray[np.bool_]:
        """By position: the forks and their parents."""
        is_in_a_family = np.zeros(len(self), bool)
        if self.forks:
            positions, is_there = self.locate(families_of(self.forks).ids)
            is_in_a_family[positions[is_there]] = True
        return is_in_a_family

    def position_of(self, session_id: int) -> int:
        """The session must be there."""
        return int(np.searchsorted(self.ids, session_id))

    def locate(self, session_ids: NDArray[np.int64]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Each id's position, and whether it is there at all."""
        positions = np.minimum(np.searchsorted(self.ids, session_ids), len(self.ids) - 1)
        return positions, self.ids[positions] == session_ids


@dataclass(frozen=True)
class _Rows:
    """What the database says of some sessions, in the order of their ids."""

    ids: NDArray[np.int64]
    event_counts: NDArray[np.float64]
    terms_by_tier: NDArray[np.int32]
    forks: tuple[Fork, ...]

    def only(self, kept: NDArray[np.bool_] | NDArray[np.intp], forks: tuple[Fork, ...]) -> "_Rows":
        return _Rows(self.ids[kept], self.event_counts[kept], self.terms_by_tier[kept], forks)

    def without(self, session_ids: Sequence[int]) -> "_Rows":
        gone = set(session_ids)
        return self.only(
            ~np.isin(self.ids, session_ids), tuple(fork for fork in self.forks if fork.session_id not in gone)
        )

    def joined_with(self, others: "_Rows") -> "_Rows":
        places = np.searchsorted(self.ids, others.ids)
        return _Rows(
            np.insert(self.ids, places, others.ids),
            np.insert(self.event_counts, places, others.event_counts),
            np.insert(self.terms_by_tier, places, others.terms_by_tier, axis=0),
            tuple(sorted(self.forks + others.forks)),
        )

    def in_tiers(self, tiers: Sequence[Tier]) -> Corpus:
        term_counts = np.sum([self.terms_by_tier[:, tier] for tier in tiers], axis=0, dtype=float)
        return Corpus(self.ids, term_counts, self.event_counts, self.forks)


@dataclass(frozen=True)
class _Remembered:
    """The sessions of one selection that one member could see in one snapshot."""

    rows: _Rows
    mark: Mark
    group_ids: list[int]

    @property
    def nbytes(self) -> int:
        return 28 * len(self.rows.ids) + 200 * len(self.rows.forks) + 100 * len(self.mark.unbatched)


async def read_corpus(tx: Tx, selection: Selection, tiers: Sequence[Tier]) -> Corpus:
    # An age such as 2w is another time at each search, so what it selects would never be asked for again.
    depends_on_a_time = any(isinstance(value, datetime) for value in selection.values.values())
    if depends_on_a_time or not selection.is_of_logged_tables:
        return (await _read_rows(tx, selection)).in_tiers(tiers)
    # Each agent leaves its own session out. That is done last, so that a member's agents share what is remembered.
    rows = await _current_rows(tx, replace(selection, own_key=None))
    if selection.own_key and (own := await own_session(tx, selection.own_key)):
        rows = rows.without([own.id])
    return rows.in_tiers(tiers)


async def _current_rows(tx: Tx, selection: Selection) -> _Rows:
    """Of a large selection, only the sessions that have changed go through the access predicate again."""
    key = (tx.tenant_id, tx.member_id, selection.sql, repr(selection.values))
    earlier = cache.remembered(_Remembered, key)
    rows = None if earlier else await _read_rows(tx, selection)
    if rows and len(rows.ids) < REMEMBERED_FROM_SESSIONS:
        return rows

    changes = await changes_since(tx, earlier.mark if earlier else None)
    group_ids = sorted(await tx.column(MY_GROUPS))
    if earlier and changes.session_ids is not None and group_ids == earlier.group_ids:
        rows = earlier.rows
        if changes.session_ids:
            changed = await _read_rows(tx, selection.where(_HAS_CHANGED, changed_ids=changes.session_ids))
            rows = rows.without(changes.session_ids).joined_with(changed)
    rows = rows or await _read_rows(tx, selection)
    if changes.mark:
        cache.remember(key, _Remembered(rows, changes.mark, group_ids))
    return rows


async def _read_rows(tx: Tx, selection: Selection) -> _Rows:
    packed, forks = await tx.one(_counts_and_forks_sql(selection), **selection.values)
    sessions = np.frombuffer(packed or b"", _PACKED_SESSION)
    rows = _Rows(
        sessions["id"].astype(np.int64), sessions["events"].astype(float), sessions["terms"].astype(np.int32), ()
    )
    return rows.only(np.argsort(rows.ids, kind="stable"), tuple(sorted(Fork(*fork) for fork in forks or ())))
