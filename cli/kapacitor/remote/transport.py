"""One HTTP exchange. It uses the standard library, because importing httpx would triple the time we take to start."""

import http.client
import json
import urllib.error
import urllib.request
from collections.abc import Mapping
from typing import Any, NamedTuple

from kapacitor import __version__
from kapacitor.contract.addresses import is_loopback
from kapacitor.errors import Unreachable


class Reply(NamedTuple):
    status: int
    body: Any
    """The decoded JSON, or None."""
    retry_after: float | None


def exchange(method: str, url: str, headers: Mapping[str, str], body: bytes | None, timeout: float) -> Reply:
    """Follows no redirect, which could carry a token to another server."""
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.HTTPSHandler() if url.startswith("https:") else urllib.request.HTTPHandler())
    if not is_loopback(url):
        opener.add_handler(urllib.request.ProxyHandler())
    request = urllib.request.Request(url, body, {"User-Agent": f"kapacitor/{__version__}", **headers}, method=method)
    try:
        with opener.open(request, timeout=timeout) as response:
            status = response.status
            data = response.read()
            retry_after = response.headers.get("Retry-After", "")
    except (OSError, http.client.HTTPException) as error:
        reason = error.reason if isinstance(error, urllib.error.URLError) else error
        raise Unreachable(
            f"Cannot reach the Kapacitor server at {request.type}://{request.host} ({reason}). "
            "Check that it is running, and the address that 'kapacitor config' shows."
        ) from None
    try:
        decoded = json.loads(data)
    except ValueError:
        decoded = None
    return Reply(status, decoded, float(retry_after) if retry_after.isdigit() else None)
