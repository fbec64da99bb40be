"""A file's page."""

import asyncio
from typing import Annotated

from litestar import Response, get

from kapacitor_server.arguments import Name, between
from kapacitor_server.code.history import MOST_SHOWN, HistoryArguments, code_history
from kapacitor_server.gateway.callers import Ctx, HttpRequest
from kapacitor_server.gateway.openapi import from_query
from kapacitor_server.web.pages import page


class FileArguments(HistoryArguments):
    """A page has room for more than a tool's answer."""

    path: Name
    limit: Annotated[int, between(1, MOST_SHOWN)] = 20
    each: Annotated[int, between(1, MOST_SHOWN)] = 5


# The path is in the query, because a browser would resolve a `..` in the address's own path.
@get("/files")
async def file_page(ctx: Ctx, request: HttpRequest) -> Response[str]:
    wanted = from_query(FileArguments, request)
    history = await code_history(ctx, wanted)
    return await asyncio.to_thread(page, request, "file", wanted=wanted, history=history, most_shown=MOST_SHOWN)


ROUTES = [file_page]
