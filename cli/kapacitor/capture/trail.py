"""Every folder and repo that a session's transcripts say it worked in."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from kapacitor.capture.shell_trail import ShellTrail
from kapacitor.contract.repos import parse_repo
from kapacitor.local.transcripts import LocalSession, parse_record, text_field

# Where Claude Code, OpenCode, Codex and Copilot write their own working folder, and the last two its repo.
_FOLDER_FIELDS = (("cwd",), ("directory",), ("payload", "cwd"), ("data", "cwd"), ("data", "context", "cwd"))
_REPO_FIELDS = (("payload", "git", "repository_url"), ("data", "repository"), ("data", "context", "repository"))
_FOLDER_IN_DAMAGED_LINE = re.compile(rb'"cwd"\s*:\s*"(?:[^"\\]|\\.)*+"')

# What the agents' shell tools call their arguments.
_FOLDER_ARGUMENTS = ("cwd", "workdir", "working_directory", "dir_path", "directory")
_COMMAND_ARGUMENTS = ("command", "cmd")
_ARGUMENTS_AS_TEXT = ("arguments", "input")
_ARGUMENT_IN_SCRIPT = re.compile(r"""\b(cmd|workdir)["']?\s*:\s*("(?:[^"\\]|\\.)*+")""")
_TYPED_COMMAND = "<bash-input>"
"""Claude Code's tag for a command that the person ran with `!`."""

_PARENT = re.compile(rb'"(?:requestSessionId|forked_from_id|sessionId)"\s*:\s*"([\w.-]{1,128})"')
_LINES_NAMING_PARENTS = 100


@dataclass
class Trail:
    folders: set[str] = field(default_factory=set)
    """Those that the agent recorded as its working folder."""
    command_folders: set[str] = field(default_factory=set)
    """Those that its commands asked to run in. They may never have existed."""
    slugs: set[str] = field(default_factory=set)


def trail_of(session: LocalSession) -> Trail:
    trail = Trail()
    shell = ShellTrail()
    for file in session.files:
        shell.note_working_folder(session.cwd or "")
        for record in (record for line in file.lines() for record in _records(line)):
            for folder in _texts(record, _FOLDER_FIELDS):
                trail.folders.add(folder)
                shell.note_working_folder(folder)
            repos = map(parse_repo, _texts(record, _REPO_FIELDS))
            trail.slugs.update(repo.slug.lower() for repo in repos if repo)
            for fields in _objects_in(record):
                _note_call(fields, shell)
    trail.command_folders = shell.folders
    trail.slugs |= shell.slugs
    return trail


def parents_of(session: LocalSession) -> set[str]:
    """The sessions whose history this one opens with a copy of, where its transcript names them."""
    opening = (line for file in session.files[:1] for line in islice(file.lines(), _LINES_NAMING_PARENTS))
    return {found.decode() for line in opening for found in _PARENT.findall(line)} - {session.id}


def _records(line: bytes) -> list[dict[str, Any]]:
    if record := parse_record(line):
        return [record]
    return [parse_record(b"{%s}" % pair) for pair in _FOLDER_IN_DAMAGED_LINE.findall(line)]


def _texts(record: dict[str, Any], fields: tuple[tuple[str, ...], ...]) -> Iterator[str]:
    return filter(None, (text_field(record, *keys) for keys in fields))


def _objects_in(record: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The record and every object inside it, as each agent nests a call's arguments in its own way."""
    waiting: list[Any] = [record]
    while waiting:
        value = waiting.pop()
        if isinstance(value, list):
            waiting += value
        elif isinstance(value, dict):
            yield value
            waiting += value.values()
            for key in _ARGUMENTS_AS_TEXT:
                if isinstance(value.get(key), str):
                    waiting += _arguments_in_text(value[key])


def _arguments_in_text(text: str) -> list[dict[str, Any]]:
    """Codex writes a call's arguments as JSON inside a string, or as a script that makes the calls."""
    if arguments := parse_record(text.encode(errors="replace")):
        return [arguments]
    pairs = (f"{{{json.dumps(name)}: {value}}}" for name, value in _ARGUMENT_IN_SCRIPT.findall(text))
    return [parse_record(pair.encode(errors="replace")) for pair in pairs]


def _note_call(fields: dict[str, Any], shell: ShellTrail) -> None:
    for key in _FOLDER_ARGUMENTS:
        if folder := text_field(fields, key):
            shell.note_move(folder)
    for key in _COMMAND_ARGUMENTS:
        command = fields.get(key)
        if isinstance(command, list):
            shell.note_script(" ".join(map(str, command)))
        elif isinstance(command, str):
            shell.note_script(command)
    for key in ("content", "text"):
        text = fields.get(key)
        if isinstance(text, str) and text.startswith(_TYPED_COMMAND):
            shell.note_script(text)
