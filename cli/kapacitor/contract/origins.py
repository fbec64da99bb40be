"""A session's origin: a digest of its first message, which a fork shares with its parent.

It is taken before redaction, so that the two stay related whichever rules were in force when each was uploaded.
"""

import hashlib
import json

from kapacitor.contract.messages import as_text, content_text

OPENING_LINES = 50
"""A file's first message is looked for in this many lines."""

_DIGEST_BYTES = 8


def origin_of(*identity: object) -> str:
    return hashlib.sha256(f" {identity!r}".encode(errors="replace")).digest()[:_DIGEST_BYTES].hex()


def original_origins(provider: str, offset: int, originals: list[bytes], redacted: list[bytes]) -> dict[str, str]:
    """From each origin that a redacted opening line would give, to the one that it gave before."""
    origins: dict[str, str] = {}
    opening = originals[: max(OPENING_LINES - offset, 0)]
    for original, changed in zip(opening, redacted, strict=False):
        if changed != original:
            origins.update(zip(_origins_in(provider, changed), _origins_in(provider, original), strict=False))
    return origins


def _origins_in(provider: str, line: bytes) -> list[str]:
    """What the agent's reader would note if this were the first message."""
    try:
        record = json.loads(line.decode(errors="replace"), strict=False)
    except (ValueError, RecursionError):
        return []
    match provider, record:
        case "claude", {"uuid": str(uuid), "message": {"content": content}}:
            return [origin_of(uuid, record.get("timestamp"), content_text(content))]
        case "opencode", {"role": "user", "parts": list(parts)}:
            texts = [as_text(part.get("text")) for part in parts if isinstance(part, dict)]
            return [origin_of(record.get("created"), text) for text in texts]
    return []
