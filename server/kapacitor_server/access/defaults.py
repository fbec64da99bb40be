"""The visibility that a new session starts with."""

from typing import Literal

from kapacitor_server.db.pool import Tx

_OWN_PREFERENCE = "SELECT default_visibility FROM members WHERE tenant_id = :tenant AND id = :member"
_ORGANISATION_OF_REPO = """
    SELECT name FROM organisations WHERE tenant_id = :tenant AND host = :host AND starts_with(:repo, name || '/')"""


async def default_visibility(tx: Tx, repo_host: str | None, repo: str | None) -> Literal["private", "org"]:
    preference = await tx.value(_OWN_PREFERENCE)
    if preference == "public":
        return "org"
    if preference == "org_public" and repo and await tx.value(_ORGANISATION_OF_REPO, host=repo_host, repo=repo.lower()):
        return "org"
    return "private"


def lets_successor_keep_default(parent_visibility: str, parent_is_hidden: bool) -> bool:
    """A fork or continuation repeats its parent's content, so it must not be more widely visible."""
    return parent_visibility == "org" and not parent_is_hidden
