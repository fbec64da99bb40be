"""Looks beyond what a plan covers, to tell the caller where else there are matches. The filters still hold."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.search.arguments import EXTRA_TIERS
from kapacitor_server.search.corpus import read_corpus
from kapacitor_server.search.findings import OTHER_REPOS
from kapacitor_server.search.keyword.arrays import marked
from kapacitor_server.search.keyword.postings import Postings
from kapacitor_server.search.keyword.reader import IndexReader
from kapacitor_server.search.plan import Plan
from kapacitor_server.search.query import Forms
from kapacitor_server.search.texts import TIERS_OF_EVENTS


class Surroundings:
    def __init__(self, plan: Plan, index: IndexReader) -> None:
        self._plan = plan
        self._index = index
        self._all_repos = index if index.repo_keys is None else None

    async def holds(self, terms: Sequence[Forms]) -> list[bool]:
        """Whether each term is in any repo and any tier."""
        if not terms:
            return []
        everywhere = replace(await self._in_all_repos(), tiers=TIERS_OF_EVENTS)
        return [bool(postings) for postings in await everywhere.postings(terms)]

    async def count_with_any(self, terms: Sequence[Forms]) -> dict[str, int]:
        """For words that the search missed: how many sessions hold one, in each place that was not searched."""
        counts = {}
        for name, index in (await self._places()).items():
            holding = Postings.union(await index.postings(terms))
            counts[name] = len(self._new_sessions(name, index, holding))
        return counts

    async def count_with_all(self, terms: Sequence[Forms], already_found: Collection[int]) -> dict[str, int]:
        """How many further sessions hold all the words in one window, in each place that was not searched."""
        counts = {}
        for name, index in (await self._places()).items():
            holding = await index.holding_all(terms)
            counts[name] = len(
                np.setdiff1d(self._new_sessions(name, index, holding), list(already_found), assume_unique=True)
            )
        return counts

    async def _places(self) -> dict[str, IndexReader]:
        places = {}
        if self._index.repo_keys is not None:
            places[OTHER_REPOS] = await self._in_all_repos()
        for name, tier in EXTRA_TIERS.items():
            if tier not in self._plan.tiers:
                places[name] = replace(self._index, tiers=[tier])
        return places

    def _new_sessions(self, place: str, index: IndexReader, holding: Postings) -> NDArray[np.int64]:
        ids = index.corpus.ids[marked(holding.sessions, len(index.corpus))]
        return np.setdiff1d(ids, self._plan.corpus.ids, assume_unique=True) if place == OTHER_REPOS else ids

    async def _in_all_repos(self) -> IndexReader:
        """Read at most once, and only by a search that needs it."""
        if self._all_repos is None:
            corpus = await read_corpus(self._index.tx, self._plan.narrowing.in_any_repo, self._plan.tiers)
            self._all_repos = replace(self._index, corpus=corpus, repo_keys=None)
        return self._all_repos
