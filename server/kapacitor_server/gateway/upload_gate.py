"""Decides whose turn it is to upload."""

import asyncio
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

from kapacitor.contract.uploads import MAX_UPLOAD_BYTES, MB
from kapacitor_server.gateway.bodies import body_chunks, content_encoding
from kapacitor_server.gateway.callers import HttpRequest
from kapacitor_server.ingest.batches import decompress, too_large
from kapacitor_server.problems import Unavailable

_LIVE_TURN_BYTES = 8 * 1024
_ORDINARY_UPLOAD_BYTES = 8 * MB
_QUEUE_SECONDS = 30
_RECENT_SECONDS = 2


class UploadGate:
    """Bounds memory and connections: a few uploads at a time, and only one that is very large."""

    def __init__(self, at_once: int) -> None:
        self._any = asyncio.Semaphore(at_once)
        self._large = asyncio.Semaphore(1)
        self._per_tenant = max(at_once - 1, 1)
        self._tenants: dict[int, asyncio.Semaphore] = {}
        self._bulk: dict[int, asyncio.Semaphore] = {}
        self._last_seen: dict[int, float] = {}

    def note_request(self, tenant_id: int) -> None:
        self._last_seen.pop(tenant_id, None)  # keeps them in order of time
        self._last_seen[tenant_id] = time.monotonic()

    def _has_neighbour(self, tenant_id: int) -> bool:
        latest = next((seen for other, seen in reversed(self._last_seen.items()) if other != tenant_id), None)
        return latest is not None and time.monotonic() - latest < _RECENT_SECONDS

    @asynccontextmanager
    async def body(self, request: HttpRequest, tenant_id: int) -> AsyncIterator[bytes]:
        """The decompressed body. It waits its turn on disk, so that a slow sender holds no place."""
        encoding = content_encoding(request)
        # One tenant never takes every place, so its import cannot hold up another's live turn.
        tenant = self._tenants.setdefault(tenant_id, asyncio.Semaphore(self._per_tenant))
        with tempfile.SpooledTemporaryFile(MB) as spool:
            async for chunk in body_chunks(request, MAX_UPLOAD_BYTES, too_large()):
                try:
                    spool.write(chunk)
                except OSError:
                    raise Unavailable("The server is out of temporary space. Try again later.", retry_after=5) from None

            def inflate(limit: int) -> bytes | None:
                size = spool.seek(0, 2)
                spool.seek(0)
                return decompress(spool.read(), encoding, limit) if size <= limit else None

            # While another tenant is at work, an import goes one batch at a time and leaves it a core.
            gives_way = spool.tell() > _LIVE_TURN_BYTES and self._has_neighbour(tenant_id)
            bulk = _turn(self._bulk.setdefault(tenant_id, asyncio.Semaphore(1))) if gives_way else nullcontext()
            async with bulk, _turn(tenant), _turn(self._any):
                if (data := await asyncio.to_thread(inflate, _ORDINARY_UPLOAD_BYTES)) is not None:
                    yield data
                    return
            async with _turn(self._large):
                if (data := await asyncio.to_thread(inflate, MAX_UPLOAD_BYTES)) is None:
                    raise too_large()
                yield data


@asynccontextmanager
async def _turn(places: asyncio.Semaphore) -> AsyncIterator[None]:
    try:
        await asyncio.wait_for(places.acquire(), _QUEUE_SECONDS)
    except TimeoutError:
        raise Unavailable("The server is busy with other uploads. Try again shortly.", retry_after=2) from None
    try:
        yield
    finally:
        places.release()
