"""Gives each request an id, one log line and its metrics."""

import logging
import re
import time
import uuid
from typing import Any

from litestar.types import ASGIApp

from kapacitor_server import metrics
from kapacitor_server.logs import request_id

log = logging.getLogger("kapacitor_server.request")

_HEADER = b"x-request-id"
_ID_FROM_PROXY = re.compile(rb"[0-9a-fA-F-]{16,36}")
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_PROBES = ("/healthz", "/readyz", "/metrics")


def observed(app: ASGIApp) -> ASGIApp:
    async def observe(scope: Any, receive: Any, send: Any) -> None:
        this_id = _id_for(scope)
        request_id.set(this_id)
        started = time.perf_counter()

        async def send_observed(message: Any) -> None:
            if message["type"] != "http.response.start":
                await send(message)
                return
            _record(scope, message["status"], time.perf_counter() - started)
            headers = [*message.get("headers", ()), (_HEADER, this_id.encode())]
            await send(message | {"headers": headers})

        await app(scope, receive, send_observed)

    return observe


def _id_for(scope: Any) -> str:
    """The id that a proxy gave the request, if it looks like one, or else a new id."""
    given: bytes = next((value for name, value in scope["headers"] if name == _HEADER), b"")
    return given.decode() if _ID_FROM_PROXY.fullmatch(given) else uuid.uuid4().hex


def _record(scope: Any, status: int, seconds: float) -> None:
    # The route's template is recorded and never the path, because a path may hold a sign-in secret.
    route = scope.get("path_template")
    if not route:
        route = "/" if "route_handler" in scope else "unknown"
    method = scope["method"] if scope.get("method") in _METHODS else "other"
    metrics.REQUESTS.labels(method, route, status).inc()
    metrics.REQUEST_SECONDS.labels(method, route).observe(seconds)
    if route not in _PROBES or status != 200:
        fields = {"method": method, "route": route, "status": status, "ms": round(seconds * 1000, 1)}
        if caller := scope.get("state", {}).get("caller"):
            fields |= {"tenant": caller.tenant, "member": caller.member_id}
        log.info("request", extra=fields)
