"""Copilot CLI: `session-state/<id>/events.jsonl`, with the folder and title in `workspace.yaml`."""

import re
from collections.abc import Iterator
from pathlib import Path

from kapacitor.local.transcripts import (
    LocalFile,
    LocalSession,
    head_records,
    last_modified,
    read_text,
    seconds,
    text_field,
)


def find_sessions(home: Path, since: float = 0) -> Iterator[LocalSession]:
    paths = [*home.glob("session-state/*/events.jsonl"), *home.glob("session-state/*.jsonl")]
    return (session_at(home, path) for path in sorted(paths) if last_modified([LocalFile(path)]) >= since)


def session_at(home: Path, path: Path) -> LocalSession:
    files = [LocalFile(path)]
    session = LocalSession(
        "copilot", path.parent.name if path.stem == "events" else path.stem, files, last_modified(files)
    )
    workspace = dict(
        re.findall(r"""(?m)^(\w+): +["']?([^|>\s].*?)["']?\s*$""", read_text(path.with_name("workspace.yaml")))
    )
    start = next(head_records(session, path), {})
    session.cwd = text_field(start, "data", "context", "cwd") or workspace.get("cwd")
    session.started_at, session.title = (
        seconds(text_field(start, "timestamp")),
        workspace.get("name") or workspace.get("summary"),
    )
    return session
