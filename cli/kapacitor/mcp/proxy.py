"""`kapacitor mcp`: a stdio MCP server that answers the handshake itself and relays tool calls.

It does not use the MCP SDK, whose import alone would make every agent start a second later.
"""

import json
import os
import sys
import threading
from typing import Any

from kapacitor import __version__
from kapacitor.mcp.workspace import Workspace

PROTOCOL_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")

# JSON-RPC's error codes
_PARSE_ERROR = -32700
_INVALID_REQUEST = -32600
_METHOD_NOT_FOUND = -32601
_INVALID_PARAMS = -32602

Message = dict[str, Any]


class Proxy:
    def __init__(self, toolset: str, target: str | None = None) -> None:
        """`target` is what the review tools look at when a call names nothing."""
        with open(os.path.join(os.path.dirname(__file__), "toolsets.json"), "rb") as file:
            self._toolset = json.load(file)[toolset]
        self._name = toolset
        self._target = target
        self._workspace = Workspace(self._write)
        self._output_lock = threading.Lock()
        self._relay_lock = threading.Lock()
        self._relay: Any = None

    def serve(self) -> None:
        for line in sys.stdin.buffer:
            if not line.strip():
                continue
            try:
                message = json.loads(line)
            except (ValueError, RecursionError):
                self._write(_error(None, _PARSE_ERROR, "That line is not JSON."))
                continue
            self._workspace.note(message)
            if _may_be_slow(message):
                threading.Thread(target=self._respond, args=(message,)).start()
            else:
                self._respond(message)
        self._workspace.note_end_of_input()

    def _respond(self, message: object) -> None:
        if isinstance(message, list) and message:
            answers = map(self._answer, message)
            self._write([answer for answer in answers if answer])
        else:
            self._write(self._answer(message))

    def _write(self, answer: object) -> None:
        if not answer:
            return
        line = json.dumps(answer, separators=(",", ":")).encode() + b"\n"
        with self._output_lock:
            try:
                sys.stdout.buffer.write(line)
                sys.stdout.buffer.flush()
            except BrokenPipeError:  # the agent has gone
                os._exit(0)

    def _answer(self, message: object) -> Message | None:
        if not isinstance(message, dict):
            return _error(None, _INVALID_REQUEST, "A request must be a JSON object.")
        if "id" not in message or "result" in message or "error" in message:
            return None  # a notification or a response, neither of which is answered
        params = message.get("params") or {}
        if not isinstance(params, dict):
            return _error(message["id"], _INVALID_PARAMS, "params must be an object.")
        names = [tool["name"] for tool in self._toolset["tools"]]
        result: Message
        match message.get("method"):
            case "initialize":
                wanted = params.get("protocolVersion")
                result = {
                    "protocolVersion": wanted if wanted in PROTOCOL_VERSIONS else PROTOCOL_VERSIONS[0],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "kapacitor", "version": __version__},
                    "instructions": self._toolset["instructions"],
                }
            case "ping":
                result = {}
            case "tools/list":
                result = {"tools": self._toolset["tools"]}
            case "tools/call" if params.get("name") in names:
                result = self._call(self._with_target(params))
            case "tools/call":
                return _error(message["id"], _INVALID_PARAMS, f"Unknown tool. The tools are: {', '.join(names)}.")
            case _:  # a client that tried `server/discover` then falls back to `initialize`
                return _error(message["id"], _METHOD_NOT_FOUND, "Method not found.")
        return {"jsonrpc": "2.0", "id": message["id"], "result": result}

    def _with_target(self, params: Message) -> Message:
        (tool,) = [tool for tool in self._toolset["tools"] if tool["name"] == params["name"]]
        arguments = params.get("arguments") or {}
        if not self._target or "target" not in tool["inputSchema"]["properties"] or not isinstance(arguments, dict):
            return params
        if arguments.get("target") in (None, "", "null"):
            return params | {"arguments": arguments | {"target": self._target}}
        return params

    def _call(self, params: Message) -> Message:
        try:
            with self._relay_lock:
                if self._relay is None:
                    # It is imported at the first call, so that the handshake does not wait for it.
                    from kapacitor.mcp.relay import Relay

                    self._relay = Relay(follows_branch=self._name != "sessions")
            result: Message = self._relay.call(params, self._workspace)
        except Exception as error:  # whatever failed, the agent must get an answer
            return {"content": [{"type": "text", "text": str(error) or repr(error)}], "isError": True}
        return result


def _may_be_slow(message: object) -> bool:
    """A tool call waits for the server, and a batch may hold one. Neither must hold up a ping."""
    if isinstance(message, dict):
        return message.get("method") == "tools/call"
    return isinstance(message, list)


def _error(request_id: object, code: int, message: str) -> Message:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}


def serve(toolset: str, target: str | None = None) -> None:
    try:
        Proxy(toolset, target).serve()
    except KeyboardInterrupt:
        os._exit(0)
