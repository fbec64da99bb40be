"""`tokens.json`: one login for each profile, which is only ever sent to the server that issued it."""

import os
import time
from typing import NotRequired, TypeGuard

from kapacitor.errors import CliError, NotLoggedIn, Refused, Unreachable
from kapacitor.local import config
from kapacitor.local.state import editing_state, read_state, state_dir, write_state
from kapacitor.local.state_shapes import is_time
from kapacitor.remote import oauth

TOKENS_FILE = "tokens.json"
_RENEWAL_TRIES = 3


class Credentials(oauth.Tokens):
    """Tokens, and whose they are."""

    username: NotRequired[str]
    tenant: NotRequired[str]


class Login(Credentials):
    server_url: str


def stored_logins() -> dict[str, Login]:
    """Each profile's login. An entry that is not one is passed over."""
    return {profile: stored for profile, stored in read_state(TOKENS_FILE).items() if _is_login(stored)}


def _is_login(stored: object) -> TypeGuard[Login]:
    return isinstance(stored, dict) and all(isinstance(stored.get(key), str) for key in ("server_url", "access_token"))


def save_login(server_url: str, login: Credentials, profile: str | None = None) -> Login | None:
    """Returns the login that this one replaces."""
    profile = profile or config.active_profile()
    with editing_state(TOKENS_FILE) as logins:
        replaced = logins.get(profile)
        logins[profile] = {**login, "server_url": config.normalise_url(server_url)}
    config.set_server(profile, server_url)
    return replaced if _is_login(replaced) else None


def forget_login(profile: str) -> None:
    with editing_state(TOKENS_FILE) as logins:
        logins.pop(profile, None)


def profile_logged_in_to(server_url: str) -> str | None:
    """The profile whose login to use for this server: the active one, or any other if KAPACITOR_URL is set."""
    fitting = [name for name, login in stored_logins().items() if login["server_url"] == server_url]
    if config.active_profile() in fitting:
        return config.active_profile()
    return fitting[0] if fitting and os.environ.get("KAPACITOR_URL") else None


def profile_for_login(server_url: str) -> str:
    """The active profile, unless that would replace a login to another server."""
    active = config.active_profile()
    if os.environ.get("KAPACITOR_PROFILE"):
        return active
    login = stored_logins().get(active)
    if login is None or login["server_url"] == server_url:
        return active
    for name, url in config.profiles().items():
        if url == server_url:
            return name
    return server_url.partition("://")[2]  # a new profile, named after the server


def token_in_environment() -> str:
    return os.environ.get("KAPACITOR_TOKEN", "").strip()


def access_token(server_url: str, refused: str | None = None) -> str:
    """Read afresh for every request, so that logging in needs no restart. `refused` has just had a 401."""
    if token := token_in_environment():
        return token
    profile = profile_logged_in_to(server_url)
    if profile is None:
        raise NotLoggedIn
    return token_of_profile(profile, server_url, refused)


def token_of_profile(profile: str, server_url: str, refused: str | None = None) -> str:
    login = _login_to(server_url, stored_logins().get(profile))
    if not _needs_renewal(login, refused):
        return str(login["access_token"])
    try:
        return _renew(profile, server_url, refused)
    except OSError as error:
        if login["access_token"] != refused:
            return str(login["access_token"])  # it is renewed early, so it may work yet
        raise CliError(
            f"Your login cannot be renewed, as {state_dir()} cannot be written ({error.strerror}). "
            "Free some space there, or correct its permissions."
        ) from None


def _renew(profile: str, server_url: str, refused: str | None) -> str:
    # Using a refresh token again later revokes the login. So one process renews at a time, and it first looks again
    # in case another has just done so.
    with editing_state(TOKENS_FILE) as logins:
        login = _login_to(server_url, logins.get(profile))
        if _needs_renewal(login, refused):
            write_state(TOKENS_FILE, logins)  # The token must not be spent unless its successor can be saved.
            logins[profile].update(_renewed_tokens(login))
        return str(logins[profile]["access_token"])


def _login_to(server_url: str, login: Login | None) -> Login:
    if login is None or login.get("server_url") != server_url:
        raise NotLoggedIn
    return login


def _needs_renewal(login: Login, refused: str | None) -> bool:
    if "refresh_token" not in login:
        return False
    refresh_at = login.get("refresh_at", 0)
    return not is_time(refresh_at) or time.time() >= refresh_at or login["access_token"] == refused


def _renewed_tokens(login: Login, tries: int = _RENEWAL_TRIES) -> oauth.Tokens:
    try:
        # Containers can share this file without sharing its lock, so the server is told to expect that.
        return oauth.request_tokens(
            login["server_url"], "refresh_token", refresh_token=login["refresh_token"], shared="true"
        )
    except Refused:
        raise NotLoggedIn from None
    except Unreachable:
        if tries == 1:
            raise
        # Only the answer may have been lost. The server forgives a repeat for a minute, so it cannot wait for later.
        return _renewed_tokens(login, tries - 1)
