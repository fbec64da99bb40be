"""Our entries in an agent's settings: what they are, and putting them in or taking them out of a document."""

import os
import re
import shlex
from typing import Any

from kapacitor.integrations.jsonc import JsonDocument, Key
from kapacitor.integrations.targets import Hooks, Target
from kapacitor.integrations.toml_document import TomlDocument
from kapacitor.local.launcher import command_line
from kapacitor.local.state import state_dir

Document = JsonDocument | TomlDocument

SERVERS = {"kapacitor": "sessions", "kapacitor-memory": "memory"}
"""Each MCP entry's name, and the toolset that it serves."""
_READING_TOOLS = {
    "kapacitor": ["mcp__kapacitor"],
    "kapacitor-memory": [
        f"mcp__kapacitor-memory__{tool}" for tool in ("memory_recall", "memory_stats", "code_history", "work_context")
    ],
}
_OUR_HOOK = re.compile(r"""(?:^|[/ ])kapacitor["']? hook(?: |$)""")


def _moved_state() -> str | None:
    return str(state_dir().absolute()) if os.environ.get("KAPACITOR_CONFIG_DIR") else None


def server_entry(target: Target, name: str) -> dict[str, Any]:
    program, *arguments = command = [*command_line(), "mcp", SERVERS[name]]
    is_opencode = target.name == "opencode"
    entry = target.mcp_extra | ({"command": command} if is_opencode else {"command": program, "args": arguments})
    if moved := _moved_state():
        entry["environment" if is_opencode else "env"] = {"KAPACITOR_CONFIG_DIR": moved}
    return entry


def hook_command(target: Target) -> list[str]:
    moved = _moved_state()
    return [*command_line(), "hook", "--agent", target.name, *(["--config-dir", moved] if moved else [])]


def is_our_hook(hook: object) -> bool:
    return isinstance(hook, dict) and bool(_OUR_HOOK.search(str(hook.get("command") or hook.get("bash"))))


def _prune(document: Document, path: tuple[Key, ...]) -> None:
    """Deletes it, and whatever held nothing else."""
    document.delete(path)
    if len(path) > 1 and document.get(*path[:-1]) in ({}, []):
        _prune(document, path[:-1])


def _merge(document: Document, path: tuple[Key, ...], value: Any) -> None:
    """Keeps the keys that the person has added to our entry."""
    present = document.get(*path)
    if isinstance(value, dict) and isinstance(present, dict):
        for key, item in value.items():
            _merge(document, (*path, key), item)
    elif not (path[-1] in ("env_vars", "tools") and present):
        document.set(path, value)


def edit_servers(document: Document, target: Target, wanted: list[str]) -> None:
    for name in SERVERS:
        present = document.get(target.mcp_key, name)
        is_ours = isinstance(present, dict) and "kapacitor" in f"{present.get('command')} {present.get('args')}"
        if name in wanted and present and not is_ours:
            raise ValueError(f"it has another MCP server named {name}")
        if name in wanted:
            _merge(document, (target.mcp_key, name), server_entry(target, name))
        elif is_ours:
            _prune(document, (target.mcp_key, name))


def edit_permissions(document: Document, wanted: list[str]) -> None:
    """Claude Code would otherwise ask before every read-only call."""
    for name, rules in _READING_TOOLS.items():
        for rule in rules:
            allowed = document.get("permissions", "allow") or []
            if name in wanted and rule not in allowed:
                document.set(("permissions", "allow", len(allowed)), rule)
            elif name not in wanted and rule in allowed:
                _prune(document, ("permissions", "allow", allowed.index(rule)))


def _hook_entry(target: Target, hooks: Hooks, event: str) -> dict[str, Any]:
    command, timeout = hook_command(target), hooks.events.get(event) or max(hooks.events.values())
    if hooks.style == "copilot":  # its payload does not name the event
        return {"type": "command", "bash": shlex.join([*command, "--event", event]), "timeoutSec": timeout}
    return (
        {"command": shlex.join(command)}
        if hooks.style == "cursor"
        else {"type": "command", "command": shlex.join(command), "timeout": timeout}
    )


def our_hooks(document: Document, event: str) -> list[tuple[Key, ...]]:
    """Where ours are among an event's hooks, which may be in groups."""
    places: list[tuple[Key, ...]] = []
    listed = document.get("hooks", event)
    for number, item in enumerate(listed if isinstance(listed, list) else []):
        group = item.get("hooks") if isinstance(item, dict) else None
        if isinstance(group, list):
            places += [
                ("hooks", event, number, "hooks", inner) for inner, hook in enumerate(group) if is_our_hook(hook)
            ]
        elif is_our_hook(item):
            places.append(("hooks", event, number))
    return places


def edit_hooks(document: Document, target: Target, hooks: Hooks, events: list[str]) -> None:
    """Ours are changed where they stand, as Codex ties its trust to a hook's position."""
    if events and hooks.style != "groups" and document.get("version") is None:
        document.set(("version",), 1)
    present = document.get("hooks")
    for event in dict.fromkeys([*events, *(present if isinstance(present, dict) else ())]):
        places, entry = our_hooks(document, event), _hook_entry(target, hooks, event)
        for place in reversed(places[event in events :]):
            _prune(document, place)
        if event in events and places:
            _merge(document, places[0], entry)
        elif event in events:
            listed = document.get("hooks", event)
            document.set(
                ("hooks", event, len(listed) if isinstance(listed, list) else 0),
                {"hooks": [entry]} if hooks.style == "groups" else entry,
            )
