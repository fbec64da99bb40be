"""The body of one upload request: a header line, then a batch of the transcript's lines."""

import json
from typing import Any

import zstandard

HEADERS = {"Content-Type": "application/x-ndjson", "Content-Encoding": "zstd"}


class Encoder:
    def __init__(self, status: dict[str, Any]) -> None:
        """`status` is the server's answer to what it has of the session."""
        self._status = status

    def encode(self, header: dict[str, Any], lines: list[bytes]) -> bytes:
        header_line = json.dumps(header, ensure_ascii=False).encode(errors="replace")
        return zstandard.compress(b"\n".join([header_line, *lines]), 1)
