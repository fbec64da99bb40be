"""The only writer of `sessions` and `session_texts`. Callers have checked access, and hold the session's lock.

An upload also changes the rows of its session's relatives, while it holds `lock_relatives`. So locks are taken in one
order: the session's lock, then `lock_relatives`, then rows. Work that touches one session alone may skip the second.
A change to many sessions skips the first, because a transaction can hold only so many locks.
"""

import uuid
from datetime import datetime

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from kapacitor.contract.uploads import id_key
from kapacitor_server.db.pool import Tx
from kapacitor_server.db.text_columns import TextColumns
from kapacitor_server.sessions import shares
from kapacitor_server.sessions.model import SESSION_COLUMNS, Session, Visibility
from kapacitor_server.sessions.repos import repo_key
from kapacitor_server.sessions.texts import SessionTexts
from kapacitor_server.sessions.wording import SUMMARY_VERSION, Outline

# The title and the derived summary are left out, because they are made again from the rest.
SESSION_LABELS = TextColumns("sessions", ("branch", "chain_slug"), "id = :session")
SESSION_TEXTS = TextColumns(
    "session_texts",
    ("cwd", "root", "agent_title", "written_title", "renamed_title", "written_summary", "written_topics", "plan"),
    "session_id = :session",
)

_THIS_SESSION = "tenant_id = :tenant AND id = :session"
_ITS_TEXTS = "tenant_id = :tenant AND session_id = :session"
_AS_SESSIONS = f"SELECT {SESSION_COLUMNS} FROM changed s JOIN members o ON o.tenant_id = :tenant AND o.id = s.owner_id"

_CREATE = f"""
    WITH changed AS (
        INSERT INTO sessions (tenant_id, owner_id, public_id, public_key, agent_key, provider, visibility,
                              visibility_chosen, kept_private, hidden, started_at, ended_at)
        VALUES (:tenant, :member, :public_id, :public_key, :agent_key, :provider, :visibility,
                :visibility_chosen, :kept_private, :hidden, :modified_at, :modified_at)
        ON CONFLICT (tenant_id, public_key) DO NOTHING RETURNING *)
    {_AS_SESSIONS}"""
_CREATE_TEXTS = """
    INSERT INTO session_texts (tenant_id, session_id, agent_session_id) VALUES (:tenant, :session, :agent_session_id)"""
_RECORD_UPLOAD = f"""
    WITH texts AS (
        UPDATE session_texts SET
            cwd = coalesce(cwd, :cwd),
            root = coalesce(root, :root),
            agent_title = CASE WHEN sent_title_hash = :sent_title_hash THEN agent_title
                               ELSE coalesce(:sent_title, :transcript_title, agent_title) END,
            sent_title_hash = coalesce(:sent_title_hash, sent_title_hash),
            plan = coalesce(:plan, plan),
            opens_with_plan = opens_with_plan OR :opens_with_plan
        WHERE {_ITS_TEXTS}),
    changed AS (
        UPDATE sessions SET
            uploaded_at = now(),
            ended_at = greatest(ended_at, :modified_at),
            main_stream_id = :main_stream_id,
            repo = :repo, repo_host = :repo_host, repo_key = :repo_key, repo_assigned = :repo_assigned,
            branch = coalesce(:transcript_branch, branch, :checkout_branch),
            used_recall = used_recall OR :used_recall,
            chain_slug = coalesce(:chain_slug, chain_slug),
            parent_key = coalesce(:parent_key, parent_key),
            origin = coalesce(:origin, origin),
            created_at = coalesce(:created_at, created_at)
        WHERE {_THIS_SESSION} RETURNING *)
    {_AS_SESSIONS}"""
# A long value that keeps its place is not written again, as an equal one from a parameter would be.
_SAVE_DESCRIPTION = f"""
    WITH texts AS (
        UPDATE session_texts SET summary = :summary, summary_sections = :sections, summary_version = :version,
               shortlist = :shortlist, revision = revision + 1,
               tally = CASE WHEN tally = :tally THEN tally ELSE :tally END
        WHERE {_ITS_TEXTS}),
    totals AS (
        SELECT sum(event_count) AS events, min(started_at) AS started, max(ended_at) AS ended FROM streams
        WHERE tenant_id = :tenant AND session_id = :session AND live)
    UPDATE sessions SET title = :title, term_counts = :term_counts, event_count = coalesce(events, 0),
           started_at = coalesce(started, started_at), ended_at = coalesce(ended, ended_at)
    FROM totals WHERE {_THIS_SESSION}"""
_FORGET_REPLACED_TEXTS = f"""
    UPDATE session_texts SET agent_title = NULL, sent_title_hash = NULL, plan = NULL, opens_with_plan = false,
           written_title = NULL, written_summary = NULL, written_topics = '{{}}' WHERE {_ITS_TEXTS}"""
_RENAME = f"UPDATE session_texts SET renamed_title = :title WHERE {_ITS_TEXTS}"
_SET_WRITTEN = f"""
    UPDATE session_texts SET written_title = coalesce(:title, written_title),
           written_summary = coalesce(:summary, written_summary), written_topics = coalesce(:topics, written_topics)
    WHERE {_ITS_TEXTS}"""
