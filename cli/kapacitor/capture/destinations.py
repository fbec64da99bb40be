"""The server and member that a session was captured for. It is sent to no other."""

import hashlib
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from kapacitor.errors import NotLoggedIn
from kapacitor.local import config
from kapacitor.local.state import editing_state, read_state
from kapacitor.remote import credentials
from kapacitor.remote.client import Client

_ACCOUNTS = "accounts.json"


class Destination(NamedTuple):
    server_url: str
    account: str | None
    """`username@tenant`; a token's fingerprint until the server has named its holder; None before any login."""


class _ProfileClient(Client):
    def __init__(self, server_url: str, profile: str) -> None:
        super().__init__(server_url)
        self._profile = profile

    def token_for(self, refused: str | None) -> str:
        return credentials.token_of_profile(self._profile, self.server_url, refused)


def _fingerprint(token: str) -> str:
    return "token " + hashlib.sha256(token.encode(errors="replace")).hexdigest()[:16]


def _account(me: dict[str, Any]) -> str:
    return f"{me['username']}@{me['tenant']}"


def remember_account(key: str, me: dict[str, Any]) -> None:
    """`key` is a server's URL, whose last login outlives a logout, or a token's fingerprint."""
    with editing_state(_ACCOUNTS) as accounts:
        accounts[key] = _account(me)


def current_destination() -> Destination:
    url, known = config.server_url(), read_state(_ACCOUNTS)
    if token := os.environ.get("KAPACITOR_TOKEN", "").strip():
        return Destination(url, known.get(_fingerprint(token), _fingerprint(token)))
    login = credentials.stored_logins().get(credentials.profile_logged_in_to(url) or "", {})
    return Destination(url, _account(login) if {"username", "tenant"} <= set(login) else known.get(url))


def _clients(url: str) -> Iterator[tuple[str, Client]]:
    if (token := os.environ.get("KAPACITOR_TOKEN", "").strip()) and url == config.server_url():
        yield _fingerprint(token), Client(url, token)
    logins = credentials.stored_logins()
    for profile in sorted(logins, key=lambda name: name != config.active_profile()):
        if logins[profile]["server_url"] == url:
            yield url, _ProfileClient(url, profile)


def client_for(destination: Destination) -> Client:
    """A login on this machine that the server confirms is that member's."""
    wanted = read_state(_ACCOUNTS).get(destination.account or "", destination.account)
    for key, client in _clients(destination.server_url):
        try:
            me = client.get("/api/me")
        except NotLoggedIn:
            continue
        remember_account(key, me)
        if wanted in (None, key, _account(me)):
            return client
    as_whom = f" as {wanted}" if wanted else ""
    raise NotLoggedIn(
        f"Not logged in to {destination.server_url}{as_whom}. Run 'kapacitor login', "
        "or 'kapacitor sync --adopt' to send these to your current login."
    )
