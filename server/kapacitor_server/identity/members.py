"""The members of a tenant, and their own preferences."""

from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from kapacitor_server.access.roles import is_admin, require_admin, require_operator
from kapacitor_server.arguments import Arguments
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.identity import audit, identities
from kapacitor_server.identity.names import lookup_name, new_name
from kapacitor_server.identity.tenants import Organisation, organisations_of
from kapacitor_server.problems import Conflict, NotFound
from kapacitor_server.text.clean import label

Role = Literal["admin", "member"]
DefaultVisibility = Literal["private", "org_public", "public"]

_MEMBERS = """
    SELECT id, username, display_name, role, github_id, default_visibility,
           removed_at IS NOT NULL AS removed, suspended_at IS NOT NULL AS suspended, suspended_at
    FROM members WHERE tenant_id = :tenant"""
_ALL = f"{_MEMBERS} ORDER BY username"
_NAMED = f"{_MEMBERS} AND username = :username"
_WITH_ID = f"{_MEMBERS} AND id = :id"
_ACTIVE_ADMIN_IDS = """
    SELECT id FROM members WHERE tenant_id = :tenant AND role = 'admin' AND removed_at IS NULL AND suspended_at IS NULL"""

_INSERT = """
    INSERT INTO members (tenant_id, username, display_name, role, github_id)
    VALUES (:tenant, :username, :display_name, :role, :github_id) ON CONFLICT DO NOTHING RETURNING id"""
_THIS_ONE = "tenant_id = :tenant AND id = :id"
_SET_ROLE = f"UPDATE members SET role = :role WHERE {_THIS_ONE}"
_SET_GITHUB_ID = f"UPDATE members SET github_id = :github_id WHERE {_THIS_ONE}"
_SET_DEFAULT_VISIBILITY = f"UPDATE members SET default_visibility = :visibility WHERE {_THIS_ONE}"
_REMOVE = f"UPDATE members SET removed_at = now() WHERE {_THIS_ONE}"
_REMOVE_ALL = "UPDATE members SET removed_at = now() WHERE tenant_id = :tenant AND removed_at IS NULL"
_RESTORE = f"UPDATE members SET removed_at = NULL WHERE {_THIS_ONE} AND removed_at IS NOT NULL RETURNING 1"
_LIFT_SUSPENSION = f"UPDATE members SET suspended_at = NULL WHERE {_THIS_ONE}"
_SUSPEND_IF_TOKEN_IS_CURRENT = f"""
    UPDATE members SET suspended_at = now() WHERE {_THIS_ONE} AND EXISTS (
        SELECT FROM identities WHERE tenant_id = :tenant AND member_id = :id AND sealed_token = :sealed_token)
    RETURNING 1"""


class StoredMember(Struct, frozen=True):
    id: int
    username: str
    display_name: str
    role: Role
    github_id: int | None
    default_visibility: DefaultVisibility
    removed: bool
    suspended: bool
    suspended_at: datetime | None


class Member(Struct):
    """A member as teammates see them."""

    username: str
    display_name: str
    role: str
    github_id: int | None
    removed: bool
    suspended_at: datetime | None = None
    """Only admins are told."""


class Me(Struct):
    username: str
    display_name: str
    role: str
    default_visibility: str
    tenant: str
    scope: str
    organisations: list[Organisation]


class SavedDefault(Me):
    warning: str | None
    """Why the choice will not do what it seems to."""


class NewDefault(Arguments):
    default_visibility: DefaultVisibility


async def all_members(tx: Tx) -> list[StoredMember]:
    """By username, those who were removed included."""
    return await tx.all(StoredMember, _ALL)


async def member_named(tx: Tx, username: str, *, removed_too: bool = False) -> StoredMember:
    username = lookup_name(username)
    member = await tx.first(StoredMember, _NAMED, username=username)
    if member is None or (member.removed and not removed_too):
        raise NotFound(f"Your tenant has no member '{username[:80]}'. Check the username.")
    return member


async def active_member(tx: Tx, member_id: int) -> StoredMember | None:
    """None for someone who was removed or is suspended."""
    member = await tx.first(StoredMember, _WITH_ID, id=member_id)
    if member is None or member.removed or member.suspended:
        return None
    return member


async def list_members(ctx: Context) -> list[Member]:
    """Admins also see who is suspended, and at the end who has left."""
    async with ctx.read() as tx:
        members = await all_members(tx)
    for_admin = is_admin(ctx.caller)
    shown = [member for member in members if not member.removed]
    if for_admin:
        shown += [member for member in members if member.removed]
    return [_as_listed(member, for_admin) for member in shown]


