"""Routes that an upload-only token may use too."""

import asyncio

from litestar import delete, get, post
from litestar.params import FromPath

from kapacitor_server.gateway.callers import Ctx, HttpRequest
from kapacitor_server.gateway.openapi import described
from kapacitor_server.identity.grants import revoke_grant
from kapacitor_server.identity.members import Me, describe_me
from kapacitor_server.identity.redaction_rules import ClientRules, describe_rules
from kapacitor_server.ingest.batches import split_upload
from kapacitor_server.ingest.uploads import Receipt, UploadStatus, store_upload, upload_status


@get("/me", operation_class=described())
async def me(ctx: Ctx) -> Me:
    return await describe_me(ctx)


@delete("/me/login", summary="Revoke the token that makes this request", operation_class=described())
async def log_out(ctx: Ctx) -> None:
    await revoke_grant(ctx, ctx.caller.grant_id or 0)


@get("/redaction", summary="The patterns that a client redacts beyond the built-in rules", operation_class=described())
async def redaction(ctx: Ctx) -> ClientRules:
    return await describe_rules(ctx)


@get("/uploads/{session_id:str}", operation_class=described())
async def status_of_upload(ctx: Ctx, session_id: FromPath[str]) -> UploadStatus:
    return await upload_status(ctx, session_id)


@post(
    "/uploads/{session_id:str}",
    status_code=200,
    description="A JSON header on the first line, then transcript lines. May be gzip or zstd encoded.",
    operation_class=described(body="application/octet-stream"),
)
async def upload(ctx: Ctx, request: HttpRequest, session_id: FromPath[str]) -> Receipt:
    async with request.app.state.upload_gate.body(request, ctx.caller.tenant_id) as data:
        return await store_upload(ctx, session_id, *await asyncio.to_thread(split_upload, data))


ROUTES = [me, log_out, redaction, status_of_upload, upload]
