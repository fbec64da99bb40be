"""The redactor for what this machine sends: the built-in rules, and the patterns of the member's tenant."""

from typing import Any

from kapacitor.contract.redaction import Redactor
from kapacitor.errors import CliError, Refused
from kapacitor.remote.client import Client


def redactor_for(rules: Any) -> Redactor:
    """`rules` is what the server says about redaction, or None from one that is too old to say."""
    try:
        return Redactor(rules["patterns"] if rules is not None else ())
    except (KeyError, TypeError, ValueError, AttributeError):
        raise CliError(
            "This kapacitor cannot apply the server's patterns for secrets, so nothing was sent. Upgrade kapacitor."
        ) from None


def tenant_redactor(client: Client) -> Redactor:
    """Asks the server for the tenant's patterns."""
    try:
        return redactor_for(client.get("/api/redaction"))
    except Refused as refusal:
        if refusal.code != "not_found":
            raise
        return redactor_for(None)
