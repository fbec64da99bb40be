"""The only writer of `passages`. It keeps them in step with events and titles, in the transaction that changes those."""

from collections import Counter
from collections.abc import Sequence

from kapacitor_server.context import Services
from kapacitor_server.db.pool import Tx
from kapacitor_server.search.keyword.passages import (
    PASSAGE_EVENTS,
    TIER_BITS,
    Passage,
    SlotKind,
    build_passage,
    event_passages,
    header_window,
    passage_id,
    window_of,
)
from kapacitor_server.search.texts import TIERS_OF_EVENTS, Tier, header_of
from kapacitor_server.sessions.events import events_between
from kapacitor_server.sessions.model import Session
from kapacitor_server.sessions.texts import SessionTexts
from kapacitor_server.transcripts.model import Event
from kapacitor_server.workers import Workers

_EVENTS_PER_STEP = 32 * PASSAGE_EVENTS

_INSERT = """
    INSERT INTO passages (tenant_id, session_id, repo_key, id, part, term_count, shape, tsv, triples)
    SELECT :tenant, :session, :repo, id, part, term_count, shape, tsv::tsvector, triples
    FROM unnest(:id::bigint[], :part::smallint[], :term_count::int[], :shape::bytea[], :tsv::text[], :triples::bytea[])
         AS p(id, part, term_count, shape, tsv, triples)"""
_DELETE_BETWEEN = """
    DELETE FROM passages WHERE tenant_id = :tenant AND id >= :first AND id < :end RETURNING id, part, term_count"""
_MOVE_TO_REPO = (
    "UPDATE passages SET repo_key = :repo WHERE tenant_id = :tenant AND session_id = :session AND repo_key <> :repo"
)
# An id's last two bits are its tier. Each part of a passage repeats the count of the whole.
_TERMS_BY_TIER = """
    SELECT id & 3 AS tier, sum(term_count) FROM passages WHERE tenant_id = :tenant AND session_id = :session AND part = 0
    AND id & 3 = ANY(:tiers) GROUP BY tier"""
_STORED_TERM_COUNTS = "SELECT term_counts FROM sessions WHERE tenant_id = :tenant AND id = :session"
_MERGE_PENDING_LIST = "SELECT gin_clean_pending_list('passages_terms')"
_MERGE_PENDING_LISTS_OF_SHARDS = """
    SELECT run_command_on_workers($$
        SELECT count(gin_clean_pending_list(indexrelid)) FROM pg_index
        WHERE indexrelid::regclass::text ~ '^passages_terms_[0-9]+$' $$)"""


async def merge_recent_entries(services: Services) -> None:
    """GIN appends new entries to a list, which is quick to write but which every lookup has to scan."""
    async with services.db.transaction(None) as tx:
        await tx.run(_MERGE_PENDING_LISTS_OF_SHARDS if tx.is_distributed else _MERGE_PENDING_LIST)


class SessionIndex:
    def __init__(self, tx: Tx, workers: Workers, session: Session) -> None:
        self._tx = tx
        self._workers = workers
        self._session = session
        self._terms_gained: Counter[int] = Counter()

    async def append(self, additions: Sequence[tuple[int, list[Event]]]) -> None:
        """Indexes each stream's new events. Only its last, partly filled window is written again."""
        streams = []
        for stream_id, events in additions:
            first_new = events[0].index
            window_start = first_new - first_new % PASSAGE_EVENTS
            if window_start < first_new:
                events = await events_between(self._tx, stream_id, window_start, first_new) + events
                await self.remove(stream_id, window_start)
            streams.append((stream_id, events))
        if streams:
            size = sum(len(event.text) for _, events in streams for event in events)
            await self._insert(await self._workers.run(size, event_passages, self._tx.tenant_id, streams))

    async def rebuild(self, stream_id: int) -> None:
        await self.remove(stream_id)
        start = 0
        while events := await events_between(self._tx, stream_id, start, start + _EVENTS_PER_STEP):
            await self.append([(stream_id, events)])
            start += _EVENTS_PER_STEP

    async def remove(self, stream_id: int, from_event: int = 0) -> None:
        await self._delete(window_of(stream_id, from_event), window_of(stream_id + 1, 0))

    async def set_header(self, texts: SessionTexts) -> None:
        header = header_of(texts)
        slots = [
            (0, SlotKind.TITLE if texts.given_title else SlotKind.DERIVED, header.title),
            (1, SlotKind.SUMMARY if texts.written_summary else SlotKind.DERIVED, header.summary),
            (2, SlotKind.DERIVED, header.plan),
            (3, SlotKind.DERIVED, header.branch),
        ]
        window = header_window(self._session.id)
        size = sum(map(len, header))
        passages = await self._workers.run(size, build_passage, self._tx.tenant_id, window, Tier.DEFAULT, slots)
        if texts.written_summary:
            note = [(0, SlotKind.SUMMARY, f"{header.title}\n{header.summary}")]
            passages += await self._workers.run(size, build_passage, self._tx.tenant_id, window, Tier.NOTES, note)
        await self._delete(window, window + 1)
        await self._insert(passages)

    async def term_counts(self) -> list[int]:
        """The session's length in each tier."""
        counts = [0] * len(TIERS_OF_EVENTS)
        for tier, count in await self._tx.rows(_TERMS_BY_TIER, session=self._session.id, tiers=TIERS_OF_EVENTS):
            counts[tier] = count
        return counts

    async def updated_term_counts(self) -> list[int]:
        """The same without reading the passages, if all changes since the counts were stored went through this object."""
        stored = await self._tx.value(_STORED_TERM_COUNTS, session=self._session.id)
        return [stored[tier] + self._terms_gained[tier] for tier in TIERS_OF_EVENTS]

    async def follow_repo(self) -> None:
        await self._tx.run(_MOVE_TO_REPO, repo=self._session.repo_key, session=self._session.id)

    async def _delete(self, first_window: int, end_window: int) -> None:
        first, end = passage_id(first_window, Tier.DEFAULT), passage_id(end_window, Tier.DEFAULT)
        for deleted_id, part, term_count in await self._tx.rows(_DELETE_BETWEEN, first=first, end=end):
            self._count_terms(deleted_id, part, -term_count)

    def _count_terms(self, passage: int, part: int, gained: int) -> None:
        if part == 0:
            self._terms_gained[passage % (1 << TIER_BITS)] += gained

    async def _insert(self, passages: list[Passage]) -> None:
        for passage in passages:
            self._count_terms(passage.id, passage.part, passage.term_count)
        if passages:
            columns = dict(zip(Passage._fields, zip(*passages, strict=True), strict=True))
            await self._tx.run(_INSERT, session=self._session.id, repo=self._session.repo_key, **columns)
