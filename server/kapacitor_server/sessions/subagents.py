"""A session's subagents, each with the event that started it."""

from msgspec import Struct

from kapacitor.contract.uploads import id_key
from kapacitor_server.db.pool import Tx
from kapacitor_server.sessions.model import Session
from kapacitor_server.sessions.streams import Stream

_MENTIONS_LATEST_FIRST = """
    SELECT subagent, coalesce(call_index, index) FROM events
    WHERE tenant_id = :tenant AND stream_id = :stream AND subagent IS NOT NULL ORDER BY index DESC"""


class Subagent(Struct):
    agent_id: str
    agent_type: str | None
    description: str | None
    total_events: int
    started_at_event: int | None
    """Where the main stream started it, if known."""


async def subagents_of(tx: Tx, session: Session, streams: list[Stream]) -> list[Subagent]:
    of_subagents = [stream for stream in streams if stream.agent_id]
    if not of_subagents:
        return []
    mentions = await tx.rows(_MENTIONS_LATEST_FIRST, stream=session.main_stream_id)
    first_mention = {id_key(agent_id): index for agent_id, index in mentions}
    return [
        Subagent(
            stream.agent_id,
            stream.agent_type,
            stream.description,
            stream.event_count,
            first_mention.get(stream.agent_key, stream.started_by),
        )
        for stream in of_subagents
    ]
