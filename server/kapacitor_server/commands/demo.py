"""Fills a throwaway server with invented sessions, through the same path as any upload."""

import json
import tomllib
import uuid
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from kapacitor_server.context import Context, Services
from kapacitor_server.identity import grants, groups, links, members, tenants
from kapacitor_server.ingest.batches import UploadHeader
from kapacitor_server.ingest.uploads import store_upload
from kapacitor_server.sharing.visibility import share
from kapacitor_server.transcripts.model import MAIN


def _claude_lines(turns: list[dict[str, Any]], start: datetime, branch: str) -> Iterator[bytes]:
    def line(number: int, role: str, block: dict[str, Any], **fields: Any) -> bytes:
        usage = {"input_tokens": 900, "output_tokens": len(str(block)) // 4, "cache_read_input_tokens": 4000 * number}
        message = {"role": role, "content": [block], "model": "sample-model", "usage": usage}
        at = (start + timedelta(seconds=40 * number)).isoformat()
        record = {"type": role, "uuid": str(uuid.uuid4()), "timestamp": at, "cwd": "/sample", "gitBranch": branch}
        return json.dumps({**record, "message": message, **fields}).encode()

    for number, turn in enumerate(turns):
        if "tool" in turn:
            call = {"type": "tool_use", "id": str(number), "name": turn["tool"], "input": turn["input"]}
            yield line(number, "assistant", call)
            result = {
                "type": "tool_result",
                "tool_use_id": str(number),
                "content": turn["output"],
                "is_error": "failed" in turn,
            }
            yield line(number, "user", result, toolUseResult={"agentId": turn.get("subagent")})
        elif "thinking" in turn:
            yield line(number, "assistant", {"type": "thinking", "thinking": turn["thinking"]})
        else:
            ((role, text),) = turn.items()
            yield line(number, role, {"type": "text", "text": text})


async def _upload(ctx: Context, session: dict[str, Any]) -> None:
    session_id = str(uuid.uuid4())
    start = datetime.now(UTC) - timedelta(days=session["days_ago"], hours=2)
    header = {
        "provider": "claude",
        "repo": session["repo"],
        "title": session["title"],
        "visibility": session["visibility"],
    }
    turns_by_agent = {MAIN: session["turns"], **session.get("subagents", {})}
    for agent_id, turns in turns_by_agent.items():
        lines = list(_claude_lines(turns, start, session["branch"]))
        await store_upload(ctx, session_id, UploadHeader.parse(header | {"agent_id": agent_id}), lines)
    if "group" in session:
        await share(ctx, session_id, "group", session["group"])


async def load_demo(services: Services) -> str:
    """Loads the sample data, and returns what to tell the person who started the server."""
    sample = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    operator = await tenants.create_tenant(services, "demo")
    await groups.create_group(operator, "payments")
    contexts: dict[str, Context] = {}
    for username, name in sample["members"].items():
        await members.add_member(operator, username, name, "member" if contexts else "admin")
        await groups.set_group_member(operator, "payments", username, belongs=True)
        token = await grants.create_api_token(operator, "Sample data", username=username)
        contexts[username] = replace(operator, caller=await grants.authenticate(services, token.token))
    for session in sample["sessions"]:
        await _upload(contexts[session["owner"]], session)
    link = await links.create_signin_link(operator, next(iter(contexts)))
    return f"\nIt holds invented sample data, and forgets everything when it stops. Sign in (single use):\n\n  {link}\n"
