"""Sends the proxy's tool calls to the server's `/mcp`, saying where the agent works."""

import json
from typing import Any

from kapacitor.capture.privacy import is_withheld_here
from kapacitor.errors import CliError
from kapacitor.local import checkout
from kapacitor.local.programs import ask_git
from kapacitor.remote.client import Client
from kapacitor.remote.headers import place_headers, session_of_call

_TOOLS_THAT_STORE_TEXT = ("memory_memorize", "memory_correct", "memory_handoff", "report_status")
_TIMEOUT_SECONDS = 15
_HEADERS = {
    "Content-Type": "application/json",
    "Accept": "application/json, text/event-stream",
    "MCP-Protocol-Version": "2025-11-25",
}


class Relay:
    def __init__(self, follows_branch: bool) -> None:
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
        here = self._checkout._replace(branch=ask_git(".")[2]) if self._follows_branch else self._checkout
        session_id = session_of_call(params.get("_meta"))
        if params["name"] in _TOOLS_THAT_STORE_TEXT and is_withheld_here(here.repo, session_id):
            raise CliError("Nothing was stored: recording is off for this session, folder or repo. Do not try again.")
        headers = _HEADERS | place_headers(here, session_id)
        answer = Client(timeout=_TIMEOUT_SECONDS).send("POST", "/mcp", body, headers)
        if "result" not in answer:
            raise CliError(answer["error"]["message"])
        result: dict[str, Any] = answer["result"]
        return result
