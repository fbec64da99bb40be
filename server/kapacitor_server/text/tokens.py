"""Turns text into search terms: stems of words, and of the parts of names in code.

Text is split into chunks, a chunk into words, and each word is stemmed into a term. For example, "retryQueues()" has
the chunk `retryQueues`, the words retry, queues and retryqueues, and the terms `retri`, `queue` and `retryqueu`.
"""

import functools
import re
import threading
import unicodedata
from collections.abc import Iterable
from itertools import pairwise

import Stemmer

from kapacitor_server.text.scripts import ENGLISH, STEMMERS, UNSPACED, clusters, stemmer_for

_STOP_WORDS_TEXT = """
a about above after again against all also am an and any are aren as at be because been before being below
between both but by can could couldn d did didn do does doesn doing don down during each few for from further
had hadn has hasn have haven having he her here hers herself him himself his how i if in into is isn it its
itself just ll m me more most my myself no nor not now of off on once only or other our ours ourselves out over
own re s same she should shouldn so some such t than that the their theirs them themselves then there these
they this those through to too under until up us ve very was wasn we were weren what when where which while who
whom why will with would wouldn you your yours yourself yourselves
"""
STOP_WORDS = frozenset(_STOP_WORDS_TEXT.split())
MAX_TERM_LENGTH = 64
HEX_ID_LENGTH = 7

