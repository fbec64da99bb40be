"""OpenCode: a SQLite database that also holds credentials. Only named fields of its conversation tables are read."""

import functools
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from kapacitor.errors import CliError
from kapacitor.local.transcripts import LocalFile, LocalSession

_FAMILIES = """
    WITH RECURSIVE family(root, id) AS (
        SELECT id, id FROM session WHERE parent_id IS NULL
        UNION SELECT root, s.id FROM family f JOIN session s ON s.parent_id = f.id)
    SELECT root, s.id, directory, title, time_created,
           max(time_updated, coalesce((SELECT max(time_updated) FROM message WHERE session_id = s.id), 0))
    FROM family JOIN session s USING (id) ORDER BY root, s.id <> root, time_created"""
_MESSAGES = """SELECT m.id, m.time_created, m.data, p.data FROM message m LEFT JOIN part p ON p.message_id = m.id
               WHERE m.session_id = ? ORDER BY m.time_created, m.id, p.id"""


def _query(database: Path, sql: str, *parameters: str) -> Iterator[Any]:
    # Without a write-ahead log nobody is writing, and opening it as usual would create one.
    mode = "mode=ro" if database.with_name(database.name + "-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{database.absolute().as_uri()}?{mode}", uri=True)) as connection:
            connection.text_factory = lambda data: data.decode(errors="replace")
            yield from connection.execute(sql, parameters)
    except sqlite3.Error as error:
        raise CliError(f"Cannot read {database}: {error}.") from None


def find_sessions(home: Path, since: float = 0) -> Iterator[LocalSession]:
    database = home / "opencode.db"
    sessions: dict[str, LocalSession] = {}
    try:
        rows = list(_query(database, _FAMILIES)) if database.exists() else []
    except CliError as error:
        yield LocalSession(
            "opencode",
            "opencode.db",
            [LocalFile(database, export=lambda: _lines(database, "", {}))],
            problem=str(error),
        )
        return
    for root, own_id, directory, title, created, updated in rows:
        given_title = None if title.startswith("New session - ") else title
        session = sessions.setdefault(
            root, LocalSession("opencode", root, [], 0, created / 1000, directory, None, given_title)
        )
        export = functools.partial(_lines, database, own_id, {"directory": directory, "created": created})
        session.files.append(LocalFile(database, "" if own_id == root else own_id, None, title, export))
        session.modified_at = max(session.modified_at, updated / 1000)
    yield from (session for session in sessions.values() if session.modified_at >= since)


def _lines(database: Path, session_id: str, about: dict[str, Any]) -> Iterator[bytes]:
    """Finished messages, with only the fields that never change, so that a session only ever grows."""
    yield json.dumps({"type": "session", **about}).encode()
    message: dict[str, Any] = {}
    is_finished = False
    for message_id, created, message_json, part_json in _query(database, _MESSAGES, session_id):
        if message_id != message.get("id"):
            if message:
                yield json.dumps(message).encode()
            data = _object(message_json)
            message = {"type": "message", "id": message_id, "created": created, "parts": []}
            message |= {key: data.get(key) for key in ("role", "mode", "modelID", "tokens")}
            is_finished = bool(
                part_json if data.get("role") == "user" else data.get("time", {}).get("completed") or data.get("error")
            )
        if (part := _object(part_json)).get("type") in ("text", "reasoning", "tool"):
            message["parts"].append(_stable_fields(part))
    if is_finished:
        yield json.dumps(message).encode()


def _object(text: str | None) -> dict[str, Any]:
    try:
        value = json.loads(text or "{}")
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def _stable_fields(part: dict[str, Any]) -> dict[str, Any]:
    state = part.get("state") or {}
    sources = {
        ("type", "text", "synthetic", "tool"): part,
        ("status", "input", "output", "error"): state,
        ("exit", "sessionId"): state.get("metadata") or {},
    }
    return {key: source[key] for keys, source in sources.items() for key in keys if key in source}
