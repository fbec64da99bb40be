"""`export`."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from kapacitor.commands.output import counted, say
from kapacitor.contract.uploads import is_id
from kapacitor.errors import CliError, Refused
from kapacitor.local.state import atomic_file
from kapacitor.remote.client import Client, path_of


def _pages(client: Client, path: str, id_field: str) -> Iterator[dict[str, Any]]:
    after = ""
    while page := client.get(path, after=after):
        yield from page
        after = page[-1][id_field]


def _records(client: Client, session: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield {"type": "session", **session}
    path = path_of("export", "sessions", session["session_id"], "events")
    for stream in session["streams"]:
        offset, whose = 0, {name: stream[name] for name in ("stream", "agent_id", "current")}
        while offset < stream["total_events"] and (events := client.get(path, stream=stream["stream"], offset=offset)):
            yield from ({"type": "event", **whose, **event} for event in events)
            offset += len(events)


def _write_lines(path: Path, records: Iterable[dict[str, Any]]) -> int:
    count = 0
    with atomic_file(path) as file:
        for record in records:
            file.write(json.dumps(record, ensure_ascii=False).encode() + b"\n")
            count += 1
    return count


@click.command()
@click.argument("folder", default="kapacitor-export", type=click.Path(file_okay=False, path_type=Path))
def export(folder: Path) -> None:
    """Save all your own sessions and memories in a folder, as JSON lines.

    Each session becomes sessions/ID.jsonl: a line about it, then every event, uncut, of its subagents and earlier
    generations too. Memories go to memories.jsonl. A second run replaces those files.
    """
    client, sessions, events = Client(patience=20), 0, 0
    client.get("/api/me")  # before any folder is made
    for path in (folder, folder / "sessions"):
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    for session in _pages(client, "/api/export/sessions", "session_id"):
        if not is_id(session["session_id"]):
            raise CliError("The server sent a session id that cannot be a file's name. Check its address.")
        try:
            events += (
                _write_lines(folder / "sessions" / f"{session['session_id']}.jsonl", _records(client, session)) - 1
            )
            sessions += 1
        except Refused as refusal:
            if refusal.status != 404:  # deleted meanwhile
                raise
    memories = _write_lines(folder / "memories.jsonl", _pages(client, "/api/export/memories", "id"))
    say(
        f"Exported {counted(sessions, 'session')}, {counted(events, 'event')} "
        f"and {counted(memories, 'memory', 'memories')} to {folder}."
    )
