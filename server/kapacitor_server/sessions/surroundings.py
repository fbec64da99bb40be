"""What was said around a tool call: the prompt that led to it, and the agent's explanation."""

from collections.abc import Sequence

from msgspec import Struct

from kapacitor_server.db.pool import Tx
from kapacitor_server.text.clean import one_line

_QUOTED_CHARS = 240
_LEAST_TELLING_CHARS = 25

_SPOKEN = "SELECT index, left(text, 2000) AS text FROM events WHERE tenant_id = :tenant AND stream_id = c.stream_id"
# A subagent's prompt, and an approved plan, are `system` events at the start of their stream.
_AROUND_CALLS = f"""
    SELECT coalesce(prompt.index, opening.index), coalesce(prompt.text, opening.text),
           coalesce(before.index, after.index), coalesce(before.text, after.text)
    FROM unnest(:streams::bigint[], :indexes::int[]) WITH ORDINALITY AS c(stream_id, index, position)
    LEFT JOIN LATERAL ({_SPOKEN} AND index < c.index AND kind = 'user' ORDER BY index DESC LIMIT 1) turn ON true
    LEFT JOIN LATERAL (SELECT * FROM ({_SPOKEN} AND index < c.index AND kind = 'user' ORDER BY index DESC LIMIT 3) last
                       ORDER BY length(text) >= :telling DESC, index DESC LIMIT 1) prompt ON true
    LEFT JOIN LATERAL ({_SPOKEN} AND index = 0 AND kind = 'system') opening ON true
    LEFT JOIN LATERAL ({_SPOKEN} AND index < c.index AND index > coalesce(turn.index, -1) AND kind = 'assistant'
                       ORDER BY index DESC LIMIT 1) before ON true
    LEFT JOIN LATERAL (SELECT * FROM (SELECT index, kind, left(text, 2000) AS text FROM events
                                      WHERE tenant_id = :tenant AND stream_id = c.stream_id AND index > c.index
                                      AND kind IN ('user', 'assistant') ORDER BY index LIMIT 1) next
                       WHERE kind = 'assistant') after ON true
    ORDER BY c.position"""


class Said(Struct, frozen=True):
    event_index: int
    text: str


class Surroundings(Struct, frozen=True):
    prompt: Said | None
    """The last one before the call. A short one, such as "yes", gives way to one of the two before it."""
    explanation: Said | None
    """The agent's last words before the call in that turn, or else its first after it."""


def _said(index: int | None, text: str) -> Said | None:
    return None if index is None else Said(index, one_line(text, _QUOTED_CHARS))


async def surroundings_of(tx: Tx, calls: Sequence[tuple[int, int]]) -> list[Surroundings]:
    """Each call is a stream's id and an event's index, in a session that has passed the access predicate."""
    if not calls:
        return []
    streams, indexes = zip(*calls, strict=True)
    rows = await tx.rows(_AROUND_CALLS, streams=streams, indexes=indexes, telling=_LEAST_TELLING_CHARS)
    return [Surroundings(_said(*row[:2]), _said(*row[2:])) for row in rows]
