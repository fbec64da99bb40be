"""Turns text into search terms: stems of words, and of the parts of names in code.

Text is split into chunks, a chunk into words, and each word is stemmed into a term. For example, "retryQueues()" has
the chunk `retryQueues`, the words retry, queues and retryqueues, and the terms `retri`, `queue` and `retryqueu`.
"""

import functools
import re
import threading
import unicodedata
from collections.abc import Iterable

import Stemmer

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

CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0002fa1f"
# Vowel signs of Indic and Thai scripts are marks, which \w leaves out.
LETTER = rf"(?:[^\W{CJK}]|[\u0900-\u0963\u0966-\u0e4e])"
_RUN = re.compile(rf"(?P<cjk>[{CJK}]+)|{LETTER}+(?:[.-]{LETTER}+)*")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_ACCENT = re.compile("[\u0300-\u036f]")
_UNACCENTED = str.maketrans({"ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "đ": "d", "Đ": "D", "ß": "ss"})
_NAME_BOUNDARY = re.compile(r"_+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_HEX_ID = re.compile(r"(?=.*\d)(?=.*[a-f])[0-9a-f]{7,}")
_EXTENSION = re.compile(r"[a-z][a-z0-9]{0,4}|\d+")
_LANGUAGE = re.compile(r"\b(?:[cC]\+\+|[cCfF]#(?!\w))")
SEPARATORS = bytes(b if b > 127 or chr(b).isalnum() or b in b"_.-+#" else 32 for b in range(256))
"""A translation table that blanks what never occurs inside a chunk."""


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.stemmer = Stemmer.Stemmer("english", 0)


_per_thread = _PerThread()


def stem(word: str) -> str:
    return str(_per_thread.stemmer.stemWord(word))


def stems(words: Iterable[str]) -> list[str]:
    return list(_per_thread.stemmer.stemWords(words))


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
    return unicodedata.normalize("NFC", without_accents).translate(_UNACCENTED)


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
            words += _cjk_grams(run[0], for_query) if run["cjk"] else _compound_words(run[0])
    return [word[:MAX_TERM_LENGTH] for word in words if word and word not in STOP_WORDS]


def _spell_language(name: re.Match[str]) -> str:
    """C++ becomes cpp and C# becomes csharp, because the signs would be dropped as punctuation."""
    return name[0].replace("++", "pp ").replace("#", "sharp").lower()


def _cjk_grams(run: str, for_query: bool) -> list[str]:
    pairs = [run[i : i + 2] for i in range(len(run) - 1)]
    # Single characters are indexed so that a one-character query matches, but would blur a longer one.
    return pairs if for_query and pairs else [*pairs, *run]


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


def is_cjk(term: str) -> bool:
    run = _RUN.match(term)
    return bool(run and run["cjk"])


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
