"""GitHub and OpenID Connect, which tell us who someone is."""

import base64
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from cryptography.fernet import Fernet
from msgspec import Struct

from kapacitor_server.identity.identities import GITHUB
from kapacitor_server.problems import Invalid, NotFound, Unauthenticated, Unavailable
from kapacitor_server.settings import Settings
from kapacitor_server.text.clean import storable

_TIMEOUT_SECONDS = 10
_MAX_PAGES = 100


class Identity(Struct):
    issuer: str
    subject: str
    login: str
    name: str
    verified_email: str | None = None
    organisations: list[str] = []
    sealed_token: bytes | None = None


def provider_titles(settings: Settings) -> dict[str, str]:
    offered = {"github": settings.github_client_id and "GitHub", "oidc": settings.oidc_issuer and settings.oidc_name}
    return {name: title for name, title in offered.items() if title}


def github_host(settings: Settings) -> str:
    return urlsplit(settings.github_url).hostname or ""


def token_seal(settings: Settings) -> Fernet:
    """Encrypts stored GitHub tokens with a key that is not in the database."""
    key = hashlib.sha256(f"kapacitor token seal {settings.github_client_secret}".encode()).digest()
    return Fernet(base64.urlsafe_b64encode(key))


@contextmanager
def _asking(title: str) -> Iterator[None]:
    try:
        yield
    except AuthlibBaseError as error:
        raise Invalid(f"The answer from {title} was not accepted ({error.error}). Start signing in again.") from None
    except (httpx2.HTTPError, ValueError, KeyError, TypeError):
        raise Unavailable(
            f"We could not get an answer from {title}. Try again in a minute, and tell the server's operator if it lasts."
        ) from None


class Provider:
    def __init__(self, settings: Settings, name: str) -> None:
        if name not in provider_titles(settings):
            raise NotFound("This server does not offer that way of signing in. Choose one on the sign-in page.")
        self.name, self.title, self._settings = name, provider_titles(settings)[name], settings
        self._redirect_uri = f"{settings.public_url}/signin/{name}/callback"
        options: dict[str, Any] = {"code_challenge_method": "S256", "timeout": _TIMEOUT_SECONDS}
        if name == "github":
            self._client = OAuth().register(
                name,
                client_id=settings.github_client_id,
                client_secret=settings.github_client_secret,
                authorize_url=f"{settings.github_url}/login/oauth/authorize",
                access_token_url=f"{settings.github_url}/login/oauth/access_token",
                client_kwargs=options | {"scope": "read:org", "token_endpoint_auth_method": "client_secret_post"},
            )
        else:
            self._client = OAuth().register(
                name,
                client_id=settings.oidc_client_id,
                client_secret=settings.oidc_client_secret,
                server_metadata_url=f"{settings.oidc_issuer}/.well-known/openid-configuration",
                client_kwargs=options | {"scope": "openid profile email"},
            )

    async def start(self) -> dict[str, str]:
        """The `url` to send the browser to, with the `state`, `code_verifier` and `nonce` to keep."""
        with _asking(self.title):
            return dict(await self._client.create_authorization_url(self._redirect_uri))

    async def finish(self, code: str, kept: dict[str, str]) -> Identity:
        with _asking(self.title):
            token = await self._client.fetch_access_token(
                self._redirect_uri, code=code, code_verifier=kept["code_verifier"]
            )
            if self.name == "github":
                return await github_identity(self._settings, token["access_token"])
            claims: Any = await self._client.parse_id_token(token, nonce=kept["nonce"])
            if "email" not in claims and "userinfo_endpoint" in self._client.server_metadata:
                claims = {**await self._client.userinfo(token={**token, "userinfo": claims}), **claims}
            email = storable(str(claims.get("email") or "")).lower()
            login = str(claims.get("preferred_username") or claims.get("nickname") or email)
            verified = email if claims.get("email_verified") in (True, "true") else None
            return Identity(claims["iss"], storable(str(claims["sub"])), login, str(claims.get("name") or ""), verified)


async def github_identity(settings: Settings, token: str) -> Identity:
    """Raises `Unauthenticated` if GitHub no longer accepts the token."""
    headers = {"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"}
    with _asking("GitHub"):
        async with httpx2.AsyncClient(
            base_url=settings.github_api_url, headers=headers, timeout=_TIMEOUT_SECONDS
        ) as api:
            answer = await api.get("/user")
            if answer.status_code == 401:
                raise Unauthenticated("GitHub no longer accepts this sign-in. Sign in again.")
            user, organisations = answer.raise_for_status().json(), []
            for page in range(1, _MAX_PAGES):
                answer = await api.get(
                    "/user/memberships/orgs", params={"state": "active", "per_page": 100, "page": page}
                )
                organisations += [entry["organization"]["login"].lower() for entry in answer.raise_for_status().json()]
                if "next" not in answer.links:
                    break
        sealed = token_seal(settings).encrypt(token.encode())
        return Identity(
            GITHUB, str(int(user["id"])), user["login"], user.get("name") or "", None, organisations, sealed
        )
