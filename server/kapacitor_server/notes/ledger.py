"""The only writer of `model_notes`: which sessions are due for notes, and which notes are the server's own."""

import uuid

from msgspec import Struct

from kapacitor_server.db.pool import Tx
from kapacitor_server.db.text_columns import TextColumns
from kapacitor_server.language_model.consent import CONSENTING_MEMBERS

# The copies are redacted along with the notes, so the two stay equal.
NOTE_COPIES = TextColumns("model_notes", ("title", "summary", "topics"), "session_id = :session")

_FIRST_RETRY_SECONDS = 600
_LONGEST_RETRY_SECONDS = 7 * 24 * 3600

# A summary that differs from the server's copy is the owner's, and is never replaced.
_OPEN_TO_NOTES = f"""
    sessions s
    JOIN session_texts t ON t.tenant_id = s.tenant_id AND t.session_id = s.id
    JOIN streams main ON main.tenant_id = s.tenant_id AND main.id = s.main_stream_id
    LEFT JOIN model_notes n ON n.tenant_id = s.tenant_id AND n.session_id = s.id
    WHERE s.tenant_id = :tenant AND NOT s.hidden AND s.owner_id IN ({CONSENTING_MEMBERS})
      AND (t.written_summary IS NULL OR (t.written_summary = n.summary AND t.written_topics = n.topics))"""
_HAS_GROWN = "(main.id, main.event_count) IS DISTINCT FROM (n.stream_id, n.event_count)"
_HAS_LOST_ITS_NOTES = "(n.summary IS NOT NULL AND t.written_summary IS NULL)"
_NEXT_DUE = f"""
    SELECT s.id AS session_id, s.owner_id, s.agent_key, s.copied_events, t.revision, main.id AS stream_id, main.event_count
    FROM {_OPEN_TO_NOTES}
      AND s.uploaded_at <= now() - make_interval(secs => :quiet_seconds)
      AND (n.retry_at IS NULL OR n.retry_at <= now()) AND ({_HAS_GROWN} OR {_HAS_LOST_ITS_NOTES})
    ORDER BY coalesce(n.attempts, 0), s.ended_at DESC LIMIT 1 FOR KEY SHARE OF s SKIP LOCKED"""
# The title that came with the transcript may be one that the person gave in their agent.
_STANDING = f"""
    SELECT t.agent_title IS NULL AND (t.written_title IS NULL OR t.written_title = n.title) IS TRUE AS may_set_title
    FROM {_OPEN_TO_NOTES} AND s.id = :session AND n.claim = :claim AND t.revision = :revision AND main.id = :stream"""

# An attempt counts as failed from its start, so that one whose worker dies is put off like any other.
# Citus allows neither the clock nor the session's time zone in DO UPDATE.
_CLAIM = f"""
    INSERT INTO model_notes AS n (tenant_id, session_id, claim, attempts, retry_at)
    VALUES (:tenant, :session, :claim, 1, now() + make_interval(secs => {_FIRST_RETRY_SECONDS}))
    ON CONFLICT (tenant_id, session_id) DO UPDATE SET claim = :claim, attempts = n.attempts + 1,
        retry_at = (excluded.retry_at AT TIME ZONE 'UTC' + make_interval(
            secs => least({_FIRST_RETRY_SECONDS} * 4 ^ least(n.attempts, 10), {_LONGEST_RETRY_SECONDS})
                    - {_FIRST_RETRY_SECONDS})) AT TIME ZONE 'UTC'"""
_THIS_CLAIM = "n.tenant_id = :tenant AND n.session_id = :session AND n.claim = :claim"
_RELEASE = f"UPDATE model_notes n SET attempts = 0, retry_at = now() WHERE {_THIS_CLAIM}"
_FINISH = f"""
    UPDATE model_notes n SET attempts = 0, retry_at = now(), stream_id = :stream, event_count = :event_count,
        title = CASE WHEN :wrote_title THEN t.written_title ELSE n.title END,
        summary = t.written_summary, topics = t.written_topics
    FROM session_texts t WHERE {_THIS_CLAIM} AND t.tenant_id = n.tenant_id AND t.session_id = n.session_id"""


class Due(Struct, frozen=True):
    """A session as it was when it was found to need notes."""

    session_id: int
    owner_id: int
    agent_key: str
    copied_events: int
    revision: int
    stream_id: int
    event_count: int


class Claim(Struct, frozen=True):
    id: uuid.UUID
    due: Due


class Standing(Struct, frozen=True):
    may_set_title: bool


async def next_due(tx: Tx, quiet_seconds: int) -> Due | None:
    """The latest session first, but those that have failed last. It cannot be deleted until the transaction ends."""
    return await tx.first(Due, _NEXT_DUE, quiet_seconds=quiet_seconds)


async def claim(tx: Tx, due: Due) -> Claim:
    claim_id = uuid.uuid4()
    await tx.run(_CLAIM, session=due.session_id, claim=claim_id)
    return Claim(claim_id, due)


async def standing_of(tx: Tx, claim: Claim) -> Standing | None:
    """None if the session has changed in any way since the claim, or may no longer have notes written."""
    due = claim.due
    return await tx.first(
        Standing, _STANDING, session=due.session_id, claim=claim.id, revision=due.revision, stream=due.stream_id
    )


async def release(tx: Tx, claim: Claim) -> None:
    """For an attempt that came to nothing, through no fault of the model's."""
    await tx.run(_RELEASE, session=claim.due.session_id, claim=claim.id)


async def finish(tx: Tx, claim: Claim, *, wrote_title: bool) -> None:
    """Records the session's written texts, as they now stand, as the server's own."""
    due = claim.due
    await tx.run(
        _FINISH,
        session=due.session_id,
        claim=claim.id,
        stream=due.stream_id,
        event_count=due.event_count,
        wrote_title=wrote_title,
    )
