"""Reads the index: which windows hold a term, and which of their events do."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.db.pool import Tx
from kapacitor_server.search.corpus import Corpus
from kapacitor_server.search.keyword.passages import (
    OVERFLOW_TERM,
    PASSAGE_EVENTS,
    SEQUENCE_BITS,
    TIER_BITS,
    lexeme_prefix,
    passage_id,
)
from kapacitor_server.search.keyword.postings import Postings, Slots
from kapacitor_server.search.matches import Location
from kapacitor_server.search.query import Forms
from kapacitor_server.search.texts import Tier, read_texts
from kapacitor_server.text.phrases import phrase_probes

_ALTERNATIVES_PER_PROBE = 48  # GIN takes time quadratic in their number

# The layouts of `passages.posting` and `passages.shape`.
_POSTING = np.dtype([("id", ">i8"), ("session", ">i8"), ("terms", ">i4")])
_SHAPE = np.dtype([("lengths", "<u2", PASSAGE_EVENTS), ("kinds", "u1", PASSAGE_EVENTS)])
# One lexeme of a tsvector's text, as in `'1f/queue':1A,4A`: its term without the prefix, and its positions.
_LEXEME = re.compile(r"'[0-9a-f]+.([^']+)':(\S+)")
_SLOT_BITS = {f"{slot + 1}A": 1 << slot for slot in range(PASSAGE_EVENTS)}

_POSTINGS_BY_QUERY = "SELECT passages_matching(:queries::text[]::tsquery[], :repo)"
# `+ 0` makes the planner find a session's passages by its own index, and not by walking the primary key.
_NTH_LAST_PASSAGES = """
    SELECT DISTINCT id FROM unnest(:sessions::bigint[], :skips::int[]) AS wanted(session, skip),
    LATERAL (SELECT id FROM passages WHERE tenant_id = :tenant AND session_id = session AND id & 3 = 0
             ORDER BY id + 0 DESC OFFSET skip LIMIT 1) p"""
# Only the default tier has `triples`. A passage without them may hold any phrase.
_MAY_HOLD_PHRASE = """
    SELECT coalesce(string_agg(posting, ''), '') FROM passages WHERE tenant_id = :tenant
    AND coalesce(position(:first::bytea IN triples) > 0 AND position(:last::bytea IN triples) > 0, true)"""
_MAY_HOLD_PHRASE_IN_SESSIONS = f"{_MAY_HOLD_PHRASE} AND session_id = ANY(:sessions) AND id & 3 = ANY(:tiers)"
_MAY_HOLD_PHRASE_IN_PASSAGES = f"{_MAY_HOLD_PHRASE} AND id = ANY(:ids)"
# Marking the wanted lexemes with weight A, then keeping that weight, returns only their positions.
_POSITIONS = """
    SELECT id, shape, ts_filter(setweight(tsv, 'A', :lexemes), '{a}')::text
    FROM passages WHERE tenant_id = :tenant AND id = ANY(:ids)"""
# The CASE tries a hash lookup first, which spares most lexemes the comparison with every prefix.
_POSITIONS_WITH_PREFIXES = """
    SELECT id, shape, ts_filter(setweight(tsv, 'A', :lexemes::text[] || ARRAY(
        SELECT l FROM unnest(tsvector_to_array(tsv)) l
        WHERE CASE WHEN left(l, :shortest) IN (SELECT left(p, :shortest) FROM unnest(:prefixes::text[]) p)
                   THEN l ^@ ANY(:prefixes) END)), '{a}')::text
    FROM passages WHERE tenant_id = :tenant AND id = ANY(:ids)"""


@dataclass(frozen=True)
class IndexReader:
    """The index as one search sees it: only its corpus, and only its tiers."""

    tx: Tx
    corpus: Corpus
    tiers: Sequence[Tier]
    repo_keys: Sequence[int] | None
    """None for all repos."""
    stream_ids: frozenset[int] | None = None
    """None for every stream, and the headers."""

    @functools.cached_property
    def windows_by_session(self) -> NDArray[np.float64]:
        """The header counts as one."""
        return np.ceil(self.corpus.event_counts / PASSAGE_EVENTS) + 1

    @functools.cached_property
    def total_windows(self) -> float:
        return float(self.windows_by_session.sum())

    async def postings(self, terms: Sequence[Forms]) -> list[Postings]:
        """For each term, the windows that hold any of its forms."""
        probes_by_term = [_probes(self._lexemes(forms)) for forms in terms]
        answers = iter(await self._matching([probe for probes in probes_by_term for probe in probes]))
        return [self._within_corpus(b"".join(islice(answers, len(probes)))) for probes in probes_by_term]

    async def holding_all(self, terms: Sequence[Forms]) -> Postings:
        """The windows that hold each of these terms."""
        conditions = [f"({_any_of(self._lexemes(forms))})" for forms in terms]
        queries = [" & ".join(conditions)]
        if len(terms) > 1:
            # A passage that overflowed may have the terms in different parts. Those few are kept unchecked.
            queries.append(f"{conditions[0]} & ({_any_of(self._lexemes([OVERFLOW_TERM]))})")
        return self._within_corpus(b"".join(await self._matching(queries)))

    async def with_words(self, words: list[bytes], among: Postings | None) -> Postings:
        """The windows that may hold these words in this order, among those given or among all."""
        first, last = phrase_probes(words) if len(words) > 1 else (b"", b"")
        if among is None:
            sessions = self.corpus.ids.tolist()
            packed = await self.tx.value(
                _MAY_HOLD_PHRASE_IN_SESSIONS, first=first, last=last, sessions=sessions, tiers=self.tiers
            )
        else:
            ids = self._passage_ids(among.windows.tolist())
            packed = await self.tx.value(_MAY_HOLD_PHRASE_IN_PASSAGES, first=first, last=last, ids=ids)
        return self._within_corpus(packed)

    async def sample_windows(self, count: int) -> list[int]:
        """Evenly spread over the corpus, and the same whatever other sessions there are."""
        session_ends = np.cumsum(self.windows_by_session)
        points = (np.arange(count) + 0.5) * session_ends[-1] / count
        sessions = np.searchsorted(session_ends, points)
        windows_from_the_end = (session_ends[sessions] - points).astype(int)
        ids = await self.tx.column(
            _NTH_LAST_PASSAGES, sessions=self.corpus.ids[sessions].tolist(), skips=windows_from_the_end.tolist()
        )
        return [passage >> TIER_BITS for passage in ids]

    async def slots(self, windows: Sequence[int], terms: Sequence[Forms]) -> Slots:
        """Where in these windows each term is. A window's tiers are merged."""
        forms = list(dict.fromkeys(form for its_forms in terms for form in its_forms))
        prefixes = self._lexemes([form.removesuffix("*") for form in forms if form.endswith("*")])
        passages = await self.tx.rows(
            _POSITIONS_WITH_PREFIXES if prefixes else _POSITIONS,
            lexemes=self._lexemes(forms),
            prefixes=prefixes,
            shortest=min(map(len, prefixes), default=0),
            ids=self._passage_ids(windows),
        )
        row_of_window = {window: row for row, window in enumerate(windows)}
        rows = [row_of_window[passage >> TIER_BITS] for passage, _, _ in passages]

        found: list[dict[str, int]] = [{} for _ in windows]
        for row, (_, _, vector) in zip(rows, passages, strict=True):
            for term, positions in _LEXEME.findall(vector):
                mask = sum(map(_SLOT_BITS.__getitem__, positions.split(",")))
                found[row][term] = found[row].get(term, 0) | mask

        shapes = np.frombuffer(b"".join(shape for _, shape, _ in passages), _SHAPE)
        lengths = np.zeros((len(windows), PASSAGE_EVENTS), np.uint16)
        kinds = np.zeros((len(windows), PASSAGE_EVENTS), np.uint8)
        np.maximum.at(lengths, rows, shapes["lengths"])
        np.maximum.at(kinds, rows, shapes["kinds"])
        return Slots(_masks_by_term(found, terms, has_prefixes=bool(prefixes)), lengths, kinds, found)

    async def texts(self, locations: Sequence[Location]) -> dict[Location, str]:
        return await read_texts(self.tx, locations, self.tiers)

    def _lexemes(self, forms: Sequence[str]) -> list[str]:
        prefixes = [lexeme_prefix(self.tx.tenant_id, tier) for tier in self.tiers]
        return [prefix + form for prefix in prefixes for form in forms]

    def _passage_ids(self, windows: Sequence[int]) -> list[int]:
        return [passage_id(window, tier) for window in windows for tier in self.tiers]

    async def _matching(self, queries: list[str]) -> list[bytes]:
        """For each tsquery, its packed postings in the whole tenant or repo, whoever may see them."""
        if not queries:
            return []
        # The index narrows to one key. A repo with several spellings is narrowed by the corpus alone.
        only_key = self.repo_keys[0] if self.repo_keys and len(self.repo_keys) == 1 else None
        packed: list[bytes] = await self.tx.value(_POSTINGS_BY_QUERY, queries=queries, repo=only_key)
        return packed

    def _within_corpus(self, packed: bytes) -> Postings:
        """Drops the sessions and streams that are not searched, and keeps one row for each window."""
        if not packed or not len(self.corpus):
            return Postings.empty()
        passages = np.frombuffer(packed, _POSTING)
        ids = passages["id"].astype(np.int64)
        sessions, is_searched = self.corpus.locate(passages["session"].astype(np.int64))
        everything = Postings(ids >> TIER_BITS, sessions, passages["terms"].astype(float))

        if self.stream_ids is not None:
            is_searched &= np.isin(everything.windows >> SEQUENCE_BITS, list(self.stream_ids))
        rows = np.flatnonzero(is_searched)
        rows = rows[np.argsort(ids[rows], kind="stable")]
        windows = everything.windows[rows]
        starts_a_window = np.ones(len(rows), bool)
        starts_a_window[1:] = windows[1:] != windows[:-1]
        return everything.where(rows[starts_a_window])


