"""`tokens.json`: one login for each profile, which is only ever sent to the server that issued it."""

import os
import time
from typing import Any

from kapacitor.errors import NotLoggedIn, Refused
from kapacitor.local import config
from kapacitor.local.state import editing_state, read_state
from kapacitor.remote import oauth

TOKENS_FILE = "tokens.json"

Login = dict[str, Any]


def stored_logins() -> dict[str, Login]:
    logins = read_state(TOKENS_FILE).items()
    return {
        name: login
        for name, login in logins
        if isinstance(login, dict) and {"server_url", "access_token"} <= set(login)
    }


def save_login(server_url: str, login: Login, profile: str | None = None) -> None:
    profile = profile or config.active_profile()
    with editing_state(TOKENS_FILE) as logins:
        logins[profile] = {**login, "server_url": config.normalise_url(server_url)}
    config.set_server(profile, server_url)


def forget_login(profile: str) -> None:
    with editing_state(TOKENS_FILE) as logins:
        logins.pop(profile, None)


def profile_logged_in_to(server_url: str) -> str | None:
    """The active profile if it fits. Another's login serves only when KAPACITOR_URL names its server."""
    fitting = [name for name, login in stored_logins().items() if login["server_url"] == server_url]
    if config.active_profile() in fitting:
        return config.active_profile()
    return fitting[0] if fitting and os.environ.get("KAPACITOR_URL") else None


def profile_for_login(server_url: str) -> str:
    """The active profile, unless that would replace a login to another server."""
    active = config.active_profile()
    if (
        os.environ.get("KAPACITOR_PROFILE")
        or stored_logins().get(active, {}).get("server_url", server_url) == server_url
    ):
        return active
    known = (name for name, url in config.profiles().items() if url == server_url)
    return next(known, server_url.partition("://")[2])


def access_token(server_url: str, refused: str | None = None) -> str:
    """Read afresh for every request, so that logging in needs no restart. `refused` has just had a 401."""
    if token := os.environ.get("KAPACITOR_TOKEN", "").strip():
        return token
    profile = profile_logged_in_to(server_url)
    if profile is None:
        raise NotLoggedIn
    return token_of_profile(profile, server_url, refused)


def token_of_profile(profile: str, server_url: str, refused: str | None = None) -> str:
    def usable(logins: dict[str, Login]) -> tuple[Login, bool]:
        login = logins.get(profile, {})
        if login.get("server_url") != server_url:
            raise NotLoggedIn
        is_stale = time.time() >= login.get("refresh_at", 0) or login["access_token"] == refused
        return login, not (is_stale and "refresh_token" in login)

    login, is_fresh = usable(stored_logins())
    if not is_fresh:
        # One process at a time, and each looks again: a second use of a refresh token revokes the login.
        with editing_state(TOKENS_FILE) as logins:
            login, is_fresh = usable(logins)
            try:
                login |= (
                    {}
                    if is_fresh
                    else oauth.request_tokens(server_url, "refresh_token", refresh_token=login["refresh_token"])
                )
            except Refused:
                raise NotLoggedIn from None
    return str(login["access_token"])
