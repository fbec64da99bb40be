"""Gives a session its title and summary, and keeps their entry in the index in step."""

from collections.abc import Sequence
from typing import Annotated

from kapacitor_server.arguments import Arguments, Text, at_most
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.identity.redaction_rules import tenant_rules
from kapacitor_server.search.keyword.indexing import SessionIndex
from kapacitor_server.sessions import store
from kapacitor_server.sessions.lookup import changeable_session, lock_row
from kapacitor_server.sessions.outline import outline_of
from kapacitor_server.sessions.texts import texts_of
from kapacitor_server.sessions.wording import derive_sections, derive_title
from kapacitor_server.text.clean import label, sanitise
from kapacitor_server.workers import Workers


class NewTitle(Arguments):
    title: Annotated[Text, at_most(1000)]


async def describe_session(tx: Tx, workers: Workers, session_id: int, grown: SessionIndex | None = None) -> None:
    """The last step of any change to a session's content, title or summary.

    An upload gives the index that took its events, and then the stored counts are added to. Otherwise all is counted afresh.
    """
    session = await lock_row(tx, session_id)
    if session is None:  # a relative that was deleted meanwhile
        return
    texts = await texts_of(tx, session.id)
    outline = await outline_of(tx, workers, session, texts, has_only_grown=grown is not None)
    texts = texts.described_as(texts.given_title or derive_title(outline), derive_sections(outline))
    index = grown or SessionIndex(tx, workers, session)
    await index.set_header(texts)
    term_counts = await index.updated_term_counts() if grown else await index.term_counts()
    await store.save_description(tx, session, texts, outline, term_counts)


async def rename_session(ctx: Context, session_id: str, title: str) -> None:
    """An empty title brings back the automatic one."""
    async with ctx.write() as tx:
        session = await changeable_session(tx, ctx.caller, session_id)
        redact = (await tenant_rules(tx)).redactor()
        await store.rename(tx, session, label(redact(title), 120))
        await describe_session(tx, ctx.services.workers, session.id)


async def store_written_summary(
    ctx: Context, session_id: str, title: str | None, summary: str | None, topics: Sequence[str] = ()
) -> None:
    """Whichever of the two is empty stays as it was."""
    async with ctx.write() as tx:
        session = await changeable_session(tx, ctx.caller, session_id)
        redact = (await tenant_rules(tx)).redactor()
        stored_summary = sanitise(redact(summary or "")).strip() or None
        stored_topics = [line for topic in topics if (line := label(redact(topic), 300))] if stored_summary else None
        await store.set_written_texts(tx, session, label(redact(title or ""), 120), stored_summary, stored_topics)
        await describe_session(tx, ctx.services.workers, session.id)


async def store_plan(ctx: Context, session_id: str, plan: str) -> None:
    async with ctx.write() as tx:
        session = await changeable_session(tx, ctx.caller, session_id)
        redact = (await tenant_rules(tx)).redactor()
        await store.set_plan(tx, session, sanitise(redact(plan)).strip() or None)
        await describe_session(tx, ctx.services.workers, session.id)
