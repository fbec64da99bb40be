"""Requests to the server's OAuth endpoints."""

import time
from typing import Any, NotRequired, TypedDict
from urllib.parse import urlencode

from kapacitor.contract.addresses import is_loopback
from kapacitor.contract.oauth import CLI_CLIENT_ID
from kapacitor.contract.sites import origin_of
from kapacitor.errors import CliError, Refused, Unreachable
from kapacitor.remote.transport import exchange

_TIMEOUT_SECONDS = 15
_FORM = {"Content-Type": "application/x-www-form-urlencoded"}


class Tokens(TypedDict):
    """An API token comes alone. An interactive login can be renewed."""

    access_token: str
    refresh_token: NotRequired[str]
    refresh_at: NotRequired[float]


def post(server_url: str, endpoint: str, **fields: str) -> dict[str, Any]:
    body = urlencode({"client_id": CLI_CLIENT_ID, **fields}).encode()
    reply = exchange("POST", f"{server_url}/oauth/{endpoint}", _FORM, body, _TIMEOUT_SECONDS)
    if not isinstance(reply.body, dict) or reply.status >= 500 or reply.status in (404, 429):
        raise Unreachable(
            f"{server_url} cannot log you in now (it answered {reply.status}). Check the address, or try later."
        )
    if reply.status != 200:
        code = str(reply.body.get("error"))
        raise Refused(reply.status, code, f"The server refused the login ({code}). Run 'kapacitor login' again.")
    # A revocation's answer is empty, so it could as well be a gateway's.
    if endpoint != "token" and not offers_login(server_url):
        raise _not_our_server(server_url)
    return reply.body


def _not_our_server(server_url: str) -> Unreachable:
    return Unreachable(f"{server_url} did not answer as a Kapacitor server does. Check the address, or try later.")


def _metadata(server_url: str) -> dict[str, Any]:
    reply = exchange("GET", f"{server_url}/.well-known/oauth-authorization-server", {}, None, _TIMEOUT_SECONDS)
    return reply.body if reply.status == 200 and isinstance(reply.body, dict) else {}


def offers_login(server_url: str) -> bool:
    return "token_endpoint" in _metadata(server_url)


def require_issuer(server_url: str, issuer: str | None) -> None:
    """Checks the `iss` of the browser's answer (RFC 9207), which a server of release 0.1.0 does not send.

    A server could otherwise pass the browser on to another server, and be handed the code for that one.
    """
    if issuer is None or issuer == server_url:
        return
    if origin_of(issuer) and origin_of(issuer) == origin_of(server_url):
        return
    # Only on this machine is a server believed about its other name, as it has one behind a tunnel or a mapped port.
    if is_loopback(server_url) and issuer == _metadata(server_url).get("issuer"):
        return
    raise CliError(
        f"The login was answered by {issuer!a}, not by {server_url}, so it was not used. "
        "If both are your server, log in at the first address, or have its operator correct KAPACITOR_PUBLIC_URL."
    )


def request_tokens(server_url: str, grant_type: str, **fields: str) -> Tokens:
    tokens = post(server_url, "token", grant_type=grant_type, **fields)
    if not (isinstance(tokens.get("expires_in"), int | float) and {"access_token", "refresh_token"} <= tokens.keys()):
        raise _not_our_server(server_url)
    # It is renewed early, so that it does not expire on its way to the server.
    refresh_at = time.time() + tokens["expires_in"] * 0.9
    return {"access_token": tokens["access_token"], "refresh_token": tokens["refresh_token"], "refresh_at": refresh_at}
