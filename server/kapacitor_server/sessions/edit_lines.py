"""The only writer of `edit_lines`: the hashes of the lines that each edit added and removed."""

import struct
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from kapacitor.contract.lines import NO_HASH, changed_hashes
from kapacitor_server.db.columns import as_columns
from kapacitor_server.db.pool import Tx
from kapacitor_server.transcripts.edits import edits_in
from kapacitor_server.transcripts.model import Event

_INSERT = """
    INSERT INTO edit_lines (tenant_id, stream_id, event_index, at, by_shell, path, added, removed)
    SELECT :tenant, :stream, unnest(:event_index::int[]), unnest(:at::timestamptz[]), unnest(:by_shell::boolean[]),
           unnest(:path::text[]), unnest(:added::bytea[]), unnest(:removed::bytea[])"""


class _Row(Struct):
    event_index: int
    at: datetime | None
    by_shell: bool
    path: str
    added: bytes
    removed: bytes


def _packed(hashes: list[int]) -> bytes:
    distinct = sorted(set(hashes) - {NO_HASH})
    return struct.pack(f">{len(distinct)}I", *distinct)


async def index_edits(tx: Tx, stream_id: int, events: Sequence[Event]) -> None:
    rows = []
    for event in events:
        for edit in edits_in(event):
            added, removed = changed_hashes(edit.added, edit.removed)
            rows.append(_Row(event.index, event.at, edit.by_shell, edit.path, _packed(added), _packed(removed)))
    if rows:
        await tx.run(_INSERT, stream=stream_id, **as_columns(rows))
