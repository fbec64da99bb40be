"""What an upload's header and its transcript say about their session, and which to believe where they differ."""

from datetime import UTC, datetime
from typing import NamedTuple

from kapacitor.contract.uploads import id_key
from kapacitor_server.access.defaults import default_visibility
from kapacitor_server.db.pool import Tx
from kapacitor_server.identity.secrets import hashed
from kapacitor_server.ingest.batches import UploadHeader
from kapacitor_server.sessions.model import Session
from kapacitor_server.sessions.store import NewSession, UploadedFacts
from kapacitor_server.sessions.texts import SessionTexts
from kapacitor_server.sessions.upload_rules import Rule
from kapacitor_server.text.clean import label
from kapacitor_server.transcripts.model import Facts
from kapacitor_server.transcripts.records import as_time


class ClaimedRepo(NamedTuple):
    host: str | None = None
    slug: str | None = None
    is_assigned: bool = False


def claimed_repo(header: UploadHeader, facts: Facts, session: Session | None) -> ClaimedRepo:
    """The first repo that git reported is kept for good. One that a person assigned gives way to any later claim."""
    stored = ClaimedRepo(session.repo_host, session.repo, session.repo_assigned) if session else ClaimedRepo()
    if stored.slug and not stored.is_assigned:
        return stored
    transcript_knows_better = header.repo_assigned and facts.repo
    if header.repo and not transcript_knows_better:
        return ClaimedRepo(label((header.repo_host or "").lower()), label(header.repo, 300), header.repo_assigned)
    if facts.repo:
        return ClaimedRepo(facts.repo_host, facts.repo)
    return stored


async def new_session(tx: Tx, session_id: str, header: UploadHeader, facts: Facts, rules: list[Rule]) -> NewSession:
    chosen = "private" if "private" in rules else header.visibility
    repo = claimed_repo(header, facts, None)
    return NewSession(
        agent_session_id=session_id,
        provider=header.provider,
        visibility=chosen or await default_visibility(tx, repo.host, repo.slug),
        visibility_chosen=chosen is not None,
        kept_private="private" in rules,
        hidden="hidden" in rules,
        modified_at=_modified_at(header),
    )


def uploaded_facts(session: Session, header: UploadHeader, facts: Facts) -> UploadedFacts:
    repo = claimed_repo(header, facts, session)
    # A subagent's file does not speak for its session's title, plan, branch or lineage.
    main = Facts() if header.agent_id else facts
    named_parent = id_key(header.previous_session_id) if header.previous_session_id else None
    return UploadedFacts(
        modified_at=_modified_at(header),
        repo=repo.slug,
        repo_host=repo.host,
        repo_assigned=repo.is_assigned,
        transcript_branch=main.branch,
        checkout_branch=label(header.branch),
        cwd=main.cwd or label(header.cwd, 500),
        root=label(header.root, 500),
        sent_title=label(header.title, 120),
        sent_title_hash=_title_hash(header),
        transcript_title=main.title,
        plan=main.plan,
        opens_with_plan=main.opens_with_plan,
        used_recall=facts.used_recall,
        chain_slug=main.slug,
        parent_key=main.forked_from or named_parent,
        origin=main.origin,
        created_at=main.created_at,
        may_change_relatives=not header.agent_id,
    )


def brings_news(header: UploadHeader, session: Session, texts: SessionTexts) -> bool:
    """Whether a batch with no new lines still changes the title or the repo."""
    has_new_title = _title_hash(header) not in (None, texts.sent_title_hash)
    return has_new_title or claimed_repo(header, Facts(), session).slug != session.repo


def _title_hash(header: UploadHeader) -> bytes | None:
    title = label(header.title, 120)
    return hashed(title) if title else None


def _modified_at(header: UploadHeader) -> datetime:
    return as_time(header.modified_at) or datetime.now(UTC)
