"""What is yet to be embedded. The worker remembers it, and looks again only at the sessions that have changed."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.db.pool import Tx
from kapacitor_server.search import cache
from kapacitor_server.search.changes import Mark, changes_since
from kapacitor_server.search.meaning.session_vectors import outdated_sessions
from kapacitor_server.search.meaning.turn_vectors import events_without_vectors

_BYTES_WHEN_EMPTY = 1000


@dataclass(frozen=True)
class Backlog:
    """Of a whole tenant. Tell a member only the part that is in their sessions."""

    with_new_events: NDArray[np.int64]
    """Ids of sessions."""
    event_counts: NDArray[np.int64]
    """For each of those, the events that have not been looked at."""
    with_new_texts: NDArray[np.int64]
    """Ids of the sessions whose digest or note may have changed."""
    mark: Mark | None

    @property
    def nbytes(self) -> int:
        of_mark = 100 * len(self.mark.unbatched) if self.mark else 0
        return _BYTES_WHEN_EMPTY + 2 * self.with_new_events.nbytes + self.with_new_texts.nbytes + of_mark

    @property
    def session_ids(self) -> NDArray[np.int64]:
        """A session may be listed twice."""
        return np.concatenate([self.with_new_events, self.with_new_texts])

    def size_in(self, session_ids: NDArray[np.int64]) -> int:
        """The events of these sessions that wait, or if none does, the changed summaries."""
        events = self.event_counts[np.isin(self.with_new_events, session_ids, assume_unique=True)].sum()
        return int(events or np.isin(self.with_new_texts, session_ids, assume_unique=True).sum())


async def read_backlog(tx: Tx, model: str) -> Backlog:
    """`tx` must be read-only."""
    key = (tx.tenant_id, model)
    earlier = cache.remembered(Backlog, key)
    mark, changed_ids = await changes_since(tx, earlier.mark if earlier else None)
    if earlier is None or changed_ids is None:
        backlog = await _read(tx, model, None, mark)
    elif changed_ids:
        backlog = _updated(earlier, changed_ids, await _read(tx, model, changed_ids, mark))
    else:
        backlog = Backlog(earlier.with_new_events, earlier.event_counts, earlier.with_new_texts, mark)
    if mark:
        cache.remember(key, backlog)
    return backlog


async def _read(tx: Tx, model: str, among: list[int] | None, mark: Mark | None) -> Backlog:
    with_new_events, event_counts = await events_without_vectors(tx, model, among)
    with_new_texts = await outdated_sessions(tx, model, among)
    return Backlog(
        np.array(with_new_events, np.int64), np.array(event_counts, np.int64), np.array(with_new_texts, np.int64), mark
    )


def _updated(earlier: Backlog, changed_ids: list[int], of_changed: Backlog) -> Backlog:
    has_same_events = ~np.isin(earlier.with_new_events, changed_ids, assume_unique=True)
    has_same_texts = ~np.isin(earlier.with_new_texts, changed_ids, assume_unique=True)
    return Backlog(
        np.concatenate([earlier.with_new_events[has_same_events], of_changed.with_new_events]),
        np.concatenate([earlier.event_counts[has_same_events], of_changed.event_counts]),
        np.concatenate([earlier.with_new_texts[has_same_texts], of_changed.with_new_texts]),
        of_changed.mark,
    )
