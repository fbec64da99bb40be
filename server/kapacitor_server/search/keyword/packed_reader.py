"""Reads the packed index: which passages hold some lexemes, or some neighbouring words.

It answers only for passages that have not changed since they were packed. `unpacked_ids` names the others.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.db.pool import Tx
from kapacitor_server.search.keyword.packed_format import (
    holding_lexeme,
    holding_prefix,
    holding_words,
    key_after,
    pair_key,
)
from kapacitor_server.search.keyword.packed_layout import Layout, layout_of, read_segments
from kapacitor_server.search.keyword.passages import TIER_BITS
from kapacitor_server.search.texts import Tier

PACKED_TIERS = (Tier.DEFAULT, Tier.NOTES)
"""The triggers that fill `passage_changes` name the same two."""

# Looking into one unpacked passage costs about as much as forty postings from the GIN index.
_POSTINGS_PER_UNPACKED = 40
_ALWAYS_WORTH_UNPACKED = 1000
_MOST_UNPACKED = 20_000

_CHANGED = f"SELECT ARRAY(SELECT passage_id FROM passage_changes WHERE tenant_id = :tenant LIMIT {_MOST_UNPACKED})"
_OF_THE_SEGMENT = "packed_blocks WHERE tenant_id = :tenant AND segment = s.number"
_EACH_SEGMENT = "unnest(:segments::bigint[]) WITH ORDINALITY AS s(number, position)"
_BLOCKS_WITH_PAIRS = f"""
    SELECT k.key, s.position, b.data FROM unnest(:keys::bytea[]) AS k(key), {_EACH_SEGMENT},
    LATERAL (SELECT data FROM {_OF_THE_SEGMENT} AND last_key >= k.key ORDER BY last_key LIMIT 1) b"""
# The blocks of lexemes come first in a segment. `:end_of_terms` keeps the search for one out of the others.
_BLOCKS_WITH_LEXEMES = f"""
    SELECT k.key, s.position, b.data FROM unnest(:keys::bytea[]) AS k(key), {_EACH_SEGMENT},
    LATERAL (SELECT data FROM {_OF_THE_SEGMENT} AND last_key >= k.key AND last_key < :end_of_terms
             ORDER BY last_key LIMIT 1) b"""
_BLOCKS_WITH_PREFIXES = f"""
    SELECT k.key, s.position, b.data FROM unnest(:keys::bytea[], :ends::bytea[]) AS k(key, after), {_EACH_SEGMENT},
    LATERAL ((SELECT data FROM {_OF_THE_SEGMENT} AND last_key >= k.key AND last_key < k.after OFFSET 0)
             UNION ALL
             (SELECT data FROM {_OF_THE_SEGMENT} AND last_key >= k.after AND last_key < :end_of_terms
              ORDER BY last_key LIMIT 1)) b"""

Mask = NDArray[np.bool_]
"""By row of the layout."""
_Lists = list[tuple[int, bytes]]
"""Each a segment's position, and numbers of its passages."""


@dataclass(frozen=True)
class PackedIndex:
    tx: Tx
    layout: Layout
    unpacked_ids: list[int]
    """The passages that have been written or deleted since, or whose segment was erased."""
    outdated_rows: NDArray[np.intp]

    @classmethod
    async def open(cls, tx: Tx) -> "PackedIndex | None":
        """None if the tenant has none, or if so much is unpacked that the GIN index alone is quicker."""
        segments = await read_segments(tx)
        if not segments:
            return None
        changed = await tx.value(_CHANGED)
        if len(changed) == _MOST_UNPACKED:
            return None
        layout = await layout_of(tx, segments)
        erased = [layout.passages_of(position) for position, segment in enumerate(segments) if segment.is_erased]
        unpacked = np.unique(np.concatenate([np.array(changed, np.int64), *erased]))
        if len(unpacked) > max(_ALWAYS_WORTH_UNPACKED, len(layout.ids) // _POSTINGS_PER_UNPACKED):
            return None
        return cls(tx, layout, unpacked.tolist(), layout.rows_of(unpacked))

    async def holding_any(self, lexemes_by_term: Sequence[Sequence[str]]) -> list[Mask]:
        """For each term, the passages that hold any of its lexemes. One that ends in `*` is a prefix."""
        wanted = {lexeme for lexemes in lexemes_by_term for lexeme in lexemes}
        whole = [lexeme.encode() for lexeme in wanted if not lexeme.endswith("*")]
        prefixes = [lexeme[:-1].encode() for lexeme in wanted if lexeme.endswith("*")]
        lists: dict[str, _Lists] = defaultdict(list)
        if whole:
            for key, position, data in await self.tx.rows(_BLOCKS_WITH_LEXEMES, keys=whole, **self._where):
                lists[key.decode()].append((position, holding_lexeme(data, key)))
        if prefixes:
            ends = [key_after(prefix) for prefix in prefixes]
            for key, position, data in await self.tx.rows(
                _BLOCKS_WITH_PREFIXES, keys=prefixes, ends=ends, **self._where
            ):
                lists[f"{key.decode()}*"].append((position, holding_prefix(data, key)))
        return [self._mask(each for lexeme in lexemes for each in lists[lexeme]) for lexemes in lexemes_by_term]

    async def holding_words(self, probes: Sequence[bytes]) -> Mask:
        """The passages that have each of these hashes of neighbouring words."""
        blocks = await self.tx.rows(_BLOCKS_WITH_PAIRS, keys=list({pair_key(probe) for probe in probes}), **self._where)
        masks = [
            self._mask(
                (position, holding_words(data, probe)) for key, position, data in blocks if key == pair_key(probe)
            )
            for probe in set(probes)
        ]
        held: Mask = np.logical_and.reduce(masks)
        return held

    def of_default_tier(self) -> Mask:
        mask = np.append(self.layout.ids % (1 << TIER_BITS) == Tier.DEFAULT, False)
        mask[self.outdated_rows] = False
        return mask[:-1]

    @property
    def _where(self) -> dict[str, object]:
        return {"segments": [segment.number for segment in self.layout.segments], "end_of_terms": key_after(b"")}

    def _mask(self, found: Iterable[tuple[int, bytes]]) -> Mask:
        lists = list(found)
        numbers = np.frombuffer(b"".join([numbers for _, numbers in lists]), "<u2")
        # WITH ORDINALITY counts from 1.
        firsts = np.array([self.layout.first_numbers[position - 1] for position, _ in lists], np.intp)
        listed_at = np.repeat(firsts, [len(numbers) // 2 for _, numbers in lists]) + numbers
        mask = np.zeros(len(self.layout.ids) + 1, bool)
        mask[self.layout.row_by_number.take(listed_at)] = True
        mask[self.outdated_rows] = False
        return mask[:-1]
