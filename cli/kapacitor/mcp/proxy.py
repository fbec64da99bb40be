"""`kapacitor mcp`: a stdio MCP server that answers the handshake itself and relays tool calls.

It does not use the MCP SDK, whose import alone would make every agent start a second later.
"""

import json
import os
import sys
import threading
from typing import Any

from kapacitor import __version__

PROTOCOL_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")

Message = dict[str, Any]


class Proxy:
    def __init__(self, toolset: str) -> None:
        with open(os.path.join(os.path.dirname(__file__), "toolsets.json"), "rb") as file:
            self._toolset = json.load(file)[toolset]
        self._name = toolset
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
                self._write(_error(None, -32700, "That line is not JSON."))
                continue
            if isinstance(message, list) or (isinstance(message, dict) and message.get("method") == "tools/call"):
                threading.Thread(target=self._respond, args=(message,)).start()
            else:
                self._respond(message)

    def _respond(self, message: object) -> None:
        if isinstance(message, list) and message:
            self._write([answer for answer in map(self._answer, message) if answer])
        else:
            self._write(self._answer(message))

    def _write(self, answer: object) -> None:
        if answer:
            with self._output_lock:
                try:
                    sys.stdout.buffer.write(json.dumps(answer, separators=(",", ":")).encode() + b"\n")
                    sys.stdout.buffer.flush()
                except BrokenPipeError:
                    os._exit(0)

    def _answer(self, message: object) -> Message | None:
        if not isinstance(message, dict):
            return _error(None, -32600, "A request must be a JSON object.")
        if "id" not in message or "result" in message or "error" in message:
            return None
        params = message.get("params") or {}
        if not isinstance(params, dict):
            return _error(message["id"], -32602, "params must be an object.")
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
                result = self._call(params)
            case "tools/call":
                return _error(message["id"], -32602, f"Unknown tool. The tools are: {', '.join(names)}.")
            case _:  # to `server/discover`, this makes a client fall back to `initialize`
                return _error(message["id"], -32601, "Method not found.")
        return {"jsonrpc": "2.0", "id": message["id"], "result": result}

    def _call(self, params: Message) -> Message:
        try:
            with self._relay_lock:
                if self._relay is None:
                    from kapacitor.mcp.relay import Relay

                    self._relay = Relay(follows_branch=self._name == "memory")
            result: Message = self._relay.call(params)
        except Exception as error:  # whatever failed, the agent must get an answer
            return {"content": [{"type": "text", "text": str(error) or repr(error)}], "isError": True}
        return result


def _error(request_id: object, code: int, message: str) -> Message:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}


def serve(toolset: str) -> None:
    try:
        Proxy(toolset).serve()
    except KeyboardInterrupt:
        os._exit(0)
