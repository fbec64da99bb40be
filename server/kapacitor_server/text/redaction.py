"""The built-in redaction, which the client shares."""

from kapacitor.contract.redaction import REDACTED, redact

__all__ = ["REDACTED", "redact"]
