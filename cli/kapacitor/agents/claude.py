"""Claude Code: `projects/<folder>/<id>.jsonl`, with subagents in `<id>/subagents/`."""

from collections.abc import Iterator
from pathlib import Path

from kapacitor.local.transcripts import (
    LocalFile,
    LocalSession,
    head_records,
    last_modified,
    seconds,
    sidecar,
    text_field,
)


def find_sessions(home: Path, since: float = 0) -> Iterator[LocalSession]:
    for folder in sorted(home.glob("projects/*/")):
        loose = _loose_subagents(folder, since)
        for path in sorted(folder.glob("*.jsonl")):
            if not path.name.startswith("agent-"):
                files = [LocalFile(path), *_subagent_files(path), *loose.get(path.stem, [])]
                if last_modified(files) >= since:
                    yield _session(files)


def session_at(home: Path, path: Path) -> LocalSession:
    return _session([LocalFile(path), *_subagent_files(path)])


def _session(files: list[LocalFile]) -> LocalSession:
    session = LocalSession("claude", files[0].path.stem, files, last_modified(files))
    for record in head_records(session, files[0].path):
        session.cwd = text_field(record, "cwd")
        session.started_at = session.started_at or seconds(text_field(record, "timestamp"))
        if session.cwd:
            break
    return session


def _subagent_files(transcript: Path) -> list[LocalFile]:
    return [_subagent(path) for path in sorted(transcript.with_suffix("").glob("subagents/**/agent-*.jsonl"))]


def _subagent(path: Path) -> LocalFile:
    meta = sidecar(path.with_suffix(".meta.json"))
    return LocalFile(
        path, path.stem.removeprefix("agent-"), text_field(meta, "agentType"), text_field(meta, "description")
    )


def _loose_subagents(folder: Path, since: float) -> dict[str, list[LocalFile]]:
    """Version 2.0 put subagent files beside the sessions. Their records name the parent."""
    by_parent: dict[str, list[LocalFile]] = {}
    for file in map(_subagent, sorted(folder.glob("agent-*.jsonl"))):
        if last_modified([file]) >= since:
            ids = (text_field(record, "sessionId") for record in head_records(LocalSession("claude", ""), file.path))
            by_parent.setdefault(next(filter(None, ids), ""), []).append(file)
    return by_parent
