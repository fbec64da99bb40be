"""Which pieces a search may use: those of its sessions that its filters leave, and that no fork has copied. Pure."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.search.corpus import Sessions
from kapacitor_server.search.forks import Fork
from kapacitor_server.search.meaning.pieces import PieceKind
from kapacitor_server.search.meaning.signs import SignBlock
from kapacitor_server.search.plan import Goal, Plan


class _Copies(NamedTuple):
    """By position in the corpus. Both are 0 for a session that repeats nothing."""

    main_stream_ids: NDArray[np.int64]
    event_counts: NDArray[np.int64]


@dataclass(frozen=True)
class Scope:
    plan: Plan
    session_ids: NDArray[np.int64]
    """Those of the plan's sessions that its phrases and exclusions leave."""
    repeating_forks: Mapping[int, Fork]

    @property
    def is_about_events(self) -> bool:
        """Digests, notes and topics then do not count."""
        plan = self.plan
        return plan.goal is not Goal.SESSIONS or bool(plan.speaker) or plan.stream_ids is not None

    @functools.cached_property
    def is_eligible(self) -> NDArray[np.bool_]:
        """By position in the corpus."""
        corpus = self.plan.corpus
        if len(self.session_ids) == len(corpus):
            return np.ones(len(corpus), bool)
        is_eligible = np.zeros(len(corpus), bool)
        is_eligible[np.searchsorted(corpus.ids, self.session_ids)] = True
        return is_eligible

    @property
    def event_count(self) -> int:
        return int(self.plan.corpus.event_counts[self.is_eligible].sum())

    def is_copied(
        self, sessions: Sessions, stream_ids: NDArray[Any], event_indexes: NDArray[Any], kinds: NDArray[Any]
    ) -> NDArray[np.bool_]:
        """The arguments have an entry for each piece."""
        copied_events = self._copies.event_counts[sessions]
        is_in_copy = (stream_ids == self._copies.main_stream_ids[sessions]) & (event_indexes < copied_events)
        # The digest of a fork that has added nothing describes the copy.
        has_added_nothing = (copied_events > 0) & (copied_events >= self.plan.corpus.event_counts[sessions])
        is_copied: NDArray[np.bool_] = is_in_copy | (has_added_nothing & (kinds == PieceKind.DIGEST))
        return is_copied

    def is_in_other_stream(self, stream_ids: NDArray[Any]) -> NDArray[np.bool_]:
        if self.plan.stream_ids is None:
            return np.zeros(len(stream_ids), bool)
        return ~np.isin(stream_ids, self._stream_ids)

    def is_left_out(self, block: SignBlock, sessions: Sessions) -> NDArray[np.bool_]:
        """For each piece of the block. `sessions` are the positions of the block's sessions in the corpus."""
        is_left_out = self.is_in_other_stream(block.stream_ids)
        if self.is_about_events:
            is_left_out |= block.kinds > PieceKind.REMARK.value
        if self.plan.speaker == "user":  # A turn's vector also stands for its prompt, but no person prompts a subagent.
            is_left_out |= (block.kinds != PieceKind.TURN.value) | ~block.is_main
        elif self.plan.speaker == "assistant":
            is_left_out |= ~block.is_reply
        elif self.plan.speaker:
            is_left_out[:] = True
        if self.repeating_forks:
            forks = np.flatnonzero(self._copies.event_counts[sessions])
            pieces = block.pieces_of(forks)
            of_pieces = np.repeat(sessions[forks], block.piece_counts[forks])
            labels = block.stream_ids[pieces], block.event_indexes[pieces], block.kinds[pieces]
            is_left_out[pieces] |= self.is_copied(of_pieces, *labels)
        return is_left_out

    @functools.cached_property
    def _stream_ids(self) -> NDArray[np.int64]:
        return np.fromiter(self.plan.stream_ids or (), np.int64)

    @functools.cached_property
    def _copies(self) -> _Copies:
        corpus, forks = self.plan.corpus, self.repeating_forks.values()
        positions = np.searchsorted(corpus.ids, [fork.session_id for fork in forks])
        copies = _Copies(np.zeros(len(corpus), np.int64), np.zeros(len(corpus), np.int64))
        copies.main_stream_ids[positions] = [fork.main_stream_id or 0 for fork in forks]
        copies.event_counts[positions] = [fork.copied_events for fork in forks]
        return copies
