"""Cursor ends its transcript with a `turn_ended` line, and writes the next turn over it.

Today's CLI holds that line back, but release 0.1.0 sends it. It gives no event, so a stored one can be forgotten.
"""

import json

from kapacitor.contract.uploads import EMPTY_PREFIX, HASH_BYTES, extend_prefix

_ENDINGS: list[dict[str, str]] = [
    {},
    *({"status": status} for status in ("success", "completed", "aborted", "cancelled", "error")),
    {"status": "error", "error": "User aborted request"},
    {"status": "aborted", "error": "User aborted/interrupted manually."},
]
_LINES = [
    json.dumps({"type": "turn_ended", **ending}, separators=separators).encode()
    for ending in _ENDINGS
    for separators in ((",", ":"), (", ", ": "))
]


def without_turn_end(provider: str, line_hashes: bytes) -> bytes:
    """Only a line's hash is stored, so the line is recognised by hashing each of its usual forms."""
    if provider != "cursor":
        return line_hashes
    earlier, last = line_hashes[:-HASH_BYTES], line_hashes[-HASH_BYTES:]
    prefix_hash = earlier[-HASH_BYTES:] or EMPTY_PREFIX
    ends_a_turn = any(extend_prefix(prefix_hash, line) == last for line in _LINES)
    return earlier if ends_a_turn else line_hashes
