"""Runs a search within its limits: in its turn, on a budget, and only while its client waits."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.problems import ClientGone, Unavailable
from kapacitor_server.search.arguments import SearchArguments
from kapacitor_server.search.budget import Budget
from kapacitor_server.search.plan import Goal, Plan, make_plan

T = TypeVar("T")

CANCEL_AFTER_SECONDS = 20.0
"""The budget is asked only between statements. This ends a search that is stuck in one."""


async def run_search(
    ctx: Context, goal: Goal, arguments: SearchArguments, search: Callable[[Tx, Plan], Awaitable[T]]
) -> tuple[Plan, T | None]:
    """What `search` gives for the plan, or None if it had to be cancelled.

    When a task is cancelled, asyncpg cancels its statement in PostgreSQL, and the transaction is then rolled back.
    """
    caller = ctx.caller
    async with _while_client_waits(ctx), ctx.services.search_gate.turn(caller.tenant_id, caller.member_id) as turn:
        plan = None
        try:
            async with asyncio.timeout(CANCEL_AFTER_SECONDS), ctx.read() as tx:
                plan = await make_plan(tx, goal, arguments, ctx, Budget(turn.pause))
                plan.budget.restart_clock()  # or a wait for a busy database would leave no time to find anything
                return plan, await search(tx, plan)
        except TimeoutError:
            if plan is None:
                raise Unavailable("The server's database is down or busy. Try again shortly.", retry_after=1) from None
            plan.budget.cut_short = "time"
            return plan, None


@asynccontextmanager
async def _while_client_waits(ctx: Context) -> AsyncIterator[None]:
    """Cancels the block when the client disconnects."""
    disconnection = ctx.disconnection
    if disconnection is None:
        yield
        return
    scope = asyncio.timeout(None)

    async def expire_on_disconnection() -> None:
        await disconnection()
        scope.reschedule(0)

    try:
        async with scope:
            watching = asyncio.create_task(expire_on_disconnection())
            try:
                yield
            finally:
                watching.cancel()
    except TimeoutError:
        if scope.expired():
            raise ClientGone("The search was cancelled, because its client had disconnected.") from None
        raise
