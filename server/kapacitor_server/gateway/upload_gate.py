"""Decides whose turn it is to upload."""

import asyncio
import os
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import IO

from kapacitor.contract.uploads import MAX_UPLOAD_BYTES, MB
from kapacitor_server.gateway.bodies import body_chunks, content_encoding
from kapacitor_server.gateway.callers import HttpRequest
from kapacitor_server.ingest.batches import decompress, too_large
from kapacitor_server.problems import Unavailable

_LIVE_TURN_BYTES = 8 * 1024
"""An upload that is larger than this as sent is taken for a part of an import, not a turn of a live session."""
_ORDINARY_UPLOAD_BYTES = 8 * MB
_QUEUE_SECONDS = 30
_GIVE_WAY_SECONDS = 5
_RECENT_SECONDS = 2


class UploadGate:
    """Bounds memory and database connections: a few ordinary uploads run at a time, and only one very large one."""

    def __init__(self, at_once: int) -> None:
        self._ordinary_places = asyncio.Semaphore(at_once)
        self._large_place = asyncio.Semaphore(1)
        # A tenant leaves a place for other tenants, and a member leaves one for teammates. So neither an import nor
        # uploads that are stuck hold up someone else's live session.
        self._places_per_tenant = max(at_once - 1, 2)
        self._places_per_member = self._places_per_tenant - 1
        self._member_places: dict[tuple[int, int], asyncio.Semaphore] = {}
        self._tenant_places: dict[int, asyncio.Semaphore] = {}
        self._tenant_import_place: dict[int, asyncio.Semaphore] = {}
        self._last_seen: dict[int, float] = {}
        """When each tenant last made a request of any kind, with the most recent tenant last."""

    def note_request(self, tenant_id: int) -> None:
        self._last_seen.pop(tenant_id, None)  # Inserting it afresh moves it to the end.
        self._last_seen[tenant_id] = time.monotonic()

    @asynccontextmanager
    async def body(self, request: HttpRequest, tenant_id: int) -> AsyncIterator[bytes]:
        """Yields the decompressed body when its turn comes, and holds its place until the block ends.

        The body is received into a temporary file first, so that a slow sender holds no place.
        """
        encoding = content_encoding(request)
        member = (tenant_id, request.state.caller.member_id)
        member_places = self._member_places.setdefault(member, asyncio.Semaphore(self._places_per_member))
        with tempfile.SpooledTemporaryFile(MB) as spool:
            await _receive(request, spool)
            # The real size shows only on decompressing, so every upload is first tried as an ordinary one.
            async with _turn(member_places), self._ordinary_turn(tenant_id, sent_bytes=spool.tell()):
                data = await asyncio.to_thread(_decompressed, spool, encoding, _ORDINARY_UPLOAD_BYTES)
                if data is not None:
                    yield data
                    return
            async with _turn(member_places), _turn(self._large_place):
                data = await asyncio.to_thread(_decompressed, spool, encoding, MAX_UPLOAD_BYTES)
                if data is None:
                    raise too_large()
                yield data

    @asynccontextmanager
    async def _ordinary_turn(self, tenant_id: int, sent_bytes: int) -> AsyncIterator[None]:
        async with AsyncExitStack() as held:
            # While another tenant is active, an import goes one batch at a time, to leave that tenant a core.
            if sent_bytes > _LIVE_TURN_BYTES and self._another_tenant_is_active(tenant_id):
                import_place = self._tenant_import_place.setdefault(tenant_id, asyncio.Semaphore(1))
                with suppress(Unavailable):  # The batch ahead may be stuck, and this is only a courtesy.
                    await held.enter_async_context(_turn(import_place, _GIVE_WAY_SECONDS))
            tenant_places = self._tenant_places.setdefault(tenant_id, asyncio.Semaphore(self._places_per_tenant))
            await held.enter_async_context(_turn(tenant_places))
            await held.enter_async_context(_turn(self._ordinary_places))
            yield

    def _another_tenant_is_active(self, tenant_id: int) -> bool:
        for other_id, seen_at in reversed(self._last_seen.items()):
            if other_id != tenant_id:
                return time.monotonic() - seen_at < _RECENT_SECONDS
        return False


async def _receive(request: HttpRequest, spool: IO[bytes]) -> None:
    async for chunk in body_chunks(request, MAX_UPLOAD_BYTES, too_large()):
        try:
            spool.write(chunk)
        except OSError:
            raise Unavailable("The server is out of temporary space. Try again later.", retry_after=5) from None


def _decompressed(spool: IO[bytes], encoding: str, limit: int) -> bytes | None:
    """None if the body is over `limit`, either as sent or decompressed."""
    sent_bytes = spool.seek(0, os.SEEK_END)
    if sent_bytes > limit:
        return None
    spool.seek(0)
    return decompress(spool.read(), encoding, limit)


@asynccontextmanager
async def _turn(places: asyncio.Semaphore, seconds: float = _QUEUE_SECONDS) -> AsyncIterator[None]:
    try:
        await asyncio.wait_for(places.acquire(), seconds)
    except TimeoutError:
        raise Unavailable("The server is busy with other uploads. Try again shortly.", retry_after=2) from None
    try:
        yield
    finally:
        places.release()
