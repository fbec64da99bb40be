"""Authlib's authorization server, adapted to plain request data, and what the doors call on it."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from anyio import from_thread, to_thread
from authlib.oauth2 import AuthorizationServer, OAuth2Error, OAuth2Request
from authlib.oauth2.rfc6749 import OAuth2Payload

from kapacitor_server.context import Context, Services
from kapacitor_server.identity.secrets import SecretKind, new_secret
from kapacitor_server.oauth import clients, flows
from kapacitor_server.oauth.credentials import Credential
from kapacitor_server.oauth.store import RequestedGrant, Store
from kapacitor_server.problems import Invalid

Fields = list[tuple[str, str]]


class Answer(NamedTuple):
    status: int
    body: Any
    headers: dict[str, str]


class _Payload(OAuth2Payload):
    def __init__(self, fields: Fields) -> None:
        self._fields = [(name, value) for name, value in fields if value]

    @property
    def data(self) -> dict[str, str]:
        return dict(self._fields)

    @property
    def datalist(self) -> dict[str, list[str]]:
        lists: dict[str, list[str]] = {}
        for name, value in self._fields:
            lists.setdefault(name, []).append(value)
        return lists


class _Request(OAuth2Request):
    def __init__(self, method: str, fields: Fields, authorization: str = "") -> None:
        # Authlib only checks that this is HTTPS, which is the business of the proxy in front of us.
        super().__init__(method, "https://kapacitor/", headers={"Authorization": authorization})
        self.payload = _Payload(fields)

    @property
    def form(self) -> Mapping[str, str]:
        return self.payload.data

    args = form


class _Server(AuthorizationServer):
    def __init__(self, services: Services) -> None:
        super().__init__()
        self.services, self.store = services, Store(services)
        self.register_token_generator("default", self._new_tokens)
        self.register_grant(flows.CodeGrant, [flows.RequiredS256()])
        self.register_grant(flows.RefreshGrant)
        self.register_grant(flows.DeviceGrant)
        self.register_endpoint(flows.DeviceEndpoint)
        self.register_endpoint(flows.RevocationEndpoint)

    def _new_tokens(self, user: Credential, request: object = None, **unused: object) -> dict[str, Any]:
        return {
            "token_type": "Bearer",
            "access_token": new_secret(SecretKind.BEARER, user.tenant_id),
            "refresh_token": new_secret(SecretKind.REFRESH, user.tenant_id),
            "expires_in": self.services.settings.access_token_seconds,
        }

    def query_client(self, client_id: str) -> clients.Client | None:
        return from_thread.run(clients.find_client, self.services, client_id)

    def create_oauth2_request(self, request: _Request) -> _Request:
        return request

    def handle_response(self, status: int | None, body: Any, headers: Fields) -> Answer:
        return Answer(status or 400, body, dict(headers))

    def send_signal(self, name: str, *args: Any, **kwargs: Any) -> None:
        """Nothing listens."""


async def answer_client(services: Services, endpoint: str, fields: Fields, authorization: str) -> Answer:
    """The `token`, `device_authorization` or `revocation` endpoint."""
    server, request = _Server(services), _Request("POST", fields, authorization)
    respond: Any = (
        server.create_token_response if endpoint == "token" else partial(server.create_endpoint_response, endpoint)
    )
    answer: Answer = await to_thread.run_sync(respond, request)
    return answer


def _consent_grant(server: _Server, request: _Request, ctx: Context) -> Any:
    """A faulty request gets a page, not a redirect: anyone can register an address to be sent to."""
    try:
        return server.get_consent_grant(request, end_user=ctx.caller)
    except OAuth2Error as error:
        raise Invalid(
            f"The app's request is not valid: {error.description or error.error} Start again from the app.",
            code=error.error,
        ) from None


async def describe_request(ctx: Context, fields: Fields) -> tuple[RequestedGrant, str]:
    """What the consent page shows: what the app asks for, and the site to which the browser goes next."""
    server, request = _Server(ctx.services), _Request("GET", fields)
    grant = await to_thread.run_sync(_consent_grant, server, request, ctx)
    target = urlsplit(grant.redirect_uri)
    return flows.requested_grant(server, request), f"{target.scheme}://{target.netloc}"


async def answer_consent(ctx: Context, fields: Fields, approved: bool) -> str:
    """Where to send the browser."""
    server, request = _Server(ctx.services), _Request("GET", fields)

    def decide() -> Answer:
        grant = _consent_grant(server, request, ctx)
        answer: Answer = server.create_authorization_response(request, ctx.caller if approved else None, grant)
        return answer

    return (await to_thread.run_sync(decide)).headers["Location"]


def server_metadata(base: str) -> dict[str, Any]:
    return {
        "issuer": base,
        "authorization_endpoint": f"{base}/oauth/authorize",
        "token_endpoint": f"{base}/oauth/token",
        "device_authorization_endpoint": f"{base}/oauth/device",
        "revocation_endpoint": f"{base}/oauth/revoke",
        "registration_endpoint": f"{base}/oauth/register",
        "response_types_supported": ["code"],
        "grant_types_supported": clients.GRANT_TYPES,
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": clients.AUTH_METHODS,
        "revocation_endpoint_auth_methods_supported": clients.AUTH_METHODS,
    }


def resource_metadata(base: str) -> dict[str, Any]:
    return {
        "resource": f"{base}/mcp",
        "resource_name": "Kapacitor",
        "authorization_servers": [base],
        "bearer_methods_supported": ["header"],
    }
