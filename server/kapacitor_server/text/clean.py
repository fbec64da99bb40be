"""Makes any decoded string fit to store, and shortens text on code points."""

import re

from kapacitor_server.text.redaction import redact

MAX_EVENT_BYTES = 1024 * 1024
CUT_MARK = "\n[cut: over the 1 MB limit for one event]"

_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def storable(text: str) -> str:
    """Without the NULs and lone surrogates that PostgreSQL refuses."""
    if "\0" in text:
        text = text.replace("\0", "")
    return text if text.isascii() else _LONE_SURROGATE.sub("\ufffd", text)


def sanitise(text: str) -> str:
    """Storable, redacted and within the size limit: every stored string passes through here."""
    # Redact past the limit, or the cut could leave the first half of a secret unrecognised.
    window = 2 * MAX_EVENT_BYTES
    text = storable(text)
    if "\x1b" in text:  # Colour codes would hide a secret from the patterns.
        text = _TERMINAL_CODE.sub("", text)
    kept = redact(text[:window])
    if len(text) * 4 <= MAX_EVENT_BYTES:  # A character takes four bytes at most, so there is no need to encode.
        return kept
    encoded = kept.encode()
    if len(encoded) <= MAX_EVENT_BYTES and len(text) <= window:
        return kept
    return encoded[: MAX_EVENT_BYTES - len(CUT_MARK)].decode(errors="ignore") + CUT_MARK


def label(text: str | None, limit: int = 200) -> str | None:
    """A sanitised one-line value, such as a title, a branch or a model name."""
    if not text:
        return None
    return one_line(sanitise(text), limit) or None


def one_line(text: str, limit: int) -> str:
    words = text[: limit * 8].split()  # Only the start can show, and the text may be huge.
    return shorten(" ".join(words), limit)


def shorten(text: str, limit: int) -> str:
    """At most `limit` characters, ending at a word where one is near."""
    if len(text) <= limit:
        return text
    head = text[: limit - 1]
    space = head.rfind(" ", int(limit * 0.7))
    if space > 0:
        head = head[:space]
    return head.rstrip(" \n,;:") + "…"
