"""Routes that read sessions."""

from typing import Annotated

from litestar import get, put
from litestar.params import FromPath
from pydantic import Field

from kapacitor_server.arguments import Arguments, Text, at_most, between
from kapacitor_server.gateway.callers import Ctx, HttpRequest
from kapacitor_server.gateway.openapi import described, from_body, from_query
from kapacitor_server.ingest import describing
from kapacitor_server.ingest.describing import NewTitle
from kapacitor_server.ingest.overview import Overview, overview
from kapacitor_server.notes import missing
from kapacitor_server.search.arguments import SearchAmong
from kapacitor_server.search.searches import SearchResult, TurnArguments, search_sessions, search_turns
from kapacitor_server.search.timeline import MonthZone, Timeline, search_timeline
from kapacitor_server.sessions import recaps, summary
from kapacitor_server.sessions.copies import Copies, session_copies
from kapacitor_server.sessions.details import Origin, session_origin
from kapacitor_server.sessions.generations import Generation, list_generations
from kapacitor_server.sessions.summary import SessionArguments, Summary
from kapacitor_server.sessions.transcript import Transcript, TranscriptArguments, get_session_transcript


class ChainArguments(Arguments):
    chain: bool = False


class RecapArguments(ChainArguments):
    full: bool = True


class RepoRecapArguments(Arguments):
    limit: Annotated[int, between(1, 50)] = 10


class WrittenSummary(Arguments):
    title: Annotated[Text, at_most(1000)] | None = None
    summary_text: Annotated[Text, at_most(20_000)]
    topics: list[Annotated[Text, at_most(1000)]] = Field([], max_length=20)
    only_if_missing: bool = Field(False, description="Answer 409 if the session has a written summary.")


class Advice(Arguments):
    advice: bool = Field(True, description="False leaves out the notes that name arguments to pass for more results.")


class SearchQuery(Advice, SearchAmong):
    pass


class TimelineQuery(MonthZone, SearchQuery):
    pass


class TurnQuery(Advice, TurnArguments):
    pass


@get("/sessions/search", operation_class=described(SearchQuery))
async def search(ctx: Ctx, request: HttpRequest) -> SearchResult:
    arguments = from_query(SearchQuery, request)
    return await search_sessions(ctx, arguments, with_advice=arguments.advice)


@get("/sessions/turns", operation_class=described(TurnQuery))
async def turns(ctx: Ctx, request: HttpRequest) -> SearchResult:
    arguments = from_query(TurnQuery, request)
    return await search_turns(ctx, arguments, with_advice=arguments.advice)


@get("/sessions/when", operation_class=described(TimelineQuery))
async def when(ctx: Ctx, request: HttpRequest) -> Timeline:
    arguments = from_query(TimelineQuery, request)
    return await search_timeline(ctx, arguments, with_advice=arguments.advice, utc_offsets=arguments.utc_offsets)


@get("/sessions/{session_id:str}/origin", operation_class=described())
async def origin(ctx: Ctx, session_id: FromPath[str]) -> Origin:
    return await session_origin(ctx, session_id)


@get("/sessions/{session_id:str}/copies", operation_class=described())
async def copies(ctx: Ctx, session_id: FromPath[str]) -> Copies:
    return await session_copies(ctx, session_id)


@get("/sessions/{session_id:str}/summary", operation_class=described())
async def session_summary(ctx: Ctx, request: HttpRequest, session_id: FromPath[str]) -> Summary:
    return await summary.get_session_summary(ctx, from_query(SessionArguments, request, session_id=session_id))


@put("/sessions/{session_id:str}/summary", status_code=204, operation_class=described(body=WrittenSummary))
async def write_summary(ctx: Ctx, request: HttpRequest, session_id: FromPath[str]) -> None:
    written = await from_body(WrittenSummary, request)
    store = missing.store_if_missing if written.only_if_missing else describing.store_written_summary
    await store(ctx, session_id, written.title, written.summary_text, written.topics)


@get("/me/unsummarised-sessions", operation_class=described(missing.UnsummarisedArguments))
async def unsummarised(ctx: Ctx, request: HttpRequest) -> list[missing.Unsummarised]:
    return await missing.unsummarised_sessions(ctx, from_query(missing.UnsummarisedArguments, request))


@put("/sessions/{session_id:str}/title", status_code=204, operation_class=described(body=NewTitle))
async def rename(ctx: Ctx, request: HttpRequest, session_id: FromPath[str]) -> None:
    await describing.rename_session(ctx, session_id, (await from_body(NewTitle, request)).title)


@get("/sessions/{session_id:str}/transcript", operation_class=described(TranscriptArguments))
async def transcript(ctx: Ctx, request: HttpRequest, session_id: FromPath[str]) -> Transcript:
    return await get_session_transcript(ctx, from_query(TranscriptArguments, request, session_id=session_id))


@get("/sessions/{session_id:str}/generations", operation_class=described())
async def generations(ctx: Ctx, session_id: FromPath[str]) -> list[Generation]:
    return await list_generations(ctx, session_id)


@get("/sessions/{session_id:str}/recap", operation_class=described(RecapArguments))
async def recap(ctx: Ctx, request: HttpRequest, session_id: FromPath[str]) -> list[recaps.RecapEntry]:
    arguments = from_query(RecapArguments, request)
    return await recaps.session_recap(ctx, session_id, arguments.chain, arguments.full)


@get("/sessions/{session_id:str}/errors", operation_class=described(ChainArguments))
async def errors(ctx: Ctx, request: HttpRequest, session_id: FromPath[str]) -> list[recaps.Failure]:
    return await recaps.session_errors(ctx, session_id, from_query(ChainArguments, request).chain)


@get("/repositories/{repo_hash:str}/recaps", operation_class=described(RepoRecapArguments))
async def repository_recaps(ctx: Ctx, request: HttpRequest, repo_hash: FromPath[str]) -> list[recaps.RepoRecap]:
    return await recaps.repo_recaps(ctx, repo_hash, from_query(RepoRecapArguments, request).limit)


@get("/status", operation_class=described())
async def status(ctx: Ctx) -> Overview:
    return await overview(ctx)


ROUTES = [
    turns,
    when,
    origin,
    copies,
    search,
    session_summary,
    write_summary,
    unsummarised,
    rename,
    transcript,
    generations,
    recap,
    errors,
    repository_recaps,
    status,
]
