"""Signing in and out: with a link or an invitation."""

from typing import Annotated

from litestar import Response, get, post
from litestar.params import FromPath, HeaderParameter

from kapacitor_server.arguments import Arguments, Name
from kapacitor_server.gateway.callers import Ctx, HttpRequest, limit_by_address, services_of
from kapacitor_server.identity import links
from kapacitor_server.identity.grants import revoke_grant
from kapacitor_server.identity.providers import provider_titles
from kapacitor_server.web.browser import SESSION_COOKIE, from_form, local_path, set_cookie
from kapacitor_server.web.pages import link, page, redirect

_TRIES_PER_MINUTE = 300

# Headers are bound by Litestar. Query parameters are read from the request, because its binding takes the last
# value of a repeated parameter, and these pages take the first.
UserAgent = Annotated[str, HeaderParameter(name="user-agent")]
FetchSite = Annotated[str, HeaderParameter(name="sec-fetch-site")]


class Newcomer(Arguments):
    username: Name
    name: Name = ""


async def limit_sign_ins(request: HttpRequest) -> None:
    await limit_by_address(request, "sign-ins", _TRIES_PER_MINUTE)


async def signed_in(request: HttpRequest, cookie: str, then: str | None = None) -> Response[str]:
    response = redirect(request, local_path(then))
    set_cookie(request, response, SESSION_COOKIE, cookie)
    return response


@get("/signin")
async def signin_page(request: HttpRequest) -> Response[str]:
    providers = provider_titles(services_of(request).settings)
    return page(request, "signin", providers=providers, next=local_path(request.query_params.get("next")))


@get("/signin/link/{secret:str}")
async def use_link(
    request: HttpRequest, secret: FromPath[str], user_agent: UserAgent = "", fetch_site: FetchSite = ""
) -> Response[str]:
    await limit_sign_ins(request)
    # Another site could otherwise sign this browser in to an account of its choosing, unnoticed.
    if fetch_site in ("cross-site", "same-site"):
        return page(request, "confirm_link", here=link(request.url.path, next=request.query_params.get("next")))
    cookie = await links.use_signin_link(services_of(request), secret, user_agent)
    return await signed_in(request, cookie, request.query_params.get("next"))


@get("/invite/{secret:str}")
async def invitation_page(request: HttpRequest, secret: FromPath[str]) -> Response[str]:
    await limit_sign_ins(request)
    services = services_of(request)
    invitation = await links.read_invitation(services, secret)
    return page(
        request, "invitation", invitation=invitation, secret=secret, providers=provider_titles(services.settings)
    )


@post("/invite/{secret:str}")
async def accept_invitation(request: HttpRequest, secret: FromPath[str], user_agent: UserAgent = "") -> Response[str]:
    newcomer = await from_form(Newcomer, request)
    cookie = await links.accept_invitation(services_of(request), secret, newcomer.username, newcomer.name, user_agent)
    return await signed_in(request, cookie)


@post("/signout")
async def sign_out(ctx: Ctx, request: HttpRequest) -> Response[str]:
    await revoke_grant(ctx, ctx.caller.grant_id or 0)
    return await signed_in(request, "", "/signin")


ROUTES = [
    signin_page,
    use_link,
    invitation_page,
    accept_invitation,
    sign_out,
]
