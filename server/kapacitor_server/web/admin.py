"""The admins' page: members, invitations, groups and who is admitted; and the audit log."""

from typing import Literal

from litestar import Response, get, post

from kapacitor.contract.repos import DEFAULT_HOST
from kapacitor_server.arguments import Arguments, Name, WholeNumber
from kapacitor_server.context import Context
from kapacitor_server.gateway.callers import Ctx, HttpRequest
from kapacitor_server.gateway.openapi import from_query
from kapacitor_server.identity import audit, groups, links, members, tenants
from kapacitor_server.identity.form_fields import checking_field
from kapacitor_server.identity.providers import github_host
from kapacitor_server.operations import departures
from kapacitor_server.web.browser import from_form
from kapacitor_server.web.pages import link, page, redirect


class MemberChange(Arguments):
    change: Literal["admin", "member", "remove", "restore", "hide", "erase"]
    username: Name


class InvitationChange(Arguments):
    role: members.Role = "member"
    email: Name = ""
    revoke: WholeNumber | None = None


class GroupChange(Arguments):
    change: Literal["create", "delete", "join", "leave"]
    slug: Name
    username: Name = ""


class AdmissionChange(Arguments):
    change: Literal["add", "remove"]
    name: Name
    host: Name = ""


async def _admin(ctx: Context, request: HttpRequest, new_invitation: str | None = None) -> Response[str]:
    return page(
        request,
        "admin",
        invitations=await links.list_invitations(ctx),
        members=await members.list_members(ctx),
        groups=await groups.list_groups(ctx),
        organisations=(await members.describe_me(ctx)).organisations,
        domains=await tenants.list_email_domains(ctx),
        github_host=github_host(ctx.services.settings),
        new_invitation=new_invitation,
        restored=request.query_params.get("restored"),
    )


@get("/admin")
async def admin_page(ctx: Ctx, request: HttpRequest) -> Response[str]:
    return await _admin(ctx, request)


@get("/admin/audit")
async def audit_page(ctx: Ctx, request: HttpRequest) -> Response[str]:
    asked = from_query(audit.AuditArguments, request)
    log = await audit.read_log(ctx, asked)
    return page(request, "audit", asked=asked, log=log, kinds=await audit.kinds_of_action(ctx))


@post("/admin/members")
async def change_member(ctx: Ctx, request: HttpRequest) -> Response[str]:
    wanted = await from_form(MemberChange, request)
    match wanted.change:
        case "admin" | "member":
            await departures.change_role(ctx, wanted.username, wanted.change)
        case "remove":
            await departures.remove_member(ctx, wanted.username)
        case "restore":
            await members.restore_member(ctx, wanted.username)
            return redirect(request, link("/admin", restored=wanted.username))
        case action:
            await departures.clear_departed_member(ctx, wanted.username, action)
    return redirect(request, "/admin")


@post("/admin/invitations")
async def change_invitations(ctx: Ctx, request: HttpRequest) -> Response[str]:
    wanted = await from_form(InvitationChange, request)
    if wanted.revoke is None:
        return await _admin(ctx, request, await links.create_invitation(ctx, wanted.role, wanted.email))
    await links.revoke_invitation(ctx, wanted.revoke)
    return redirect(request, "/admin#invitations")


@post("/admin/groups")
async def change_group(ctx: Ctx, request: HttpRequest) -> Response[str]:
    wanted = await from_form(GroupChange, request)
    if wanted.change in ("join", "leave"):
        await groups.set_group_member(ctx, wanted.slug, wanted.username, belongs=wanted.change == "join")
    else:
        await (groups.create_group if wanted.change == "create" else departures.delete_group)(ctx, wanted.slug)
    return redirect(request, "/admin#groups")


@post("/admin/organisations")
async def change_organisations(ctx: Ctx, request: HttpRequest) -> Response[str]:
    wanted = await from_form(AdmissionChange, request)
    change = tenants.add_organisation if wanted.change == "add" else tenants.remove_organisation
    with checking_field("name"):
        organisation = tenants.parse_organisation(wanted.name, wanted.host or DEFAULT_HOST)
    await change(ctx, organisation)
    return redirect(request, "/admin#organisations")


@post("/admin/domains")
async def change_domains(ctx: Ctx, request: HttpRequest) -> Response[str]:
    wanted = await from_form(AdmissionChange, request)
    with checking_field("name"):
        await tenants.set_email_domain(ctx, wanted.name, admits=wanted.change == "add")
    return redirect(request, "/admin#domains")


ROUTES = [admin_page, audit_page, change_member, change_invitations, change_group, change_organisations, change_domains]
