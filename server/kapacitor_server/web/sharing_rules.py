"""The page of a member's standing rules."""

from contextlib import suppress

from litestar import Response, get, post
from litestar.params import FromPath

from kapacitor.contract.repos import DEFAULT_HOST
from kapacitor_server.arguments import Arguments, Name
from kapacitor_server.gateway.callers import Ctx, HttpRequest
from kapacitor_server.identity.groups import list_groups
from kapacitor_server.problems import Invalid, NotFound
from kapacitor_server.sharing import rules
from kapacitor_server.sharing.own_sessions import list_own_repos
from kapacitor_server.web.browser import from_form
from kapacitor_server.web.pages import link, page, redirect
from kapacitor_server.web.sharing import ORGANISATION


class RuleForm(Arguments):
    repo: Name = ""
    recipient: Name = ""


@get("/sharing/rules")
async def show_rules(ctx: Ctx, request: HttpRequest) -> Response[str]:
    repos = [repo for repo in await list_own_repos(ctx) if repo.host]
    return page(
        request,
        "sharing_rules",
        rules=await rules.list_rules(ctx),
        added=request.query_params.get("added"),
        removed="removed" in request.query_params,
        default_host=DEFAULT_HOST,
        repos=[slug if host == DEFAULT_HOST else f"https://{host}/{slug}" for host, slug in repos],
        groups=await list_groups(ctx),
    )


@post("/sharing/rules")
async def add_rule(ctx: Ctx, request: HttpRequest) -> Response[str]:
    form = await from_form(RuleForm, request)
    if not form.recipient:
        raise Invalid("Choose a group or the organisation.", field="recipient")
    audience = {"org": True} if form.recipient == ORGANISATION else {"group": form.recipient.removeprefix("group:")}
    rule = await rules.add_rule(ctx, rules.NewRule.parse({"repo": form.repo, **audience}))
    return redirect(request, link("/sharing/rules", added=rule.id))


@post("/sharing/rules/{rule_id:str}/remove")
async def remove_rule(ctx: Ctx, request: HttpRequest, rule_id: FromPath[str]) -> Response[str]:
    with suppress(NotFound):  # another tab has removed it, and the list shows as much
        await rules.remove_rule(ctx, rule_id)
        return redirect(request, link("/sharing/rules", removed=1))
    return redirect(request, "/sharing/rules")


ROUTES = [show_rules, add_rule, remove_rule]
