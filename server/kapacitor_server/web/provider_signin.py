"""Signing in through GitHub or an OpenID Connect provider."""

from litestar import Response, get, post
from litestar.params import FromPath

from kapacitor_server.arguments import Arguments, Name
from kapacitor_server.context import Caller
from kapacitor_server.gateway.bodies import query_fields
from kapacitor_server.gateway.callers import Ctx, HttpRequest, services_of
from kapacitor_server.identity import admission, signin
from kapacitor_server.identity.grants import authenticate
from kapacitor_server.identity.providers import Identity, provider_titles
from kapacitor_server.identity.secrets import SecretKind, hashed
from kapacitor_server.problems import Forbidden, Unauthenticated
from kapacitor_server.web.browser import SESSION_COOKIE, browser_context, cookie, from_form, local_path, visitor
from kapacitor_server.web.pages import error_page, link, page, redirect
from kapacitor_server.web.signin import UserAgent, limit_sign_ins, signed_in


class Choice(Arguments):
    tenant: Name
    as_new_member: bool = False
    """Join even though this browser is signed in to that tenant, as someone else."""


def _choice_page(provider: str, state: str) -> str:
    return link(f"/signin/{provider}/callback", state=state)


async def _signed_in_member(request: HttpRequest) -> Caller | None:
    try:
        return await authenticate(services_of(request), cookie(request, SESSION_COOKIE), SecretKind.BROWSER)
    except Unauthenticated:
        return None


async def _connect(request: HttpRequest, attempt: signin.Attempt, identity: Identity) -> Response[str]:
    ctx = await browser_context(request)
    if attempt.connects_grant not in (None, ctx.caller.grant_id):
        raise Forbidden("You have signed in as someone else since this began. Start again from Settings.")
    await admission.connect_identity(ctx, identity)
    attempt.is_connected = True
    await signin.note_outcome(ctx.services, visitor(request), attempt)
    return redirect(request, attempt.next)


async def _enter(
    request: HttpRequest, attempt: signin.Attempt, identity: Identity, door: admission.Door, user_agent: str
) -> Response[str]:
    services, browser = services_of(request), visitor(request)
    if door.by_organisation and not await signin.reserve_tokens(services, browser, attempt, door.tenant_id):
        # They came back to choose a second team, which needs tokens of its own.
        return redirect(request, link(f"/signin/{attempt.provider}/start", next=attempt.next))
    secret = await admission.enter(services, identity, door, user_agent)
    attempt.opened = signin.OpenedLogin(door.tenant_id, hashed(secret))
    await signin.note_outcome(services, browser, attempt)
    return await signed_in(request, secret, attempt.next)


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
    await limit_sign_ins(request)
    services = services_of(request)
    answer = dict(query_fields(request))
    attempt, identity = await signin.identify(services, visitor(request), provider, answer)
    if await signin.is_over(services, attempt):
        return redirect(request, attempt.next)
    if attempt.connects_grant:
        return await _connect(request, attempt, identity)
    choices = await admission.choices_for(services, identity, attempt.invitation, await _signed_in_member(request))
    if door := admission.door_without_asking(choices):
        return await _enter(request, attempt, identity, door, user_agent)
    return page(
        request,
        "choose_tenant",
        form_leaves_site=True,
        doors=choices.doors,
        connects_to=choices.connects_to,
        identity=identity,
        provider_title=provider_titles(services.settings)[provider],
        action=link("/signin/tenant", provider=provider, state=attempt.state),
        here=_choice_page(provider, attempt.state),
    )


def _ask_again_if_out_of_date(request: HttpRequest, error: Exception) -> Response[str]:
    """Signing in in another tab outdates this form's CSRF token, and perhaps its choices. Nothing has been changed."""
    provider, state = request.query_params.get("provider"), request.query_params.get("state")
    was_stopped_by_guard = "choice_was_read" not in request.state
    if was_stopped_by_guard and state and provider in provider_titles(services_of(request).settings):
        return redirect(request, _choice_page(provider, state))
    return error_page(request, error)


@post("/signin/tenant", exception_handlers={Forbidden: _ask_again_if_out_of_date})
async def choose_tenant(request: HttpRequest, user_agent: UserAgent = "") -> Response[str]:
    services = services_of(request)
    choice = await from_form(Choice, request)
    request.state.choice_was_read = True
    attempt, identity = await signin.resume(services, visitor(request), request.query_params.get("state", ""))
    if attempt.connects_grant or await signin.is_over(services, attempt):
        return redirect(request, attempt.next)
    choices = await admission.choices_for(services, identity, attempt.invitation, await _signed_in_member(request))
    if choices.connects_to and choices.connects_to.tenant == choice.tenant and not choice.as_new_member:
        return await _connect(request, attempt, identity)
    return await _enter(request, attempt, identity, admission.door_to(choice.tenant, choices.doors), user_agent)


ROUTES = [leave_for_provider, connect_provider, back_from_provider, choose_tenant]
