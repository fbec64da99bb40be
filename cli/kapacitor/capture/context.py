"""What a hook adds to the agent's context."""

import json

from kapacitor.capture.privacy import reason_to_withhold
from kapacitor.errors import CliError
from kapacitor.local.checkout import Checkout
from kapacitor.local.config import load_config
from kapacitor.local.transcripts import LocalSession
from kapacitor.remote.client import Client
from kapacitor.remote.headers import place_headers


def hook_output(session: LocalSession, checkout: Checkout, event: str, prompt: str | None) -> str:
    """The brief, or with a prompt the memories that match it, as that agent expects. Empty on any failure."""
    settings = load_config()
    is_wanted = settings.get("memories", True) and (prompt is None or (prompt and settings.get("prompt_memories")))
    # Asking would send the prompt and the repo's name, which an exclusion forbids.
    if not is_wanted or reason_to_withhold(session, checkout.repo):
        return ""
    client = Client(timeout=2)
    client.headers = place_headers(checkout, session.id)
    try:
        text = str(client.request("POST", "/api/brief", {"prompt": (prompt or "")[:2000]})["text"])
    except CliError:
        return ""
    if not text or session.provider == "opencode":
        return text
    shapes = {"cursor": {"additional_context": text}, "copilot": {"additionalContext": text}}
    return json.dumps(
        shapes.get(session.provider) or {"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}}
    )
