"""The members and groups that a session is shared with."""

from msgspec import Struct

from kapacitor_server.db.pool import Tx
from kapacitor_server.sessions.model import Session

_NAMES = """
    SELECT m.username, g.slug FROM shares sh
    LEFT JOIN members m ON m.tenant_id = sh.tenant_id AND m.id = sh.member_id
    LEFT JOIN groups g ON g.tenant_id = sh.tenant_id AND g.id = sh.group_id
    WHERE sh.tenant_id = :tenant AND sh.session_id = :session ORDER BY m.username, g.slug"""
_ADD = """
    INSERT INTO shares (tenant_id, session_id, member_id, group_id)
    SELECT :tenant, unnest(CAST(:sessions AS bigint[])), :member_id, :group_id
    ON CONFLICT DO NOTHING"""
_OF_SESSIONS = (
    "SELECT session_id, member_id, group_id FROM shares WHERE tenant_id = :tenant AND session_id = ANY(:sessions)"
)
_DELETE_ALL_OF_SESSIONS = "DELETE FROM shares WHERE tenant_id = :tenant AND session_id = ANY(:sessions)"
_DELETE_ONE = f"{_DELETE_ALL_OF_SESSIONS} AND (member_id = :member_id OR group_id = :group_id)"
_DELETE_ALL_TO_MEMBER = "DELETE FROM shares WHERE tenant_id = :tenant AND member_id = :member_id"


class Recipient(Struct, frozen=True):
    """Exactly one of the two is set."""

    member_id: int | None = None
    group_id: int | None = None


class RecipientNames(Struct, frozen=True):
    users: list[str] = []
    groups: list[str] = []


async def recipients_of(tx: Tx, session: Session) -> RecipientNames:
    names = await tx.rows(_NAMES, session=session.id)
    return RecipientNames([username for username, _ in names if username], [slug for _, slug in names if slug])


async def recipients_by_session(tx: Tx, session_ids: list[int]) -> dict[int, set[Recipient]]:
    recipients: dict[int, set[Recipient]] = {session_id: set() for session_id in session_ids}
    for session_id, member_id, group_id in await tx.rows(_OF_SESSIONS, sessions=session_ids):
        recipients[session_id].add(Recipient(member_id, group_id))
    return recipients


async def add(tx: Tx, session_ids: list[int], recipient: Recipient) -> None:
    await tx.run(_ADD, sessions=session_ids, member_id=recipient.member_id, group_id=recipient.group_id)


async def delete(tx: Tx, session_ids: list[int], recipient: Recipient) -> None:
    await tx.run(_DELETE_ONE, sessions=session_ids, member_id=recipient.member_id, group_id=recipient.group_id)


async def delete_all_of_sessions(tx: Tx, session_ids: list[int]) -> None:
    await tx.run(_DELETE_ALL_OF_SESSIONS, sessions=session_ids)


async def delete_all_to_member(tx: Tx, member_id: int) -> None:
    await tx.run(_DELETE_ALL_TO_MEMBER, member_id=member_id)
