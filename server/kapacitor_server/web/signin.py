"""Signing in and out: with a provider, a link or an invitation."""

from typing import Annotated

from litestar import Response, get, post
from litestar.params import FromPath, HeaderParameter

from kapacitor_server.arguments import Arguments, Name
from kapacitor_server.gateway.bodies import query_fields
from kapacitor_server.gateway.callers import Ctx, HttpRequest, limit_by_address, services_of
from kapacitor_server.identity import admission, links, signin
from kapacitor_server.identity.grants import revoke_grant
from kapacitor_server.identity.providers import provider_titles
from kapacitor_server.web.browser import SESSION_COOKIE, browser_context, from_form, local_path, set_cookie, visitor
from kapacitor_server.web.pages import link, page, redirect

_TRIES_PER_MINUTE = 300

# Headers are bound by Litestar. Query parameters are read from the request, because its binding takes the last
# value of a repeated parameter, and these pages take the first.
UserAgent = Annotated[str, HeaderParameter(name="user-agent")]
FetchSite = Annotated[str, HeaderParameter(name="sec-fetch-site")]


class Choice(Arguments):
    tenant: Name


class Newcomer(Arguments):
    username: Name
    name: Name = ""


def _signed_in(request: HttpRequest, cookie: str, then: str | None = None) -> Response[str]:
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
    await limit_by_address(request, "sign-ins", _TRIES_PER_MINUTE)
    # Another site could otherwise sign this browser in to an account of its choosing, unnoticed.
    if fetch_site in ("cross-site", "same-site"):
        return page(request, "confirm_link", here=link(request.url.path, next=request.query_params.get("next")))
    cookie = await links.use_signin_link(services_of(request), secret, user_agent)
    return _signed_in(request, cookie, request.query_params.get("next"))


@get("/signin/{provider:str}/start")
async def leave_for_provider(request: HttpRequest, provider: FromPath[str]) -> Response[str]:
    await limit_by_address(request, "sign-ins", _TRIES_PER_MINUTE)
    query = request.query_params
    attempt = signin.Attempt(provider, local_path(query.get("next")), query.get("invitation", "")[:200])
    return redirect(request, await signin.begin(services_of(request), visitor(request), attempt))


@post("/signin/{provider:str}/connect")
async def connect_provider(ctx: Ctx, request: HttpRequest, provider: FromPath[str]) -> Response[str]:
    attempt = signin.Attempt(provider, "/settings", connects_grant=ctx.caller.grant_id)
    return redirect(request, await signin.begin(ctx.services, visitor(request), attempt))


@get("/signin/{provider:str}/callback")
async def back_from_provider(
    request: HttpRequest, provider: FromPath[str], user_agent: UserAgent = ""
) -> Response[str]:
    services = services_of(request)
    answer = dict(query_fields(request))
    attempt, identity = await signin.identify(services, visitor(request), provider, answer)
    if attempt.connects_grant:
        await admission.connect_identity(await browser_context(request), identity, attempt.connects_grant)
        return redirect(request, attempt.next)
    doors = await admission.doors_for(services, identity, attempt.invitation)
    if door := admission.door_without_asking(doors):
        return _signed_in(request, await admission.enter(services, identity, door, user_agent), attempt.next)
    await signin.keep(services, visitor(request), attempt)
    return page(request, "choose_tenant", doors=doors, identity=identity)


@post("/signin/tenant")
async def choose_tenant(request: HttpRequest, user_agent: UserAgent = "") -> Response[str]:
    services = services_of(request)
    choice = await from_form(Choice, request)
    attempt, identity = await signin.resume(services, visitor(request))
    door = admission.door_to(choice.tenant, await admission.doors_for(services, identity, attempt.invitation))
    return _signed_in(request, await admission.enter(services, identity, door, user_agent), attempt.next)


@get("/invite/{secret:str}")
async def invitation_page(request: HttpRequest, secret: FromPath[str]) -> Response[str]:
    await limit_by_address(request, "sign-ins", _TRIES_PER_MINUTE)
    services = services_of(request)
    invitation = await links.read_invitation(services, secret)
    return page(
        request, "invitation", invitation=invitation, secret=secret, providers=provider_titles(services.settings)
    )


@post("/invite/{secret:str}")
async def accept_invitation(request: HttpRequest, secret: FromPath[str], user_agent: UserAgent = "") -> Response[str]:
    newcomer = await from_form(Newcomer, request)
    cookie = await links.accept_invitation(services_of(request), secret, newcomer.username, newcomer.name, user_agent)
    return _signed_in(request, cookie)


@post("/signout")
async def sign_out(ctx: Ctx, request: HttpRequest) -> Response[str]:
    await revoke_grant(ctx, ctx.caller.grant_id or 0)
    return _signed_in(request, "", "/signin")


ROUTES = [
    signin_page,
    use_link,
    leave_for_provider,
    connect_provider,
    back_from_provider,
    choose_tenant,
    invitation_page,
    accept_invitation,
    sign_out,
]