def _any_of(lexemes: Sequence[str]) -> str:
    """A tsquery. Terms hold only word characters and dots, so quoting them needs no escapes."""
    return " | ".join([f"'{lexeme[:-1]}':*" if lexeme[-1] == "*" else f"'{lexeme}'" for lexeme in lexemes])


def _probes(lexemes: Sequence[str]) -> list[str]:
    starts = range(0, len(lexemes), _ALTERNATIVES_PER_PROBE)
    return [_any_of(lexemes[start : start + _ALTERNATIVES_PER_PROBE]) for start in starts]


def _masks_by_term(found: list[dict[str, int]], terms: Sequence[Forms], has_prefixes: bool) -> NDArray[np.uint32]:
    """Credits each index term that was found to the query's terms that it is a form of."""
    term_numbers: dict[str, list[int]] = {}
    for number, forms in enumerate(terms):
        for form in forms:
            term_numbers.setdefault(form, []).append(number)
    masks = [[0] * len(terms) for _ in found]
    for window_masks, in_window in zip(masks, found, strict=True):
        for term, mask in in_window.items():
            for form in _forms_matching(term) if has_prefixes else (term,):
                for number in term_numbers.get(form, ()):
                    window_masks[number] |= mask
    return np.array(masks, np.uint32).reshape(len(found), len(terms))


def _forms_matching(term: str) -> list[str]:
    """`db` is matched by `db`, `d*` and `db*`."""
    return [term, *(f"{term[:length]}*" for length in range(1, len(term) + 1))]
