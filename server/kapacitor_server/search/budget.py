"""How much work one search may do.

Work is counted, and only in the sessions searched, so an answer repeats and no other session sways it. A unit is about
a microsecond of the worker's and PostgreSQL's time. The clock is only a backstop.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Literal

from kapacitor_server.search_gate import LONG_FROM_UNITS

WORK_UNITS = 3_000_000
SECONDS = 10.0

_STEP_UNITS = 2_000
"""After so much work, the event loop serves other requests."""

Limit = Literal["work", "time"]


async def _let_others_run(spent: int) -> None:
    await asyncio.sleep(0)


class Budget:
    def __init__(self, pause: Callable[[int], Awaitable[None]] = _let_others_run) -> None:
        """`pause` is called between the steps of the search, with what it has spent."""
        self.spent = 0
        self.cut_short: Limit | None = None
        """Set once some work has been left undone."""
        self._pause = pause
        self._next_pause = _STEP_UNITS
        self._deadline = time.monotonic() + SECONDS

    def restart_clock(self) -> None:
        self._deadline = time.monotonic() + SECONDS

    def would_be_long(self, further_units: int) -> bool:
        return self.spent + further_units >= LONG_FROM_UNITS

    async def spend(self, units: int) -> None:
        self.spent += units
        if self.spent >= self._next_pause:
            self._next_pause = self.spent + _STEP_UNITS
            await self._pause(self.spent)

    def refuses(self, share: float = 1) -> bool:
        """Ask only when there is work left to do, as a refusal marks the answer as cut short.

        Work that must leave something for later steps is refused once its `share` of the budget has gone.
        """
        if self.spent >= WORK_UNITS * share:
            self.cut_short = self.cut_short or "work"
            return True
        if time.monotonic() >= self._deadline:
            self.cut_short = "time"
            return True
        return False
