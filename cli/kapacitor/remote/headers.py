"""The headers that tell the server where the caller works."""

from urllib.parse import quote

from kapacitor.contract.recall import BRANCH_HEADER, REPO_HEADER, SESSION_HEADER
from kapacitor.local.checkout import Checkout


def caller_headers(checkout: Checkout, session_id: str | None) -> dict[str, str]:
    values = {
        REPO_HEADER: checkout.repo.slug if checkout.repo else None,
        BRANCH_HEADER: checkout.branch,
        SESSION_HEADER: session_id,
    }
    return {name: quote(value, errors="replace") for name, value in values.items() if value}
