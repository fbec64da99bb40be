"""Builds passages, the unit of the index. Pure.

A window is 32 consecutive events of a stream, or a session's header. Each event has one of its 32 slots.
A passage is one tier of one window, as a tsvector in which a term's positions are the slots that hold it.
"""

import functools
import operator
import struct
from collections.abc import Iterable
from enum import IntEnum
from itertools import groupby
from typing import NamedTuple

from kapacitor_server.search.matches import Location
from kapacitor_server.search.texts import Tier, indexed_texts
from kapacitor_server.text.phrases import phrase_words, triple_hashes
from kapacitor_server.text.tokens import chunks, terms_of_chunk
from kapacitor_server.transcripts.model import Event

PASSAGE_EVENTS = 32
TIER_BITS = 2
SEQUENCE_BITS = 22
OVERFLOW_TERM = "..."
"""Marks each part of a passage that is too large for one tsvector. No text gives this term."""

_SEQUENCE_MASK = (1 << SEQUENCE_BITS) - 1
TIER_MARKS = {Tier.DEFAULT: "/", Tier.THINKING: "~", Tier.TOOL_OUTPUT: "=", Tier.NOTES: "^"}
_MAX_TSVECTOR_BYTES = 700_000  # PostgreSQL's limit is 1 MB
_SHAPE = struct.Struct(f"<{PASSAGE_EVENTS}H{PASSAGE_EVENTS}B")  # each slot's length, then each slot's kind


class SlotKind(IntEnum):
    """What a slot holds. The numbers are stored."""

    EMPTY = 0
    USER = 1
    ASSISTANT = 2
    THINKING = 3
    TOOL_CALL = 4
    TOOL_RESULT = 5
    SYSTEM = 6
    TITLE = 7
    SUMMARY = 8
    DERIVED = 9
    """A title, summary or plan that repeats the session's events."""


class Passage(NamedTuple):
    id: int
    part: int
    term_count: int
    shape: bytes
    tsv: str
    triples: bytes | None


Slot = tuple[int, SlotKind, str]
"""Its number, its kind and its text."""


def window_of(stream_id: int, event_index: int) -> int:
    return (stream_id << SEQUENCE_BITS) | (event_index // PASSAGE_EVENTS)


def header_window(session_id: int) -> int:
    return -session_id


def location_of(window: int, slot: int) -> Location:
    if window < 0:  # a header
        return Location(window, slot)
    first_event = (window & _SEQUENCE_MASK) * PASSAGE_EVENTS
    return Location(window >> SEQUENCE_BITS, first_event + slot)


def passage_id(window: int, tier: Tier) -> int:
    return (window << TIER_BITS) | tier


def lexeme_prefix(tenant_id: int, tier: Tier) -> str:
    """Keeps tenants and tiers apart inside the one index."""
    return f"{tenant_id:x}{TIER_MARKS[tier]}"


def event_passages(tenant_id: int, streams: list[tuple[int, list[Event]]]) -> list[Passage]:
    """Each stream's events must start at the beginning of a window."""
    passages: list[Passage] = []
    for stream_id, events in streams:
        for window, its_events in groupby(events, functools.partial(_window_of_event, stream_id)):
            for tier, slots in _slots_by_tier(its_events).items():
                passages += build_passage(tenant_id, window, tier, slots)
    return passages


def _window_of_event(stream_id: int, event: Event) -> int:
    return window_of(stream_id, event.index)


def _slots_by_tier(events: Iterable[Event]) -> dict[Tier, list[Slot]]:
    slots: dict[Tier, list[Slot]] = {}
    for event in events:
        for tier, text in indexed_texts(event):
            slots.setdefault(tier, []).append((event.index % PASSAGE_EVENTS, SlotKind[event.kind.upper()], text))
    return slots


def build_passage(tenant_id: int, window: int, tier: Tier, slots: Iterable[Slot]) -> list[Passage]:
    """One row, or several parts if the terms overflow a tsvector. This is the hottest loop of an import."""
    lengths = [0] * PASSAGE_EVENTS
    kinds = [0] * PASSAGE_EVENTS
    words: list[bytes] = []
    # A mask has one bit for each slot. Chunks are gathered first, so that each is analysed once for the window.
    mask_by_chunk: dict[bytes, int] = {}
    mask_so_far = mask_by_chunk.get
    for number, kind, text in slots:
        found = chunks(text)
        lengths[number] = min(len(found), 0xFFFF)
        kinds[number] = kind
        bit = 1 << number
        for chunk in set(found):
            mask_by_chunk[chunk] = mask_so_far(chunk, 0) | bit
        if tier == Tier.DEFAULT:
            words += phrase_words(text)

    prefix = lexeme_prefix(tenant_id, tier)
    vectors = _within_limit(prefix, _lexemes(mask_by_chunk))
    if len(vectors) > 1:
        vectors = [f"{vector} {prefix}{OVERFLOW_TERM}:1" for vector in vectors]
    shape = _SHAPE.pack(*lengths, *kinds)
    triples = triple_hashes(words) if tier == Tier.DEFAULT else None
    return [
        Passage(passage_id(window, tier), part, sum(lengths), shape, vector, triples)
        for part, vector in enumerate(vectors)
    ]


def _lexemes(mask_by_chunk: dict[bytes, int]) -> list[str]:
    """Each term with its positions, as in `queue:1,4`."""
    mask_by_term: dict[str, int] = {}
    mask_so_far = mask_by_term.get
    for terms, mask in zip(map(terms_of_chunk, mask_by_chunk), mask_by_chunk.values(), strict=True):
        for term in terms:
            mask_by_term[term] = mask_so_far(term, 0) | mask
    return list(map(operator.add, mask_by_term, map(_positions, mask_by_term.values())))


# For each of a mask's four bytes, the positions that each of its values stands for.
_POSITIONS_BY_BYTE = [
    ["".join(f",{8 * byte + bit + 1}" for bit in range(8) if value >> bit & 1) for value in range(256)]
    for byte in range(4)
]


@functools.lru_cache(maxsize=1 << 14)
def _positions(mask: int) -> str:
    """0b1001 gives `:1,4`, because a tsvector's positions count from 1."""
    first, second, third, fourth = _POSITIONS_BY_BYTE
    listed = first[mask & 255] + second[mask >> 8 & 255] + third[mask >> 16 & 255] + fourth[mask >> 24]
    return ":" + listed.removeprefix(",")


def _within_limit(prefix: str, lexemes: list[str]) -> list[str]:
    if not lexemes:
        return [""]
    vector = prefix + f" {prefix}".join(lexemes)
    if len(vector.encode()) + 4 * len(lexemes) <= _MAX_TSVECTOR_BYTES:
        return [vector]
    half = len(lexemes) // 2
    return _within_limit(prefix, lexemes[:half]) + _within_limit(prefix, lexemes[half:])
