"""Where the caller works: the repo, the branch and the calling agent's session."""

import contextlib
import os
import time
from urllib.parse import quote

from kapacitor.contract.recall import BRANCH_HEADER, REPO_HEADER, SESSION_HEADER
from kapacitor.local.checkout import Checkout
from kapacitor.local.programs import calling_agent
from kapacitor.local.state import read_state, state_dir, write_state

# Codex's root session comes before its thread, which may be a subagent.
_SESSION_VARIABLES = (
    "KAPACITOR_SESSION_ID",
    "CLAUDE_CODE_SESSION_ID",
    "CODEX_SESSION_ID",
    "CODEX_THREAD_ID",
    "GEMINI_SESSION_ID",
)


_FORGET_PROCESS_SECONDS = 7 * 24 * 3600


def session_in_environment() -> str | None:
    return next(filter(None, map(os.environ.get, _SESSION_VARIABLES)), None)


def note_session_of_process(process: str, session_id: str) -> None:
    """Hooks say which session an agent is in. Its MCP servers' environment is wrong after `/clear`."""
    write_state(f"processes/{process}.json", {"session_id": session_id})
    for path in state_dir().glob("processes/*.json"):
        with contextlib.suppress(FileNotFoundError):
            if path.stat().st_mtime < time.time() - _FORGET_PROCESS_SECONDS:
                path.unlink()


def session_of_call(meta: object) -> str | None:
    """The session that makes an MCP call: Codex names it, and for the others a hook has."""
    named = meta.get("sessionId") or meta.get("threadId") if isinstance(meta, dict) else None
    found = named or read_state(f"processes/{calling_agent()}.json").get("session_id") or session_in_environment()
    return found if isinstance(found, str) else None


def place_headers(checkout: Checkout, session_id: str | None) -> dict[str, str]:
    values = {
        REPO_HEADER: checkout.repo and checkout.repo.slug,
        BRANCH_HEADER: checkout.branch,
        SESSION_HEADER: session_id,
    }
    return {name: quote(value, errors="replace") for name, value in values.items() if value}
