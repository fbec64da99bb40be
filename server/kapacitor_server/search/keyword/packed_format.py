"""How a segment of the packed index is stored. Pure.

A segment numbers up to 8,192 passages. For each lexeme, and each hash of two neighbouring words, it lists the numbers of
the passages that hold it. The lists are sorted by key and cut into blocks of about 2 kB, each of which is one row.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, pairwise
from typing import NamedTuple
from zlib import crc32

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from kapacitor_server.search.keyword.passages import TIER_MARKS

NUMBER_BITS = 13
SEGMENT_PASSAGES = 1 << NUMBER_BITS
FREQUENT_FROM = 16
"""A term that fewer of each segment's passages hold is quick to find in the GIN index."""
DIRECTORY = np.dtype([("id", "<i8"), ("session", "<i8"), ("terms", "<i4")])
"""A segment's passages, by number. One that has been deleted is listed too, to overrule an earlier segment."""
NO_SESSION = -1

_BLOCK_BYTES = 2000
_PREFIX_LETTERS = 5
_AFTER_TEXT = b"\xff"  # No UTF-8 holds this byte, so it sorts after every lexeme.
_NUMBER_MASK = SEGMENT_PASSAGES - 1

Numbers = NDArray[np.uint16]


class SourcePassage(NamedTuple):
    id: int
    session_id: int
    term_count: int
    lexemes: bytes
    """Separated by spaces."""
    triples: bytes


class Segment(NamedTuple):
    directory: bytes
    frequent_terms: bytes
    """The sorted `frequency_key`s of its frequent lexemes, and of their beginnings."""
    last_keys: list[bytes]
    blocks: list[bytes]


class _TermBlock(Struct, array_like=True):
    lexemes: bytes
    """With a space before and after each."""
    starts: bytes
    """Where each lexeme's list starts in `numbers`, and where the last one ends."""
    numbers: bytes


class _PairBlock(Struct, array_like=True):
    pairs: bytes
    starts: bytes
    numbers: bytes
    third_words: bytes
    """For each of `numbers`, a byte of the word that follows the pair there."""


_decode_terms = msgspec.msgpack.Decoder(_TermBlock).decode
_decode_pairs = msgspec.msgpack.Decoder(_PairBlock).decode


# Keys


def pair_key(probe: bytes) -> bytes:
    """`probe` is from `phrase_probes`, and starts with the pair's hash, low byte first."""
    return _AFTER_TEXT + probe[1::-1]


def key_after(prefix: bytes) -> bytes:
    return prefix + _AFTER_TEXT


def frequency_key(lexeme: str) -> int:
    """A lexeme that ends in `*` is a prefix, of which only the first letters count."""
    if lexeme.endswith("*"):
        lexeme = lexeme[:-1][: _length_of_marks(lexeme) + _PREFIX_LETTERS] + "*"
    return crc32(lexeme.encode())


def _length_of_marks(lexeme: str) -> int:
    """Of the tenant's id and the tier's mark, which come before the term."""
    return next(length for length, character in enumerate(lexeme, 1) if character in TIER_MARKS.values())


# Writing


def pack_segment(passages: Sequence[SourcePassage]) -> Segment:
    directory = np.array([passage[:3] for passage in passages], DIRECTORY)
    lexemes, starts, numbers = _invert(passages)
    frequent = [lexemes[position].decode() for position in np.flatnonzero(np.diff(starts) >= FREQUENT_FROM)]
    blocks = dict([*_term_blocks(lexemes, starts, numbers), *_pair_blocks(passages)])
    return Segment(directory.tobytes(), _frequency_keys(frequent), list(blocks), list(blocks.values()))


def _invert(passages: Sequence[SourcePassage]) -> tuple[list[bytes], NDArray[np.intp], Numbers]:
    """The sorted lexemes, where each one's list starts, and all the lists."""
    arrival_of: dict[bytes, int] = defaultdict(count().__next__)
    held = [np.fromiter(map(arrival_of.__getitem__, passage.lexemes.split()), np.int32) for passage in passages]
    lexemes = sorted(arrival_of)
    rank_by_arrival = np.empty(len(lexemes), np.int64)
    rank_by_arrival[[arrival_of[lexeme] for lexeme in lexemes]] = np.arange(len(lexemes))
    entries = _sorted_entries([rank_by_arrival[arrivals] for arrivals in held])
    starts = np.searchsorted(entries, np.arange(len(lexemes) + 1) << NUMBER_BITS)
    return lexemes, starts, (entries & _NUMBER_MASK).astype("<u2")


def _sorted_entries(keys_by_passage: Sequence[NDArray[np.int64]]) -> NDArray[np.int64]:
    """Each key with its passage's number in the low bits, so that one sort orders both."""
    for number, keys in enumerate(keys_by_passage):
        keys <<= NUMBER_BITS
        keys |= number
    entries = np.concatenate([np.zeros(0, np.int64), *keys_by_passage])
    entries.sort()
    return entries


