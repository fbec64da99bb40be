"""The only writer of `events`, and reading them back whole."""

from kapacitor_server.db.columns import as_columns
from kapacitor_server.db.pool import Tx
from kapacitor_server.db.text_columns import TextColumns
from kapacitor_server.sessions.streams import OF_THE_SESSIONS_STREAMS
from kapacitor_server.transcripts.model import Event, Usage

EVENT_TEXTS = TextColumns("events", ("text", "files", "tool", "model"), OF_THE_SESSIONS_STREAMS)
EVENT_COLUMNS = "index, kind, text, at, model, tool, call_index, failed, files, subagent, input_tokens, output_tokens"
"""What to select from `events` to get an `Event`."""

_BETWEEN = f"""
    SELECT {EVENT_COLUMNS} FROM events
    WHERE tenant_id = :tenant AND stream_id = :stream AND index >= :start AND index < :end ORDER BY index"""
# COPY would be faster, but row-level security forbids it. Each event's files travel as lines: arrays cannot be ragged.
_INSERT = rf"""
    INSERT INTO events (tenant_id, stream_id, {EVENT_COLUMNS})
    SELECT :tenant, :stream, index, kind, text, at, model, tool, call_index, failed, string_to_array(files, E'\n'), subagent,
           input_tokens, output_tokens
    FROM (SELECT unnest(:index::int[]), unnest(:kind::text[]), unnest(:text::text[]), unnest(:at::timestamptz[]),
                 unnest(:model::text[]), unnest(:tool::text[]), unnest(:call_index::int[]), unnest(:failed::boolean[]),
                 unnest(:files::text[]), unnest(:subagent::text[]), unnest(:input_tokens::bigint[]),
                 unnest(:output_tokens::bigint[])) AS sent({EVENT_COLUMNS})"""
_ADD_TOKENS = """
    UPDATE events SET input_tokens = input_tokens + :input_tokens, output_tokens = output_tokens + :output_tokens
    WHERE tenant_id = :tenant AND stream_id = :stream AND index = :index"""


async def events_between(tx: Tx, stream_id: int, start: int, end: int) -> list[Event]:
    return await tx.all(Event, _BETWEEN, stream=stream_id, start=start, end=end)


async def append_events(tx: Tx, stream_id: int, events: list[Event], usages: list[Usage]) -> None:
    """A usage is charged to its event, which an earlier batch may have stored."""
    new_by_index = {event.index: event for event in events}
    for usage in usages:
        if event := new_by_index.get(usage.event_index):
            event.input_tokens += usage.input_tokens
            event.output_tokens += usage.output_tokens
        else:
            await tx.run(
                _ADD_TOKENS,
                stream=stream_id,
                index=usage.event_index,
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
            )
    if events:
        columns = as_columns(events)
        columns["files"] = ["\n".join(files) for files in columns["files"]]
        await tx.run(_INSERT, stream=stream_id, **columns)
