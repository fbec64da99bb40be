"""Reads back what a stored tool call added to and removed from each file. Pure."""

from typing import NamedTuple

from kapacitor_server.transcripts.model import Event


class FileEdit(NamedTuple):
    path: str
    added: list[str]
    removed: list[str]
    by_shell: bool = False


def edits_in(event: Event) -> list[FileEdit]:
    if event.kind != "tool_call" or len(event.files) != 1:
        return []
    lines = event.text.split("\n")
    added = [line[2:] for line in lines if line.startswith("+ ")]
    removed = [line[2:] for line in lines if line.startswith("- ")]
    return [FileEdit(event.files[0], added, removed)] if added or removed else []
