"""Wakes live viewers on every replica. A message names a topic and carries no content."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Iterator

from redis.exceptions import RedisError

from kapacitor_server.db.redis import RedisStore

ACCESS_CHANGED = "*"
"""A topic that every viewer in the tenant hears."""

_CHANNEL = "kapacitor:live"


class LiveUpdates:
    def __init__(self, redis: RedisStore) -> None:
        self._redis = redis
        self._viewers: defaultdict[str, set[asyncio.Event]] = defaultdict(set)
        self._listener: asyncio.Task[None] | None = None
        self.closed = False

    async def announce(self, tenant_id: int, topic: str) -> None:
        await self._redis.attempt(lambda redis: redis.publish(_CHANNEL, f"{tenant_id} {topic}"))

    @contextlib.contextmanager
    def watching(self, tenant_id: int, topic: str) -> Iterator[asyncio.Event]:
        """Messages are lost while Redis is down, so a viewer also looks for itself now and then."""
        self._listener = self._listener or asyncio.create_task(self._listen())
        woken, keys = asyncio.Event(), (f"{tenant_id} {topic}", f"{tenant_id} {ACCESS_CHANGED}")
        for key in keys:
            self._viewers[key].add(woken)
        try:
            yield woken
        finally:
            for key in keys:
                self._viewers[key].discard(woken)
                if not self._viewers[key]:
                    del self._viewers[key]

    async def _listen(self) -> None:
        while True:
            with contextlib.suppress(RedisError, OSError):
                async with self._redis.client.pubsub(ignore_subscribe_messages=True) as subscription:
                    await subscription.subscribe(_CHANNEL)
                    while True:
                        if message := await subscription.get_message(timeout=30):
                            for woken in self._viewers.get(message["data"].decode(), ()):
                                woken.set()
            await asyncio.sleep(1)

    def close(self) -> None:
        self.closed = True
        if self._listener:
            self._listener.cancel()
        for woken in set().union(*self._viewers.values()):
            woken.set()
