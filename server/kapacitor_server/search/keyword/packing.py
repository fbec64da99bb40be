"""Builds the packed index in the background, a segment at a time. The only writer of its tables, beside their triggers.

A segment is always made from the passages as they are now, and gets the highest number, so it overrules all others.
It is written in the transaction that takes its passages off the log, so a crash at any point loses nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import uuid4

import numpy as np

from kapacitor_server.db.pool import Tx
from kapacitor_server.search.keyword.packed_format import (
    NO_SESSION,
    SEGMENT_PASSAGES,
    SourcePassage,
    pack_segment,
)
from kapacitor_server.search.keyword.packed_layout import Layout, SegmentState, layout_of, read_segments
from kapacitor_server.search.keyword.packed_reader import PACKED_TIERS
from kapacitor_server.sessions.selection import events_of_tenant
from kapacitor_server.workers import Workers

LEAST_CHANGES = 128
"""Fewer are cheaper to look into at each search than to pack."""
_MOST_BYTES = 64 * 2**20
_PASSAGES_PER_READ = 256
_BLOCKS_PER_WRITE = 1000

_LOGGED = f"""
    SELECT passage_id, writer FROM passage_changes WHERE tenant_id = :tenant ORDER BY passage_id LIMIT {SEGMENT_PASSAGES}"""
_THIS_WRITER = "pg_current_xact_id()::text::bigint"
_LOG_PASSAGES = f"""
    INSERT INTO passage_changes (tenant_id, passage_id, writer)
    SELECT tenant_id, id, {_THIS_WRITER} FROM passages WHERE tenant_id = :tenant AND part = 0 AND id & 3 = ANY(:tiers)
    ON CONFLICT DO NOTHING"""
_LOG_ONE = f"""
    INSERT INTO passage_changes (tenant_id, passage_id, writer) VALUES (:tenant, :id, {_THIS_WRITER}) ON CONFLICT DO NOTHING"""
_CLEAR_LOG = "DELETE FROM passage_changes WHERE tenant_id = :tenant"
_TAKE_OFF_LOG = """
    DELETE FROM passage_changes c USING unnest(:ids::bigint[], :writers::bigint[]) AS taken(passage_id, writer)
    WHERE c.tenant_id = :tenant AND c.passage_id BETWEEN :first AND :last
      AND c.passage_id = taken.passage_id AND c.writer = taken.writer"""
_PASSAGES = """
    SELECT id, session_id, term_count, convert_to(array_to_string(tsvector_to_array(tsv), ' '), 'UTF8') AS lexemes,
           coalesce(triples, '') AS triples
    FROM passages WHERE tenant_id = :tenant AND id = ANY(:ids)"""
_DROP_SEGMENTS = "DELETE FROM packed_segments WHERE tenant_id = :tenant AND number = ANY(:numbers)"
_ADD_SEGMENT = """
    INSERT INTO packed_segments (tenant_id, number, token, is_full, session_ids, directory, frequent_terms)
    VALUES (:tenant, :number, :token, :is_full, :session_ids, :directory, :frequent_terms)"""
_ADD_BLOCKS = """
    INSERT INTO packed_blocks (tenant_id, segment, last_key, data)
    SELECT tenant_id, number, unnest(:last_keys::bytea[]), unnest(:blocks::bytea[])
    FROM packed_segments WHERE tenant_id = :tenant AND number = :number"""
_ERASE = """
    WITH erased AS (
        UPDATE packed_segments SET is_erased = true, frequent_terms = ''
        WHERE tenant_id = :tenant AND NOT is_erased AND number = ANY(:numbers) RETURNING number)
    DELETE FROM packed_blocks WHERE tenant_id = :tenant AND segment = ANY(ARRAY(SELECT number FROM erased))"""
_SEGMENTS_WITH_SESSIONS = "SELECT number FROM packed_segments WHERE tenant_id = :tenant AND session_ids && :session_ids"
_ALL_CHANGED = "SELECT DISTINCT passage_id FROM passage_changes WHERE tenant_id = :tenant"
_TAKE_ERASURES = "DELETE FROM packed_erasures WHERE tenant_id = :tenant RETURNING session_id"


class _Logged(NamedTuple):
    passage_id: int
    writer: int


async def erase_outdated(tx: Tx) -> None:
    """Drops the words of passages that have been replaced, with the rest of their segments, which are packed again.

    Otherwise those words stay stored, though no search finds them, until their segment is next merged.
    """
    await tx.lock("packing")
    segments = await read_segments(tx)
    if not segments:
        return
    layout = await layout_of(tx, segments)
    changed_ids = await tx.column(_ALL_CHANGED)
    outdated = []
    for position, segment in enumerate(segments):
        current_ids = np.setdiff1d(layout.passages_of(position), changed_ids)
        if len(current_ids) < len(layout.contents[position].directory):
            outdated.append(segment.number)
    await tx.run(_ERASE, numbers=outdated)


async def forget_logs(tx: Tx) -> None:
    await tx.run(_CLEAR_LOG)
    await tx.run(_TAKE_ERASURES)


async def pack_next(tx: Tx, workers: Workers, from_events: int | None, least_changes: int = LEAST_CHANGES) -> bool:
    """One step, and whether it was needed. A tenant is packed once it has `from_events`. With None, nothing is packed."""
    if not await tx.try_lock("packing"):
        return False
    segments = await read_segments(tx)
    if not segments:
        return await _begin_if_large(tx, workers, from_events)
    # The last step may have read a session that was being erased. This step is short, as deletions wait for it.
    if erased_sessions := await tx.column(_TAKE_ERASURES):
        await tx.run(_ERASE, numbers=await tx.column(_SEGMENTS_WITH_SESSIONS, session_ids=erased_sessions))
        return True
    if from_events is None:
        return False

    layout = await layout_of(tx, segments)
    erased = [position for position, segment in enumerate(segments) if segment.is_erased][:1]
    logged = [] if erased else await tx.all(_Logged, _LOGGED)
    if not erased and len(logged) < least_changes:
        return False
    changed_ids = {each.passage_id for each in logged}
    replaced = _with_small_segments(layout, erased, len(changed_ids))
    await _take_off_log(tx, logged)
    await _replace(tx, workers, layout, replaced, changed_ids)
    return True


async def _begin_if_large(tx: Tx, workers: Workers, from_events: int | None) -> bool:
    """An empty segment marks the start. From then on, every passage is in a segment or in the log."""
    await forget_logs(tx)
    if from_events is None or await events_of_tenant(tx) < from_events:
        return False
    await tx.run(_LOG_PASSAGES, tiers=PACKED_TIERS)
    await _write_segment(tx, workers, [], number=1, is_full=False, replacing=[])
    return True


def _with_small_segments(layout: Layout, chosen: list[int], new_passages: int) -> list[int]:
    """Adds the segments that are at most twice as large as the new one, so that few small ones are ever left."""
    sizes = [len(layout.passages_of(position)) for position in range(len(layout.segments))]
    total = new_passages + sum(sizes[position] for position in chosen)
    chosen = list(chosen)
    for position in np.argsort(sizes, kind="stable").tolist():
        size = sizes[position]
        fits = size <= 2 * total and total + size <= SEGMENT_PASSAGES
        if fits and position not in chosen and not (size and layout.segments[position].is_full):
            chosen.append(position)
            total += size
    return chosen


async def _take_off_log(tx: Tx, logged: Sequence[_Logged]) -> None:
    """Before the passages are read, so that any change which that read misses has a row that stays."""
    if logged:
        ids, writers = zip(*logged, strict=True)
        await tx.run(_TAKE_OFF_LOG, first=ids[0], last=ids[-1], ids=ids, writers=writers)


async def _replace(tx: Tx, workers: Workers, layout: Layout, replaced: list[int], changed_ids: set[int]) -> None:
    ids = sorted(changed_ids.union(*(layout.passages_of(position).tolist() for position in replaced)))
    passages, unread_ids = await _read_passages(tx, ids)
    for passage_id in unread_ids:
        await tx.run(_LOG_ONE, id=passage_id)

    deleted_ids = set(ids).difference(unread_ids, (passage.id for passage in passages))
    still_listed: set[int] = set()
    for position, contents in enumerate(layout.contents):
        if deleted_ids and position not in replaced:
            still_listed.update(deleted_ids.intersection(contents.directory["id"].tolist()))
    passages += [SourcePassage(passage_id, NO_SESSION, 0, b"", b"") for passage_id in still_listed]

    await _write_segment(
        tx,
        workers,
        sorted(passages),
        number=layout.segments[-1].number + 1,
        is_full=bool(unread_ids),
        replacing=[layout.segments[position] for position in replaced],
    )


async def _read_passages(tx: Tx, ids: list[int]) -> tuple[list[SourcePassage], list[int]]:
    """Those that exist, until there are too many bytes to hold, and then the ids that were not read."""
    by_id: dict[int, SourcePassage] = {}
    bytes_read = 0
    for start in range(0, len(ids), _PASSAGES_PER_READ):
        if bytes_read > _MOST_BYTES:
            return list(by_id.values()), ids[start:]
        for part in await tx.all(SourcePassage, _PASSAGES, ids=ids[start : start + _PASSAGES_PER_READ]):
            bytes_read += len(part.lexemes) + len(part.triples)
            other_parts = by_id.get(part.id)
            by_id[part.id] = part._replace(lexemes=other_parts.lexemes + b" " + part.lexemes) if other_parts else part
    return list(by_id.values()), []


async def _write_segment(
    tx: Tx, workers: Workers, passages: list[SourcePassage], number: int, is_full: bool, replacing: list[SegmentState]
) -> None:
    size = sum(len(passage.lexemes) + len(passage.triples) for passage in passages)
    segment = await workers.run(size, pack_segment, passages)
    await tx.run(
        _ADD_SEGMENT,
        number=number,
        token=uuid4(),
        is_full=is_full,
        session_ids=sorted({passage.session_id for passage in passages}),
        directory=segment.directory,
        frequent_terms=segment.frequent_terms,
    )
    for start in range(0, len(segment.blocks), _BLOCKS_PER_WRITE):
        part = slice(start, start + _BLOCKS_PER_WRITE)
        await tx.run(_ADD_BLOCKS, number=number, last_keys=segment.last_keys[part], blocks=segment.blocks[part])
    # This comes last, because a deletion that needs one of these rows waits until the commit.
    await tx.run(_DROP_SEGMENTS, numbers=[each.number for each in replacing])
