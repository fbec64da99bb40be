"""Reads request bodies within the size limits."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from kapacitor.contract.uploads import MB
from kapacitor_server.gateway.callers import HttpRequest
from kapacitor_server.ingest.batches import decompress
from kapacitor_server.problems import Invalid, Problem, TooLarge
from kapacitor_server.text.clean import storable

MAX_BODY_BYTES = MB
_IDLE_SECONDS = 60


async def body_chunks(request: HttpRequest, limit: int, refusal: Problem) -> AsyncIterator[bytes]:
    """The body as it arrives. Raises `refusal` once it is known to be over `limit`."""
    # Litestar's `request.stream()` does not serve here: it waits for a stalled sender for ever, reports a
    # disconnection as a server error, and takes its limit from an HTTP route handler, which `/mcp` is not.
    declared = request.headers.get("content-length", "")
    if declared.isdigit() and int(declared) > limit:
        raise refusal
    received = 0
    more = True
    while more:
        try:
            async with asyncio.timeout(_IDLE_SECONDS):
                message = await request.receive()
        except TimeoutError:
            raise Invalid("The request's body stalled. Send it again.") from None
        if message["type"] != "http.request":
            raise Invalid("The request ended before its body did. Send it again.")
        received += len(message["body"])
        more = message.get("more_body", False)
        if received > limit:
            raise refusal
        yield message["body"]


def body_too_large() -> TooLarge:
    return TooLarge("The request's body is over the limit of 1 MB. Send less.")


def content_encoding(request: HttpRequest) -> str:
    return request.headers.get("content-encoding", "").lower()


async def small_body(request: HttpRequest) -> bytes:
    """The whole body, decompressed. The limit holds after decompression too, which Litestar does not do for us."""
    body = b"".join([chunk async for chunk in body_chunks(request, MAX_BODY_BYTES, body_too_large())])
    data = decompress(body, content_encoding(request), MAX_BODY_BYTES)
    if data is None:
        raise body_too_large()
    return data


async def json_body(request: HttpRequest) -> dict[str, Any]:
    body = await small_body(request)
    try:
        return msgspec.json.decode(body or b"{}", type=dict[str, Any])
    except (msgspec.DecodeError, ValueError, RecursionError):
        raise Invalid("The body must be a JSON object.") from None


async def form_body(request: HttpRequest) -> list[tuple[str, str]]:
    """A URL-encoded form's fields. It is read once, however often it is asked for."""
    # Litestar's `request.form()` does not serve here: it bypasses `small_body`, accepts file uploads, and keeps
    # recent bodies in a cache, though these hold tokens.
    if "form" not in request.state:
        # A browser sends each line break of a text area as two characters.
        sent = parse_fields(await small_body(request))
        request.state.form = [(name, value.replace("\r\n", "\n")) for name, value in sent]
    fields: list[tuple[str, str]] = request.state.form
    return fields


def parse_fields(encoded: bytes) -> list[tuple[str, str]]:
    pairs = parse_qsl(encoded.decode(errors="replace"), keep_blank_values=True)
    return _storable_fields(pairs)


def query_fields(request: HttpRequest) -> list[tuple[str, str]]:
    """The query's fields in their order, with any repeats, which OAuth must see in order to refuse them."""
    return _storable_fields(request.query_params.items())


def _storable_fields(fields: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Removes NULs, which URL parsers let through and PostgreSQL refuses."""
    return [(storable(name), storable(value)) for name, value in fields]
