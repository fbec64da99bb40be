"""What an agent says of its own session. It may say so before the first upload, so no foreign key ties the two."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from kapacitor_server.db.pool import Tx
from kapacitor_server.db.text_columns import TextColumns
from kapacitor_server.sessions.model import Session
from kapacitor_server.text.clean import one_line

STATUS_NOTES = TextColumns("session_status", ("note",), "true FOR UPDATE")

_OF_SESSIONS = """
    SELECT s.id, claim.state, claim.note FROM sessions s
    JOIN session_status claim ON claim.tenant_id = s.tenant_id AND claim.owner_id = s.owner_id AND claim.agent_key = s.agent_key
    WHERE s.tenant_id = :tenant AND s.id = ANY(:ids)"""
_REPORTED = """
    SELECT state, note, reported_at, coalesce(reported_at < (
        SELECT at FROM events WHERE tenant_id = :tenant AND stream_id = :stream AND kind = 'user' ORDER BY index DESC LIMIT 1
    ), false) AS outdated
    FROM session_status WHERE tenant_id = :tenant AND owner_id = :owner_id AND agent_key = :key"""
_SAVE = """
    INSERT INTO session_status (tenant_id, owner_id, agent_key, state, note, reported_at)
    VALUES (:tenant, :member, :key, :state, :note, now())
    ON CONFLICT (tenant_id, owner_id, agent_key) DO UPDATE
    SET state = :state, note = :note, reported_at = excluded.reported_at"""
_DELETE_ALL_OF_OWNER = "DELETE FROM session_status WHERE tenant_id = :tenant AND owner_id = :owner_id"
_DELETE = f"{_DELETE_ALL_OF_OWNER} AND agent_key = :key"


class Status(Struct):
    """The agent's own claim."""

    state: str
    note: str


class ReportedStatus(Struct):
    """The agent's latest claim, and whether it still stands."""

    state: str
    note: str
    reported_at: datetime | None
    """None if an older server stored it."""
    outdated: bool
    """The person has prompted the agent since."""

    def as_markdown(self) -> str:
        heading = "Reported state, before the latest prompt" if self.outdated else "Reported state"
        claim = f"**{heading}:** {self.state.replace('_', ' ')}"
        return f"{claim}: {one_line(self.note, 500)}" if self.note else claim


async def reported_status(tx: Tx, session: Session) -> ReportedStatus | None:
    """The session must have passed the access predicate."""
    return await tx.first(
        ReportedStatus, _REPORTED, owner_id=session.owner_id, key=session.agent_key, stream=session.main_stream_id
    )


async def statuses_of(tx: Tx, sessions: Sequence[Session]) -> dict[int, Status]:
    """By session id, for those that have one."""
    rows = await tx.rows(_OF_SESSIONS, ids=[session.id for session in sessions])
    return {session_id: Status(state, note) for session_id, state, note in rows}


async def save_own_status(tx: Tx, agent_key: str, status: Status) -> None:
    await tx.run(_SAVE, key=agent_key, state=status.state, note=status.note)


async def delete_status(tx: Tx, owner_id: int | None, agent_key: str) -> None:
    await tx.run(_DELETE, owner_id=owner_id, key=agent_key)


async def delete_statuses_of_owner(tx: Tx, owner_id: int) -> None:
    await tx.run(_DELETE_ALL_OF_OWNER, owner_id=owner_id)
