"""How uploads count and hash lines, and the limits that both sides know."""

import hashlib
import re

MB = 1024 * 1024
BATCH_BYTES = 4 * MB
MAX_LINE_BYTES = 64 * MB
MAX_UPLOAD_BYTES = 128 * MB

HASH_BYTES = 8
EMPTY_PREFIX = bytes(HASH_BYTES)
OVERSIZED_LINE = b'{"type":"kapacitor-oversized-line"}'
"""Sent in place of a line over the limit, so that the lines after it keep their offsets."""

HEADER_TEXTS = ("title", "description", "agent_type", "branch", "cwd", "root")
"""The fields of an upload's header that hold free text, and so are redacted."""

_SESSION_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")


def tidy_line(line: bytes) -> bytes:
    """A line without what editors add, so that CRLF or a byte-order mark is no rewrite."""
    return line.removeprefix(b"\xef\xbb\xbf").strip()


def extend_prefix(prefix_hash: bytes, line: bytes) -> bytes:
    """The hash of a file's first n + 1 non-blank lines, from the hash of its first n."""
    digest = hashlib.sha256(prefix_hash)
    digest.update(line)
    return digest.digest()[:HASH_BYTES]


def is_id(text: str) -> bool:
    return bool(_SESSION_ID.fullmatch(text))


def id_key(session_or_agent_id: str) -> str:
    """The form in which ids are compared: dashless and lower case."""
    return session_or_agent_id.strip().replace("-", "").lower()
