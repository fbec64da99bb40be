"""Moving an identity to another member, or disconnecting it. Only the operator may, as it decides who is who."""

from msgspec import Struct

from kapacitor_server.access.roles import require_operator
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.identity import audit, grants, identities, links, members
from kapacitor_server.identity.identities import GITHUB, ConnectedIdentity
from kapacitor_server.oauth.store import delete_codes_of_member
from kapacitor_server.problems import Conflict, Invalid, NotFound

_GRANTS_OF_MEMBER = "SELECT id, kind FROM grants WHERE tenant_id = :tenant AND member_id = :member_id"


class Change(Struct, frozen=True):
    """What became of the member who held the identity."""

    identity: ConnectedIdentity
    logins_ended: int
    api_tokens_left: int
    is_removed: bool


async def list_identities(ctx: Context, username: str | None = None) -> list[ConnectedIdentity]:
    require_operator(ctx.caller)
    async with ctx.read() as tx:
        if username is None:
            return await identities.all_identities(tx)
        return await _identities_of(tx, await members.member_named(tx, username, removed_too=True))


async def move_identity(ctx: Context, username: str, to_username: str, provider: str | None = None) -> Change:
    """The check of a GitHub organisation moves with the identity. Sessions and memories stay where they are."""
    require_operator(ctx.caller)
    async with ctx.write() as tx:
        holder = await members.member_named(tx, username, removed_too=True)
        receiver = await members.member_named(tx, to_username)
        if holder.id == receiver.id:
            raise Invalid("Name two different members: the one who has the identity, then the one who gets it.")
        identity = await _locked_identity(tx, holder, provider)
        if any(held.issuer == identity.issuer for held in await _identities_of(tx, receiver)):
            raise Conflict(f"{receiver.username} already has an identity at {identity.issuer}. Disconnect it first.")
        await identities.move(tx, identity, receiver.id)
        if identity.issuer == GITHUB:
            await members.set_github_id(tx, holder.id, None)
            await members.set_github_id(tx, receiver.id, int(identity.subject))
        detail = f"{identity.issuer} {identity.subject}, from {holder.username}"
        await audit.record(tx, ctx.caller, "member.move_identity", receiver.username, detail)
        return await _end_logins(tx, holder, identity)


async def disconnect_identity(ctx: Context, username: str, provider: str | None = None) -> Change:
    require_operator(ctx.caller)
    async with ctx.write() as tx:
        holder = await members.member_named(tx, username, removed_too=True)
        identity = await _locked_identity(tx, holder, provider)
        await identities.disconnect(tx, identity)
        if identity.issuer == GITHUB:
            await members.set_github_id(tx, holder.id, None)
        detail = f"{identity.issuer} {identity.subject}"
        await audit.record(tx, ctx.caller, "member.disconnect", holder.username, detail)
        return await _end_logins(tx, holder, identity)


async def _identities_of(tx: Tx, member: members.StoredMember) -> list[ConnectedIdentity]:
    return [identity for identity in await identities.all_identities(tx) if identity.member_id == member.id]


async def _locked_identity(tx: Tx, holder: members.StoredMember, provider: str | None) -> ConnectedIdentity:
    """`provider` is github, oidc, or an issuer, for a member who has an identity at a former issuer too."""
    await tx.lock("identity changes")
    held = await _identities_of(tx, holder)
    matching = [identity for identity in held if provider in (None, identity.provider, identity.issuer)]
    if not matching:
        raise NotFound(f"{holder.username} has no such identity. See 'kapacitor-server identity list'.")
    if len(matching) > 1:
        options = " or ".join(f"--provider {identity.issuer}" for identity in matching)
        raise Invalid(f"{holder.username} has several identities. Add {options}.")
    (identity,) = matching
    await identities.lock(tx, identity.issuer, identity.subject)
    return identity


async def _end_logins(tx: Tx, holder: members.StoredMember, identity: ConnectedIdentity) -> Change:
    """Ends them all, since a browser that came through the identity could approve any of the others."""
    held = await tx.rows(_GRANTS_OF_MEMBER, member_id=holder.id)
    logins = [grant_id for grant_id, kind in held if kind != "api"]
    for grant_id in logins:
        await grants.delete_grant(tx, grant_id)
    await links.delete_all_of_member(tx, holder.id)
    await delete_codes_of_member(tx, holder.id)
    return Change(identity, len(logins), api_tokens_left=len(held) - len(logins), is_removed=holder.removed)