_SET_PLAN = f"UPDATE session_texts SET plan = coalesce(:plan, plan) WHERE {_ITS_TEXTS}"
_SET_PREDECESSOR = f"""
    UPDATE sessions SET predecessor_id = :predecessor_id, copied_events = :copied_events,
           predecessor_inherited = predecessor_inherited AND predecessor_id IS NOT DISTINCT FROM :predecessor_id
    WHERE {_THIS_SESSION}"""
_IS_IN_MID_CHAIN = f"""
    SELECT predecessor_id IS NOT NULL AND EXISTS (SELECT FROM sessions WHERE tenant_id = :tenant AND predecessor_id = :session)
    FROM sessions WHERE {_THIS_SESSION}"""
# A successor shares with the session before the deleted one only what both links copied.
_PASS_ON_PREDECESSOR = """
    UPDATE sessions s SET predecessor_id = gone.predecessor_id, predecessor_inherited = true,
           copied_events = least(s.copied_events, gone.copied_events)
    FROM sessions gone WHERE gone.tenant_id = :tenant AND gone.id = :session
    AND s.tenant_id = :tenant AND s.predecessor_id = gone.id AND s.id <> gone.predecessor_id"""
_THESE_SESSIONS = "tenant_id = :tenant AND id = ANY(:sessions)"
_SET_VISIBILITY = f"""
    UPDATE sessions SET visibility = :visibility, visibility_chosen = :chosen,
           kept_private = kept_private AND :visibility = 'private'
    WHERE {_THESE_SESSIONS}"""
_MARK_SHARED = f"""
    UPDATE sessions SET visibility = 'shared', visibility_chosen = true, kept_private = false
    WHERE {_THESE_SESSIONS} AND visibility <> 'org'"""
_MARK_KEPT_PRIVATE = f"UPDATE sessions SET kept_private = true WHERE {_THIS_SESSION}"
_IS_SHARED_WITH_NOBODY = """s.tenant_id = :tenant AND s.visibility = 'shared'
    AND NOT EXISTS (SELECT FROM shares sh WHERE sh.tenant_id = :tenant AND sh.session_id = s.id)"""
_LOCK_SHARED_WITH_NOBODY = f"SELECT s.id FROM sessions s WHERE {_IS_SHARED_WITH_NOBODY} ORDER BY s.id FOR UPDATE"
_MAKE_UNSHARED_PRIVATE = (
    f"UPDATE sessions s SET visibility = 'private' WHERE {_IS_SHARED_WITH_NOBODY} AND s.id = ANY(:sessions)"
)
_SET_HIDDEN = f"UPDATE sessions SET hidden = :hidden WHERE {_THESE_SESSIONS}"
_HIDE_ALL_OF_OWNER = f"""
    WITH changed AS (UPDATE sessions SET hidden = true WHERE tenant_id = :tenant AND owner_id = :owner_id RETURNING *)
    {_AS_SESSIONS}"""
_WAS_WRITTEN_BY_THIS_TRANSACTION = f"SELECT xmin = pg_current_xact_id()::xid FROM sessions WHERE {_THIS_SESSION}"
_DELETE = f"DELETE FROM sessions WHERE {_THIS_SESSION}"


class NewSession(Struct, frozen=True):
    agent_session_id: str
    provider: str
    visibility: Visibility
    visibility_chosen: bool
    kept_private: bool
    hidden: bool
    modified_at: datetime


class UploadedFacts(Struct, frozen=True):
    """What one upload says about its session. Except for the repo, None leaves the stored value as it is."""

    modified_at: datetime
    """The file's time. It stands as the session's end only where its events have no times."""
    repo: str | None
    repo_host: str | None
    repo_assigned: bool
    transcript_branch: str | None
    checkout_branch: str | None
    """Used only while the transcript has named no branch."""
    cwd: str | None
    root: str | None
    sent_title: str | None
    sent_title_hash: bytes | None
    transcript_title: str | None
    plan: str | None
    opens_with_plan: bool
    used_recall: bool
    chain_slug: str | None
    parent_key: str | None
    origin: str | None
    created_at: datetime | None
    may_change_relatives: bool
    """Only a session's own file does, and not a subagent's."""


async def lock_relatives(tx: Tx, owner_id: int | None) -> None:
    """Orders the changes to one member's sessions, any of which may turn out to be a fork of another."""
    await tx.lock(f"lineage {owner_id}")


async def create_session(tx: Tx, new: NewSession) -> Session:
    agent_session_id = public_id = _canonical(new.agent_session_id)
    fields = asdict(new) | {"agent_session_id": agent_session_id, "agent_key": id_key(new.agent_session_id)}
    while True:
        if session := await tx.first(Session, _CREATE, **fields, public_id=public_id, public_key=id_key(public_id)):
            await tx.run(_CREATE_TEXTS, session=session.id, agent_session_id=agent_session_id)
            return session
        public_id = str(uuid.uuid4())  # another member uploaded this id first


