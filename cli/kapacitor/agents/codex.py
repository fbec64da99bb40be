"""Codex: one rollout for each thread, plain or compressed, with titles in an index beside them."""

import re
from collections.abc import Iterator
from pathlib import Path

from kapacitor.local.transcripts import (
    LocalFile,
    LocalSession,
    finished_lines,
    head_records,
    last_modified,
    parse_record,
    seconds,
    text_field,
)

_THREAD_ID = re.compile(r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\.jsonl")


def find_sessions(home: Path, since: float = 0) -> Iterator[LocalSession]:
    rollouts = _rollouts(home)
    return _sessions(home, rollouts, [path for path in rollouts.values() if last_modified([LocalFile(path)]) >= since])


def session_at(home: Path, path: Path) -> LocalSession:
    """The session of any of its threads' rollouts. Only the rollouts written since can be its subagents."""
    rollouts = _rollouts(home) | {_thread_id(path): path}
    wanted = next(_sessions(home, rollouts, [path]))
    recent = [other for other in rollouts.values() if last_modified([LocalFile(other)]) >= wanted.started_at]
    return next(session for session in _sessions(home, rollouts, [path, *recent]) if session.id == wanted.id)


def _thread_id(path: Path) -> str:
    match = _THREAD_ID.search(path.name)
    return match[1] if match else path.name.partition(".")[0]


def _rollouts(home: Path) -> dict[str, Path]:
    """Where a thread has both forms, the plain one is the newer."""
    patterns = [
        f"{folder}/**/*.jsonl{suffix}" for suffix in (".zst", "") for folder in ("archived_sessions", "sessions")
    ]
    return {_thread_id(path): path for pattern in patterns for path in sorted(home.glob(pattern))}


def _sessions(home: Path, rollouts: dict[str, Path], paths: list[Path]) -> Iterator[LocalSession]:
    threads: dict[Path, tuple[LocalSession, str | None]] = {}

    def root_of(path: Path, depth: int = 0) -> LocalSession:
        if path not in threads:
            threads[path] = _thread(path)
        thread, parent_id = threads[path]
        if parent_id is None:
            return thread
        if parent_id in rollouts and depth < 20:
            return root_of(rollouts[parent_id], depth + 1)
        return LocalSession(
            "codex", parent_id, [], 0, thread.started_at, thread.cwd, thread.remote
        )  # the parent's file is gone

    sessions: dict[str, LocalSession] = {}
    for path in dict.fromkeys(paths):
        root = root_of(path)
        session = sessions.setdefault(root.id, root)
        thread, parent_id = threads[path]
        if parent_id:
            session.files += thread.files
    titles = _titles(home)
    for session in sessions.values():
        session.title, session.modified_at = titles.get(session.id), last_modified(session.files)
        yield session


def _thread(path: Path) -> tuple[LocalSession, str | None]:
    """The thread, and its parent's id if it is a subagent."""
    file = LocalFile(path)
    thread = LocalSession("codex", _thread_id(path), [file])
    for record in head_records(thread, path):
        if record.get("type") != "session_meta":
            continue
        header = record.get("payload")
        thread.id = text_field(header, "id") or thread.id
        thread.cwd, thread.remote = text_field(header, "cwd"), text_field(header, "git", "repository_url")
        thread.started_at = seconds(text_field(record, "timestamp"))
        spawn = ("source", "subagent", "thread_spawn")
        parent_id = text_field(header, "parent_thread_id") or text_field(header, *spawn, "parent_thread_id")
        if parent_id:
            file.agent_id, file.agent_type = thread.id, text_field(header, *spawn, "agent_role")
            file.description = text_field(header, "agent_path")
        return thread, parent_id
    return thread, None


def _titles(home: Path) -> dict[str | None, str | None]:
    index = home / "session_index.jsonl"
    entries = map(parse_record, finished_lines(index)) if index.is_file() else ()
    return {text_field(entry, "id"): text_field(entry, "thread_name") for entry in entries}
