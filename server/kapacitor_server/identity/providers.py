"""GitHub and OpenID Connect, which tell us who someone is."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from msgspec import Struct

from kapacitor_server.identity import github
from kapacitor_server.identity.identities import GITHUB, SealedTokens
from kapacitor_server.problems import Forbidden, Invalid, NotFound, Problem, Unavailable
from kapacitor_server.settings import Settings
from kapacitor_server.text.clean import label, storable

_TIMEOUT_SECONDS = 10
# Some providers send a boolean claim as text.
_TRUE = (True, "true", "1")
_PASSING_ERRORS = ("server_error", "temporarily_unavailable")
_ERRORS_OF_ONE_TRY = (
    "invalid_grant",
    "bad_verification_code",
    "login_required",
    "interaction_required",
    "consent_required",
    "account_selection_required",
)


class Identity(Struct):
    issuer: str
    subject: str
    login: str
    name: str
    verified_email: str | None = None
    organisations: list[str] = []
    tokens: SealedTokens | None = None
    unverified_email: str | None = None
    """Only to tell the person why it did not admit them."""


def provider_titles(settings: Settings) -> dict[str, str]:
    offered = {"github": settings.github_client_id and "GitHub", "oidc": settings.oidc_issuer and settings.oidc_name}
    return {name: title for name, title in offered.items() if title}


def github_host(settings: Settings) -> str:
    return urlsplit(settings.github_url).hostname or ""


def problem_from(title: str, error: str | None, description: str | None) -> Problem:
    """An OAuth error as a sentence that names it and says what to do."""
    named = ": ".join(filter(None, [label(error, 60), label(description, 300)])) or "no reason given"
    if error == "access_denied":
        # The description may tell of a rule instead, such as that the app is not assigned to this person.
        said = f" ({named})" if description else ""
        return Forbidden(f"Signing in was declined or cancelled at {title}{said}. To go on, start again and allow it.")
    if error in _PASSING_ERRORS:
        return Unavailable(f"There is a fault at {title} ({named}). Try again in a minute.")
    if error in _ERRORS_OF_ONE_TRY:
        return Invalid(f"Signing in did not finish at {title} ({named}). Start signing in again.")
    advice = "Start signing in again, and show this to the server's operator if it lasts."
    if error == "invalid_client":
        advice = "Ask the server's operator to check the client id, the secret and KAPACITOR_OIDC_TOKEN_AUTH_METHOD."
    return Invalid(f"Signing in with {title} failed ({named}). {advice}")


@contextmanager
def _asking(title: str) -> Iterator[None]:
    try:
        yield
    except AuthlibBaseError as error:
        raise problem_from(title, str(error.error), str(error.description or "")) from None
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
            if self.name == "oidc":
                self._client.client_kwargs["token_endpoint_auth_method"] = await self._token_auth_method()
            token = await self._client.fetch_access_token(
                self._redirect_uri, code=code, code_verifier=kept["code_verifier"]
            )
            if self.name == "github":
                return await self._github_identity(token)
            return await self._oidc_identity(token, kept["nonce"])

    async def _token_auth_method(self) -> str:
        """Basic is the default in OpenID Connect, so it holds unless the provider lists only the other."""
        if self._settings.oidc_token_auth_method:
            return self._settings.oidc_token_auth_method
        metadata = await self._client.load_server_metadata()
        supported = metadata.get("token_endpoint_auth_methods_supported") or []
        if "client_secret_post" in supported and "client_secret_basic" not in supported:
            return "client_secret_post"
        return "client_secret_basic"

    async def _github_identity(self, token: Mapping[str, Any]) -> Identity:
        tokens = github.seal_tokens(self._settings, token)
        account = await github.account_of(self._settings, tokens.access)
        return Identity(GITHUB, str(account.id), account.login, account.name, None, account.organisations, tokens)

    async def _oidc_identity(self, token: Mapping[str, Any], nonce: str) -> Identity:
        id_claims: Any = await self._client.parse_id_token(token, nonce=nonce)
        userinfo = await self._userinfo_if_needed(token, id_claims)
        claims = {**userinfo, **id_claims}
        # The two may name different addresses. Then what one says of its address must not vouch for the other's.
        is_same_address = _email_in(userinfo) in ("", _email_in(claims))
        address_claims = claims if is_same_address else userinfo
        email, is_verified = _email_in(address_claims), _verdict_on_email(address_claims) in _TRUE
        return Identity(
            issuer=claims["iss"],
            subject=storable(str(claims["sub"])),
            login=str(claims.get("preferred_username") or claims.get("nickname") or email),
            name=str(claims.get("name") or ""),
            verified_email=email if email and is_verified else None,
            unverified_email=email if email and not is_verified else None,
        )

    async def _userinfo_if_needed(self, token: Mapping[str, Any], id_claims: Mapping[str, Any]) -> Mapping[str, Any]:
        """Okta, for one, leaves `email_verified` out of the ID token."""
        is_complete = _email_in(id_claims) and _verdict_on_email(id_claims) is not None
        if is_complete or "userinfo_endpoint" not in self._client.server_metadata:
            return {}
        # A member needs no address to sign in, so they get in even while this endpoint is down.
        with suppress(httpx2.HTTPError):
            # Given the ID token's claims, Authlib refuses an answer about another `sub`.
            return dict(await self._client.userinfo(token={**token, "userinfo": id_claims}))
        return {}


def _email_in(claims: Mapping[str, Any]) -> str:
    return storable(str(claims.get("email") or "")).lower()


def _verdict_on_email(claims: Mapping[str, Any]) -> object:
    """None if there is none. Entra ID sends `xms_edov`, "e-mail domain owner verified", for `email_verified`."""
    standard = claims.get("email_verified")
    return claims.get("xms_edov") if standard is None else standard
