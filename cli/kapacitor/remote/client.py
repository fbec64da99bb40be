"""Calls to the server's API, with the login, retries and errors handled."""

import json
import math
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

from kapacitor.errors import NotLoggedIn, Refused, Unreachable
from kapacitor.local import config
from kapacitor.remote import credentials
from kapacitor.remote.transport import Reply, exchange

_FIRST_PAUSE_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 5


def path_of(*segments: str) -> str:
    """An API path. Segments are escaped, and an empty one becomes `-`, so that none can lead to another route."""
    return "/api/" + "/".join(quote(segment, safe="", errors="replace") or "-" for segment in segments)


class Client:
    def __init__(
        self,
        server_url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = 30,
        patience: float = 0,
    ) -> None:
        """`patience` is how many seconds to keep retrying a server that is down or busy."""
        self.server_url = server_url or config.server_url()
        self.headers: dict[str, str] = {}
        self.timeout = timeout
        self.patience = patience
        self._token = token

    def get(self, path: str, /, **query: Any) -> Any:
        given = {
            name: str(value).lower() if isinstance(value, bool) else value
            for name, value in query.items()
            if value is not None
        }
        return self.send("GET", f"{path}?{urlencode(given, doseq=True, errors='replace')}" if given else path)

    def request(self, method: str, path: str, body: Mapping[str, Any] | None = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        return self.send(method, path, data, {"Content-Type": "application/json"})

    def send(self, method: str, path: str, body: bytes | None = None, headers: Mapping[str, str] | None = None) -> Any:
        started = time.monotonic()
        pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                reply = self._attempt(method, path, body, headers or {})
            except Unreachable:
                if time.monotonic() + pause > started + self.patience:
                    raise
            else:
                pause = reply.retry_after or pause
                if time.monotonic() + pause > started + self._seconds_to_retry(reply.status):
                    return self._body_of(reply)
            time.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    def _seconds_to_retry(self, status: int) -> float:
        """For how long after the first attempt an answer with this status is worth another."""
        if status == 429:  # a rate limit always passes, so a patient client waits it out
            return math.inf if self.patience else self.timeout
        if status in (502, 503, 504):
            return self.patience
        return 0

    def _attempt(self, method: str, path: str, body: bytes | None, headers: Mapping[str, str]) -> Reply:
        token = self.token_for(None)
        reply = self._exchange(token, method, path, body, headers)
        if reply.status == 401:
            renewed = self.token_for(token)
            if renewed != token:
                return self._exchange(renewed, method, path, body, headers)
        return reply

    def token_for(self, refused: str | None) -> str:
        return self._token or credentials.access_token(self.server_url, refused)

    def _exchange(self, token: str, method: str, path: str, body: bytes | None, headers: Mapping[str, str]) -> Reply:
        if not (token.isascii() and token.isprintable()):  # it could not be sent in a header
            raise NotLoggedIn
        authorised = {**self.headers, **headers, "Authorization": f"Bearer {token}"}
        return exchange(method, self.server_url + path, authorised, body, self.timeout)

    def _body_of(self, reply: Reply) -> Any:
        if reply.status == 204 or (reply.status < 300 and reply.body is not None):
            return reply.body
        if reply.status == 401:
            raise NotLoggedIn
        error = reply.body if isinstance(reply.body, dict) else {}
        message = error.get("message") or (
            f"{self.server_url} answered {reply.status}, and not as a Kapacitor server does. "
            "Check the address that 'kapacitor config' shows."
        )
        if reply.status >= 500 or reply.status == 429:
            raise Unreachable(message)
        # Another program's status is dropped, so that its 404 is not taken for our "nothing found".
        status = reply.status if "message" in error else 0
        raise Refused(status, str(error.get("error")), message)
