"""The accounts at sign-in providers that lead to a member."""

from datetime import timedelta

from msgspec import Struct
from msgspec.structs import asdict

from kapacitor_server.db.pool import Tx

GITHUB = "github"
"""The issuer of identities that are GitHub's numeric ids."""

_HOLDER = """
    SELECT m.id AS member_id, m.username, m.removed_at IS NOT NULL AS removed,
           i.sealed_token IS NOT NULL AS needs_organisation
    FROM identities i JOIN members m ON m.tenant_id = i.tenant_id AND m.id = i.member_id
    WHERE i.tenant_id = :tenant AND i.issuer = :issuer AND i.subject = :subject"""
_OWN_ISSUERS = "SELECT issuer FROM identities WHERE tenant_id = :tenant AND member_id = :member"
_UNCONNECTED_MEMBER = """
    SELECT username FROM members m WHERE tenant_id = :tenant AND username = :username AND removed_at IS NULL
    AND NOT EXISTS (SELECT FROM identities WHERE tenant_id = :tenant AND member_id = m.id AND issuer = :issuer)"""
_CONNECT = """
    INSERT INTO identities (tenant_id, issuer, subject, member_id) VALUES (:tenant, :issuer, :subject, :member_id)
    ON CONFLICT DO NOTHING RETURNING 1"""
_THIS_ONE = "tenant_id = :tenant AND issuer = :issuer AND subject = :subject"
_SET_TOKENS = """
    sealed_token = :access, sealed_refresh_token = :refresh, token_may_expire = :may_expire, refresh_unanswered = false"""
_NOTE_SIGNIN = f"UPDATE identities SET {_SET_TOKENS}, checked_at = now(), unconfirmed_since = NULL WHERE {_THIS_ONE}"
_CLAIM_DUE_CHECKS = """
    UPDATE identities i SET checked_at = now() FROM members m
    WHERE i.tenant_id = :tenant AND m.tenant_id = i.tenant_id AND m.id = i.member_id AND i.sealed_token IS NOT NULL
      AND m.removed_at IS NULL AND m.suspended_at IS NULL AND i.checked_at < now() - make_interval(secs => :seconds)
    RETURNING m.id AS member_id, m.username, i.sealed_token, i.sealed_refresh_token, i.token_may_expire,
              i.refresh_unanswered"""
# What a check finds counts only while its token is still the stored one. A sign-in or a refresh replaces that.
_AS_CHECKED = "tenant_id = :tenant AND member_id = :member_id AND sealed_token = :checked"
_NOTE_REFRESH_BEGUN = f"""
    UPDATE identities SET refresh_unanswered = true
    WHERE {_AS_CHECKED} AND refresh_unanswered = :refresh_unanswered RETURNING 1"""
_STORE_RENEWED = f"UPDATE identities SET {_SET_TOKENS} WHERE {_AS_CHECKED}"
_NOTE_CONFIRMED = f"UPDATE identities SET unconfirmed_since = NULL WHERE {_AS_CHECKED}"
_NOTE_UNCONFIRMED = f"""
    UPDATE identities SET unconfirmed_since = now() WHERE {_AS_CHECKED} AND unconfirmed_since IS NULL RETURNING 1"""
_IS_UNCONFIRMED_FOR = f"SELECT unconfirmed_since <= now() - :span::interval FROM identities WHERE {_AS_CHECKED}"
_ALL = """
    SELECT m.id AS member_id, m.username, i.issuer, i.subject, i.sealed_token IS NOT NULL AS needs_organisation
    FROM identities i JOIN members m ON m.tenant_id = i.tenant_id AND m.id = i.member_id
    WHERE i.tenant_id = :tenant ORDER BY m.username, i.issuer"""
_MOVE = f"UPDATE identities SET member_id = :to WHERE {_THIS_ONE}"
_DISCONNECT = f"DELETE FROM identities WHERE {_THIS_ONE}"
_DELETE_ALL = "DELETE FROM identities WHERE tenant_id = :tenant"


class Holder(Struct, frozen=True):
    """The member whom an identity leads to."""

    member_id: int
    username: str
    removed: bool
    needs_organisation: bool
    """They were admitted through a GitHub organisation, and must still belong to it."""


