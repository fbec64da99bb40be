"""Sends the proxy's tool calls to the server's `/mcp`, saying where the agent works."""

import json
from typing import Any

from kapacitor.agents.registry import session_in_environment, session_in_meta
from kapacitor.capture.privacy import is_withheld_here
from kapacitor.contract.tools import ALL_TOOLS
from kapacitor.errors import CliError
from kapacitor.local import checkout
from kapacitor.local.processes import session_of_calling_agent
from kapacitor.local.programs import ask_git
from kapacitor.remote.client import Client
from kapacitor.remote.headers import caller_headers

_TOOLS_THAT_STORE_TEXT = {tool.name for tool in ALL_TOOLS if tool.stores_text}
_TIMEOUT_SECONDS = 15
_HEADERS = {
    "Content-Type": "application/json",
    "Accept": "application/json, text/event-stream",
    "MCP-Protocol-Version": "2025-11-25",
}


def session_of_call(meta: object) -> str | None:
    """The session that makes an MCP call. The environment comes last, as it is out of date after `/clear`."""
    found = session_in_meta(meta) or session_of_calling_agent() or session_in_environment()
    return found if isinstance(found, str) else None


class Relay:
    def __init__(self, follows_branch: bool) -> None:
        """With `follows_branch`, git is asked for the branch at every call, not only now."""
        self._follows_branch = follows_branch
        self._checkout = checkout.inspect()

    def call(self, params: dict[str, Any]) -> dict[str, Any]:
        arguments = params.get("arguments") or {}
        if not isinstance(arguments, dict):
            raise CliError("arguments must be an object.")
        request = {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": {"name": params["name"], "arguments": arguments},
        }
        # A lone surrogate cannot be encoded, and the server's JSON parser refuses its escape.
        body = json.dumps(request, ensure_ascii=False).encode(errors="replace")
        here = self._checkout
        if self._follows_branch:
            here = here._replace(branch=ask_git(".").branch)
        session_id = session_of_call(params.get("_meta"))
        if params["name"] in _TOOLS_THAT_STORE_TEXT and is_withheld_here(here.repo, session_id):
            raise CliError("Nothing was stored: recording is off for this session, folder or repo. Do not try again.")
        headers = _HEADERS | caller_headers(here, session_id)
        answer = Client(timeout=_TIMEOUT_SECONDS).send("POST", "/mcp", body, headers)
        if "result" not in answer:
            raise CliError(answer["error"]["message"])
        result: dict[str, Any] = answer["result"]
        return result
