"""Stores notes within a transaction that has decided that they may be stored."""

from kapacitor.contract.notes import Notes
from kapacitor_server.db.pool import Tx
from kapacitor_server.identity.redaction_rules import tenant_rules
from kapacitor_server.ingest.describing import describe_session
from kapacitor_server.sessions import store
from kapacitor_server.sessions.model import Session
from kapacitor_server.text.clean import label, sanitise
from kapacitor_server.workers import Workers


async def store_notes(tx: Tx, workers: Workers, session: Session, notes: Notes) -> None:
    """The caller holds the session's lock. An empty title or summary stays as it was."""
    redact = (await tenant_rules(tx)).redactor()
    title = label(redact(notes.title), 120)
    summary = sanitise(redact(notes.summary)).strip() or None
    topics = [line for topic in notes.topics if (line := label(redact(topic), 300))]
    await store.set_written_texts(tx, session, title, summary, topics if summary else None)
    await describe_session(tx, workers, session.id)
