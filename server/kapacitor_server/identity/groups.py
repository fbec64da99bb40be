"""Groups of members, to share with."""

from msgspec import Struct

from kapacitor_server.access.roles import require_admin
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.identity import audit
from kapacitor_server.identity.form_fields import checking_field
from kapacitor_server.identity.members import member_named
from kapacitor_server.identity.names import lookup_name, new_name
from kapacitor_server.problems import NotFound

_WITH_SLUG = "SELECT id, slug FROM groups WHERE tenant_id = :tenant AND slug = :slug"
_ALL_WITH_MEMBERS = """
    SELECT g.slug, ARRAY(SELECT m.username FROM group_members gm
                         JOIN members m ON m.tenant_id = gm.tenant_id AND m.id = gm.member_id
                         WHERE gm.tenant_id = :tenant AND gm.group_id = g.id ORDER BY m.username) AS members
    FROM groups g WHERE g.tenant_id = :tenant ORDER BY g.slug"""
_CREATE = "INSERT INTO groups (tenant_id, slug) VALUES (:tenant, :slug) ON CONFLICT DO NOTHING RETURNING id"
_DELETE = "DELETE FROM groups WHERE tenant_id = :tenant AND id = :id"
_JOIN = """
    INSERT INTO group_members (tenant_id, member_id, group_id) VALUES (:tenant, :member_id, :group_id)
    ON CONFLICT DO NOTHING"""
_LEAVE_ALL = "DELETE FROM group_members WHERE tenant_id = :tenant AND member_id = :member_id"
_LEAVE = f"{_LEAVE_ALL} AND group_id = :group_id"


class StoredGroup(Struct, frozen=True):
    id: int
    slug: str


class Group(Struct):
    slug: str
    members: list[str]


async def find_group(tx: Tx, slug: str) -> StoredGroup | None:
    return await tx.first(StoredGroup, _WITH_SLUG, slug=slug)


async def group_named(tx: Tx, slug: str) -> StoredGroup:
    slug = lookup_name(slug)
    group = await find_group(tx, slug)
    if group is None:
        raise NotFound(f"Your tenant has no group '{slug[:80]}'. An admin can create it.")
    return group


async def list_groups(ctx: Context) -> list[Group]:
    async with ctx.read() as tx:
        return await tx.all(Group, _ALL_WITH_MEMBERS)


async def create_group(ctx: Context, slug: str) -> None:
    require_admin(ctx.caller)
    with checking_field("slug"):
        slug = new_name(slug, "group name")
    async with ctx.write() as tx:
        if await tx.value(_CREATE, slug=slug):
            await audit.record(tx, ctx.caller, "group.create", slug)


async def delete_group(ctx: Context, slug: str) -> None:
    require_admin(ctx.caller)
    async with ctx.write() as tx:
        group = await group_named(tx, slug)
        await tx.run(_DELETE, id=group.id)
        await audit.record(tx, ctx.caller, "group.delete", group.slug)


async def set_group_member(ctx: Context, slug: str, username: str, *, belongs: bool) -> None:
    require_admin(ctx.caller)
    async with ctx.write() as tx:
        group = await group_named(tx, slug)
        member = await member_named(tx, username)
        await tx.run(_JOIN if belongs else _LEAVE, member_id=member.id, group_id=group.id)
        await audit.record(tx, ctx.caller, "group.join" if belongs else "group.leave", group.slug, member.username)


async def leave_all_groups(tx: Tx, member_id: int) -> None:
    await tx.run(_LEAVE_ALL, member_id=member_id)
