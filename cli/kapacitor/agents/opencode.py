"""OpenCode. Its sessions are in a SQLite database that also holds credentials, so only named fields are read.

It has no hooks of the usual kind. `opencode.js` is a plugin that runs ours.
"""

import functools
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from kapacitor.agents.agent import Agent, HookProtocol, Likeness, Payload, Phase
from kapacitor.errors import CliError
from kapacitor.integrations.target import Entry, Hooks, Plugin, Target, json_or_jsonc, xdg_config_home
from kapacitor.local.transcripts import LocalFile, LocalSession

# Every session with the id of its topmost parent. Each parent comes before its subagents.
_FAMILIES = """
    WITH RECURSIVE family(root, id) AS (
        SELECT id, id FROM session WHERE parent_id IS NULL
        UNION SELECT root, s.id FROM family f JOIN session s ON s.parent_id = f.id)
    SELECT root, s.id, directory, title, time_created,
           max(time_updated, coalesce((SELECT max(time_updated) FROM message WHERE session_id = s.id), 0))
    FROM family JOIN session s USING (id) ORDER BY root, s.id <> root, time_created"""
# One row for each part of each of a session's messages.
_MESSAGES = """SELECT m.id, m.time_created, m.data, p.data FROM message m LEFT JOIN part p ON p.message_id = m.id
               WHERE m.session_id = ? ORDER BY m.time_created, m.id, p.id"""

# Transcripts


def find_sessions(home: Path, since: float = 0) -> Iterator[LocalSession]:
    database = home / "opencode.db"
    try:
        rows = list(_query(database, _FAMILIES)) if database.exists() else []
    except CliError as error:
        # This stand-in fails in the same way when it is uploaded, so that an import reports the database.
        unreadable = LocalFile(database, export=functools.partial(_lines, database, "", {}))
        yield LocalSession("opencode", "opencode.db", [unreadable], problem=str(error))
        return
    sessions: dict[str, LocalSession] = {}
    for root_id, own_id, directory, title, created_ms, updated_ms in rows:
        if root_id not in sessions:
            given_title = None if title.startswith("New session - ") else title
            sessions[root_id] = LocalSession(
                "opencode", root_id, started_at=created_ms / 1000, cwd=directory, title=given_title
            )
        session = sessions[root_id]
        agent_id = "" if own_id == root_id else own_id
        export = functools.partial(_lines, database, own_id, {"directory": directory, "created": created_ms})
        session.files.append(LocalFile(database, agent_id, description=title, export=export))
        session.modified_at = max(session.modified_at, updated_ms / 1000)
    yield from (session for session in sessions.values() if session.modified_at >= since)


def _query(database: Path, sql: str, *parameters: str) -> Iterator[Any]:
    # Without a write-ahead log nobody is writing, and opening it as usual would create one.
    has_log = database.with_name(database.name + "-wal").exists()
    mode = "mode=ro" if has_log else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{database.absolute().as_uri()}?{mode}", uri=True)) as connection:
            connection.text_factory = lambda data: data.decode(errors="replace")
            yield from connection.execute(sql, parameters)
    except sqlite3.Error as error:
        raise CliError(f"Cannot read {database}: {error}.") from None


def _lines(database: Path, session_id: str, about: dict[str, Any]) -> Iterator[bytes]:
    """Finished messages, with only the fields that never change, so that a session only ever grows."""
    yield json.dumps({"type": "session", **about}).encode()
    message: dict[str, Any] = {}
    is_finished = False
    for message_id, created, message_json, part_json in _query(database, _MESSAGES, session_id):
        if message_id != message.get("id"):
            if message:  # another message follows it, so it is finished
                yield json.dumps(message).encode()
            data = _object(message_json)
            message = {"type": "message", "id": message_id, "created": created, "parts": []}
            message |= {key: data.get(key) for key in ("role", "mode", "modelID", "tokens")}
            is_finished = _is_finished(data, has_parts=bool(part_json))
        part = _object(part_json)
        if part.get("type") in ("text", "reasoning", "tool"):
            message["parts"].append(_stable_fields(part))
    if is_finished:
        yield json.dumps(message).encode()


def _is_finished(message: dict[str, Any], has_parts: bool) -> bool:
    if message.get("role") == "user":
        return has_parts
    return bool(message.get("time", {}).get("completed") or message.get("error"))


def _object(text: str | None) -> dict[str, Any]:
    try:
        value = json.loads(text or "{}")
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def _stable_fields(part: dict[str, Any]) -> dict[str, Any]:
    state = part.get("state") or {}
    metadata = state.get("metadata") or {}
    return {
        **_only(part, "type", "text", "synthetic", "tool"),
        **_only(state, "status", "input", "output", "error"),
        **_only(metadata, "exit", "sessionId"),
    }


def _only(source: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: source[key] for key in keys if key in source}


# Config files and hooks


def _mcp_entry(command: list[str], variables: dict[str, str]) -> Entry:
    entry: Entry = {"command": command}
    if variables:
        entry["environment"] = variables
    return entry


def _target(data_home: Path) -> Target:
    """OpenCode keeps its config apart from its sessions."""
    home = xdg_config_home() / "opencode"
    return Target(
        "opencode",
        home,
        program="opencode",
        mcp_file=Path(os.environ.get("OPENCODE_CONFIG") or json_or_jsonc(home / "opencode.json")),
        mcp_key="mcp",
        mcp_extra={"type": "local"},
        mcp_entry=_mcp_entry,
        skills=home / "skills",
        hooks=Hooks(home / "plugins" / "kapacitor.js", Plugin(Path(__file__).with_suffix(".js"))),
    )


def _likeness(payload: Payload) -> Likeness:
    return Likeness.BY_FIELD if "sessionID" in payload else Likeness.NONE


def _answer(event: str, context: str) -> str:
    """The plugin takes plain text."""
    return context


AGENT = Agent(
    name="opencode",
    title="OpenCode",
    default_home="~/.local/share/opencode",
    moved_by=("XDG_DATA_HOME", "opencode"),
    find_sessions=find_sessions,
    session_at=None,
    resume_command=("opencode", "--session"),
    target=_target,
    hook_protocol=HookProtocol(
        phases={"session.created": Phase.START},
        likeness=_likeness,
        session_id_field="sessionID",
        answer=_answer,
    ),
)
