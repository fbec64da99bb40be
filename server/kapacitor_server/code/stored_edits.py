"""Reads the indexed edits, and the commits that agents made, which may explain some changes."""

from collections.abc import Collection
from datetime import datetime
from typing import LiteralString

from msgspec import Struct

from kapacitor_server.db.pool import Tx
from kapacitor_server.sessions.activities import WITH_STREAMS
from kapacitor_server.sessions.selection import Selection
from kapacitor_server.transcripts.outcomes import NEVER_RAN

_MOST_EDITS_OF_OTHER_FILES = 5000

_COPIED_FROM = "CASE WHEN st.agent_id = '' AND e.event_index < s.copied_events THEN s.predecessor_id END AS copied_from"
_HAS_FILE_NAME = "e.file_name = ANY(:file_names)"
_IS_RECENT_AND_OF_ANOTHER_FILE = "e.at BETWEEN :since AND :until AND e.file_name <> ALL(:file_names) AND e.added <> ''"
_TOOK_EFFECT = """NOT EXISTS (
    SELECT FROM activities a WHERE a.tenant_id = :tenant AND a.stream_id = e.stream_id AND a.event_index = e.event_index
    AND a.kind = 'failure' AND (NOT e.by_shell OR a.detail ^@ ANY(:never_ran)))"""


def _edits_sql(selection: Selection) -> LiteralString:
    """The selection's conditions may also refer to the edit, as `e`."""
    return f"""
        SELECT s.id AS session_id, s.branch, e.stream_id, st.agent_id, e.event_index, e.path,
               coalesce(e.at, s.started_at) AS at, e.added, e.removed, {_COPIED_FROM}
        FROM edit_lines e JOIN streams st ON st.tenant_id = e.tenant_id AND st.id = e.stream_id
        JOIN sessions s ON s.tenant_id = st.tenant_id AND s.id = st.session_id
        WHERE e.tenant_id = :tenant AND st.live AND {selection.sql} AND {_TOOK_EFFECT}
        ORDER BY 7 DESC, e.stream_id DESC, e.event_index DESC LIMIT :most"""


def _commits_sql(selection: Selection) -> LiteralString:
    return f"""
        SELECT s.id AS session_id, a.subject AS sha, a.detail AS subject, a.at, st.agent_id, a.event_index,
               CASE WHEN st.agent_id = '' AND a.event_index < s.copied_events THEN s.predecessor_id END AS copied_from
        FROM {WITH_STREAMS} JOIN sessions s ON s.tenant_id = st.tenant_id AND s.id = st.session_id
        WHERE st.tenant_id = :tenant AND st.live AND a.kind = 'commit' AND {selection.sql}
          AND (left(a.subject, 7) = ANY(:short_shas) OR a.detail = ANY(:subjects))
        ORDER BY s.id, a.event_index"""


class StoredEdit(Struct, frozen=True):
    session_id: int
    branch: str | None
    stream_id: int
    agent_id: str
    event_index: int
    path: str
    at: datetime
    added: bytes
    removed: bytes
    copied_from: int | None
    """The parent's id, if this is in the history that a fork copied."""


class StoredCommit(Struct, frozen=True):
    session_id: int
    sha: str
    """As git printed it, which is short. Empty if it printed none."""
    subject: str
    at: datetime | None
    agent_id: str
    event_index: int
    copied_from: int | None


def file_name(path: str) -> str:
    return path.rpartition("/")[2]


async def edits_of_files(tx: Tx, selection: Selection, file_names: Collection[str]) -> list[StoredEdit]:
    """Newest first. Files go by their names alone, as a session may have worked in a subfolder or another worktree."""
    return await _edits(tx, selection.where(_HAS_FILE_NAME, file_names=list(file_names)), most=None)


async def edits_of_other_files(
    tx: Tx, selection: Selection, file_names: Collection[str], since: datetime, until: datetime
) -> list[StoredEdit]:
    narrowed = selection.where(_IS_RECENT_AND_OF_ANOTHER_FILE, file_names=list(file_names), since=since, until=until)
    return await _edits(tx, narrowed, _MOST_EDITS_OF_OTHER_FILES)


async def _edits(tx: Tx, selection: Selection, most: int | None) -> list[StoredEdit]:
    edits = await tx.all(StoredEdit, _edits_sql(selection), **selection.values, never_ran=NEVER_RAN, most=most)
    editors = {edit.session_id for edit in edits}
    # What a fork copied is its parent's doing, if the caller can see the parent.
    return [edit for edit in edits if edit.copied_from not in editors]


async def commits_like(tx: Tx, selection: Selection, shas: list[str], subjects: list[str]) -> list[StoredCommit]:
    short_shas = [sha[:7] for sha in shas]
    commits = await tx.all(
        StoredCommit, _commits_sql(selection), **selection.values, short_shas=short_shas, subjects=subjects
    )
    committers = {commit.session_id for commit in commits}
    return [commit for commit in commits if commit.copied_from not in committers]
