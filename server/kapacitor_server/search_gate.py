"""Decides whose turn it is to search, so that no member or tenant takes a worker or its connections from the others."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from weakref import WeakValueDictionary

from kapacitor_server.problems import RateLimited

RUNNING_PER_MEMBER = 2
WAITING_PER_MEMBER = 16
LONG_FROM_UNITS = 60_000
"""Of a search's budget, in which a unit is about a microsecond."""
_LONG_WITH_A_BACKLOG_UNITS = 10_000
"""A member whose searches are queueing gives way sooner."""
_QUEUE_SECONDS = 10
_GIVE_WAY_SECONDS = 0.04
"""The longest pause, so that a long search goes on however busy the worker is."""


class _Member:
    def __init__(self) -> None:
        self.places = asyncio.Semaphore(RUNNING_PER_MEMBER)
        self.searches = 0
        """Running or waiting."""


class _Tenant:
    def __init__(self, places: int) -> None:
        self.places = asyncio.Semaphore(places)
        self.slow_lane = asyncio.Lock()
        """Held by the one long search of this tenant that is taking a step."""


class _ShortTurns:
    def __init__(self) -> None:
        self._turns: set[Turn] = set()
        self._none_left = asyncio.Event()

    def add(self, turn: "Turn") -> None:
        self._turns.add(turn)
        self._none_left.clear()

    def discard(self, turn: "Turn") -> None:
        self._turns.discard(turn)
        if not self._turns:
            self._none_left.set()

    async def let_finish(self) -> None:
        await asyncio.sleep(0)
        if self._turns:
            with suppress(TimeoutError):
                async with asyncio.timeout(_GIVE_WAY_SECONDS):
                    await self._none_left.wait()


class Turn:
    """One search that has been let in. It counts as short until it has done much work."""

    def __init__(self, short_turns: _ShortTurns, slow_lane: asyncio.Lock, member: _Member) -> None:
        self._short_turns = short_turns
        self._slow_lane = slow_lane
        self._member = member
        self._is_in_lane = False
        short_turns.add(self)

    async def pause(self, spent: int) -> None:
        """Between a search's steps. A tenant's long searches take turns, and wait for everyone's short ones."""
        has_a_backlog = self._member.searches > RUNNING_PER_MEMBER
        if spent < (_LONG_WITH_A_BACKLOG_UNITS if has_a_backlog else LONG_FROM_UNITS) and not self._is_in_lane:
            await asyncio.sleep(0)
            return
        self.leave()
        await self._slow_lane.acquire()
        self._is_in_lane = True
        await self._short_turns.let_finish()

    def leave(self) -> None:
        self._short_turns.discard(self)
        if self._is_in_lane:
            self._is_in_lane = False
            self._slow_lane.release()


class SearchGate:
    """Of one worker. A search waits here before it takes a database connection."""

    def __init__(self, pool_size: int) -> None:
        # Searches leave connections for uploads and sign-ins, and a tenant leaves places for other tenants.
        self._places = asyncio.Semaphore(pool_size - pool_size // 4)
        self._places_per_tenant = max(pool_size // 3, RUNNING_PER_MEMBER)
        # An entry lasts only while a search refers to it.
        self._members: WeakValueDictionary[tuple[int, int | None], _Member] = WeakValueDictionary()
        self._tenants: WeakValueDictionary[int, _Tenant] = WeakValueDictionary()
        self._short_turns = _ShortTurns()

    @asynccontextmanager
    async def turn(self, tenant_id: int, member_id: int | None) -> AsyncIterator[Turn]:
        member = self._members.setdefault((tenant_id, member_id), _Member())
        tenant = self._tenants.setdefault(tenant_id, _Tenant(self._places_per_tenant))
        if member.searches >= RUNNING_PER_MEMBER + WAITING_PER_MEMBER:
            raise RateLimited("You have too many searches under way. Let them finish, then try again.", retry_after=1)
        member.searches += 1
        try:
            async with AsyncExitStack() as held:
                try:
                    async with asyncio.timeout(_QUEUE_SECONDS):
                        for places in (member.places, tenant.places, self._places):
                            await held.enter_async_context(places)
                except TimeoutError:
                    raise RateLimited("Too many searches are ahead of this one. Try again.", retry_after=2) from None
                turn = Turn(self._short_turns, tenant.slow_lane, member)
                held.callback(turn.leave)
                yield turn
        finally:
            member.searches -= 1
