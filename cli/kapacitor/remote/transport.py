"""One HTTP exchange. It uses the standard library, because importing httpx would triple the time we take to start."""

import http.client
import io
import json
import urllib.error
import urllib.request
from collections.abc import Mapping
from typing import Any, NamedTuple

from kapacitor import __version__
from kapacitor.contract.addresses import is_loopback
from kapacitor.errors import Interrupted, Refused, Unreachable

_LARGE_BODY_BYTES = 16 * 1024
_GATEWAY_GAVE_UP = (408, 502, 504, 524)


class Reply(NamedTuple):
    status: int
    body: Any
    """The decoded JSON, or None."""
    retry_after: float | None


class _Connection(http.client.HTTPConnection):
    def request(self, *arguments: Any, **options: Any) -> None:
        """A proxy may refuse a body and hang up while we still send it. Its answer can be read all the same."""
        self.connect()
        try:
            super().request(*arguments, **options)
        except TimeoutError:
            raise
        except OSError:
            pass  # If there is no answer, reading it fails next.


class _SecureConnection(_Connection, http.client.HTTPSConnection):
    pass


class _Handler(urllib.request.AbstractHTTPHandler):
    http_request = https_request = urllib.request.AbstractHTTPHandler.do_request_

    def http_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(_Connection, request)

    def https_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(_SecureConnection, request)


def exchange(method: str, url: str, headers: Mapping[str, str], body: bytes | None, timeout: float) -> Reply:
    """Follows no redirect, which could carry a token to another server. `timeout` limits a wait with no progress."""
    opener = urllib.request.OpenerDirector()
    opener.add_handler(_Handler())
    if not is_loopback(url):
        opener.add_handler(urllib.request.ProxyHandler())
    request = urllib.request.Request(url, body, {"User-Agent": f"kapacitor/{__version__}", **headers}, method=method)
    server = f"{request.type}://{request.host}"
    large_body = io.BytesIO(body) if body and len(body) > _LARGE_BODY_BYTES else None
    if large_body:
        # A file is sent piece by piece, each with the whole timeout. Bytes would have one timeout for all.
        request.data = large_body
        request.add_header("Content-Length", str(len(body or b"")))
    try:
        with opener.open(request, timeout=timeout) as response:
            retry_after = response.headers.get("Retry-After", "")
            data = b"" if _is_bare_refusal(response) else response.read()
            reply = Reply(response.status, _decoded(data), float(retry_after) if retry_after.isdigit() else None)
    except (OSError, http.client.HTTPException) as error:
        reason = error.reason if isinstance(error, urllib.error.URLError) else error
        if large_body and large_body.tell():
            raise _interrupted(server, str(reason), timed_out=isinstance(reason, TimeoutError)) from None
        raise Unreachable(
            f"Cannot reach the Kapacitor server at {server} ({reason}). "
            "Check that it is running, and the address that 'kapacitor config' shows."
        ) from None
    if reply.status == 413 and not _is_our_error(reply.body):
        advice = "Ask the server's operator to raise that proxy's limit."
        raise Refused(413, "too_large", f"A proxy in front of {server} refused a request as too large. {advice}")
    if large_body and reply.status in _GATEWAY_GAVE_UP:
        raise _interrupted(server, f"a proxy answered {reply.status}", timed_out=False)
    return reply


def _is_bare_refusal(response: http.client.HTTPResponse) -> bool:
    """A proxy's page about its size limit says nothing more than the status, and may end in a reset."""
    return response.status == 413 and "json" not in response.headers.get("Content-Type", "")


def _decoded(data: bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None


def _is_our_error(body: Any) -> bool:
    return isinstance(body, dict) and "error" in body and "message" in body


def _interrupted(server: str, reason: str, *, timed_out: bool) -> Interrupted:
    advice = "Check the connection, and the limits of any proxy in front of the server."
    return Interrupted(f"Sending to {server} broke off ({reason}). {advice}", timed_out=timed_out)
