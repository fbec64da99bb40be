"""The pages on which a person lets an app or a device act for them."""

from typing import Literal

from litestar import Response, get, post

from kapacitor_server.arguments import Arguments, Name
from kapacitor_server.gateway.bodies import query_fields
from kapacitor_server.gateway.callers import Ctx, HttpRequest
from kapacitor_server.oauth.clients import CLI
from kapacitor_server.oauth.server import answer_consent, describe_request
from kapacitor_server.oauth.store import decide_device
from kapacitor_server.problems import Conflict, Gone
from kapacitor_server.web.browser import from_form
from kapacitor_server.web.pages import page, redirect


class Decision(Arguments):
    decision: Literal["approve", "deny"]
    user_code: Name = ""


@get("/oauth/authorize")
async def consent_page(ctx: Ctx, request: HttpRequest) -> Response[str]:
    asked = await describe_request(ctx, query_fields(request))
    action = f"/oauth/authorize?{request.url.query}"
    return page(
        request,
        "consent",
        form_leaves_site=True,
        is_ours=asked.app.client_id == CLI.id,
        action=action,
        **asked._asdict(),
    )


@post("/oauth/authorize")
async def give_consent(ctx: Ctx, request: HttpRequest) -> Response[str]:
    answer = await from_form(Decision, request)
    approved = answer.decision == "approve"
    return redirect(request, await answer_consent(ctx, query_fields(request), approved))


@get("/device")
async def device_page(ctx: Ctx, request: HttpRequest) -> Response[str]:
    code = request.query_params.get("user_code", "")[:40]
    if not code:
        return page(request, "device")
    try:
        app = await decide_device(ctx, code)
    except Gone as refusal:
        return page(request, "device", refusal.status, user_code=code, problem=refusal.message)
    if app.approved is not None:
        return _outcome_page(request, app.approved)
    return page(request, "consent", app=app, is_ours=app.client_id == CLI.id, action="/device", user_code=code.upper())


@post("/device")
async def answer_device(ctx: Ctx, request: HttpRequest) -> Response[str]:
    answer = await from_form(Decision, request)
    app = await decide_device(ctx, answer.user_code, answer.decision == "approve")
    if app.approved and answer.decision == "deny":
        raise Conflict("You have already allowed this device. To take that back, revoke it in Settings.")
    return _outcome_page(request, bool(app.approved))


def _outcome_page(request: HttpRequest, approved: bool) -> Response[str]:
    if approved:
        return page(
            request,
            "message",
            heading="Device connected",
            message="You can close this tab and go back to your terminal.",
        )
    return page(
        request,
        "message",
        heading="Request denied",
        message="The device got no access. To try again, run 'kapacitor login' on it.",
    )


ROUTES = [consent_page, give_consent, device_page, answer_device]
