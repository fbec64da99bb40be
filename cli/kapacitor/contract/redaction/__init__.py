"""Removes secrets, with the same code on a member's machine and on the server."""

from kapacitor.contract.redaction.records import redact_json
from kapacitor.contract.redaction.text import REDACTED, Redactor, redact

__all__ = ["REDACTED", "Redactor", "redact", "redact_json"]
