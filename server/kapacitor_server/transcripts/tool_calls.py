"""What a tool call says and does, across the agents' different tool names."""

import posixpath
import re
import shlex
from typing import NamedTuple

from kapacitor.contract.recall import RECALL_NOTICE
from kapacitor.contract.tools import ALL_TOOLS
from kapacitor_server.transcripts.model import Record
from kapacitor_server.transcripts.records import as_records, as_text

RECALL_STUB = "[Recalled history is not stored again.]"
MEMORY_STUB = "[A memory's text is kept with the memory, for its own audience.]"
SUBAGENT_TOOLS = frozenset({"task", "agent", "invoke_agent", "wait_agent", "subagent"})

_EDIT_TOOLS = frozenset(
    {"edit", "multiedit", "write", "notebookedit", "apply_patch", "applypatch", "patch", "write_file"}
    | {"replace", "create", "strreplace", "str_replace", "edit_file", "search_replace", "delete"}
)
_PATH_KEYS = ("file_path", "filePath", "notebook_path", "absolute_path", "target_file", "path")
_SEARCH_KEYS = ("pattern", "query", "glob_pattern")
_REPLACEMENT_KEYS = (("old_string", "new_string"), ("oldString", "newString"), ("old_str", "new_str"))
_PATCHED_FILE = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.M)
# Agents add prefixes of their own to a tool's name, so these patterns are searched for anywhere in it.
_HISTORY_TOOL_NAMES = [tool.name for tool in ALL_TOOLS if tool.returns_history]
_RECALL_TOOL = re.compile("|".join(["kapacitor", *_HISTORY_TOOL_NAMES]), re.I)
_WRITES_MEMORY = re.compile("|".join(tool.name for tool in ALL_TOOLS if tool.carries_memory))
_RECALL_COMMAND = re.compile(
    r"""(?<![\w.-])kapacitor["']?[ \t]+(?:--profile[ =]\S+ +)?"""
    r"(?:find|turns|show|recap|errors|when|resume|memory|history|context|export|summarize|mcp)\b"
    r"|KAPACITOR_(?:URL|TOKEN)[^\n]{0,400}/api/"
)
_MEMORY_COMMAND = re.compile(
    r"""(?s)((?<![\w.-])kapacitor["']?[ \t]+(?:--profile[ =]\S+ +)?memory +(?:add|correct) ).*"""
)
_ABSOLUTE_PATH = re.compile(r"/|~|[A-Za-z]:/")
_GIT_FOLDER = re.compile(r"\bgit -C \S+")
_NOTICE_LINE = re.compile(rf"(?m)^[ \d→\t:]{{0,20}}{re.escape(RECALL_NOTICE)}")


class ToolCall(NamedTuple):
    text: str
    files: list[str]
    command: str
    edits: bool
    is_recall: bool


def describe_call(tool: str, arguments: object) -> ToolCall:
    """The text to store for a call: its command, its file, its diff and then its other arguments."""
    # Each step takes the arguments that it shows out of `fields`, so that none is shown twice.
    fields = dict(arguments) if isinstance(arguments, dict) else {"input": arguments or ""}
    command = shell_command(fields.pop("command", None) or fields.pop("cmd", None))
    body = as_text(fields.get("input") or fields.get("patchText")) or command
    if _uses(_WRITES_MEMORY, tool, body):
        return ToolCall(MEMORY_STUB, files=[], command="", edits=False, is_recall=True)
    if "memory" in command:
        command = _MEMORY_COMMAND.sub(rf"\1{MEMORY_STUB}", command)

    files = _PATCHED_FILE.findall(body) if "*** Begin Patch" in body else []
    edits = bool(files) or tool.lower() in _EDIT_TOOLS
    lines = [command] if command else []
    if path := _take_path(fields):
        files.append(path)
        lines.append(path)
    if edits:
        lines += _diff_lines(fields)
    lines += _field_lines(fields)

    # An agent may save a tool's long result to a file that is named after the MCP server, and read it from there.
    reads_saved_result = any("mcp-kapacitor" in file for file in files)
    is_recall = _uses(_RECALL_TOOL, tool, body) or _runs_recall_command(command) or reads_saved_result
    return ToolCall("\n".join(lines), files, command, edits, is_recall)


def _uses(tool_names: re.Pattern[str], tool: str, body: str) -> bool:
    """Whether the call is to one of these tools. Codex's `exec` calls other tools from the script in its body."""
    if tool_names.search(tool):
        return True
    return tool == "exec" and bool(tool_names.search(body))


def _runs_recall_command(command: str) -> bool:
    if "kapacitor" not in command.lower():
        return False
    # `git -C kapacitor show` runs git in a folder of that name, and not our `show`.
    without_git_folder = _GIT_FOLDER.sub("git", command)
    return bool(_RECALL_COMMAND.search(without_git_folder))


def _take_path(fields: Record) -> str:
    """Takes the file that the call reads or edits out of `fields`. A search's path is only where it looks."""
    if any(key in fields for key in _SEARCH_KEYS):
        return ""
    for key in _PATH_KEYS:
        if path := as_text(fields.get(key)):
            del fields[key]
            return path
    return ""


def holds_recalled_text(output: str) -> bool:
    """Catches our output where the command does not show it, as in `cat` of a saved answer."""
    return RECALL_NOTICE in output and bool(_NOTICE_LINE.search(output))


def shell_command(command: object) -> str:
    if not isinstance(command, list):
        return as_text(command)
    words = [as_text(word) for word in command]
    match words:
        case [_shell, "-c" | "-lc" | "-Command", script]:
            return script
        case _:
            return shlex.join(words)


def _diff_lines(fields: Record) -> list[str]:
    """Takes the changed text out of `fields`, as the lines of a diff."""
    lines: list[str] = []
    for edit in [fields, *as_records(fields.pop("edits", None))]:
        for old_key, new_key in _REPLACEMENT_KEYS:
            lines += (f"- {line}" for line in as_text(edit.pop(old_key, None)).splitlines())
            lines += (f"+ {line}" for line in as_text(edit.pop(new_key, None)).splitlines())
    for key in ("content", "contents", "file_text", "new_source"):
        lines += (f"+ {line}" for line in as_text(fields.pop(key, None)).splitlines())
    return lines


def _field_lines(value: object, name: str = "") -> list[str]:
    """`name: value` lines. They are not JSON, because its escapes could hide a secret from redaction."""
    if isinstance(value, dict):
        return [line for key, item in value.items() for line in _field_lines(item, str(key))]
    if isinstance(value, list):
        return [line for item in value for line in _field_lines(item, name)]
    if value is None or value is False or value == "":
        return []
    return [str(value) if name in ("", "input") else f"{name}: {value}"]


def render_fields(value: object) -> str:
    return "\n".join(_field_lines(value))


def relative_path(path: str, cwd: str | None, root: str | None) -> str:
    """`path` from the checkout's root, so that every checkout agrees. Outside it, the absolute path."""
    path = path.strip().replace("\\", "/")
    if cwd and not _ABSOLUTE_PATH.match(path):
        path = posixpath.join(cwd.replace("\\", "/"), path)
    path = posixpath.normpath(path)
    if not root:
        return path
    root_prefix = root.replace("\\", "/").rstrip("/") + "/"
    return path.removeprefix(root_prefix)
