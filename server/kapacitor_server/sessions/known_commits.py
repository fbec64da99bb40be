"""The commits that are known to hold a session's work: those its agent made, and those matched by their lines."""

from datetime import datetime
from urllib.parse import quote

from msgspec import Struct

from kapacitor_server.db.pool import Tx
from kapacitor_server.sessions.activities import StoredActivity, activities_of, of_kind
from kapacitor_server.sessions.commit_links import CommitLink, links_of
from kapacitor_server.sessions.model import Session

# Any other host may run any forge or none, so its commits get no link.
_COMMIT_PAGES = {
    "github.com": "commit",
    "gitlab.com": "-/commit",
    "bitbucket.org": "commits",
    "codeberg.org": "commit",
}


class KnownCommit(Struct):
    sha: str
    """Empty if the agent committed quietly."""
    subject: str
    at: datetime
    url: str | None
    matched_lines: int = 0
    total_lines: int = 0
    agent_id: str = ""
    event_index: int | None = None
    """Where the agent made it, if it did."""


async def known_commits(tx: Tx, session: Session) -> list[KnownCommit]:
    """Newest first, and each once. The session must have passed the access predicate."""
    activities = await activities_of(tx, [session.id])
    commits = [_from_link(session, link) for link in await links_of(tx, session)]
    for made in reversed(of_kind(activities[session.id], "commit")):
        commit = next((known for known in commits if _is_the_same(known, made)), None)
        if commit is None:
            commit = KnownCommit(made.subject, made.detail, made.at or session.ended_at, _url(session, made.subject))
            commits.append(commit)
        commit.agent_id, commit.event_index = made.agent_id, made.event_index
    return sorted(commits, key=lambda commit: commit.at, reverse=True)


def _from_link(session: Session, link: CommitLink) -> KnownCommit:
    url = _url(session, link.sha)
    return KnownCommit(link.sha, link.subject, link.committed_at, url, link.matched_lines, link.total_lines)


def _is_the_same(known: KnownCommit, made: StoredActivity) -> bool:
    """Git prints a short hash, and for a quiet commit none, which leaves only the subject to go by."""
    if made.subject and known.sha:
        return known.sha.startswith(made.subject) or made.subject.startswith(known.sha)
    return known.event_index is None and known.subject == made.detail


def _url(session: Session, sha: str) -> str | None:
    commit_page = _COMMIT_PAGES.get(session.repo_host or "")
    if not (commit_page and session.repo and sha):
        return None
    return f"https://{session.repo_host}/{quote(session.repo)}/{commit_page}/{quote(sha, safe='')}"
