"""Sums the model calls of some sessions in the database, as far as they can be summed before they are priced."""

import functools
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Literal, LiteralString

from msgspec import Struct

from kapacitor_server.db.pool import Tx
from kapacitor_server.sessions.selection import Selection

Grouping = Literal["day", "repo", "member", "agent", "model"]

_FIRST_LOCAL_DAY = date(2020, 1, 1)

# The calls of the stream `st`, if no older server has written to it.
_METERED_CALLS = """
    SELECT call_key, at AS stated_at, coalesce(at, st.session_started_at) AS at, model, input_tokens, output_tokens,
           cache_read_tokens, cache_write_tokens, hour_write_tokens,
           (input_tokens + cache_read_tokens + cache_write_tokens) / requests AS prompt_tokens
    FROM model_calls WHERE tenant_id = :tenant AND stream_id = st.id AND NOT st.is_incomplete"""
# Tokens may be charged to a prompt or a tool's result, which names no model. Then the nearest one that is named counts.
_MODEL_NEARBY = """
    SELECT near.model FROM events near
    WHERE near.tenant_id = :tenant AND near.stream_id = st.id AND near.model IS NOT NULL AND near.kind <> 'system'"""
# The same for any other stream, from its events. There the input includes the cache writes, and the size of a prompt
# is not known. Only the stream has a count of cache reads, which is dealt out evenly, to the last token.
_CALLS_FROM_EVENTS = f"""
    SELECT hashtextextended(st.family || ' ' || st.agent_key, e.index), e.at, coalesce(e.at, st.session_started_at),
           coalesce(e.model, ({_MODEL_NEARBY} AND near.index > e.index ORDER BY near.index LIMIT 1),
                             ({_MODEL_NEARBY} AND near.index < e.index ORDER BY near.index DESC LIMIT 1)),
           e.input_tokens, e.output_tokens,
           st.cached_tokens * e.number / e.calls - st.cached_tokens * (e.number - 1) / e.calls,
           0::bigint, 0::bigint, 0::bigint
    FROM (SELECT index, at, model, input_tokens, output_tokens,
                 row_number() OVER (ORDER BY index) AS number, count(*) OVER () AS calls
          FROM events WHERE tenant_id = :tenant AND stream_id = st.id AND input_tokens + output_tokens > 0) e
    WHERE st.is_incomplete"""
_CALLS = f"SELECT * FROM ({_METERED_CALLS} UNION ALL {_CALLS_FROM_EVENTS}) c WHERE at BETWEEN :since AND :until"
# Spares reading the calls of most streams. Copilot CLI states its sums on exit, which may be long after its last event.
_MAY_HAVE_CALLS_IN_PERIOD = """coalesce(
    started_at - interval '1 day' <= :until AND (ended_at + interval '1 day' >= :since OR provider = 'copilot'), true)"""
# For each stream, the calls that count in another. Few keys repeat, so only those are sorted with all their columns.
# The array and `IS TRUE` make PostgreSQL look keys up in a hash table. Given a join, it would sort every call.
_COPIES = f"""
    SELECT stream_id, array_agg(call_key) AS keys FROM (
        SELECT st.id AS stream_id, c.call_key,
               row_number() OVER (PARTITION BY c.call_key, c.stated_at, st.owner_id
                                  ORDER BY c.output_tokens DESC, st.is_fork, st.id) AS place
        FROM chosen st, LATERAL ({_CALLS}) c
        WHERE (c.call_key IN (SELECT unnest(ARRAY(SELECT call_key FROM repeated)))) IS TRUE) ranked
    WHERE place > 1 GROUP BY stream_id"""
_SUMS = """
    min(c.at) AS at, min(c.prompt_tokens) AS prompt_tokens, sum(c.input_tokens)::bigint AS input_tokens,
    sum(c.output_tokens)::bigint AS output_tokens, sum(c.cache_read_tokens)::bigint AS cache_read_tokens,
    sum(c.cache_write_tokens)::bigint AS cache_write_tokens, sum(c.hour_write_tokens)::bigint AS hour_write_tokens"""
_DAY_AND_PRICE = """
    width_bucket(c.at, :midnights::timestamptz[]), date_bin('1 day', c.at, 'epoch'::timestamptz),
    width_bucket(c.prompt_tokens, :tier_starts::bigint[])"""
