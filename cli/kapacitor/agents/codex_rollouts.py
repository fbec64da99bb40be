"""Makes one file of lines from a Codex thread, which may span several rollouts or begin by replaying its parent."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from kapacitor.errors import CliError
from kapacitor.local.transcripts import LocalFile, finished_lines, last_modified, parse_record, seconds, text_field

_UUID_7 = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")
_LINES_BEFORE_FIRST_TURN = 20
_SAME_IN_ANY_THREAD = ("turn_context", "task_started", "turn_started")


def in_order(paths: list[Path]) -> list[Path]:
    """A thread's rollouts, oldest first. Their names hold the local time, so the time inside them comes first."""
    if len(paths) == 1:
        return paths
    return sorted(paths, key=lambda path: (_is_later_segment(path), _opened_at(path), path.name))


def _is_later_segment(path: Path) -> bool:
    return "_" in path.name


def _opened_at(path: Path) -> float:
    return seconds(text_field(_header(path), "timestamp"))


def id_in_header(path: Path) -> str | None:
    header = _header(path)
    return text_field(header, "payload", "id") if header.get("type") == "session_meta" else None


def _header(path: Path) -> dict[str, Any]:
    return next(iter(_first_records(path, 1)), {})


def _first_records(path: Path, count: int) -> list[dict[str, Any]]:
    with suppress(CliError):  # It is reported when the file is uploaded.
        return [parse_record(line) for line in islice(finished_lines(path), count)]
    return []


def thread_file(paths: list[Path], parent_paths: list[Path]) -> LocalFile:
    """`parent_paths` are the rollouts of the thread that this one was forked from or spawned by."""
    if parent_paths and _shows_where_replay_ends(paths[0]):
        parent_paths = []
    if len(paths) == 1 and not parent_paths:
        return LocalFile(paths[0])
    files = [LocalFile(path) for path in paths]
    last_written = max(files, key=lambda file: last_modified([file]))
    size = sum(file.size for file in files)
    return LocalFile(last_written.path, export=partial(_lines, paths, parent_paths), export_size=size)


def _shows_where_replay_ends(path: Path) -> bool:
    """Newer versions number their records, or give each turn an id that holds its time. The server reads both."""
    records = _first_records(path, _LINES_BEFORE_FIRST_TURN)
    payloads = [record["payload"] for record in records if isinstance(record.get("payload"), dict)]
    header = payloads[0] if payloads else {}
    if header.get("subagent_history_start_ordinal") or header.get("history_base"):
        return True
    first_turn_id = next(filter(None, (text_field(payload, "turn_id") for payload in payloads)), "")
    return bool(_UUID_7.match(first_turn_id) and _UUID_7.match(text_field(header, "id") or ""))


def _lines(paths: list[Path], parent_paths: list[Path]) -> Iterator[bytes]:
    lines = _joined(paths)
    yield from islice(lines, 1)
    if replayed := _count_replayed(paths[0], parent_paths):
        yield json.dumps({"record_type": "replay", "lines": replayed}).encode()
    yield from lines


def _joined(paths: list[Path]) -> Iterator[bytes]:
    """A rollout that begins with a copy of the one before it adds only what follows the copy."""
    earlier: Iterator[bytes] = iter(())
    for path in paths:
        lines = finished_lines(path)
        for line in lines:
            if line != next(earlier, None):
                yield from chain([line], lines)
        earlier = finished_lines(path)


def _count_replayed(path: Path, parent_paths: list[Path]) -> int:
    """How many lines after the header are the parent's. A replay has new timestamps, and may leave records out."""
    parents_payloads = (parse_record(line).get("payload") for line in _joined(parent_paths))
    replayed = 0
    holds_a_turn = False
    with suppress(CliError):  # A parent that cannot be read must not hold this thread back.
        for count, record in enumerate(map(parse_record, islice(finished_lines(path), 1, None)), 1):
            kind = text_field(record, "payload", "type") or record.get("type")
            if kind == "session_meta" or kind in _SAME_IN_ANY_THREAD:
                continue
            if record.get("payload") not in parents_payloads:
                break
            replayed = count
            # Any two threads may open with the same instructions, but not with the same events.
            holds_a_turn |= record.get("type") == "event_msg"
    return replayed if holds_a_turn else 0
