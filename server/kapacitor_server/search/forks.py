"""Decides where the history that forks copied is searched, so that it is found once and never lost. Pure."""

import functools
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.search.matches import Location


class Fork(NamedTuple):
    session_id: int
    parent_id: int
    main_stream_id: int
    copied_events: int

    def copied(self, location: Location) -> bool:
        return location.stream_id == self.main_stream_id and location.event_index < self.copied_events


class Families(NamedTuple):
    ids: NDArray[np.int64]
    """Of all forks and their parents."""
    only_children: list[Fork]
    """Most forks are the only one of an original, and have none themselves."""
    others: list[Fork]


@functools.lru_cache(maxsize=16)
def families_of(forks: tuple[Fork, ...]) -> Families:
    """A large tenant has a thousand forks, which seldom change between one search and the next."""
    links = Counter(session_id for fork in forks for session_id in (fork.session_id, fork.parent_id))
    only_children = [fork for fork in forks if links[fork.session_id] == links[fork.parent_id] == 1]
    others = sorted(set(forks).difference(only_children))
    return Families(np.array(sorted(links), np.int64), only_children, others)


@functools.lru_cache(maxsize=16)
def repeating_in_families(forks: tuple[Fork, ...], findable: frozenset[int]) -> Mapping[int, Fork]:
    """The same as `repeating_forks`, but quicker for the simple families, and for a search like the last."""
    families = families_of(forks)
    both_findable = (
        fork for fork in families.only_children if fork.session_id in findable and fork.parent_id in findable
    )
    return {fork.session_id: fork for fork in both_findable} | repeating_forks(families.others, findable)


def repeating_forks(forks: Sequence[Fork], findable: Collection[int]) -> dict[int, Fork]:
    """By id, the forks whose first events another findable session holds too. `copied_events` counts those events.

    A shared history belongs to the oldest ancestor that is findable, or else to the fork that copied most of it.
    """
    by_id = {fork.session_id: fork for fork in forks}
    findable_forks = [fork for fork in forks if fork.session_id in findable]
    lineages = {fork: _lineage(fork, by_id) for fork in findable_forks}
    findable_forks.sort(key=lambda fork: (len(lineages[fork]), -fork.copied_events, fork.session_id))

    # For each session, how many of its first events are found in it or in a fork that has had its turn.
    originals = [fork.parent_id for fork in forks if fork.parent_id not in by_id]
    covered = {session_id: math.inf for session_id in originals if session_id in findable}
    repeating = {}
    for fork in findable_forks:
        repeated = 0
        for ancestor_id, shared in lineages[fork].items():
            already_covered = covered.get(ancestor_id, 0)
            repeated = max(repeated, int(min(shared, already_covered)))
            covered[ancestor_id] = max(already_covered, shared)
        covered[fork.session_id] = math.inf
        if repeated:
            repeating[fork.session_id] = fork._replace(copied_events=repeated)
    return repeating


def _lineage(fork: Fork, by_id: dict[int, Fork]) -> dict[int, int]:
    """By the id of each known ancestor, how many first events the fork shares with it."""
    lineage: dict[int, int] = {}
    shared = fork.copied_events
    link: Fork | None = fork
    while link and link.parent_id not in lineage:  # transcripts may name each other in a circle
        shared = min(shared, link.copied_events)
        lineage[link.parent_id] = shared
        link = by_id.get(link.parent_id)
    return lineage
