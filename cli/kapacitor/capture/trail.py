"""Every folder and repo that a session's transcripts say it worked in."""

import json
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from kapacitor.contract.repos import parse_repo
from kapacitor.local.transcripts import LocalSession, parse_record, text_field

# Where Claude Code, Codex and Copilot write their own working folder, and the last two its repo.
_FOLDER_FIELDS = (("cwd",), ("payload", "cwd"), ("data", "cwd"), ("data", "context", "cwd"))
_REPO_FIELDS = (("payload", "git", "repository_url"), ("data", "repository"), ("data", "context", "repository"))
_FOLDER_IN_DAMAGED_LINE = re.compile(rb'"cwd"\s*:\s*"(?:[^"\\]|\\.)*+"')

# What the agents' shell tools call their arguments.
_FOLDER_ARGUMENTS = ("cwd", "workdir", "working_directory", "dir_path", "directory")
_COMMAND_ARGUMENTS = ("command", "cmd")
_ARGUMENTS_AS_TEXT = ("arguments", "input")
_ARGUMENT_IN_SCRIPT = re.compile(r"""\b(cmd|workdir)["']?\s*:\s*("(?:[^"\\]|\\.)*+")""")
_CHANGE_OF_FOLDER = re.compile(
    r"""(?:^|[;&|({"'\n]|\bthen|\bdo)[ \t]*+(?P<verb>cd|pushd|git[ ]-C|make[ ]-C)[ \t]+(?:-[-LP][ \t]+)?
        (?P<target>(?:"[^"\n]*+"|'[^'\n]*+'|\\.|[^\s;&|()"'\\])++)""",
    re.VERBOSE,
)
_HOME = re.compile(r"^(?:~|\$HOME|\$\{HOME\})(?=/|$)")


@dataclass
class Trail:
    folders: set[str] = field(default_factory=set)
    """Those that the agent recorded as its working folder."""
    command_folders: set[str] = field(default_factory=set)
    """Those that its commands asked to run in. They may never have existed."""
    slugs: set[str] = field(default_factory=set)


def trail_of(session: LocalSession) -> Trail:
    trail = Trail()
    for file in session.files:
        cwd = session.cwd or ""
        for record in (record for line in file.lines() for record in _records(line)):
            for folder in _texts(record, _FOLDER_FIELDS):
                cwd = folder
                trail.folders.add(folder)
            repos = map(parse_repo, _texts(record, _REPO_FIELDS))
            trail.slugs.update(repo.slug.lower() for repo in repos if repo)
            for arguments in _objects_in(record):
                trail.command_folders.update(_folders_of_call(arguments, cwd))
    return trail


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


def _folders_of_call(arguments: dict[str, Any], cwd: str) -> Iterator[str]:
    for key in _FOLDER_ARGUMENTS:
        if folder := text_field(arguments, key):
            cwd = _resolve(folder, cwd)
            yield cwd
    for key in _COMMAND_ARGUMENTS:
        command = arguments.get(key)
        for script in command if isinstance(command, list) else [command]:
            if isinstance(script, str):
                yield from _folders_of_script(script, cwd)


def _folders_of_script(script: str, cwd: str) -> Iterator[str]:
    for change in _CHANGE_OF_FOLDER.finditer(script):
        try:
            folder = _resolve("".join(shlex.split(change["target"])), cwd)
        except ValueError:  # the quotes do not pair up, so no shell ran it
            continue
        yield folder
        if change["verb"] in ("cd", "pushd"):
            cwd = folder


def _resolve(folder: str, cwd: str) -> str:
    in_home = _HOME.sub(lambda _: os.path.expanduser("~"), folder)
    return os.path.normpath(os.path.join(cwd, in_home))
