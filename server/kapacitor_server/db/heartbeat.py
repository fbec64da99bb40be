"""Lets PostgreSQL tell a server that is busy from one that is gone.

PostgreSQL ends a transaction that stays silent, which frees a dead connection's locks. But a live server is silent too
while it parses a large upload, so it sends a statement now and then.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

IDLE_SECONDS = 15
_BEATS_IN_THAT_TIME = 7
_BEAT = "SELECT 1"


@asynccontextmanager
async def heartbeat(connection: Any) -> AsyncIterator[asyncio.Lock]:
    """Yields the lock to hold for each statement, because a connection runs one at a time."""
    turn = asyncio.Lock()
    beating = asyncio.create_task(_beat(connection, turn))
    try:
        yield turn
        await turn.acquire()  # Cancelling a beat halfway would abort the transaction.
    finally:
        beating.cancel()


async def _beat(connection: Any, turn: asyncio.Lock) -> None:
    while True:
        await asyncio.sleep(IDLE_SECONDS / _BEATS_IN_THAT_TIME)
        async with turn:
            try:
                await connection.execute(_BEAT, timeout=IDLE_SECONDS)
            except Exception:
                # PostgreSQL answers the COMMIT of an aborted transaction without an error, so it must not get one.
                with suppress(Exception):  # the pool may have dropped it already
                    connection.terminate()
                return
