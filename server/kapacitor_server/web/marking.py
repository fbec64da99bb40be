"""Marks the words that a search found in an event, and tells which of their places is the hit."""

import html
import re
from collections import deque
from collections.abc import Sequence

from markupsafe import Markup, escape

_MOST_MATCHES = 500
_NEAR_CHARS = 200
"""About as far apart as the matches of one snippet can be."""
_TAG = re.compile(r"(<[^>]*>)")
_WORD = re.compile(r"[^\W_]+")


def hit_position(text: str, words: Sequence[str]) -> int | None:
    """Where the most of `words` stand close together, as in the snippet that they came from."""
    matches = _matches(text, words)
    return _best(matches).start() if matches else None


def with_marks(rendered: Markup, words: Sequence[str]) -> Markup:
    """`rendered` is HTML of our own making, in which `<` and `>` occur only as the ends of tags."""
    if not words:
        return rendered
    parts = _TAG.split(str(rendered))  # Text and tags alternate, starting with text.
    texts = [html.unescape(part) for part in parts[::2]]
    matches = _matches("".join(texts), words)
    if not matches:
        return rendered
    hit = _best(matches)
    waiting = deque(sorted({hit, *matches[:_MOST_MATCHES]}, key=lambda match: match.start()))
    offset = 0
    for number, text in enumerate(texts):
        parts[number * 2] = _marked_text(text, offset, waiting, hit)
        offset += len(text)
    return Markup("".join(parts))


def _marked_text(text: str, offset: int, waiting: deque[re.Match[str]], hit: re.Match[str]) -> str:
    """`text` starts at `offset` of what was searched. A match that goes on after it stays in `waiting`."""
    pieces, done = [], 0
    while waiting and waiting[0].start() < offset + len(text):
        match = waiting[0]
        start, end = max(match.start() - offset, 0), match.end() - offset
        mark = Markup('<mark class="hit">{}</mark>' if match is hit else "<mark>{}</mark>")
        pieces += [escape(text[done:start]), mark.format(text[start:end]) if text else ""]
        done = end
        if end > len(text):
            break
        waiting.popleft()
    return "".join([*pieces, escape(text[done:])])


def _matches(text: str, words: Sequence[str]) -> list[re.Match[str]]:
    longest_first = sorted(words, key=len, reverse=True)
    patterns = [f"({pattern})" for pattern in map(_pattern, longest_first) if pattern]
    return list(re.finditer("|".join(patterns), text, re.IGNORECASE)) if patterns else []


def _pattern(words: str) -> str:
    """Punctuation may differ, because rendering takes Markdown's away."""
    parts = _WORD.findall(words)
    if not parts:
        return ""
    # Only ASCII is held to whole words, as some scripts put no spaces between theirs.
    before = "(?<![a-z0-9])" if parts[0][0].isascii() else ""
    after = "(?![a-z0-9])" if parts[-1][-1].isascii() else ""
    return before + r"[\W_]{0,20}".join(map(re.escape, parts)) + after


def _best(matches: list[re.Match[str]]) -> re.Match[str]:
    """The first match of the first run that holds the most distinct words."""
    best, most = matches[0], 0
    latest_by_word: dict[int | None, re.Match[str]] = {}
    for match in matches:
        latest_by_word[match.lastindex] = match
        near = [other for other in latest_by_word.values() if match.start() - other.start() <= _NEAR_CHARS]
        if len(near) > most:
            best, most = min(near, key=lambda other: other.start()), len(near)
    return best
