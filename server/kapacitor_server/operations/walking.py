"""Visits every session of a tenant for the operator, while the servers keep running."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import LiteralString, NamedTuple, TypeVar

from kapacitor_server.access.roles import require_operator
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.problems import Unavailable
from kapacitor_server.sessions.lookup import lock_session
from kapacitor_server.sessions.model import SESSION_COLUMNS, WITH_OWNER, Session

T = TypeVar("T")

_TRIES = 3
_FAILURES_BEFORE_GIVING_UP = 10


def _listing_sql(condition: LiteralString) -> LiteralString:
    return f"""
        SELECT s.id, s.public_id, s.owner_id, s.agent_key FROM sessions s
        WHERE s.tenant_id = :tenant AND {condition} ORDER BY s.id DESC"""


def _locking_sql(condition: LiteralString) -> LiteralString:
    return f"""
        SELECT {SESSION_COLUMNS} FROM {WITH_OWNER}
        WHERE s.tenant_id = :tenant AND {condition} AND s.id = :id FOR NO KEY UPDATE OF s"""


class _Listed(NamedTuple):
    id: int
    public_id: str
    owner_id: int
    agent_key: str


async def for_each_session(
    ctx: Context, work: Callable[[Tx, Session], Awaitable[T]], condition: LiteralString = "true", **values: object
) -> AsyncIterator[T]:
    """Each result, once its own short transaction has committed. One session that fails does not stop the rest."""
    require_operator(ctx.caller)

    async def visit(listed: _Listed) -> list[T]:
        """Empty if the session is gone, or no longer meets the condition."""
        async with ctx.write() as tx:
            await lock_session(tx, listed.owner_id, listed.agent_key)
            # The row is locked too, because a relative's upload describes this session without the lock above.
            session = await tx.first(Session, _locking_sql(condition), id=listed.id, **values)
            return [await work(tx, session)] if session else []

    async def visit_patiently(listed: _Listed) -> list[T] | None:
        for attempt in range(_TRIES):
            try:
                return await visit(listed)
            except Unavailable:
                await asyncio.sleep(attempt)
        return None

    async with ctx.read() as tx:
        sessions = await tx.all(_Listed, _listing_sql(condition), **values)
    failed: list[str] = []
    for listed in sessions:
        results = await visit_patiently(listed)
        if results is None:
            failed.append(listed.public_id)
        elif results:
            yield results[0]
        if len(failed) == _FAILURES_BEFORE_GIVING_UP:
            break
    if failed:
        raise Unavailable(
            f"{ctx.caller.tenant} is unfinished: the database failed on {', '.join(failed)}. Run this again."
        )


async def count_visits(visits: AsyncIterator[object]) -> int:
    return sum([1 async for _ in visits])