_HOLDS_NO_COUNTS = """s.event_count > 0 AND s.ended_at >= :since AND s.started_at <= :until AND NOT EXISTS (
    SELECT FROM streams st
    WHERE st.tenant_id = :tenant AND st.session_id = s.id AND st.live
      AND (st.input_tokens + st.output_tokens + st.cached_tokens > 0
           OR EXISTS (SELECT FROM model_calls c WHERE c.tenant_id = :tenant AND c.stream_id = st.id)))"""


@dataclass(frozen=True)
class Period:
    since: datetime
    until: datetime
    zone: tzinfo
    """In which its days are counted."""


class Sum(Struct, frozen=True):
    """Calls of one model that share a day, a name and a price."""

    name: str | None
    """Their repo, member or agent, if they are grouped by one."""
    model: str | None
    at: datetime
    """Of the first."""
    prompt_tokens: int
    """Of the smallest, which is in the same price tier as the others."""
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    hour_write_tokens: int
    incomplete_sessions: list[int] | None
    """Those that were counted from their events."""


def _sums_sql(selection: Selection) -> LiteralString:
    """Copies are found among the selected sessions alone, so one that the caller cannot see changes nothing.

    Only a member's own sessions can hold copies of each other, because a transcript can name any id. Sessions with the
    same first message are all counted from events if one has to be, as only then do their copies have the same keys.
    """
    return f"""
        WITH visible AS (
            SELECT st.id, st.session_id, st.agent_key, st.cached_tokens, st.started_at, st.ended_at, s.owner_id,
                   s.repo, s.provider, s.copied_events > 0 AS is_fork, s.started_at AS session_started_at,
                   coalesce(s.origin, s.agent_key) AS family,
                   bool_or(st.metered_tokens <> st.input_tokens + st.output_tokens + st.cached_tokens)
                       OVER (PARTITION BY s.owner_id, coalesce(s.origin, s.agent_key), st.agent_key) AS is_incomplete
            FROM sessions s JOIN streams st ON st.tenant_id = s.tenant_id AND st.session_id = s.id
            WHERE {selection.sql} AND st.live),
        chosen AS (SELECT * FROM visible WHERE {_MAY_HAVE_CALLS_IN_PERIOD}),
        repeated AS MATERIALIZED (
            SELECT c.call_key FROM chosen st, LATERAL ({_CALLS}) c GROUP BY c.call_key HAVING count(*) > 1),
        copies AS MATERIALIZED ({_COPIES})
        SELECT CASE :by::text WHEN 'repo' THEN st.repo WHEN 'member' THEN m.username WHEN 'agent' THEN st.provider END AS name,
               c.model, array_agg(st.session_id) FILTER (WHERE st.is_incomplete) AS incomplete_sessions, {_SUMS}
        FROM chosen st
        JOIN members m ON m.tenant_id = :tenant AND m.id = st.owner_id
        LEFT JOIN copies ON copies.stream_id = st.id,
        LATERAL (SELECT c.model, {_SUMS} FROM ({_CALLS}) c WHERE c.call_key NOT IN (SELECT unnest(copies.keys))
                 GROUP BY c.model, {_DAY_AND_PRICE}) c
        GROUP BY 1, c.model, {_DAY_AND_PRICE}"""


@functools.lru_cache(maxsize=32)
def _midnights(zone: tzinfo, today: date) -> list[datetime]:
    """Worked out here, because the database may not know the zone by the name that a browser gives it."""
    days = range((today - _FIRST_LOCAL_DAY).days + 366)
    return [datetime.combine(_FIRST_LOCAL_DAY + timedelta(days=day), time(), zone).astimezone(UTC) for day in days]


async def sum_calls(tx: Tx, selection: Selection, period: Period, by: Grouping, tier_starts: list[int]) -> list[Sum]:
    """No sum spans a local midnight, the start of a price tier, or a midnight in UTC, at which prices change."""
    return await tx.all(
        Sum,
        _sums_sql(selection),
        **selection.values,
        since=period.since,
        until=period.until,
        by=by,
        midnights=_midnights(period.zone, datetime.now(UTC).date()),
        tier_starts=tier_starts,
    )


def without_counts(selection: Selection, period: Period) -> Selection:
    return selection.where(_HOLDS_NO_COUNTS, since=period.since, until=period.until)
