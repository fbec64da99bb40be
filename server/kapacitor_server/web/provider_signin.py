"""Signing in through GitHub or an OpenID Connect provider."""

from litestar import Response, get, post
from litestar.params import FromPath

from kapacitor_server.arguments import Arguments, Name
from kapacitor_server.gateway.bodies import query_fields
from kapacitor_server.gateway.callers import Ctx, HttpRequest, services_of
from kapacitor_server.identity import admission, signin
from kapacitor_server.web.browser import browser_context, from_form, local_path, visitor
from kapacitor_server.web.pages import page, redirect
from kapacitor_server.web.signin import UserAgent, limit_sign_ins, signed_in


class Choice(Arguments):
    tenant: Name


@get("/signin/{provider:str}/start")
async def leave_for_provider(request: HttpRequest, provider: FromPath[str]) -> Response[str]:
    await limit_sign_ins(request)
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
        return await signed_in(request, await admission.enter(services, identity, door, user_agent), attempt.next)
    await signin.keep(services, visitor(request), attempt)
    return page(request, "choose_tenant", doors=doors, identity=identity)


@post("/signin/tenant")
async def choose_tenant(request: HttpRequest, user_agent: UserAgent = "") -> Response[str]:
    services = services_of(request)
    choice = await from_form(Choice, request)
    attempt, identity = await signin.resume(services, visitor(request))
    door = admission.door_to(choice.tenant, await admission.doors_for(services, identity, attempt.invitation))
    return await signed_in(request, await admission.enter(services, identity, door, user_agent), attempt.next)


ROUTES = [leave_for_provider, connect_provider, back_from_provider, choose_tenant]
