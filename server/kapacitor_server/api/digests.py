"""Routes for the digest and the recurring failures."""

from datetime import timedelta, timezone
from typing import Annotated

from litestar import get
from pydantic import Field

from kapacitor_server.arguments import between
from kapacitor_server.gateway.callers import Ctx, HttpRequest
from kapacitor_server.gateway.openapi import described, from_query
from kapacitor_server.insights.digest_model import Digest
from kapacitor_server.insights.digest_wording import as_markdown
from kapacitor_server.insights.digests import DigestArguments, work_digest
from kapacitor_server.insights.failures import RecurringArguments, RecurringFailures, recurring_errors


class DigestQuery(DigestArguments):
    markdown: bool = Field(False, description="Also give the digest as Markdown.")
    utc_offset: Annotated[int, between(-1439, 1439)] = Field(0, description="In minutes, for the days that it names.")


@get("/digest", operation_class=described(DigestQuery))
async def digest(ctx: Ctx, request: HttpRequest) -> Digest:
    query = from_query(DigestQuery, request)
    zone = timezone(timedelta(minutes=query.utc_offset))
    answer = await work_digest(ctx, query, zone)
    if query.markdown:
        answer.markdown = as_markdown(answer, zone)
    return answer


@get("/errors/recurring", operation_class=described(RecurringArguments))
async def recurring_failures(ctx: Ctx, request: HttpRequest) -> RecurringFailures:
    return await recurring_errors(ctx, from_query(RecurringArguments, request))


ROUTES = [digest, recurring_failures]
