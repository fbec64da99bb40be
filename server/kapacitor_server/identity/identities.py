"""The accounts at sign-in providers that lead to a member."""

from msgspec import Struct

from kapacitor_server.db.pool import Tx

GITHUB = "github"
"""The issuer of identities that are GitHub's numeric ids."""

_HOLDER = """
    SELECT m.id AS member_id, m.removed_at IS NOT NULL AS removed, i.sealed_token IS NOT NULL AS needs_organisation
    FROM identities i JOIN members m ON m.tenant_id = i.tenant_id AND m.id = i.member_id
    WHERE i.tenant_id = :tenant AND i.issuer = :issuer AND i.subject = :subject"""
_OWN_ISSUERS = "SELECT issuer FROM identities WHERE tenant_id = :tenant AND member_id = :member"
_CONNECT = """
    INSERT INTO identities (tenant_id, issuer, subject, member_id) VALUES (:tenant, :issuer, :subject, :member_id)
    ON CONFLICT DO NOTHING RETURNING 1"""
_NOTE_SIGNIN = """
    INSERT INTO identities (tenant_id, issuer, subject, member_id, sealed_token)
    VALUES (:tenant, :issuer, :subject, :member_id, :sealed_token)
    ON CONFLICT (tenant_id, issuer, subject) DO UPDATE SET sealed_token = :sealed_token, checked_at = now()"""
_CLAIM_DUE_CHECKS = """
    UPDATE identities i SET checked_at = now() FROM members m
    WHERE i.tenant_id = :tenant AND m.tenant_id = i.tenant_id AND m.id = i.member_id AND i.sealed_token IS NOT NULL
      AND m.removed_at IS NULL AND m.suspended_at IS NULL AND i.checked_at < now() - make_interval(secs => :seconds)
    RETURNING m.id AS member_id, m.username, i.sealed_token"""
_DELETE_ALL = "DELETE FROM identities WHERE tenant_id = :tenant"


class Holder(Struct, frozen=True):
    """The member whom an identity leads to."""

    member_id: int
    removed: bool
    needs_organisation: bool
    """They were admitted through a GitHub organisation, and must still belong to it."""


class DueCheck(Struct, frozen=True):
    member_id: int
    username: str
    sealed_token: bytes


async def holder_of(tx: Tx, issuer: str, subject: str) -> Holder | None:
    return await tx.first(Holder, _HOLDER, issuer=issuer, subject=subject)


async def own_issuers(tx: Tx) -> list[str]:
    return await tx.column(_OWN_ISSUERS)


async def connect(tx: Tx, member_id: int | None, issuer: str, subject: str) -> bool:
    """False if that account, or another at the same issuer, is connected already."""
    return bool(await tx.value(_CONNECT, member_id=member_id, issuer=issuer, subject=subject))


async def note_signin(tx: Tx, member_id: int, issuer: str, subject: str, sealed_token: bytes | None) -> None:
    await tx.run(_NOTE_SIGNIN, member_id=member_id, issuer=issuer, subject=subject, sealed_token=sealed_token)


async def claim_due_checks(tx: Tx, every_seconds: int) -> list[DueCheck]:
    """Marks them as checked, so that no other worker takes the same ones."""
    return await tx.all(DueCheck, _CLAIM_DUE_CHECKS, seconds=every_seconds)


async def delete_all(tx: Tx) -> None:
    await tx.run(_DELETE_ALL)