def _as_listed(member: StoredMember, for_admin: bool) -> Member:
    suspended_at = member.suspended_at if for_admin else None
    return Member(member.username, member.display_name, member.role, member.github_id, member.removed, suspended_at)


async def describe_me(ctx: Context) -> Me:
    async with ctx.read() as tx:
        me = await tx.only(StoredMember, _WITH_ID, id=ctx.caller.member_id)
        organisations = await organisations_of(tx)
    return Me(
        me.username, me.display_name, me.role, me.default_visibility, ctx.caller.tenant, ctx.caller.scope, organisations
    )


async def insert_member(tx: Tx, username: str, name: str | None, role: str, github_id: int | None = None) -> int | None:
    """The new member's id, or None if the username or GitHub id is taken."""
    display_name = label(name, 100) or username
    member_id: int | None = await tx.value(
        _INSERT, username=username, display_name=display_name, role=role, github_id=github_id
    )
    if member_id and github_id:
        await identities.connect(tx, member_id, identities.GITHUB, str(github_id))
    return member_id


async def add_member(
    ctx: Context, username: str, name: str | None = None, role: Role = "member", github_id: int | None = None
) -> None:
    require_operator(ctx.caller)
    username = new_name(username, "username")
    async with ctx.write() as tx:
        if not await insert_member(tx, username, name, role, github_id):
            raise Conflict(f"'{ctx.caller.tenant}' already has a member with that username or GitHub id.")
        await audit.record(tx, ctx.caller, "member.add", username, role)


async def set_role(ctx: Context, username: str, role: Role) -> None:
    require_admin(ctx.caller)
    async with ctx.write() as tx:
        member = await member_named(tx, username)
        if role != "admin":
            await _require_another_admin(tx, member)
        await tx.run(_SET_ROLE, id=member.id, role=role)
        await audit.record(tx, ctx.caller, "member.role", member.username, role)


async def set_default_visibility(ctx: Context, visibility: DefaultVisibility) -> SavedDefault:
    async with ctx.write() as tx:
        await tx.run(_SET_DEFAULT_VISIBILITY, id=ctx.caller.member_id, visibility=visibility)
        await audit.record(tx, ctx.caller, "member.default_visibility", str(ctx.caller.username), visibility)
    me = await describe_me(ctx)
    return SavedDefault(**asdict(me), warning=warning_about_default(me))


def warning_about_default(me: Me) -> str | None:
    if me.default_visibility != "org_public" or me.organisations:
        return None
    who = "Add one" if me.role == "admin" else "An admin can add one"
    return (
        f"{me.tenant} has no organisation yet, so this choice leaves every new session Private. {who} on the Team page."
    )


async def restore_member(ctx: Context, username: str) -> bool:
    """Lets a removed member sign in as they did before. It gives the caller no way into their account.

    Returns False if there was nothing to undo. Only the operator can also lift a suspension.
    """
    require_admin(ctx.caller)
    is_operator = ctx.caller.member_id is None
    async with ctx.write() as tx:
        member = await member_named(tx, username, removed_too=True)
        restored = bool(await tx.value(_RESTORE, id=member.id))
        if member.suspended and is_operator:
            await lift_suspension(tx, member.id)
            restored = True
        elif member.suspended and not member.removed:
            raise Conflict(f"{member.username} is suspended, not removed. That ends when they sign in with GitHub.")
        if restored:
            await audit.record(tx, ctx.caller, "member.restore", member.username)
    return restored


async def set_github_id(tx: Tx, member_id: int | None, github_id: int | None) -> None:
    await tx.run(_SET_GITHUB_ID, id=member_id, github_id=github_id)


async def mark_removed(tx: Tx, member: StoredMember) -> None:
    await _require_another_admin(tx, member)
    await tx.run(_REMOVE, id=member.id)


async def mark_all_removed(tx: Tx) -> None:
    await tx.run(_REMOVE_ALL)


async def suspend(tx: Tx, check: identities.DueCheck) -> bool:
    """False if the member has signed in again since that check began, which gave them a new token."""
    return bool(await tx.value(_SUSPEND_IF_TOKEN_IS_CURRENT, id=check.member_id, sealed_token=check.sealed_token))


async def lift_suspension(tx: Tx, member_id: int) -> None:
    await tx.run(_LIFT_SUSPENSION, id=member_id)


async def _require_another_admin(tx: Tx, member: StoredMember) -> None:
    await tx.lock("admins")  # or two admins could demote each other at once
    if await tx.column(_ACTIVE_ADMIN_IDS) == [member.id]:
        raise Conflict(f"{member.username} is the only admin. Make someone else an admin first.")
