"""The only writer of `model_calls`, from which usage is counted without reading any event."""

from kapacitor_server.db.columns import as_columns
from kapacitor_server.db.pool import Tx
from kapacitor_server.db.text_columns import TextColumns
from kapacitor_server.sessions.streams import OF_THE_SESSIONS_STREAMS
from kapacitor_server.transcripts.model import ModelCall

CALL_MODELS = TextColumns("model_calls", ("model",), OF_THE_SESSIONS_STREAMS)

_SAVE = """
    INSERT INTO model_calls AS c (tenant_id, stream_id, call_key, at, model, requests, input_tokens, output_tokens,
                                  cache_read_tokens, cache_write_tokens, hour_write_tokens)
    SELECT :tenant, :stream, unnest(:key::bigint[]), unnest(:at::timestamptz[]), unnest(:model::text[]),
           unnest(:requests::int[]), unnest(:input_tokens::bigint[]), unnest(:output_tokens::bigint[]),
           unnest(:cache_read_tokens::bigint[]), unnest(:cache_write_tokens::bigint[]),
           unnest(:hour_write_tokens::bigint[])
    ON CONFLICT (tenant_id, stream_id, call_key) DO UPDATE SET
        input_tokens = greatest(c.input_tokens, excluded.input_tokens),
        output_tokens = greatest(c.output_tokens, excluded.output_tokens),
        cache_read_tokens = greatest(c.cache_read_tokens, excluded.cache_read_tokens),
        cache_write_tokens = greatest(c.cache_write_tokens, excluded.cache_write_tokens),
        hour_write_tokens = greatest(c.hour_write_tokens, excluded.hour_write_tokens)"""


async def save_model_calls(tx: Tx, stream_id: int, calls: list[ModelCall]) -> None:
    """A call that an earlier batch began keeps its time, and grows as in `ModelCall.grow_to`."""
    if calls:
        await tx.run(_SAVE, stream=stream_id, **as_columns(calls))
