"""Single-use links: one that signs a member in, and one that invites someone new."""

import re
from datetime import datetime, timedelta

from msgspec import Struct

from kapacitor_server.access.roles import require_admin, require_first_party
from kapacitor_server.context import Context, Services
from kapacitor_server.db.pool import Tx
from kapacitor_server.identity import audit
from kapacitor_server.identity.grants import holder_named, open_browser_session
from kapacitor_server.identity.members import Role, insert_member
from kapacitor_server.identity.names import lookup_name, new_name
from kapacitor_server.identity.secrets import SecretKind, hashed, new_secret, tenant_of
from kapacitor_server.problems import Conflict, Gone, Invalid

SIGNIN_LIFETIME = timedelta(hours=1)
INVITATION_LIFETIME = timedelta(days=7)

_STORE = """
    INSERT INTO links (tenant_id, hash, member_id, role, email, created_by, expires_at)
    VALUES (:tenant, :hash, :member_id, :role, :email, :member, now() + :lifetime::interval)"""
_USABLE = "tenant_id = :tenant AND hash = :hash AND expires_at > now()"
_SPEND_SIGNIN_LINK = f"DELETE FROM links WHERE {_USABLE} AND member_id IS NOT NULL RETURNING member_id"

_OPEN_INVITATIONS = """
    SELECT id, email, role, expires_at FROM links
    WHERE tenant_id = :tenant AND member_id IS NULL AND expires_at > now() ORDER BY id DESC"""
_INVITATION_WITH_SECRET = f"""
    SELECT l.id, tenant_id, slug, role, email FROM links l JOIN tenants t ON t.id = tenant_id
    WHERE {_USABLE} AND member_id IS NULL"""
_REVOKE_INVITATION = "DELETE FROM links WHERE tenant_id = :tenant AND id = :id AND member_id IS NULL"
# An invitation holds only while its author is an admin. Otherwise a departing admin could keep one to come back with.
_SPEND_INVITATION = """
    DELETE FROM links WHERE tenant_id = :tenant AND id = :id AND expires_at > now()
    AND (created_by IS NULL OR created_by IN (
        SELECT id FROM members WHERE tenant_id = :tenant AND role = 'admin' AND removed_at IS NULL AND suspended_at IS NULL))
    RETURNING role"""

_DELETE_ALL = "DELETE FROM links WHERE tenant_id = :tenant"
_DELETE_ALL_OF_MEMBER = f"{_DELETE_ALL} AND member_id = :member_id"
_DELETE_EXPIRED = f"{_DELETE_ALL} AND expires_at < now()"


class Invitation(Struct):
    """As an admin's list shows it."""

    id: int
    email: str | None
    role: str
    expires_at: datetime


class ReceivedInvitation(Struct, frozen=True):
    """As the person who holds its link sees it."""

    id: int
    tenant_id: int
    slug: str
    role: str
    email: str | None


async def _store(
    tx: Tx, lifetime: timedelta, member_id: int | None, role: str | None = None, email: str | None = None
) -> str:
    secret = new_secret(SecretKind.LINK, tx.tenant_id)
    await tx.run(_STORE, hash=hashed(secret), member_id=member_id, role=role, email=email, lifetime=lifetime)
    return secret


async def create_signin_link(ctx: Context, username: str | None = None) -> str:
    require_first_party(ctx.caller)
    async with ctx.write() as tx:
        holder = await holder_named(tx, ctx, username)
        await audit.record(tx, ctx.caller, "signin.link", holder.username)
        secret = await _store(tx, SIGNIN_LIFETIME, holder.id)
    return f"{ctx.services.settings.public_url}/signin/link/{secret}"


async def use_signin_link(services: Services, secret: str, user_agent: str) -> str:
    """Returns the new browser session's cookie."""
    async with services.db.transaction(tenant_of(secret, SecretKind.LINK)) as tx:
        member_id = await tx.value(_SPEND_SIGNIN_LINK, hash=hashed(secret))
        if member_id is None:
            raise Gone(
                "This sign-in link has expired or was already used. For a new one, run 'kapacitor open' where you are "
                "logged in, or ask the server's operator to run 'kapacitor-server signin-link'."
            )
        return await open_browser_session(tx, member_id, "link", user_agent)


async def create_invitation(ctx: Context, role: Role, email: str = "") -> str:
    require_admin(ctx.caller)
    email = lookup_name(email)
    if email and not re.fullmatch(r"[^@\s]{1,100}@[^@\s]{1,200}", email):
        raise Invalid("That is not an e-mail address. Correct it, or leave it empty.")
    async with ctx.write() as tx:
        secret = await _store(tx, INVITATION_LIFETIME, None, role, email or None)
        await audit.record(tx, ctx.caller, "invitation.create", email or "a link", role)
    return f"{ctx.services.settings.public_url}/invite/{secret}"


async def list_invitations(ctx: Context) -> list[Invitation]:
    require_admin(ctx.caller)
    async with ctx.read() as tx:
        return await tx.all(Invitation, _OPEN_INVITATIONS)


async def revoke_invitation(ctx: Context, invitation_id: int) -> None:
    require_admin(ctx.caller)
    async with ctx.write() as tx:
        await tx.run(_REVOKE_INVITATION, id=invitation_id)
        await audit.record(tx, ctx.caller, "invitation.revoke", str(invitation_id))


def _invitation_gone() -> Gone:
    return Gone("This invitation has expired or was already used. Ask the person who invited you for a new one.")


async def read_invitation(services: Services, secret: str) -> ReceivedInvitation:
    async with services.db.transaction(tenant_of(secret, SecretKind.LINK), read_only=True) as tx:
        invitation = await tx.first(ReceivedInvitation, _INVITATION_WITH_SECRET, hash=hashed(secret))
    if invitation is None:
        raise _invitation_gone()
    return invitation


async def spend_invitation(tx: Tx, invitation_id: int) -> str:
    """Returns the role that it grants."""
    role: str | None = await tx.value(_SPEND_INVITATION, id=invitation_id)
    if role is None:
        raise _invitation_gone()
    return role


async def accept_invitation(services: Services, secret: str, username: str, name: str, user_agent: str) -> str:
    """Always makes a new member, so an invitation never opens someone's account. Returns the cookie."""
    invitation = await read_invitation(services, secret)
    username = new_name(username, "username")
    async with services.db.transaction(invitation.tenant_id) as tx:
        role = await spend_invitation(tx, invitation.id)
        member_id = await insert_member(tx, username, name, role)
        if member_id is None:
            raise Conflict(f"The username '{username}' is taken. Go back and choose another.")
        await audit.record(tx, username, "member.add", username, f"{role}, by invitation")
        return await open_browser_session(tx, member_id, "invitation", user_agent)


async def delete_all_of_member(tx: Tx, member_id: int) -> None:
    await tx.run(_DELETE_ALL_OF_MEMBER, member_id=member_id)


async def delete_all(tx: Tx) -> None:
    await tx.run(_DELETE_ALL)


async def delete_expired(tx: Tx) -> None:
    await tx.run(_DELETE_EXPIRED)