def _runs(sizes: NDArray[np.intp]) -> Iterable[tuple[int, int]]:
    """Cuts the lists into blocks. A long list stands alone, so that reading its neighbours does not fetch it."""
    is_long = sizes >= _BLOCK_BYTES
    starts_a_block = np.diff(np.cumsum(sizes) // _BLOCK_BYTES, prepend=-1) > 0
    starts_a_block[1:] |= is_long[:-1]
    return pairwise([*np.flatnonzero(starts_a_block).tolist(), len(sizes)])


def _offsets(starts: NDArray[np.intp]) -> bytes:
    from_zero: NDArray[np.intp] = starts - starts[0]
    return from_zero.astype("<u4").tobytes()


def _term_blocks(lexemes: list[bytes], starts: NDArray[np.intp], numbers: Numbers) -> Iterator[tuple[bytes, bytes]]:
    sizes = 2 * np.diff(starts) + np.fromiter(map(len, lexemes), np.intp) + 5
    for first, end in _runs(sizes):
        block = _TermBlock(
            lexemes=b" " + b" ".join(lexemes[first:end]) + b" ",
            starts=_offsets(starts[first : end + 1]),
            numbers=numbers[starts[first] : starts[end]].tobytes(),
        )
        yield lexemes[end - 1], msgspec.msgpack.encode(block)


def _pair_blocks(passages: Sequence[SourcePassage]) -> Iterator[tuple[bytes, bytes]]:
    entries = _sorted_entries([_pairs_and_third_words(passage.triples) for passage in passages])
    starts_of_all = np.searchsorted(entries, np.arange((1 << 16) + 1) << (8 + NUMBER_BITS))
    pairs = np.flatnonzero(np.diff(starts_of_all))
    starts = np.append(starts_of_all[pairs], len(entries))
    for first, end in _runs(3 * np.diff(starts) + 6):
        its_entries = entries[starts[first] : starts[end]]
        block = _PairBlock(
            pairs=pairs[first:end].astype("<u2").tobytes(),
            starts=_offsets(starts[first : end + 1]),
            numbers=(its_entries & _NUMBER_MASK).astype("<u2").tobytes(),
            third_words=(its_entries >> NUMBER_BITS).astype(np.uint8).tobytes(),
        )
        yield pair_key(block.pairs[-2:]), msgspec.msgpack.encode(block)


def _pairs_and_third_words(triples: bytes) -> NDArray[np.int64]:
    low, high, third_word = np.frombuffer(triples, np.uint8).reshape(-1, 3).astype(np.int64).T
    keys: NDArray[np.int64] = high << 16 | low << 8 | third_word
    return keys


def _frequency_keys(lexemes: list[str]) -> bytes:
    marks = _length_of_marks(lexemes[0]) if lexemes else 0
    lengths = range(marks + 1, marks + _PREFIX_LETTERS + 1)
    prefixes = {f"{lexeme[:length]}*" for lexeme in lexemes for length in lengths}
    keys = [crc32(text.encode()) for text in (*lexemes, *prefixes)]
    return np.unique(np.array(keys, "<u4")).tobytes()


# Reading. Each function gives the numbers of the passages as stored bytes, so that many answers are joined cheaply.


def holding_lexeme(data: bytes, lexeme: bytes) -> bytes:
    block = _decode_terms(data)
    found_at = block.lexemes.find(b" " + lexeme + b" ")
    if found_at < 0:
        return b""
    position = block.lexemes.count(b" ", 0, found_at)
    start, end = _span(block.starts, position, position + 1)
    return block.numbers[2 * start : 2 * end]


def holding_prefix(data: bytes, prefix: bytes) -> bytes:
    block = _decode_terms(data)
    found_at = block.lexemes.find(b" " + prefix)
    if found_at < 0:
        return b""
    first = block.lexemes.count(b" ", 0, found_at)
    start, end = _span(block.starts, first, first + block.lexemes.count(b" " + prefix))
    return block.numbers[2 * start : 2 * end]


def holding_words(data: bytes, probe: bytes) -> bytes:
    """`probe` is from `phrase_probes`: the hash of two words, or of three."""
    block = _decode_pairs(data)
    pairs = memoryview(block.pairs).cast("H").tolist()
    pair = int.from_bytes(probe[:2], "little")
    if pair not in pairs:
        return b""
    position = pairs.index(pair)
    start, end = _span(block.starts, position, position + 1)
    if third_word := probe[2:]:
        # A pair's list is sorted by this byte.
        matching = block.third_words.count(third_word, start, end)
        start = max(block.third_words.find(third_word, start, end), 0)
        end = start + matching
    return block.numbers[2 * start : 2 * end]


def _span(starts: bytes, first: int, end: int) -> tuple[int, int]:
    offsets = memoryview(starts).cast("I")
    return offsets[first], offsets[end]
