"""What `kapacitor summarize --missing` asks of the server."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct
from pydantic import Field

from kapacitor.contract.notes import MAX_PROMPT_CHARS, MAX_SPEECH_CHARS, Notes, notes_prompt
from kapacitor_server.access.sessions import VISIBLE
from kapacitor_server.arguments import Arguments, Name
from kapacitor_server.context import Context
from kapacitor_server.notes.speech import PROMPTS_AND_FINAL_REPLIES
from kapacitor_server.notes.storing import store_notes
from kapacitor_server.problems import Conflict
from kapacitor_server.sessions.lookup import changeable_session
from kapacitor_server.sessions.texts import texts_of

_PAGE = 200
_INSTRUCTION_CHARS = len(notes_prompt([]))

# The page is chosen first, so that only its sessions are measured. Bytes stand in for characters, as they are known
# without reading the text.
_PAGE_OF_UNSUMMARISED = f"""
    SELECT s.public_id AS session_id, s.title, s.ended_at, (
        SELECT least({MAX_PROMPT_CHARS}, {_INSTRUCTION_CHARS} + least(s.plan_bytes, {MAX_SPEECH_CHARS})
                                         + sum(least(octet_length(text), {MAX_SPEECH_CHARS})))
        FROM ({PROMPTS_AND_FINAL_REPLIES}) speech) AS characters
    FROM (
        SELECT s.*, coalesce(octet_length(t.plan), 0) AS plan_bytes
        FROM sessions s JOIN session_texts t ON t.tenant_id = s.tenant_id AND t.session_id = s.id
        WHERE {VISIBLE} AND s.owner_id = :member AND t.written_summary IS NULL
          AND s.public_id > :after AND (:only = '' OR s.public_id = :only)
          AND EXISTS (SELECT FROM events e WHERE e.tenant_id = :tenant AND e.stream_id = s.main_stream_id
                      AND e.kind IN ('user', 'assistant'))
        ORDER BY s.public_id LIMIT {_PAGE}) s
    ORDER BY s.public_id"""


class UnsummarisedArguments(Arguments):
    after: Name = Field("", description="The id of the last page's last session. An empty page is the end.")
    session_id: Name = Field("", description="List only the session with this whole id.")


class Unsummarised(Struct):
    session_id: str
    title: str
    ended_at: datetime
    characters: int
    """About how long the prompt for its notes is."""


async def unsummarised_sessions(ctx: Context, arguments: UnsummarisedArguments) -> list[Unsummarised]:
    """The caller's own sessions in which something was said, and that have no written summary."""
    async with ctx.read() as tx:
        return await tx.all(Unsummarised, _PAGE_OF_UNSUMMARISED, after=arguments.after, only=arguments.session_id)


async def store_if_missing(
    ctx: Context, session_id: str, title: str | None, summary: str, topics: Sequence[str]
) -> None:
    async with ctx.write() as tx:
        session = await changeable_session(tx, ctx.caller, session_id)
        if (await texts_of(tx, session.id)).written_summary is not None:
            raise Conflict(
                "This session has a written summary. To replace it, leave out only_if_missing.",
                code="already_summarised",
            )
        await store_notes(tx, ctx.services.workers, session, Notes(title or "", summary, list(topics)))
