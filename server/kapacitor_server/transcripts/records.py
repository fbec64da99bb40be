"""Recovers the JSON records on one line, however the line was damaged."""

import json
import re
from datetime import UTC, datetime
from itertools import islice
from typing import Any, Literal, NamedTuple

import msgspec

from kapacitor.contract.messages import as_text as as_text
from kapacitor.contract.messages import content_text as content_text
from kapacitor.contract.uploads import MAX_LINE_BYTES, OVERSIZED_LINE
from kapacitor_server.transcripts.model import Record

MAX_DEPTH = 200
MAX_VALUES = 500_000

_MAX_RECORDS = 10_000
_RECORD_START = re.compile(r'\{\s?"')
_STRING_OR_SEPARATOR = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[,\[{]')
_decode_fast = msgspec.json.Decoder().decode
_decode_prefix = json.JSONDecoder(strict=False).raw_decode


class Damage(NamedTuple):
    reason: Literal["unparseable", "too_long", "too_deep"]
    text: str


def read_line(line: bytes) -> list[Record | Damage]:
    if len(line) > MAX_LINE_BYTES or line == OVERSIZED_LINE or _too_many_values(line):
        return [Damage("too_long", "")]
    try:
        found = _decode(line)
    except RecursionError:
        return [Damage("too_deep", "")]
    could_be_too_deep = line.count(b"{") + line.count(b"[") >= MAX_DEPTH  # spares most lines the walk
    if could_be_too_deep and any(isinstance(item, dict) and _too_deep(item) for item in found):
        return [Damage("too_deep", "")]
    return found


def _decode(line: bytes) -> list[Record | Damage]:
    try:
        value = _decode_fast(line)
    except (msgspec.DecodeError, ValueError):
        return _salvage(line.decode(errors="replace"))
    if isinstance(value, dict):
        return [value]
    return [Damage("unparseable", line.decode(errors="replace"))]


def _too_many_values(data: bytes) -> bool:
    """Decoded, `[],` takes twenty times its size, so a line within the byte limit could exhaust memory."""
    if len(data) <= MAX_VALUES:
        return False
    separators = data.count(b",") + data.count(b"[") + data.count(b"{")
    if separators <= MAX_VALUES:
        return False
    # That quick count included the separators inside strings. This slower one takes each string as one value.
    values = _STRING_OR_SEPARATOR.finditer(data)
    past_the_limit = islice(values, MAX_VALUES, None)
    return next(past_the_limit, None) is not None


def _too_deep(record: Record) -> bool:
    """Descends one level at a time, keeping only the objects and arrays, until none is left."""
    level: list[Any] = [record]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True


def _salvage(text: str) -> list[Record | Damage]:
    """Every complete record in `text`, and the pieces between them."""
    found: list[Record | Damage] = []
    kept_from = position = 0
    # A failed attempt may read the whole line, so their number is capped to keep the time linear.
    attempts_left = max(8, min(500, 50_000_000 // (len(text) + 1)))
    while attempts_left and len(found) < _MAX_RECORDS:
        opening = _RECORD_START.search(text, position)
        if not opening:
            break
        start = opening.start()
        try:
            record, end = _decode_prefix(text, start)
        except ValueError:
            attempts_left -= 1
            position = start + 1
            continue
        position = end
        what_follows = text[end : end + 8].lstrip()
        if what_follows.startswith((",", "]", "}")):
            continue  # This object is nested in a record that was cut short.
        if gap := text[kept_from:start].strip():
            found.append(Damage("unparseable", gap))
        found.append(record)
        kept_from = end
    if rest := text[kept_from:].strip():
        found.append(Damage("unparseable", rest))
    return found


def as_record(value: object) -> Record:
    return value if isinstance(value, dict) else {}


def as_records(value: object) -> list[Record]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_count(value: object, below: int = 2**28) -> int:
    return value if type(value) is int and 0 <= value < below else 0


def as_time(value: object) -> datetime | None:
    """An ISO 8601 string, or seconds or milliseconds since 1970."""
    try:
        if isinstance(value, str):
            time = datetime.fromisoformat(value)
            time = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
        elif isinstance(value, int | float):
            is_milliseconds = value > 1e11
            seconds = value / 1000 if is_milliseconds else value
            time = datetime.fromtimestamp(seconds, UTC)
        else:
            return None
    except (ValueError, OverflowError, OSError):
        return None
    return time if 1990 < time.year < 3000 else None


def embedded_json(value: object) -> Any:
    """The value of a field that holds JSON as a string. Anything else comes back unchanged."""
    if not isinstance(value, str) or not value.startswith(("{", "[")):
        return value
    if _too_many_values(value.encode(errors="replace")):
        return value
    try:
        decoded = json.loads(value)
    except (ValueError, RecursionError):
        return value
    return value if _too_deep(decoded) else decoded


def content_blocks(content: object) -> list[Record]:
    """The blocks of a message body. A plain string counts as one block of text."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return as_records(content)
