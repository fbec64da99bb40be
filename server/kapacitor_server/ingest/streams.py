"""Stores a batch's events in their streams, and keeps the index to the streams that are shown."""

from kapacitor_server.db.pool import Tx
from kapacitor_server.ingest.batches import UploadHeader
from kapacitor_server.search.keyword.indexing import SessionIndex
from kapacitor_server.sessions.activities import append_activities
from kapacitor_server.sessions.edit_lines import index_new_edits
from kapacitor_server.sessions.events import append_events
from kapacitor_server.sessions.model import Session
from kapacitor_server.sessions.model_calls import save_model_calls
from kapacitor_server.sessions.streams import Liveness, StreamLabels, grow_stream
from kapacitor_server.text.clean import label
from kapacitor_server.transcripts.model import Batch, Event
from kapacitor_server.workers import Workers

NewEvents = dict[int, list[Event]]
"""By the id of their stream."""


async def store_batch(
    tx: Tx, workers: Workers, session: Session, source_id: int, header: UploadHeader, batch: Batch
) -> NewEvents:
    new_events = {}
    for agent_id, addition in batch.streams.items():
        stream_id = await grow_stream(tx, session, source_id, _labels(agent_id, header), addition)
        await append_events(tx, stream_id, addition.events, addition.usage)
        await save_model_calls(tx, stream_id, list(addition.model_calls.values()))
        await append_activities(tx, stream_id, addition.activities)
        await index_new_edits(tx, workers, stream_id, addition.events)
        new_events[stream_id] = addition.events
    return new_events


def _labels(agent_id: str, header: UploadHeader) -> StreamLabels:
    """A header describes only the subagent whose own file it comes with."""
    if agent_id and agent_id == header.agent_id:
        return StreamLabels(agent_id, label(header.agent_type), label(header.description))
    return StreamLabels(agent_id)


async def index_live_streams(index: SessionIndex, streams: list[Liveness], new_events: NewEvents) -> None:
    appended = []
    for stream in streams:
        events = new_events.get(stream.stream_id)
        if not stream.is_live:
            if stream.was_live:
                await index.remove(stream.stream_id)
        elif events and (stream.was_live or events[0].index == 0):  # all that comes before these is indexed
            appended.append((stream.stream_id, events))
        elif not stream.was_live:
            await index.rebuild(stream.stream_id)
    await index.append(appended)
