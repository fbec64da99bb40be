"""How a line of code is hashed, so that a commit can be matched with an edit though no source is sent."""

import re
import zlib
from collections.abc import Iterable

NO_HASH = 0
"""Stands for a line that is too plain to tell anything, such as a closing brace."""
MAX_LINES = 60_000
"""In one request. Their hashes then take half of the 1 MB that a request may hold."""

_LEAST_WORD_CHARACTERS = 8
_HEX_DIGITS = 8
# What a formatter changes without changing the line: white space, the kind of quotes, and a final comma or semicolon.
_LAYOUT = re.compile(r"""[\s"'`\ufeff]+""")
_TELLING = re.compile(rf"(?:\W*+\w){{{_LEAST_WORD_CHARACTERS}}}")


def line_hash(line: str) -> int:
    """32 bits are enough, because a line is compared only with the edits of one file."""
    if not _TELLING.match(line):
        return NO_HASH
    folded = _LAYOUT.sub("", line).rstrip(",;")
    return zlib.crc32(folded.encode(errors="replace"))


def changed_hashes(added: Iterable[str], removed: Iterable[str]) -> tuple[list[int], list[int]]:
    """Each line's hash, in order. A line that is on both sides was only moved or laid out anew, and gets `NO_HASH`."""
    added_hashes, removed_hashes = list(map(line_hash, added)), list(map(line_hash, removed))
    kept = set(added_hashes) & set(removed_hashes)
    return (
        [NO_HASH if each in kept else each for each in added_hashes],
        [NO_HASH if each in kept else each for each in removed_hashes],
    )


def as_hex(hashes: Iterable[int]) -> str:
    return "".join(f"{each:0{_HEX_DIGITS}x}" for each in hashes)
