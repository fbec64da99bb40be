"""Charges a search's budget for what it reads, and has a long search read in small steps."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from kapacitor_server.search.budget import Budget
from kapacitor_server.search.keyword.postings import Postings, Slots
from kapacitor_server.search.keyword.reader import IndexReader
from kapacitor_server.search.matches import Location
from kapacitor_server.search.query import Forms

# What things cost, in the budget's units.
STATEMENT_UNITS = 400
_POSTINGS_PER_UNIT = 40
_PASSAGE_UNITS = 40
_FORM_UNITS = 2
_PREFIX_UNITS = 30
_MOST_TERM_UNITS = 300
"""A correction asks for hundreds of forms, of which a passage holds hardly any."""
_TEXT_UNITS = 20

_UNITS_PER_READ = 4_000
_TERMS_READ_TOGETHER = 24
_TERMS_PER_STEP = 6


@dataclass(frozen=True)
class MeteredReader(IndexReader):
    """It refuses nothing. Whoever loops over reads asks the budget whether to go on."""

    budget: Budget = field(kw_only=True)

    async def postings(self, terms: Sequence[Forms]) -> list[Postings]:
        terms_per_read = _TERMS_READ_TOGETHER if len(terms) <= _TERMS_READ_TOGETHER else _TERMS_PER_STEP
        found: list[Postings] = []
        for start in range(0, len(terms), terms_per_read):
            some = await super().postings(terms[start : start + terms_per_read])
            await self._charge_postings(sum(map(len, some)))
            found += some
        return found

    async def holding_all(self, terms: Sequence[Forms], words: list[bytes] | None = None) -> Postings:
        found = await super().holding_all(terms, words)
        await self._charge_postings(len(found))
        return found

    async def with_words(self, words: list[bytes], among: Postings | None) -> Postings:
        found = await super().with_words(words, among)
        await self._charge_postings(int(self.total_windows) if among is None else len(among))
        return found

    async def slots(self, windows: Sequence[int], terms: Sequence[Forms]) -> Slots:
        of_terms = sum(_PREFIX_UNITS if form.endswith("*") else _FORM_UNITS for forms in terms for form in forms)
        window_units = (_PASSAGE_UNITS + min(of_terms, _MOST_TERM_UNITS)) * len(self.tiers)
        is_short = not self.budget.would_be_long(window_units * len(windows))
        windows_per_read = len(windows) if is_short else max(_UNITS_PER_READ // window_units, 4)
        if len(windows) <= windows_per_read:
            await self.budget.spend(STATEMENT_UNITS + window_units * len(windows))
            return await super().slots(windows, terms)
        parts = []
        for start in range(0, len(windows), windows_per_read):
            some = windows[start : start + windows_per_read]
            await self.budget.spend(STATEMENT_UNITS + window_units * len(some))
            parts.append(await super().slots(some, terms))
        return Slots(
            np.concatenate([part.masks for part in parts]),
            np.concatenate([part.lengths for part in parts]),
            np.concatenate([part.kinds for part in parts]),
            [in_window for part in parts for in_window in part.found],
        )

    async def texts(self, locations: Sequence[Location]) -> dict[Location, str]:
        await self.budget.spend(STATEMENT_UNITS + _TEXT_UNITS * len(locations))
        return await super().texts(locations)

    async def _charge_postings(self, count: int) -> None:
        await self.budget.spend(STATEMENT_UNITS + count // _POSTINGS_PER_UNIT)
