"""The body of one upload request: a header line, then a batch of the transcript's lines, redacted."""

import json
from typing import Any

import zstandard

from kapacitor.capture.redacting import redactor_for
from kapacitor.contract.origins import original_origins
from kapacitor.contract.redaction.lines import clean_line, cut_down
from kapacitor.contract.redaction.records import Cleaner
from kapacitor.contract.uploads import HEADER_TEXTS, MAX_LINE_BYTES, extend_prefix
from kapacitor.errors import CliError

HEADERS = {"Content-Type": "application/x-ndjson", "Content-Encoding": "zstd"}

_MAX_HEADER_TEXT_CHARS = 4000
_UNREAD_FIELDS = {
    "claude": (("toolUseResult", "originalFile"), ("toolUseResult", "file"), ("data", "normalizedMessages")),
}
"""Copies of whole files and conversations that the server never reads. They can be a third of a transcript."""


class Encoder:
    def __init__(self, status: dict[str, Any]) -> None:
        """`status` is the server's answer to what it has of the session."""
        rules = status.get("redaction")
        self._server_takes_changed_lines = rules is not None
        self._redactor = redactor_for(rules)
        self._cleaner = Cleaner(self._redactor)

    def encode(self, header: dict[str, Any], lines: list[bytes], max_line_bytes: int | None = None) -> bytes:
        """A line that is longer than `max_line_bytes` even when redacted is cut down, if the server allows that."""
        header = header | {
            name: self._redactor(header[name])[:_MAX_HEADER_TEXT_CHARS] for name in HEADER_TEXTS if header.get(name)
        }
        secrets_before = self._cleaner.secrets
        # An older server gets the lines whole, so all of each must be searched for secrets.
        unread_fields = _UNREAD_FIELDS.get(header["provider"], ()) if self._server_takes_changed_lines else ()
        cleaned = (clean_line(line, self._cleaner, unread_fields) for line in lines)
        sent = [cut_down(line, max_line_bytes or MAX_LINE_BYTES) for line in cleaned]
        if not self._server_takes_changed_lines:
            # Such a server hashes the lines as it gets them, and would take any change for a rewrite.
            if self._cleaner.secrets > secrets_before:
                raise CliError(
                    "This session holds a secret, and the server is too old to take it redacted, so the rest of it "
                    "stays on this machine. Ask the operator to upgrade the server."
                )
            sent = lines
        elif sent != lines:
            header["original_hashes"] = _original_hashes(bytes.fromhex(header["prefix_hash"]), lines, sent)
            if origins := original_origins(header["provider"], header["offset"], lines, sent):
                header["original_origins"] = origins
        header_line = json.dumps(header, ensure_ascii=False).encode(errors="replace")
        return zstandard.compress(b"\n".join([header_line, *sent]), 1)


def _original_hashes(prefix_hash: bytes, lines: list[bytes], sent: list[bytes]) -> dict[int, str]:
    """For each line that is not sent as it is, by its place in the batch, the hash of the file up to it."""
    hashes = {}
    for number, (line, sent_line) in enumerate(zip(lines, sent, strict=True)):
        prefix_hash = extend_prefix(prefix_hash, line)
        if sent_line != line:
            hashes[number] = prefix_hash.hex()
    return hashes
