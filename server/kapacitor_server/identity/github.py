"""Asks GitHub about the person whose token we hold, and renews that token."""

import base64
import hashlib
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from cryptography.fernet import Fernet
from msgspec import Struct

from kapacitor_server.identity.identities import SealedTokens
from kapacitor_server.problems import Forbidden, Invalid, Unavailable
from kapacitor_server.settings import Settings
from kapacitor_server.text.clean import label

_TIMEOUT_SECONDS = 10
_MAX_PAGES = 100


class Account(Struct, frozen=True):
    id: int
    login: str
    name: str
    organisations: list[str]


class TokenRejected(Invalid):
    """It has expired or was revoked. GitHub's answer does not say which."""

    def __init__(self) -> None:
        super().__init__("GitHub no longer accepts this sign-in. Start signing in again.")


class Refused(Forbidden):
    """GitHub is up and will not answer, as behind an IP allow list. Asking again is unlikely to help."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"GitHub refused this server's request ({reason}). Tell the server's operator.")
        self.reason = reason


def _seal(settings: Settings) -> Fernet:
    """Encrypts stored GitHub tokens with a key that is not in the database."""
    key = hashlib.sha256(f"kapacitor token seal {settings.github_client_secret}".encode()).digest()
    return Fernet(base64.urlsafe_b64encode(key))


def seal_tokens(settings: Settings, granted: Mapping[str, Any]) -> SealedTokens:
    """`granted` is the answer of GitHub's token endpoint."""
    seal, refresh_token = _seal(settings), granted.get("refresh_token")
    return SealedTokens(
        access=seal.encrypt(granted["access_token"].encode()),
        refresh=seal.encrypt(refresh_token.encode()) if refresh_token else None,
        may_expire=bool(granted.get("expires_in")),
    )


@asynccontextmanager
async def _client(headers: dict[str, str]) -> AsyncIterator[httpx2.AsyncClient]:
    try:
        async with httpx2.AsyncClient(headers=headers, timeout=_TIMEOUT_SECONDS) as client:
            yield client
    except (httpx2.HTTPError, ValueError, KeyError, TypeError, AttributeError):
        raise Unavailable(
            "We could not get an answer from GitHub. Try again in a minute, and tell the server's operator if it lasts."
        ) from None


def _is_rate_limit(answer: httpx2.Response) -> bool:
    """GitHub answers 403 for a rate limit too. Only the message marks some of its secondary limits."""
    return (
        answer.status_code == 429
        or answer.headers.get("x-ratelimit-remaining") == "0"
        or "retry-after" in answer.headers
        or "rate limit" in answer.text.lower()
    )


def _message_of(answer: httpx2.Response) -> str:
    try:
        message = str(answer.json()["message"])
    except (ValueError, KeyError, TypeError):
        message = ""
    return label(message) or answer.reason_phrase


def _body_of(answer: httpx2.Response) -> Any:
    if answer.is_client_error and not _is_rate_limit(answer):
        raise Refused(f"{answer.status_code}: {_message_of(answer)}")
    return answer.raise_for_status().json()


async def account_of(settings: Settings, sealed_token: bytes) -> Account:
    """Raises `TokenRejected`, `Refused`, `Unavailable`, or `InvalidToken` if another secret sealed the token."""
    token = _seal(settings).decrypt(sealed_token).decode()
    async with _client({"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"}) as api:

        async def get(path: str, **query: str | int) -> httpx2.Response:
            answer = await api.get(f"{settings.github_api_url}{path}", params=query)
            if answer.status_code == 401:
                raise TokenRejected
            return answer

        user = _body_of(await get("/user"))
        organisations = []
        for page in range(1, _MAX_PAGES):
            answer = await get("/user/memberships/orgs", state="active", per_page=100, page=page)
            organisations += [entry["organization"]["login"].lower() for entry in _body_of(answer)]
            if "next" not in answer.links:
                break
        return Account(int(user["id"]), user["login"], user.get("name") or "", organisations)


async def refresh(settings: Settings, sealed_refresh_token: bytes) -> SealedTokens:
    """Spends the refresh token, which also ends its access token. Raises as `account_of` does."""
    form = {
        "client_id": settings.github_client_id,
        "client_secret": settings.github_client_secret,
        "grant_type": "refresh_token",
        "refresh_token": _seal(settings).decrypt(sealed_refresh_token).decode(),
    }
    async with _client({"Accept": "application/json"}) as client:
        # This endpoint reports its errors with status 200.
        granted = _body_of(await client.post(f"{settings.github_url}/login/oauth/access_token", data=form))
        if granted.get("error") == "bad_refresh_token":
            raise TokenRejected
        if "error" in granted:
            raise Refused(label(str(granted["error"])) or "no reason given")
        return seal_tokens(settings, granted)
