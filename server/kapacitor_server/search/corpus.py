"""The sessions that a search covers. Every statistic comes from them, so no other session can sway a result."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import LiteralString

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.db.pool import Tx
from kapacitor_server.search.forks import Fork, repeating_forks
from kapacitor_server.search.texts import TIERS_OF_EVENTS, Tier
from kapacitor_server.sessions.selection import Selection

Sessions = NDArray[np.intp]
"""Positions in the corpus."""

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
    forks: Sequence[Fork]

    def __len__(self) -> int:
        return len(self.ids)

    @functools.cached_property
    def repeating_forks(self) -> Mapping[int, Fork]:
        """For a query that rules no session out. `KeywordEngine.repeating_forks` holds for any query."""
        return self.repeating_among(np.ones(len(self), bool))

    def repeating_among(self, findable: NDArray[np.bool_]) -> Mapping[int, Fork]:
        """By id, the forks whose copied history is skipped, because another of these sessions holds it too."""
        return repeating_forks(self.forks, set(self.ids[findable].tolist())) if self.forks else {}

    def in_families(self) -> NDArray[np.bool_]:
        """By position: the forks and their parents."""
        return np.isin(self.ids, [(fork.session_id, fork.parent_id) for fork in self.forks])

    def position_of(self, session_id: int) -> int:
        """The session must be there."""
        return int(np.searchsorted(self.ids, session_id))

    def locate(self, session_ids: NDArray[np.int64]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Each id's position, and whether it is there at all."""
        positions = np.minimum(np.searchsorted(self.ids, session_ids), len(self.ids) - 1)
        return positions, self.ids[positions] == session_ids


async def read_corpus(tx: Tx, selection: Selection, tiers: Sequence[Tier]) -> Corpus:
    packed, forks = await tx.one(_counts_and_forks_sql(selection), **selection.values)
    sessions = np.frombuffer(packed or b"", _PACKED_SESSION)
    ids = sessions["id"].astype(np.int64)
    terms_in_tiers = sessions["terms"][:, list(tiers)].sum(axis=1, dtype=float)
    by_id = np.argsort(ids, kind="stable")
    return Corpus(
        ids=ids[by_id],
        term_counts=terms_in_tiers[by_id],
        event_counts=sessions["events"][by_id].astype(float),
        forks=[Fork(*fork) for fork in forks or ()],
    )
