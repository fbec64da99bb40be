"""Turns tool calls into the rows of `edit_lines`. Pure.

Each parsing process imports this, so it stands apart from the SQL, whose imports take a third of a second.
"""

import struct
from datetime import datetime

from msgspec import Struct

from kapacitor.contract.lines import NO_HASH, changed_hashes
from kapacitor_server.transcripts.edits import Place, edits_in, with_lines_as_saved
from kapacitor_server.transcripts.model import Event


class EditRow(Struct):
    event_index: int
    at: datetime | None
    by_shell: bool
    path: str
    added: bytes
    removed: bytes


def edit_rows(calls: list[Event], place: Place) -> list[EditRow]:
    rows = []
    for call in calls:
        for edit in map(with_lines_as_saved, edits_in(call, place)):
            added, removed = map(_packed, changed_hashes(edit.added, edit.removed))
            if added or removed:
                rows.append(EditRow(call.index, call.at, edit.by_shell, edit.path, added, removed))
    return rows


def _packed(hashes: list[int]) -> bytes:
    distinct = sorted(set(hashes) - {NO_HASH})
    return struct.pack(f">{len(distinct)}I", *distinct)