class ConnectedIdentity(Struct, frozen=True):
    member_id: int
    username: str
    issuer: str
    subject: str
    needs_organisation: bool

    @property
    def provider(self) -> str:
        return provider_of(self.issuer)


def provider_of(issuer: str) -> str:
    return "github" if issuer == GITHUB else "oidc"


class SealedTokens(Struct, frozen=True):
    """What GitHub granted, encrypted. A refresh token works once, so only one identity may ever store it."""

    access: bytes
    refresh: bytes | None
    may_expire: bool


class DueCheck(Struct, frozen=True):
    member_id: int
    username: str
    sealed_token: bytes
    sealed_refresh_token: bytes | None
    token_may_expire: bool
    refresh_unanswered: bool


async def lock(tx: Tx, issuer: str, subject: str) -> None:
    """Keeps the identity's holder as it is until the transaction ends."""
    await tx.lock(f"join {issuer} {subject}")


async def holder_of(tx: Tx, issuer: str, subject: str) -> Holder | None:
    return await tx.first(Holder, _HOLDER, issuer=issuer, subject=subject)


async def own_issuers(tx: Tx) -> list[str]:
    return await tx.column(_OWN_ISSUERS)


async def unconnected_member(tx: Tx, username: str, issuer: str) -> str | None:
    """The username, if it is that of a member with no identity at this issuer."""
    found: str | None = await tx.value(_UNCONNECTED_MEMBER, username=username, issuer=issuer)
    return found


async def connect(tx: Tx, member_id: int | None, issuer: str, subject: str) -> bool:
    """False if that account, or another at the same issuer, is connected already."""
    return bool(await tx.value(_CONNECT, member_id=member_id, issuer=issuer, subject=subject))


async def all_identities(tx: Tx) -> list[ConnectedIdentity]:
    """By username, those of removed members included."""
    return await tx.all(ConnectedIdentity, _ALL)


async def move(tx: Tx, identity: ConnectedIdentity, to_member_id: int) -> None:
    await tx.run(_MOVE, issuer=identity.issuer, subject=identity.subject, to=to_member_id)


async def disconnect(tx: Tx, identity: ConnectedIdentity) -> None:
    await tx.run(_DISCONNECT, issuer=identity.issuer, subject=identity.subject)


async def note_signin(tx: Tx, issuer: str, subject: str, tokens: SealedTokens) -> None:
    await tx.run(_NOTE_SIGNIN, issuer=issuer, subject=subject, **asdict(tokens))


async def claim_due_checks(tx: Tx, every_seconds: int) -> list[DueCheck]:
    """Marks them as checked, so that no other worker takes the same ones."""
    return await tx.all(DueCheck, _CLAIM_DUE_CHECKS, seconds=every_seconds)


async def note_refresh_begun(tx: Tx, check: DueCheck) -> bool:
    """False if the tokens have been replaced, or sent for a refresh, since the check was claimed."""
    return bool(await tx.value(_NOTE_REFRESH_BEGUN, **_as_checked(check), refresh_unanswered=check.refresh_unanswered))


async def store_renewed(tx: Tx, check: DueCheck, tokens: SealedTokens) -> None:
    await tx.run(_STORE_RENEWED, **_as_checked(check), **asdict(tokens))


async def note_confirmed(tx: Tx, check: DueCheck) -> None:
    await tx.run(_NOTE_CONFIRMED, **_as_checked(check))


async def note_unconfirmed(tx: Tx, check: DueCheck) -> bool:
    """True if this starts a grace period."""
    return bool(await tx.value(_NOTE_UNCONFIRMED, **_as_checked(check)))


async def is_unconfirmed_for(tx: Tx, check: DueCheck, span: timedelta) -> bool:
    return bool(await tx.value(_IS_UNCONFIRMED_FOR, **_as_checked(check), span=span))


def _as_checked(check: DueCheck) -> dict[str, object]:
    return {"member_id": check.member_id, "checked": check.sealed_token}


async def delete_all(tx: Tx) -> None:
    await tx.run(_DELETE_ALL)