def _canonical(session_id: str) -> str:
    """A UUID gets its usual spelling, with dashes and in lower case."""
    try:
        return str(uuid.UUID(session_id))
    except ValueError:
        return session_id


async def record_upload(tx: Tx, session: Session, facts: UploadedFacts, main_stream_id: int | None) -> Session:
    # No relative can see a row that is not committed yet. So first uploads are indexed side by side, without the lock.
    if facts.may_change_relatives and not await tx.value(_WAS_WRITTEN_BY_THIS_TRANSACTION, session=session.id):
        await lock_relatives(tx, session.owner_id)
    return await tx.only(
        Session,
        _RECORD_UPLOAD,
        **asdict(facts),
        session=session.id,
        repo_key=repo_key(facts.repo),
        main_stream_id=main_stream_id,
    )


async def save_description(
    tx: Tx, session: Session, texts: SessionTexts, outline: Outline, term_counts: list[int]
) -> None:
    """Also takes the session's times and length afresh from its streams, and wakes its live viewers."""
    await tx.run(
        _SAVE_DESCRIPTION,
        session=session.id,
        title=texts.title,
        summary=texts.derived_summary,
        sections=texts.sections_json,
        version=SUMMARY_VERSION,
        shortlist=msgspec.msgpack.encode(outline.shortlist),
        tally=outline.tally,
        term_counts=term_counts,
    )
    tx.announcements.add(session.public_id)


async def forget_replaced_texts(tx: Tx, session: Session) -> None:
    """After a rewrite only the owner may read the old file, so no title, plan or summary made from it may stay."""
    await lock_relatives(tx, session.owner_id)
    await tx.run(_FORGET_REPLACED_TEXTS, session=session.id)


async def rename(tx: Tx, session: Session, title: str | None) -> None:
    await tx.run(_RENAME, session=session.id, title=title)


async def set_written_texts(
    tx: Tx, session: Session, title: str | None, summary: str | None, topics: list[str] | None = None
) -> None:
    await tx.run(_SET_WRITTEN, session=session.id, title=title, summary=summary, topics=topics)


async def set_plan(tx: Tx, session: Session, plan: str | None) -> None:
    await tx.run(_SET_PLAN, session=session.id, plan=plan)


async def set_predecessor(tx: Tx, session: Session, predecessor_id: int | None, copied_events: int) -> None:
    await tx.run(_SET_PREDECESSOR, session=session.id, predecessor_id=predecessor_id, copied_events=copied_events)


async def set_visibility(tx: Tx, session: Session, visibility: Visibility, *, chosen: bool = True) -> None:
    if (session.visibility, session.visibility_chosen) == (visibility, True) and chosen:
        return  # every batch of a private import asks for this, and need not wait for the lock
    await lock_relatives(tx, session.owner_id)
    await set_visibility_of_all(tx, [session.id], visibility, chosen=chosen)


async def set_visibility_of_all(tx: Tx, session_ids: list[int], visibility: Visibility, *, chosen: bool = True) -> None:
    await tx.run(_SET_VISIBILITY, sessions=session_ids, visibility=visibility, chosen=chosen)
    if visibility == "private":
        await shares.delete_all_of_sessions(tx, session_ids)


async def mark_shared(tx: Tx, session_ids: list[int]) -> None:
    """For sessions that their owner has just given a recipient. One that is open to the organisation stays so."""
    await tx.run(_MARK_SHARED, sessions=session_ids)


async def mark_kept_private(tx: Tx, session: Session) -> None:
    """Its owner made this very session private. The mark goes when the session is next shared."""
    await tx.run(_MARK_KEPT_PRIVATE, session=session.id)


async def make_unshared_private(tx: Tx, session_ids: list[int] | None = None) -> None:
    """A session whose last recipient is gone is private. With no ids, this looks at the whole tenant."""
    if session_ids is None:
        # The lock waits for a share that is being added, which the next statement then sees.
        session_ids = await tx.column(_LOCK_SHARED_WITH_NOBODY)
    await tx.run(_MAKE_UNSHARED_PRIVATE, sessions=session_ids)


async def set_hidden(tx: Tx, session_ids: list[int], hidden: bool) -> None:
    await tx.run(_SET_HIDDEN, sessions=session_ids, hidden=hidden)


async def hide_all_of_owner(tx: Tx, owner_id: int) -> list[Session]:
    await lock_relatives(tx, owner_id)
    return await tx.all(Session, _HIDE_ALL_OF_OWNER, owner_id=owner_id)


async def delete_session(tx: Tx, session: Session) -> None:
    """Its generations, events, shares and index entries follow, through the foreign keys. Its chain closes up."""
    if await tx.value(_IS_IN_MID_CHAIN, session=session.id):
        await lock_relatives(tx, session.owner_id)
        await tx.run(_PASS_ON_PREDECESSOR, session=session.id)
    await tx.run(_DELETE, session=session.id)
