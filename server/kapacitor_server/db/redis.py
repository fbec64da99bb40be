"""Redis, which holds nothing durable: rate counters, live updates, and sign-ins and forms under way."""

import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisError

from kapacitor_server.metrics import OUTAGES
from kapacitor_server.problems import RateLimited, Unavailable

log = logging.getLogger(__name__)

_COUNT = """
local count = redis.call('INCR', KEYS[1])
if count == 1 then redis.call('EXPIRE', KEYS[1], ARGV[1]) end
return {count, redis.call('TTL', KEYS[1])}"""
_PAUSE_AFTER_FAILURE = 1.0


class RedisStore:
    def __init__(self, client: Redis, skip_until: float) -> None:
        self.client = client
        self._skip_until = skip_until

    @classmethod
    @asynccontextmanager
    async def open(cls, url: str | None) -> AsyncIterator["RedisStore"]:
        """With no URL, every attempt is skipped."""
        client = Redis.from_url(
            url or "unix:///nonexistent", socket_timeout=0.5, socket_connect_timeout=0.5, retry=Retry(NoBackoff(), 1)
        )
        try:
            yield cls(client, skip_until=0 if url else math.inf)
        finally:
            await client.aclose()

    async def attempt(self, command: Callable[[Redis], Awaitable[Any]]) -> Any:
        """The command's result, or None while Redis is down. An outage costs one timeout a second at most."""
        if time.monotonic() < self._skip_until:
            return None
        try:
            return await command(self.client)
        except (RedisError, OSError) as error:
            log.warning("redis unavailable: %s", type(error).__name__)
            OUTAGES.labels("redis").inc()
            self._skip_until = time.monotonic() + _PAUSE_AFTER_FAILURE
            return None

    async def limit(self, key: str, allowed: int, seconds: int, what: str, *, fail_closed: bool = False) -> None:
        """Counts one use of `key`, atomically across replicas, and raises past the limit."""
        counted = await self.attempt(lambda redis: redis.eval(_COUNT, 1, f"kapacitor:limit:{key}", seconds))
        if counted is None:
            if fail_closed:
                raise Unavailable("Signing in is paused while Redis is down. Try again shortly.", retry_after=5)
        elif counted[0] > allowed:
            wait = max(counted[1], 1)
            raise RateLimited(
                f"Over the rate limit of {allowed:,} {what} in {seconds} seconds. Try again in {wait} seconds.",
                retry_after=wait,
            )
