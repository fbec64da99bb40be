"""The only writer of `commit_links`: the commits that were found to hold a session's work."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from kapacitor_server.access.sessions import VISIBLE
from kapacitor_server.db.columns import as_columns
from kapacitor_server.db.pool import Tx
from kapacitor_server.db.text_columns import TextColumns
from kapacitor_server.sessions.model import Session

LINK_SUBJECTS = TextColumns("commit_links", ("subject",), "session_id = :session")

# The lock makes a session that is being deleted drop out, where the foreign key would fail.
_KEEP_SESSIONS = f"SELECT s.id FROM sessions s WHERE {VISIBLE} AND s.id = ANY(:sessions) ORDER BY s.id FOR KEY SHARE"
_SAVE = """
    INSERT INTO commit_links (tenant_id, session_id, found_by, stream_id, sha, subject, committed_at, matched_lines, total_lines)
    SELECT s.tenant_id, s.id, :member, s.main_stream_id, l.sha, l.subject, l.committed_at, l.matched_lines, l.total_lines
    FROM unnest(:session_id::bigint[], :sha::text[], :subject::text[], :committed_at::timestamptz[],
                :matched_lines::int[], :total_lines::int[]) AS l(id, sha, subject, committed_at, matched_lines, total_lines)
    JOIN sessions s ON s.tenant_id = :tenant AND s.id = l.id AND s.main_stream_id IS NOT NULL AND s.id = ANY(:kept)
    ORDER BY s.id, l.sha
    ON CONFLICT (tenant_id, session_id, found_by, sha) DO UPDATE SET
        stream_id = excluded.stream_id, matched_lines = excluded.matched_lines, total_lines = excluded.total_lines"""
# A link rests on its finder's word, and may name a commit that they have not pushed. So only the owner's are shown to all.
_OF_SESSION = """
    SELECT * FROM (
        SELECT DISTINCT ON (sha) session_id, sha, subject, committed_at, matched_lines, total_lines FROM commit_links
        WHERE tenant_id = :tenant AND session_id = :session AND stream_id = :stream AND found_by IN (:member, :owner)
        ORDER BY sha, found_by = :owner DESC) links
    ORDER BY committed_at DESC, sha LIMIT 100"""


class CommitLink(Struct, frozen=True):
    session_id: int
    sha: str
    subject: str
    committed_at: datetime
    matched_lines: int
    total_lines: int


async def save_links(tx: Tx, links: Sequence[CommitLink]) -> None:
    distinct = {(link.session_id, link.sha): link for link in links}
    if distinct:
        kept = await tx.column(_KEEP_SESSIONS, sessions=[link.session_id for link in links])
        await tx.run(_SAVE, kept=kept, **as_columns(list(distinct.values())))


async def links_of(tx: Tx, session: Session) -> list[CommitLink]:
    """Newest first. The session must have passed the access predicate."""
    return await tx.all(
        CommitLink, _OF_SESSION, session=session.id, stream=session.main_stream_id, owner=session.owner_id
    )