# Vowel signs of Indic scripts are marks, which \w leaves out.
LETTER = rf"(?:[^\W{UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])"
_RUN = re.compile(rf"(?P<unspaced>[{UNSPACED}]+)|{LETTER}+(?:[.-]{LETTER}+)*")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
# The breve of й stays, as Russian endings depend on it. Hebrew and Arabic vowel points are optional, so they go.
_ACCENT = re.compile(
    "[\u0300-\u0305\u0307-\u036f]|(?<![\u0438\u0418])\u0306"
    "|[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0640\u064b-\u0652\u0670]"
)
_UNACCENTED = str.maketrans({"ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "đ": "d", "Đ": "D", "ß": "ss"})
_NAME_BOUNDARY = re.compile(r"_+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_HEX_ID = re.compile(r"(?=.*\d)(?=.*[a-f])[0-9a-f]{7,}")
_EXTENSION = re.compile(r"[a-z][a-z0-9]{0,4}|\d+")
_LANGUAGE = re.compile(r"\b(?:[cC]\+\+|[cCfF]#(?!\w))")
SEPARATORS = bytes(b if b > 127 or chr(b).isalnum() or b in b"_.-+#" else 32 for b in range(256))
"""A translation table that blanks what never occurs inside a chunk."""


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.stemmers = {name: Stemmer.Stemmer(name, 0) for name in STEMMERS}


_per_thread = _PerThread()


def stem(word: str) -> str:
    stemmer = _per_thread.stemmers[ENGLISH if word.isascii() else stemmer_for(word)]
    # Some stemmers leave nothing of a word that looks like an ending.
    return str(stemmer.stemWord(word)) or word


def stems(words: Iterable[str]) -> list[str]:
    listed = list(words)
    if all(map(str.isascii, listed)):  # One call for all is faster, and a correction stems hundreds.
        return list(_per_thread.stemmers[ENGLISH].stemWords(listed))
    return list(map(stem, listed))


def fold(text: str) -> str:
    """Without accents or compatibility forms. Case is kept, as it marks the parts of a name."""
    if text.isascii():
        return text
    return _NOT_ASCII.sub(_fold_match, text)


def _fold_match(match: re.Match[str]) -> str:
    run = match[0]
    # Short runs, such as one accented letter, recur often enough to be worth caching.
    return _fold_short_run(run) if len(run) < 8 else _fold_run(run)


def _fold_run(run: str) -> str:
    decomposed = unicodedata.normalize("NFKD", run)
    without_accents = _ACCENT.sub("", decomposed)
    composed = unicodedata.normalize("NFC", without_accents).translate(_UNACCENTED)
    # NFC leaves the Thai and Lao vowel "am" in two pieces, which a snippet would not find in the text.
    return composed.replace("\u0e4d\u0e32", "\u0e33").replace("\u0ecd\u0eb2", "\u0eb3")


_fold_short_run = functools.lru_cache(maxsize=4096)(_fold_run)


def chunks(text: str) -> list[bytes]:
    """Splits at ASCII spaces and punctuation only, many times faster than a regular expression."""
    return text.encode().translate(SEPARATORS).split()


def words_of_chunk(chunk: bytes, *, for_query: bool = False) -> list[str]:
    """The searchable words in a chunk, not yet stemmed: `parseURL` gives parse, url and parseurl."""
    if chunk.isalpha() and (chunk.islower() or chunk.istitle()):
        words = [chunk.decode().lower()]
    else:
        words = []
        text = fold(chunk.decode())
        if "+" in text or "#" in text:
            text = _LANGUAGE.sub(_spell_language, text)
        for run in _RUN.finditer(text):
            words += _grams(run[0], for_query) if run["unspaced"] else _compound_words(run[0])
    return [word[:MAX_TERM_LENGTH] for word in words if word and word not in STOP_WORDS]


def _spell_language(name: re.Match[str]) -> str:
    """C++ becomes cpp and C# becomes csharp, because the signs would be dropped as punctuation."""
    return name[0].replace("++", "pp ").replace("#", "sharp").lower()


def _grams(run: str, for_query: bool) -> list[str]:
    """Where no spaces show the words, each pair of neighbouring clusters stands for one."""
    singles = clusters(run)
    pairs = [first + second for first, second in pairwise(singles)]
    # Single clusters are indexed so that a query of one matches, but would blur a longer query.
    return pairs if for_query and pairs else [*pairs, *singles]


def _compound_words(compound: str) -> list[str]:
    """The words of a name with dots or dashes, and its joined forms too.

    The joined forms let `token.py` outrank a text that has "token" and "py" apart.
    """
    words = []
    names = []
    for between_dots in compound.split("."):
        pieces = between_dots.split("-")
        for piece in pieces:
            words += _name_words(piece)
        joined = between_dots.replace("-", "").replace("_", "").lower()
        names.append(joined)
        if len(pieces) > 1 and len(between_dots) <= 32:
            words.append(joined)
    if len(names) > 1 and _EXTENSION.fullmatch(names[-1]):
        # A version is kept whole, as in 1.2.3. A file keeps its last name and its extension.
        is_version = names[-1].isdigit()
        kept = names if is_version else names[-2:]
        words.append(".".join(kept))
    return words


def _name_words(name: str) -> list[str]:
    lower = name.lower()
    if _HEX_ID.fullmatch(lower):
        return [lower[:HEX_ID_LENGTH]]
    if len(name) > 2 * MAX_TERM_LENGTH:  # A name this long is encoded data, whose parts are noise.
        return [lower]
    parts = [part.lower() for part in _NAME_BOUNDARY.split(name) if part]
    return [*parts, "".join(parts)] if len(parts) > 1 else parts


def term_of(word: str) -> str:
    """A word's stem. File names and versions are not stemmed."""
    return word if "." in word else stem(word)


class _ChunkTerms(dict[bytes, tuple[str, ...]]):
    """Most chunks recur, so each is analysed once."""

    CAPACITY = 150_000

    def __missing__(self, chunk: bytes) -> tuple[str, ...]:
        terms = tuple(dict.fromkeys(map(term_of, words_of_chunk(chunk))))
        if len(chunk) <= MAX_TERM_LENGTH:
            if len(self) >= self.CAPACITY:
                self.clear()
            self[chunk] = terms
        return terms


terms_of_chunk = _ChunkTerms().__getitem__


def query_terms(text: str) -> dict[str, str]:
    """The distinct terms of a query in order, each with the word that it came from."""
    terms: dict[str, str] = {}
    for chunk in chunks(text):
        for word in words_of_chunk(chunk, for_query=True):
            terms.setdefault(term_of(word), word)
    return terms
