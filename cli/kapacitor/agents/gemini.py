"""Gemini CLI: `tmp/<project>/chats/session-*.jsonl`, with subagents in a folder named after the session."""

import json
from collections.abc import Iterator
from pathlib import Path

from kapacitor.local.transcripts import (
    LocalFile,
    LocalSession,
    head_records,
    last_modified,
    read_text,
    seconds,
    sidecar,
    text_field,
)


def find_sessions(home: Path, since: float = 0) -> Iterator[LocalSession]:
    for chats in sorted(home.glob("tmp/*/chats/")):
        suffixes = {path.stem[-8:] for path in chats.glob("session-*.json*") if path.stat().st_mtime >= since}
        yield from _sessions([path for path in chats.glob("session-*.json*") if path.stem[-8:] in suffixes])


def session_at(home: Path, path: Path) -> LocalSession:
    wanted = _session(path)
    return next(s for s in _sessions([path, *path.parent.glob(f"session-*{wanted.id[:8]}.json*")]) if s.id == wanted.id)


def _sessions(paths: list[Path]) -> list[LocalSession]:
    """Resuming leaves a throwaway file with the same id. The real one is the largest."""
    ordered = sorted(paths, key=lambda path: (path.suffix == ".jsonl", path.stat().st_size))
    return list({session.id: session for session in map(_session, ordered)}.values())


def _session(path: Path) -> LocalSession:
    session = LocalSession(
        "gemini", path.stem, [LocalFile(path)], cwd=read_text(path.parents[1] / ".project_root").strip() or None
    )
    if path.suffix == ".json":  # older versions wrote one document
        header = sidecar(path)
        session.files[0].export = lambda: (json.dumps(message).encode() for message in header.get("messages") or [])
    else:
        header = next(head_records(session, path), {})
    session.id, session.started_at = (
        text_field(header, "sessionId") or session.id,
        seconds(text_field(header, "startTime")),
    )
    session.files += [
        LocalFile(child, child.stem) for child in sorted((path.parent / Path(session.id).name).glob("*.jsonl"))
    ]
    session.modified_at = last_modified(session.files)
    return session
