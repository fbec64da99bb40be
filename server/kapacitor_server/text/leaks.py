"""Replaces one known value, however a transcript spells it."""

import re
from collections.abc import Callable

import re2

from kapacitor_server.text.redaction import REDACTED

SHORTEST_VALUE = 6

# White space, its escapes, and what a diff, a listing or grep puts in front of the next line.
_GAP = r"(?:\s|\\[nrt]|\+|%20|%0[AaDd])+(?:(?:-|\d+[\t→:-])\s*)?"
TELLING_LINE = re.compile(r"(?m)^\s*([\w+/=]{32,})\s*$")


def _spellings(character: str) -> str:
    if character.isascii() and character.isalnum():
        return character
    in_url = "".join(f"%{byte:02x}" for byte in character.encode())
    return rf"(?:\\*{re2.escape(character)}|(?i:{in_url}|\\+u{ord(character):04x}))"


def value_redactor(value: str) -> Callable[[str], str]:
    """Also finds it URL- or JSON-escaped, wrapped differently, cut short by a limit, or as single lines of a key."""
    options = re2.Options()
    options.max_mem = 256 << 20
    parts = (
        _GAP.join("".join(map(_spellings, word)) for word in part.split())
        for part in [value, *TELLING_LINE.findall(value)]
    )
    pattern = re2.compile("|".join(parts), options)
    one_line = " ".join(value.split())
    starts = tuple(one_line[:length] for length in range(min(len(one_line), 2000), SHORTEST_VALUE - 1, -1))

    def replace(text: str) -> str:
        text = pattern.sub(REDACTED, text)
        if text.endswith("…") and (kept := text[:-1]).endswith(starts):
            return kept.removesuffix(next(filter(kept.endswith, starts))) + REDACTED
        return text

    return replace
