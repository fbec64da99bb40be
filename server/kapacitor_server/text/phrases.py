"""Finds phrases: words in their order, unstemmed, with stop words, and with case, accents and punctuation ignored.

The index keeps a hash of every three consecutive words, which rules most passages out without reading them.
A `PhraseFinder` then checks the text of those that remain.
"""

import functools
import re
from collections.abc import Iterable
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.text.scripts import CLUSTER, UNSPACED, is_unspaced
from kapacitor_server.text.tokens import LETTER, STOP_WORDS, chunks, fold, term_of, terms_of_chunk, words_of_chunk

_WORD = re.compile(rf"(?:(?!_){LETTER})+|{CLUSTER}")
_LETTER_OR_DIGIT = r"[^\W_]"
_SPACED_LETTER_OR_DIGIT = rf"[^\W_{UNSPACED}]"
_UNSPACED_CHARACTER = re.compile(f"[{UNSPACED}]")
_BETWEEN_WORDS = r"[\W_]*+"
_ASCII_WORDS = bytes(ord(chr(b).lower()) if b < 128 and chr(b).isalnum() else ord(" ") for b in range(256))
"""A translation table that puts ASCII letters in lower case, keeps digits and blanks the rest."""

_MIX = np.uint32(0x9E3779B1)
"""The multiplier of Fibonacci hashing, which spreads a number's bits over the high bits of the product."""
_PAIR_BYTES = 2
_TRIPLE_BYTES = 3
_NOT_A_TRIPLE = np.uint32(1 << 24)


def spelled_words(text: str) -> list[str]:
    """The words of `text` with their case kept. In a script without spaces, each cluster counts as a word."""
    return _WORD.findall(fold(text))


def phrase_words(text: str) -> list[bytes]:
    """The same words as `spelled_words`, in lower case and encoded."""
    # ASCII can be split much faster, so mixed text is taken line by line.
    lines = [text] if text.isascii() else text.splitlines()
    words = []
    for line in lines:
        if line.isascii():
            words += line.encode().translate(_ASCII_WORDS).split()
        else:
            words += [word.lower().encode() for word in spelled_words(line)]
    return words


def _triples(words: list[bytes]) -> NDArray[np.uint32]:
    """A three-byte hash for each word but the last.

    The low two bytes come from the word and the next one, so that a phrase of two words can be looked up as well.
    The high byte comes from the word after those, and is 0 where there is none.
    """
    hashes = np.array([*map(crc32, words), 0], np.uint32)
    first = hashes[:-2]
    second = hashes[1:-1]
    third = hashes[2:]
    low_bytes = ((first * _MIX + second) * _MIX) >> 16
    high_byte = (third & 0xFF) << 16
    return np.asarray(low_bytes | high_byte, np.uint32)


def _packed(triples: NDArray[np.uint32]) -> bytes:
    """Three bytes for each hash, low byte first."""
    four_bytes_each = triples.astype("<u4").view(np.uint8).reshape(-1, 4)
    return four_bytes_each[:, :_TRIPLE_BYTES].tobytes()


def triple_hashes(words: list[bytes]) -> bytes:
    """A passage's distinct hashes, as the index stores them."""
    triples = np.sort(_triples(words))
    differs_from_previous = np.diff(triples, prepend=_NOT_A_TRIPLE) != 0
    return _packed(triples[differs_from_previous])


def phrase_probes(words: list[bytes]) -> tuple[bytes, bytes]:
    """Two byte strings that occur in the `triple_hashes` of every passage that holds this phrase.

    They are the hashes of its first three words and its last three, or twice the hash of its only two.
    """
    packed = _packed(_triples(words))
    if len(words) <= 2:
        pair = packed[:_PAIR_BYTES]
        return pair, pair
    # The final hash covers only two words, and in a passage some third word may follow them.
    whole_triples = packed[:-_TRIPLE_BYTES]
    return whole_triples[:_TRIPLE_BYTES], whole_triples[-_TRIPLE_BYTES:]


@functools.lru_cache(maxsize=512)
def _pattern(words: tuple[bytes, ...], letter: str) -> re.Pattern[str]:
    """Matches the phrase in folded, lower-case text, where no `letter` touches its words."""
    return re.compile(_BETWEEN_WORDS.join(_whole_word_pattern(word.decode(), letter) for word in words))


def _whole_word_pattern(word: str, letter: str) -> str:
    literal = re.escape(word)
    if is_unspaced(word):
        return literal
    # Both checks come after the word, as a pattern that opens with a literal is much faster to search for.
    no_letter_before = f"(?<!{letter}{literal})"
    no_letter_after = f"(?!{letter})"
    return literal + no_letter_before + no_letter_after


class PhraseFinder:
    """Tells whether a text holds any of some phrases. It goes through the text's words once, however many they are."""

    def __init__(self, phrases: Iterable[list[bytes]]) -> None:
        distinct = dict.fromkeys(map(tuple, phrases))
        self._phrases = [(max(words, key=len).decode(), words) for words in distinct]
        self._single_words = {words[0].decode() for words in distinct if len(words) == 1} - STOP_WORDS
        self._their_terms = set(map(term_of, self._single_words))

    def is_in(self, text: str) -> bool:
        if self._is_spelled_in(text.lower()):
            return True
        if not text.isascii() and self._is_spelled_in(fold(text).lower()):
            return True
        return bool(self._single_words) and self._is_part_of_a_name(text)

    def _is_spelled_in(self, lowered: str) -> bool:
        # Looking for the longest word first spares most patterns being compiled and run.
        likely = [words for longest, words in self._phrases if longest in lowered]
        if any(_pattern(words, _LETTER_OR_DIGIT).search(lowered) for words in likely):
            return True
        # A word may also touch a script without spaces. Patterns that allow it take milliseconds to compile.
        if not likely or lowered.isascii() or not _UNSPACED_CHARACTER.search(lowered):
            return False
        return any(_pattern(words, _SPACED_LETTER_OR_DIGIT).search(lowered) for words in likely)

    def _is_part_of_a_name(self, text: str) -> bool:
        """A phrase of one word also matches a part of a name: "url" is in `parseURL`."""
        # A chunk's terms are cached and its words are not, so the terms rule most chunks out.
        likely = (chunk for chunk in set(chunks(text)) if not self._their_terms.isdisjoint(terms_of_chunk(chunk)))
        return any(not self._single_words.isdisjoint(words_of_chunk(chunk)) for chunk in likely)
