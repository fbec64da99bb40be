"""The OAuth endpoints that programs call. The pages that people see are in `web`."""

from typing import Any

from authlib.oauth2 import OAuth2Error
from litestar import Response, get, post
from litestar.params import FromHeader

from kapacitor_server.gateway.bodies import form_body, json_body
from kapacitor_server.gateway.callers import HttpRequest, limit_by_address, services_of
from kapacitor_server.oauth import clients, server

_NO_STORE = {"Cache-Control": "no-store"}


@get("/.well-known/oauth-authorization-server", include_in_schema=False)
async def server_metadata(request: HttpRequest) -> dict[str, Any]:
    return server.server_metadata(services_of(request).settings)


@get(["/.well-known/oauth-protected-resource/mcp", "/.well-known/oauth-protected-resource"], include_in_schema=False)
async def resource_metadata(request: HttpRequest) -> dict[str, Any]:
    return server.resource_metadata(services_of(request).settings.public_url)


async def _answer(request: HttpRequest, endpoint: str, authorization: str) -> Response[Any]:
    answer = await server.answer_client(services_of(request), endpoint, await form_body(request), authorization)
    challenge = {name: value for name, value in answer.headers.items() if name == "WWW-Authenticate"}
    return Response(answer.body, status_code=answer.status, headers=_NO_STORE | challenge)


@post("/oauth/token", include_in_schema=False)
async def token(request: HttpRequest, authorization: FromHeader[str] = "") -> Response[Any]:
    return await _answer(request, "token", authorization)


@post("/oauth/device", include_in_schema=False)
async def device(request: HttpRequest, authorization: FromHeader[str] = "") -> Response[Any]:
    await limit_by_address(request, "device logins", 60)
    return await _answer(request, "device_authorization", authorization)


@post("/oauth/revoke", include_in_schema=False)
async def revoke(request: HttpRequest, authorization: FromHeader[str] = "") -> Response[Any]:
    return await _answer(request, "revocation", authorization)


@post("/oauth/register", include_in_schema=False)
async def register(request: HttpRequest) -> Response[Any]:
    await limit_by_address(request, "registrations", 60)
    try:
        return Response(
            await clients.register_client(services_of(request), await json_body(request)), headers=_NO_STORE
        )
    except OAuth2Error as error:
        return Response(dict(error.get_body()), status_code=400)


ROUTES = [server_metadata, resource_metadata, token, device, revoke, register]
