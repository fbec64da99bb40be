"""Which tenants an identity may enter, and entering one."""

from itertools import count

from msgspec import Struct

from kapacitor_server.context import Context, Services
from kapacitor_server.db.pool import Tx
from kapacitor_server.identity import audit, identities, members
from kapacitor_server.identity.grants import open_browser_session
from kapacitor_server.identity.identities import GITHUB
from kapacitor_server.identity.links import read_invitation, spend_invitation
from kapacitor_server.identity.names import name_from
from kapacitor_server.identity.providers import Identity, github_host
from kapacitor_server.problems import Conflict, Forbidden

# Lets this transaction read the tables below across tenants. See the `directory` policies in the schema.
_OPEN_DIRECTORY = "SET LOCAL kapacitor.directory = 'on'"
_CANDIDATE_TENANTS = """
    SELECT t.id AS tenant_id, t.slug AS tenant, bool_or(way = 'organisation') AS by_organisation,
           max(invitation) AS invitation_id
    FROM (SELECT tenant_id, 'member' AS way, NULL::bigint AS invitation FROM identities
          WHERE issuer = :issuer AND subject = :subject
          UNION ALL SELECT tenant_id, 'organisation', NULL FROM organisations WHERE host = :host AND name = ANY(:names)
          UNION ALL SELECT tenant_id, 'domain', NULL FROM email_domains WHERE domain = :domain
          UNION ALL SELECT tenant_id, 'invitation', id FROM links
          WHERE member_id IS NULL AND expires_at > now() AND (email = :email OR (tenant_id, id) = (:invited_to, :link))
    ) ways JOIN tenants t ON t.id = tenant_id GROUP BY t.id ORDER BY t.slug"""


class _Candidate(Struct, frozen=True):
    """A tenant that knows this identity, its organisation or its domain, or has invited it."""

    tenant_id: int
    tenant: str
    by_organisation: bool
    invitation_id: int | None


class Door(Struct):
    tenant_id: int
    tenant: str
    member_id: int | None
    """None if entering makes them a member."""
    by_organisation: bool
    invitation_id: int | None


async def _candidates(services: Services, identity: Identity, invitation_secret: str) -> list[_Candidate]:
    invitation = await read_invitation(services, invitation_secret) if invitation_secret else None
    async with services.db.transaction(None, read_only=True) as tx:
        await tx.run(_OPEN_DIRECTORY)
        return await tx.all(
            _Candidate,
            _CANDIDATE_TENANTS,
            issuer=identity.issuer,
            subject=identity.subject,
            host=github_host(services.settings),
            names=identity.organisations,
            domain=(identity.verified_email or "").rpartition("@")[2],
            email=identity.verified_email,
            invited_to=invitation.tenant_id if invitation else None,
            link=invitation.id if invitation else None,
        )


def _door(candidate: _Candidate, holder: identities.Holder | None) -> Door | None:
    if holder is None:
        # An invited newcomer stays a member even after leaving the organisation.
        by_organisation = candidate.by_organisation and not candidate.invitation_id
        return Door(candidate.tenant_id, candidate.tenant, None, by_organisation, candidate.invitation_id)
    if holder.removed:
        return None
    if holder.needs_organisation and not candidate.by_organisation:
        return None
    return Door(candidate.tenant_id, candidate.tenant, holder.member_id, holder.needs_organisation, None)


async def doors_for(services: Services, identity: Identity, invitation_secret: str = "") -> list[Door]:
    doors = []
    for candidate in await _candidates(services, identity, invitation_secret):
        async with services.db.transaction(candidate.tenant_id, read_only=True) as tx:
            holder = await identities.holder_of(tx, identity.issuer, identity.subject)
        if door := _door(candidate, holder):
            doors.append(door)
    if not doors:
        raise Forbidden(
            f"No team on this server admits {identity.login or 'you'}. Ask a team's admin for an invitation. If you belong to "
            "its GitHub organisation, check that the organisation has granted this app access."
        )
    return doors


def door_without_asking(doors: list[Door]) -> Door | None:
    """Joining is always a choice, as any tenant's admin can name an organisation or a domain."""
    return doors[0] if len(doors) == 1 and doors[0].member_id else None


def door_to(tenant: str, doors: list[Door]) -> Door:
    if door := next((door for door in doors if door.tenant == tenant), None):
        return door
    raise Forbidden("That team does not admit you. Sign in again and choose one of those listed.")


async def enter(services: Services, identity: Identity, door: Door, user_agent: str) -> str:
    """Returns the new browser session's cookie."""
    async with services.db.transaction(door.tenant_id) as tx:
        member_id = door.member_id or await _join(tx, identity, door)
        token_to_recheck_with = identity.sealed_token if door.by_organisation else None
        await identities.note_signin(tx, member_id, identity.issuer, identity.subject, token_to_recheck_with)
        if door.by_organisation:
            await members.lift_suspension(tx, member_id)
        return await open_browser_session(tx, member_id, identity.issuer, user_agent)


async def _join(tx: Tx, identity: Identity, door: Door) -> int:
    """A name or an address never leads to an existing member: a newcomer gets a name of their own."""
    await tx.lock(f"join {identity.issuer} {identity.subject}")
    if await identities.holder_of(tx, identity.issuer, identity.subject):
        raise Conflict("You have just joined in another window. Sign in again.")
    role = await spend_invitation(tx, door.invitation_id) if door.invitation_id else "member"
    github_id = int(identity.subject) if identity.issuer == GITHUB else None
    username = await _free_username(tx, name_from(identity.login))
    member_id = await members.insert_member(tx, username, identity.name, role, github_id)
    if member_id is None:
        raise Conflict("Someone took that username just now. Sign in again.")
    await audit.record(tx, username, "member.add", username, f"{role}, through {identity.issuer}")
    return member_id


async def _free_username(tx: Tx, wanted: str) -> str:
    taken = {member.username for member in await members.all_members(tx)}
    if wanted not in taken:
        return wanted
    numbered = (f"{wanted}-{number}" for number in count(2))
    return next(name for name in numbered if name not in taken)


async def connect_identity(ctx: Context, identity: Identity, begun_by_grant: int) -> None:
    """Lets a signed-in member sign in with this identity from now on."""
    if ctx.caller.grant_id != begun_by_grant:
        raise Forbidden("You have signed in as someone else since this began. Start again from Settings.")
    async with ctx.write() as tx:
        if not await identities.connect(tx, ctx.caller.member_id, identity.issuer, identity.subject):
            raise Conflict("That account, or another at the same provider, is connected already.")
        if identity.issuer == GITHUB:
            await members.set_own_github_id(tx, int(identity.subject))
        await audit.record(tx, ctx.caller, "member.connect", str(ctx.caller.username), identity.issuer)


async def connected_providers(ctx: Context) -> set[str]:
    async with ctx.read() as tx:
        issuers = await identities.own_issuers(tx)
    return {"github" if issuer == GITHUB else "oidc" for issuer in issuers}
