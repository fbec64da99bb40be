"""The files that a session and its subagents edited or read, each with the event at which to see that."""

from collections import Counter
from typing import Literal

from msgspec import Struct

from kapacitor_server.db.pool import Tx
from kapacitor_server.sessions.written_files import CALL_WROTE_NOTHING, INDEXED_EDITS
from kapacitor_server.transcripts.outcomes import NEVER_RAN

Touch = Literal["edit", "read", "failed edit"]

_MOST_FILES = 200
# A reader takes a call for a read if it does not know the tool, as with `mcp__files__write_file`.
_WRITING_TOOL = "(^|_)(write|edit|create|replace|insert|patch)(?!or)"

# A call that names a file and has no activity for it wrote a plan.
_TOUCHED_FILES = f"""
    WITH own AS (SELECT tenant_id, id, agent_id FROM streams WHERE tenant_id = :tenant AND session_id = :session AND live),
    mentions AS (
        SELECT e.tenant_id, e.stream_id, own.agent_id, e.index AS event_index, e.at, path,
               a.kind IS DISTINCT FROM 'read' OR e.tool ~* :writing_tool AS writes, a.kind = 'edit' AS in_history
        FROM own JOIN events e ON e.tenant_id = :tenant AND e.stream_id = own.id
        CROSS JOIN unnest(e.files) AS path
        LEFT JOIN activities a ON a.tenant_id = :tenant AND a.stream_id = e.stream_id AND a.event_index = e.index
                              AND a.kind IN ('edit', 'read') AND a.subject = left(path, 500)
        UNION ALL
        SELECT a.tenant_id, a.stream_id, own.agent_id, a.event_index, a.at, a.subject, true, true
        FROM own JOIN {INDEXED_EDITS} a ON a.tenant_id = own.tenant_id AND a.stream_id = own.id),
    calls AS (
        SELECT tenant_id, stream_id, agent_id, event_index, path, max(at) AS at,
               bool_or(writes) AS writes, bool_or(in_history) AS in_history
        FROM mentions GROUP BY tenant_id, stream_id, agent_id, event_index, path),
    touches AS (
        SELECT *, CASE WHEN NOT writes THEN 'read' WHEN {CALL_WROTE_NOTHING} THEN 'failed edit' ELSE 'edit' END AS touch
        FROM calls a),
    files AS (
        SELECT DISTINCT ON (path) path, touch, agent_id, event_index,
               count(*) FILTER (WHERE touch = 'edit') OVER of_file AS edits,
               coalesce(bool_or(in_history) OVER of_file, false) AS has_history
        FROM touches WINDOW of_file AS (PARTITION BY path)
        ORDER BY path, touch = 'edit' DESC, touch = 'read' DESC, at DESC NULLS LAST, stream_id DESC, event_index DESC)
    SELECT *, count(*) OVER () AS total FROM files ORDER BY edits DESC, path LIMIT :most"""


class TouchedFile(Struct):
    path: str
    short_path: str
    """As much of the path's end as tells it from the session's other files."""
    touch: Touch
    edits: int
    agent_id: str
    event_index: int
    """Of the last edit that did not fail, or else of the last read."""
    has_history: bool


class TouchedFiles(Struct):
    shown: list[TouchedFile]
    total: int


async def touched_files(tx: Tx, session_id: int) -> TouchedFiles:
    """The most edited first. The session must have passed the access predicate."""
    rows = await tx.rows(
        _TOUCHED_FILES, session=session_id, writing_tool=_WRITING_TOOL, never_ran=NEVER_RAN, most=_MOST_FILES
    )
    short_paths = _short_paths([path for path, *_ in rows])
    shown = [
        TouchedFile(path, short_paths[path], touch, edits, agent_id, event_index, has_history)
        for path, touch, agent_id, event_index, edits, has_history, _ in rows
    ]
    return TouchedFiles(shown, total=rows[0][-1] if rows else 0)


def _endings(path: str) -> list[str]:
    """Shortest first: `a.py`, `lib/a.py` and so on."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in reversed(range(len(parts)))]


def _short_paths(paths: list[str]) -> dict[str, str]:
    uses = Counter(ending for path in paths for ending in _endings(path))
    return {path: next((ending for ending in _endings(path) if ending and uses[ending] == 1), path) for path in paths}
