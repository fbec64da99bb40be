"""Kurrent's hook routes. Its fields are claims: the owner comes from the token, and nothing here widens a session."""

import asyncio
import json
from typing import Any

from litestar import Response, get, post
from litestar.params import FromPath
from pydantic import ConfigDict

from kapacitor.contract.repos import parse_remote, parse_repo
from kapacitor_server.arguments import Arguments, Name, WholeNumber
from kapacitor_server.compat import uploads
from kapacitor_server.gateway.callers import Ctx, HttpRequest
from kapacitor_server.gateway.openapi import from_body
from kapacitor_server.ingest import describing
from kapacitor_server.ingest.batches import UploadHeader
from kapacitor_server.problems import Gone, Invalid, Unauthenticated
from kapacitor_server.transcripts.records import as_text, as_time

_IGNORED_HOOKS = ("stop", "notification", "pre-compact", "permission-record", "subagent-start", "subagent-stop")


class Hook(Arguments):
    model_config = ConfigDict(extra="ignore")

    session_id: Name
    vendor: Name = "claude"
    hook_event_name: Name = ""
    cwd: str | None = None
    started_at: str | None = None
    previous_session_id: str | None = None
    default_visibility: str | None = None
    repository: dict[str, Any] = {}
    title: str | None = None
    content: str | None = None
    plan_content: str = ""


class Lines(Hook):
    agent_id: Name = ""
    lines: list[Any]
    line_numbers: list[WholeNumber]


@get("/auth/config")
async def auth_config() -> dict[str, str]:
    """Any provider but `None` makes the client send its bearer token."""
    return {"provider": "Kapacitor"}


@post(["/auth/token", "/auth/refresh"])
async def refuse_login() -> None:
    raise Unauthenticated("This server does not offer Kurrent's login. Put one of its API tokens in the token file.")


@get("/api/sessions/{session_id:str}/last-line")
async def last_line(ctx: Ctx, request: HttpRequest, session_id: FromPath[str]) -> Response[Any]:
    try:
        number = await uploads.last_line(ctx, session_id, request.query_params.get("agentId", ""))
    except Gone:
        return Response(None, status_code=204)
    return Response({"last_line_number": number})


@post(["/hooks/session-start", "/hooks/session-start/codex"], status_code=200)
async def session_start(ctx: Ctx, request: HttpRequest) -> dict[str, str]:
    hook = await from_body(Hook, request)
    owner, name, url, branch = (
        as_text(hook.repository.get(key)) for key in ("owner", "repo_name", "remote_url", "branch")
    )
    repo = parse_remote(url) or parse_repo(f"{owner}/{name}")
    started = as_time(hook.started_at)
    header = {
        "provider": "codex" if request.url.path.endswith("/codex") else hook.vendor,
        "repo": repo and repo.slug,
        "repo_host": repo and repo.host,
        "branch": branch,
        "cwd": hook.cwd,
        "modified_at": started and started.timestamp(),
        "previous_session_id": hook.previous_session_id,
        # The client sends `org_public` even when its user chose `private`, so that is no choice.
        "visibility": "private" if hook.default_visibility == "private" else None,
    }
    await uploads.open_stream(
        ctx, hook.session_id, UploadHeader.parse(header), live=hook.hook_event_name != "session_start"
    )
    if hook.plan_content:
        await describing.store_plan(ctx, hook.session_id, hook.plan_content)
    return {}


def _parse_lines(data: bytes) -> Lines:
    try:
        batch = Lines.parse(json.loads(data))
    except (ValueError, AttributeError, RecursionError):
        raise Invalid("The body must be a JSON object.") from None
    if len(batch.lines) != len(batch.line_numbers):
        raise Invalid("lines and line_numbers must be equally long.")
    return batch


@post("/hooks/transcript", status_code=204)
async def transcript(ctx: Ctx, request: HttpRequest) -> None:
    async with request.app.state.upload_gate.body(request, ctx.caller.tenant_id) as data:
        batch = await asyncio.to_thread(_parse_lines, data)
        lines = list(zip(batch.line_numbers, map(as_text, batch.lines), strict=True))
        await uploads.store_numbered(ctx, batch.session_id, batch.vendor, batch.agent_id, lines)


@post(["/hooks/session-end", "/hooks/session-end/claude", "/hooks/session-end/codex"], status_code=200)
async def session_end(ctx: Ctx, request: HttpRequest) -> dict[str, str]:
    """Never asks for a model-written summary, which would spend the person's quota."""
    await uploads.close_session(ctx, (await from_body(Hook, request)).session_id)
    return {}


@post([f"/hooks/{name}" for name in _IGNORED_HOOKS], status_code=204)
async def acknowledge(ctx: Ctx) -> None:
    """The transcript holds all that these say."""


@post("/hooks/set-title", status_code=204)
async def set_title(ctx: Ctx, request: HttpRequest) -> None:
    hook = await from_body(Hook, request)
    await describing.rename_session(ctx, hook.session_id, hook.title or "")


@post(["/hooks/session-title", "/hooks/whats-done"], status_code=204)
async def written_by_model(ctx: Ctx, request: HttpRequest) -> None:
    hook = await from_body(Hook, request)
    await describing.store_written_summary(ctx, hook.session_id, hook.title, hook.content)


@post("/api/sessions/{session_id:str}/plan", status_code=204)
async def plan(ctx: Ctx, request: HttpRequest, session_id: FromPath[str]) -> None:
    await describing.store_plan(ctx, session_id, (await from_body(Hook, request, session_id=session_id)).plan_content)


ROUTES = [
    auth_config,
    refuse_login,
    last_line,
    session_start,
    transcript,
    session_end,
    acknowledge,
    set_title,
    written_by_model,
    plan,
]
