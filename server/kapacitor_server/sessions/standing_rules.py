"""A member's standing rules, each of which shares their new sessions in one repo with a group or the organisation."""

import secrets
from datetime import datetime

from msgspec import Struct

from kapacitor.contract.repos import Repo
from kapacitor_server.db.pool import Tx
from kapacitor_server.identity import audit
from kapacitor_server.sessions import shares, store
from kapacitor_server.sessions.model import Session, Visibility

_OWN = """
    SELECT r.id, r.repo_host, r.repo, r.group_id, g.slug AS group_slug, r.created_at
    FROM sharing_rules r LEFT JOIN groups g ON g.tenant_id = r.tenant_id AND g.id = r.group_id
    WHERE r.tenant_id = :tenant AND r.owner_id = :member"""
_ALL_OWN = f"{_OWN} ORDER BY r.repo, r.repo_host, g.slug"
_OWN_FOR_REPO = f"{_OWN} AND r.repo_host = :host AND r.repo = :repo"
_OWN_ALIKE = f"{_OWN_FOR_REPO} AND r.group_id IS NOT DISTINCT FROM :group_id"
_OLDER_THAN_SESSION = f"{_OWN_FOR_REPO} AND r.created_at <= :started_at"
_ADD = """
    INSERT INTO sharing_rules (tenant_id, id, owner_id, repo_host, repo, group_id)
    VALUES (:tenant, :id, :member, :host, :repo, :group_id) ON CONFLICT DO NOTHING RETURNING id"""
_DELETE_ALL_OF_OWNER = "DELETE FROM sharing_rules WHERE tenant_id = :tenant AND owner_id = :owner_id"
_DELETE_ONE = f"{_DELETE_ALL_OF_OWNER} AND id = :id"
_MAIN_STREAM_HAS_EVENTS = "SELECT event_count > 0 FROM streams WHERE tenant_id = :tenant AND id = :stream"


class StandingRule(Struct, frozen=True):
    id: str
    repo_host: str
    repo: str
    group_id: int | None
    """None for the organisation."""
    group_slug: str | None
    created_at: datetime

    @property
    def audience(self) -> str:
        """As the audit log names it."""
        return f"group {self.group_slug}" if self.group_slug else "org"


async def own_rules(tx: Tx) -> list[StandingRule]:
    return await tx.all(StandingRule, _ALL_OWN)


async def add_own(tx: Tx, repo: Repo, group_id: int | None) -> tuple[StandingRule, bool]:
    """The rule, and whether it is new. One that exists keeps its date."""
    fields = {"host": repo.host, "repo": repo.slug.lower(), "group_id": group_id}
    added = await tx.value(_ADD, id=secrets.token_hex(6), **fields)
    return await tx.only(StandingRule, _OWN_ALIKE, **fields), added is not None


async def delete_own(tx: Tx, rule: StandingRule) -> None:
    await tx.run(_DELETE_ONE, owner_id=tx.member_id, id=rule.id)


async def delete_all_of_owner(tx: Tx, owner_id: int) -> None:
    await tx.run(_DELETE_ALL_OF_OWNER, owner_id=owner_id)


async def rules_for_upload(
    tx: Tx, session: Session, before: Session | None, started_at: datetime
) -> list[StandingRule]:
    """The rules that this upload brings into effect.

    They act once, when the session's own first events arrive, because only those tell when it began.
    """
    if before and before.main_stream_id and before.event_count:
        return []
    if session.visibility_chosen or session.hidden or not session.repo:
        return []
    rules = await tx.all(
        StandingRule, _OLDER_THAN_SESSION, host=session.repo_host, repo=session.repo.lower(), started_at=started_at
    )
    if rules and await tx.value(_MAIN_STREAM_HAS_EVENTS, stream=session.main_stream_id):
        return rules
    return []


async def apply_rules(tx: Tx, session: Session, rules: list[StandingRule]) -> Visibility:
    """Returns the session's new visibility. It does not count as chosen, so a private parent may still narrow it."""
    group_ids = [rule.group_id for rule in rules if rule.group_id]
    for group_id in group_ids:
        await shares.add(tx, [session.id], shares.Recipient(group_id=group_id))
    is_for_organisation = session.visibility == "org" or any(rule.group_id is None for rule in rules)
    visibility: Visibility = "org" if is_for_organisation else "shared"
    await store.set_visibility(tx, session, visibility, chosen=False)
    return visibility


async def audit_sharing(tx: Tx, session: Session, rules: list[StandingRule]) -> None:
    for rule in rules:
        await audit.record(tx, session.owner, "session.share", session.public_id, f"{rule.audience}, by rule {rule.id}")
