"""Which text of an event or a header is searchable, and reading that text back."""

import re
from collections.abc import Collection, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from kapacitor_server.db.pool import Tx
from kapacitor_server.search.matches import Location
from kapacitor_server.sessions.texts import SessionTexts, texts_by_session
from kapacitor_server.transcripts.model import Event
from kapacitor_server.transcripts.tool_calls import RECALL_STUB, SUBAGENT_TOOLS

FAILURE_HEAD = 600

_LINE_NUMBER = re.compile(r"\n {0,6}\d{1,7}[→\t]")  # in front of each line of a file that was read
# LIMIT keeps each lookup on the primary key, whatever the planner believes about a table that has just been filled.
_EVENTS_AT = """
    SELECT e.stream_id, e.index, e.kind, e.text, e.tool, e.failed
    FROM unnest(:streams::bigint[], :indexes::int[]) AS wanted(stream_id, index),
         LATERAL (SELECT * FROM events
                  WHERE tenant_id = :tenant AND stream_id = wanted.stream_id AND index = wanted.index LIMIT 1) e"""


class Tier(IntEnum):
    """A search covers the default tier, and the others on request. The numbers are stored."""

    DEFAULT = 0
    THINKING = 1
    TOOL_OUTPUT = 2
    NOTES = 3
    """A second copy of a written note, which is scored apart from the transcript."""


TIERS_OF_EVENTS = (Tier.DEFAULT, Tier.THINKING, Tier.TOOL_OUTPUT)


class Header(NamedTuple):
    """What is searchable about a session as a whole. A field's position is its index in a `Location`."""

    title: str
    summary: str
    plan: str
    branch: str


def header_of(texts: SessionTexts) -> Header:
    summary = "\n".join([texts.searchable_summary, *texts.written_topics])
    return Header(texts.title, summary, texts.plan or "", texts.branch or "")


def indexed_texts(event: Event) -> Iterator[tuple[Tier, str]]:
    is_subagents_report = (event.tool or "").lower() in SUBAGENT_TOOLS
    if event.kind == "thinking":
        yield Tier.THINKING, event.text
    elif event.kind == "tool_call":
        yield Tier.DEFAULT, f"{event.tool} {event.text}"
    elif event.text == RECALL_STUB:
        return
    elif event.kind != "tool_result" or is_subagents_report:
        yield Tier.DEFAULT, event.text
    else:
        yield Tier.TOOL_OUTPUT, _LINE_NUMBER.sub("\n", "\n" + event.text)
        if event.failed:  # people search for the errors that they saw
            yield Tier.DEFAULT, event.text[:FAILURE_HEAD]


async def read_texts(tx: Tx, locations: Sequence[Location], tiers: Collection[Tier]) -> dict[Location, str]:
    """The locations must lie in sessions that have passed the access predicate."""
    in_events = [location for location in locations if not location.is_in_header]
    in_headers = [location for location in locations if location.is_in_header]
    return await _event_texts(tx, in_events, tiers) | await _header_texts(tx, in_headers)


async def _event_texts(tx: Tx, locations: list[Location], tiers: Collection[Tier]) -> dict[Location, str]:
    if not locations:
        return {}
    streams, indexes = zip(*locations, strict=True)
    texts = {}
    for stream_id, index, kind, text, tool, failed in await tx.rows(_EVENTS_AT, streams=streams, indexes=indexes):
        parts = indexed_texts(Event(index, kind, text, tool=tool, failed=failed))
        texts[Location(stream_id, index)] = next((part for tier, part in parts if tier in tiers), "")
    return texts


async def _header_texts(tx: Tx, locations: list[Location]) -> dict[Location, str]:
    if not locations:
        return {}
    stored = await texts_by_session(tx, [-location.stream_id for location in locations])
    return {location: header_of(stored[-location.stream_id])[location.event_index] for location in locations}
