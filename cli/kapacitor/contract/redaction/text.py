"""Replaces secrets in text. RE2 keeps the time linear in the length, whatever the text."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import re2

from kapacitor.contract.redaction.rules import RULES
from kapacitor.contract.redaction.values import Span

REDACTED = "[REDACTED]"
SHORTEST_SECRET = 4

Finder = Callable[[bytes], Iterable[Span]]

_MARK = REDACTED.encode()
_INVISIBLE = re.compile(r"\0|\x1b\[[0-9;?]{0,40}[A-Za-z]")


def _options() -> Any:
    options = re2.Options()
    options.max_mem = 64 << 20
    options.log_errors = False
    return options


@functools.cache
def _any_rule() -> Any:
    """Tells in one pass which rules match. Most text matches none, so each is compiled only once it does."""
    rules = re2.Set.SearchSet(_options())
    for rule in RULES:
        rules.Add(rule.pattern.encode())
    rules.Compile()
    return rules


@functools.lru_cache(maxsize=1024)
def compiled(pattern: str) -> Any:
    """Raises ValueError if RE2 does not accept it."""
    try:
        return re2.compile(pattern.encode(), _options())
    except re2.error as error:
        reason = error.args[0]
        raise ValueError(reason.decode(errors="replace") if isinstance(reason, bytes) else reason) from None


def _built_in_spans(data: bytes) -> Iterator[Span]:
    for number in _any_rule().Match(data) or ():
        rule = RULES[number]
        found_up_to = 0
        for match in compiled(rule.pattern).finditer(data):
            if match.end() > found_up_to and (span := rule.locate(data, match)):
                found_up_to = span[1]
                yield span


def _pattern_finder(pattern: str) -> Finder:
    """The secret is the pattern's first group if that took part in the match, and otherwise the whole match."""
    regex = compiled(pattern)

    def find(data: bytes) -> Iterator[Span]:
        for match in regex.finditer(data):
            yield match.span(1 if regex.groups and match.start(1) >= 0 else 0)

    return find


class Redactor:
    """The built-in rules, and those of one tenant."""

    def __init__(self, patterns: Sequence[str] = (), more_finders: Sequence[Finder] = ()) -> None:
        self.has_patterns = bool(patterns or more_finders)
        self._finders = [*map(_pattern_finder, patterns), *more_finders]

    def spans(self, data: bytes) -> list[Span]:
        """Where the secrets are, in order. Those that overlap are joined."""
        found = list(_built_in_spans(data))
        for find in self._finders:
            found += find(data)
        joined: list[Span] = []
        for start, end in sorted(found):
            if joined and start <= joined[-1][1]:
                joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
            elif start < end:
                joined.append((start, end))
        return joined

    def __call__(self, text: str) -> str:
        """`text` with each secret replaced by a marker. Text that holds none comes back exactly as it is."""
        if len(text) < SHORTEST_SECRET:
            return text
        data = visible_bytes(text)
        spans = self.spans(data)
        redacted = without_spans(data, spans) if spans else data
        return text if redacted == data else redacted.decode(errors="replace")


def visible_bytes(text: str) -> bytes:
    """Without the NULs of UTF-16 and the colour codes, which would hide a secret from the patterns."""
    if "\0" in text or "\x1b" in text:
        text = _INVISIBLE.sub("", text)
    return text.encode(errors="replace")


def without_spans(data: bytes, spans: Iterable[Span]) -> bytes:
    pieces, kept_from = [], 0
    for start, end in spans:
        pieces += [data[kept_from:start], _MARK]
        kept_from = end
    return b"".join([*pieces, data[kept_from:]])


redact = Redactor()
