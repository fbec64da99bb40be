"""The server and member that a session was captured for. It is sent to no other.

A hook must name that member without asking the server, and perhaps after a logout. So `accounts.json` remembers whose
the last login to each server was, and whose each KAPACITOR_TOKEN is.
"""

import hashlib
from collections.abc import Iterator, Mapping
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
    """Usually `username@tenant`.

    It is a token's fingerprint if the server has not yet said whose that token is, and None before any login.
    """


class _ProfileClient(Client):
    """Uses one profile's login, whichever profile is active."""

    def __init__(self, server_url: str, profile: str) -> None:
        super().__init__(server_url)
        self._profile = profile

    def token_for(self, refused: str | None) -> str:
        return credentials.token_of_profile(self._profile, self.server_url, refused)


def _fingerprint(token: str) -> str:
    return "token " + hashlib.sha256(token.encode(errors="replace")).hexdigest()[:16]


def _account(me: Mapping[str, Any]) -> str:
    return f"{me['username']}@{me['tenant']}"


def remember_account(key: str, me: dict[str, Any]) -> None:
    """`key` is a server's URL or a token's fingerprint, and `me` is the server's answer to who we are."""
    with editing_state(_ACCOUNTS) as accounts:
        accounts[key] = _account(me)


def current_destination() -> Destination:
    url = config.server_url()
    known_accounts = read_state(_ACCOUNTS)
    if token := credentials.token_in_environment():
        fingerprint = _fingerprint(token)
        return Destination(url, known_accounts.get(fingerprint, fingerprint))
    login = credentials.stored_logins().get(credentials.profile_logged_in_to(url) or "")
    if login and "username" in login and "tenant" in login:
        return Destination(url, _account(login))
    return Destination(url, known_accounts.get(url))


def _clients(url: str) -> Iterator[tuple[str, Client]]:
    """Every login that this machine has to that server, the current one first, each with its key in `accounts.json`."""
    token = credentials.token_in_environment()
    if token and url == config.server_url():
        yield _fingerprint(token), Client(url, token)
    logins = credentials.stored_logins()
    for profile in sorted(logins, key=lambda name: name != config.active_profile()):
        if logins[profile]["server_url"] == url:
            yield url, _ProfileClient(url, profile)


def client_for(destination: Destination) -> Client:
    """A client with one of this machine's logins, which the server has confirmed to be that member's."""
    # A fingerprint is replaced by its account, if we have learnt that since.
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
