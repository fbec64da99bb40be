"""Cursor: `projects/<workspace>/agent-transcripts/<id>/<id>.jsonl`, or plain text in older versions."""

import contextlib
import functools
import json
import re
from collections.abc import Iterator
from pathlib import Path

from kapacitor.errors import CliError
from kapacitor.local.transcripts import (
    LocalFile,
    LocalSession,
    finished_lines,
    head_records,
    last_modified,
    parse_record,
    read_text,
)


def find_sessions(home: Path, since: float = 0) -> Iterator[LocalSession]:
    for folder in sorted(home.glob("projects/*/agent-transcripts/")):
        yield from _sessions(folder, since)


def session_at(home: Path, path: Path) -> LocalSession:
    folder = next((parent for parent in path.parents if parent.name == "agent-transcripts"), path.parent)
    sessions = _sessions(folder, path.stat().st_mtime - 24 * 3600)
    return next((session for session in sessions if path in (file.path for file in session.files)), None) or _session(
        folder, path
    )


def _sessions(folder: Path, since: float) -> list[LocalSession]:
    """A subagent is a session of its own, whose first prompt is the input of its parent's `Task` call."""
    paths = {path.stem: path for pattern in ("*.txt", "*.jsonl", "*/*.jsonl") for path in sorted(folder.glob(pattern))}
    sessions = [_session(folder, path) for path in paths.values() if path.stat().st_mtime >= since]
    parents = {prompt: session for session in sessions for prompt in _task_prompts(session.files[0].path)}
    for session in list(sessions):
        parent = parents.get(_first_prompt(session))
        if parent and parent is not session and parent in sessions:
            session.files[0].agent_id = session.id
            parent.files += session.files
            sessions.remove(session)
    return sessions


def _session(folder: Path, path: Path) -> LocalSession:
    files = [LocalFile(path, export=functools.partial(_text_as_lines, path) if path.suffix == ".txt" else None)]
    if path.parent != folder:
        files += [LocalFile(child, child.stem) for child in sorted(path.parent.glob("subagents/*.jsonl"))]
    workspace = _workspace(Path("/"), folder.parent.name)
    cwd = str(workspace or "/" + folder.parent.name.replace("-", "/"))
    return LocalSession("cursor", path.stem, files, last_modified(files), cwd=cwd, cwd_is_guess=workspace is None)


@functools.cache
def _workspace(base: Path, name: str) -> Path | None:
    """The folder that gives this name when its punctuation is turned into dashes."""
    if not name:
        return base
    with contextlib.suppress(OSError):
        for child in base.iterdir():
            flat = re.sub(r"[^A-Za-z0-9]+", "-", child.name).strip("-")
            if flat and f"{name}-".startswith(f"{flat}-") and (found := _workspace(child, name[len(flat) + 1 :])):
                return found
    return None


def _task_prompts(path: Path) -> Iterator[str]:
    with contextlib.suppress(CliError, AttributeError, KeyError, TypeError):
        for line in finished_lines(path):
            for block in parse_record(line)["message"]["content"] if b'"Task"' in line else ():
                if block.get("name") == "Task":
                    yield block["input"]["prompt"].strip()


def _first_prompt(session: LocalSession) -> str:
    with contextlib.suppress(KeyError, TypeError, IndexError, AttributeError):
        text: str = next(head_records(session, session.files[0].path), {})["message"]["content"][0]["text"]
        return text.rpartition("<user_query>")[2].partition("</user_query>")[0].strip()
    return ""


def _text_as_lines(path: Path) -> Iterator[bytes]:
    pieces = re.split(r"(?m)^(user|assistant):\s*$", read_text(path))
    for role, text in zip(pieces[1::2], pieces[2::2], strict=True):
        yield json.dumps({"role": role, "message": {"content": text.strip()}}).encode()
