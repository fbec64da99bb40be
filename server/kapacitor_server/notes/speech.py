"""Reads what a session's notes are written from: its plan, and its main stream's prompts and final replies."""

from kapacitor.contract.notes import MAX_SPEECH_CHARS, Speech
from kapacitor_server.db.pool import Tx
from kapacitor_server.sessions.texts import texts_of

_READ_CHARS = 2 * MAX_SPEECH_CHARS
"""More than is sent, so that a secret is redacted before the cut could split it."""
_READ_AT_EACH_END = 200

PROMPTS_AND_FINAL_REPLIES = """
    SELECT index, kind, text FROM (
        SELECT index, kind, text, lead(kind) OVER (ORDER BY index) AS next_kind FROM events e
        WHERE e.tenant_id = :tenant AND e.stream_id = s.main_stream_id AND kind IN ('user', 'assistant')) said
    WHERE kind = 'user' OR next_kind IS DISTINCT FROM 'assistant'"""
"""Of the row of `sessions s`."""

_BOTH_ENDS = f"""
    SELECT kind, left(text, {_READ_CHARS}) AS text FROM (
        SELECT speech.*, row_number() OVER (ORDER BY index) AS place, count(*) OVER () AS total
        FROM sessions s, LATERAL ({PROMPTS_AND_FINAL_REPLIES}) speech
        WHERE s.tenant_id = :tenant AND s.id = :session AND index >= :start) numbered
    WHERE place <= {_READ_AT_EACH_END} OR place > total - {_READ_AT_EACH_END} ORDER BY index"""


async def speech_of(tx: Tx, session_id: int, copied_events: int) -> list[Speech]:
    """A fork is described by what it added. While it has added nothing, it is described by what it copied."""
    if copied_events and (added := await tx.all(Speech, _BOTH_ENDS, session=session_id, start=copied_events)):
        return added
    speech = await tx.all(Speech, _BOTH_ENDS, session=session_id, start=0)
    plan = (await texts_of(tx, session_id)).plan
    return [Speech("plan", plan[:_READ_CHARS]), *speech] if plan and speech else speech
