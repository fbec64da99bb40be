"""Cleans one line of a transcript, however it was damaged, and cuts down one that is too long to send."""

import json
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from kapacitor.contract.redaction.records import Cleaner, has_too_many_values
from kapacitor.contract.uploads import OVERSIZED_LINE

CUT_MARK = "\n[cut: too large to upload]"

_SHORTEST_CUT_CHARS = 256
_RECORD_START = re.compile(r'\{\s?"')
_ESCAPE = re.compile(r'\\(?:["\\/nrt]|u[0-9a-fA-F]{4})')
_decode_prefix = json.JSONDecoder(strict=False).raw_decode


def clean_line(line: bytes, cleaner: Cleaner, unread_fields: Sequence[tuple[str, str]] = ()) -> bytes:
    """The same bytes if there is nothing to remove. The result is always one line, and never blank.

    Each of `unread_fields` names an object of the record and a field of it, which is left out.
    """
    before = cleaner.changes
    try:
        pieces = _pieces(line)
        dropped = sum(_drop(piece, unread_fields) for piece in pieces)
        cleaned = [_clean_piece(piece, cleaner) for piece in pieces]
        return line if cleaner.changes == before and not dropped else b"".join(map(_encoded, cleaned))
    except RecursionError:
        text = line.decode(errors="replace")
        as_text = _clean_fragment(text, cleaner)
        return line if as_text == text else _encoded(as_text)


def _pieces(line: bytes) -> list[Any]:
    """The whole records in a line, decoded, and the text between them. The server salvages the same ones."""
    if has_too_many_values(line):
        return [line.decode(errors="replace")]
    try:
        record = msgspec.json.decode(line)
    except (msgspec.DecodeError, ValueError):
        record = None
    if isinstance(record, dict | list):
        return [record]
    text = line.decode(errors="replace")
    pieces: list[Any] = []
    kept_from = position = 0
    # A failed attempt may read the whole line, so their number is capped to keep the time linear.
    attempts_left = max(8, min(500, 50_000_000 // (len(text) + 1)))
    while attempts_left and (opening := _RECORD_START.search(text, position)):
        try:
            record, position = _decode_prefix(text, opening.start())
        except ValueError:
            attempts_left -= 1
            position = opening.start() + 1
            continue
        pieces += [text[kept_from : opening.start()], record]
        kept_from = position
    return [*pieces, text[kept_from:]]


def _drop(piece: Any, fields: Sequence[tuple[str, str]]) -> int:
    dropped = 0
    for holder_name, name in fields:
        holder = piece.get(holder_name) if type(piece) is dict else None
        if type(holder) is dict and holder.get(name):
            del holder[name]
            dropped += 1
    return dropped


def _clean_piece(piece: Any, cleaner: Cleaner) -> Any:
    return _clean_fragment(piece, cleaner) if isinstance(piece, str) else cleaner.clean(piece)


def _clean_fragment(text: str, cleaner: Cleaner) -> str:
    """Text that is not whole JSON. Its escapes could hide a secret, so it is read both with and without them."""
    text = cleaner.clean_text(text)
    unescaped = _ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"'), text)
    cleaned = cleaner.clean_text(unescaped)
    return text if cleaned == unescaped else json.dumps(cleaned, ensure_ascii=False)[1:-1]


def _encoded(piece: Any) -> bytes:
    if isinstance(piece, str):
        return piece.encode(errors="replace")
    try:
        return msgspec.json.encode(piece)
    except UnicodeEncodeError:  # A lone surrogate goes back to the JSON escape that it came from.
        return json.dumps(piece, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def cut_down(line: bytes, max_bytes: int) -> bytes:
    """A line of at most `max_bytes`: the record with its long strings cut, or else the stand-in for a lost line."""
    if len(line) <= max_bytes:
        return line
    try:
        record = json.loads(line.decode(errors="replace"), strict=False)
        longest = max_bytes * 3 // 4
        while isinstance(record, dict) and longest >= _SHORTEST_CUT_CHARS:
            shorter = _encoded(_strings_cut(record, longest))
            if len(shorter) <= max_bytes:
                return shorter
            longest //= 2
    except (ValueError, RecursionError):
        pass
    return OVERSIZED_LINE


def _strings_cut(value: Any, longest: int) -> Any:
    if isinstance(value, dict):
        return {key: _strings_cut(item, longest) for key, item in value.items()}
    if isinstance(value, list):
        return [_strings_cut(item, longest) for item in value]
    if isinstance(value, str) and len(value) > longest:
        return value[:longest] + CUT_MARK
    return value
