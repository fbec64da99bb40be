"""Excluded phrases. The index names the sessions that may hold one, and only their text can clear them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.search.budget import Budget
from kapacitor_server.search.corpus import Sessions
from kapacitor_server.search.keyword.arrays import marked
from kapacitor_server.search.keyword.conditions import Condition

_BUDGET_SHARE = 0.6
"""The rest is kept for ranking the sessions that need no check."""


class ExcludedPhrases:
    """Checks a session when it is first asked about. One that the budget leaves unchecked counts as excluded."""

    def __init__(self, conditions: Sequence[Condition], session_count: int, budget: Budget) -> None:
        self._conditions = conditions
        self._budget = budget
        self.unchecked = np.zeros(session_count, bool)
        """By position in the corpus: the sessions that may hold a phrase, and have not been read."""
        for condition in conditions:
            self.unchecked[condition.candidates.sessions] = True
        self._is_clear = ~self.unchecked

    async def are_clear(self, sessions: Sessions) -> NDArray[np.bool_]:
        """For each of these sessions, whether it is known to hold none of the phrases."""
        if self.unchecked[sessions].any():
            await self._check(np.unique(sessions[self.unchecked[sessions]]))
        return self._is_clear[sessions]

    async def _check(self, sessions: Sessions) -> None:
        self.unchecked[sessions] = False
        for condition in self._conditions:
            if not len(sessions) or self._budget.refuses(_BUDGET_SHARE):
                return
            holding, is_complete = await condition.check_sessions(sessions, _BUDGET_SHARE)
            if not is_complete:
                return
            sessions = sessions[~marked(holding, len(self.unchecked))[sessions]]
        self._is_clear[sessions] = True
