"""Corrections and suggestions, drawn only from the sessions searched. There is no dictionary that could leak."""

from collections import Counter
from collections.abc import Iterable
from itertools import accumulate

from rapidfuzz.distance import OSA

from kapacitor_server.search.findings import Respelling
from kapacitor_server.search.keyword.passages import location_of
from kapacitor_server.search.keyword.reader import IndexReader
from kapacitor_server.search.matches import Location
from kapacitor_server.search.query import Forms
from kapacitor_server.text.tokens import chunks, stem, stems, terms_of_chunk, words_of_chunk
from kapacitor_server.text.variants import one_edit_from

_CORRECTED_LENGTHS = range(4, 25)
_SUGGESTED_LENGTHS = range(5, 26)
_MOST_EDITS = 2
_SAMPLED_WINDOWS = 12
_LIKELY_TERMS = 6
_HEAD_LETTERS = 5


async def respell(index: IndexReader, word: str) -> Respelling | None:
    """The nearest word in the corpus, if one is at most two edits away."""
    found = None
    if len(word) in _CORRECTED_LENGTHS:
        neighbours = tuple(sorted(set(stems(one_edit_from(word)))))
        found = await _nearest(index, word, [neighbours])
    if found is None and len(word) in _SUGGESTED_LENGTHS:
        found = await _nearest(index, word, _similar_beginnings(word))
    return found


def _similar_beginnings(word: str) -> list[Forms]:
    """The words two edits away are too many to list, so look for those that begin as this one does, or nearly."""
    head = word[: min(_HEAD_LETTERS, len(word) - 1)]
    first_four = word[:4]
    # An edit that keeps the first four letters needs no prefix of its own: the last probe finds it.
    edited_heads = {edit[: len(head)] for edit in one_edit_from(head) if not edit.startswith(first_four)} or {head}
    return [(f"{head}*",), tuple(sorted(f"{edited}*" for edited in edited_heads)), (f"{first_four}*",)]


async def _nearest(index: IndexReader, word: str, probes: list[Forms]) -> Respelling | None:
    counts, examples = await _similar_terms(index, word, probes)
    likely = sorted(counts, key=lambda term: (OSA.distance(stem(word), term), -counts[term], term))[:_LIKELY_TERMS]
    # The index holds stems. A word to show, and to measure the distance to, has to come from the text.
    texts = await index.texts([examples[term] for term in likely])
    written = _words_beside(texts.values(), counts)
    spellings = {
        found for found in written if abs(len(found) - len(word)) <= 4 and found.isalpha() and stem(found) in likely
    }
    # The text may say "retries" where the person meant "retry", so other forms of what it says count too.
    shorter_or_plural = {form for found in spellings for form in (*accumulate(found), found + "s")}
    spellings |= {form for form in shorter_or_plural if OSA.distance(word, form) == 1 and stem(form) in likely}
    if not spellings:
        return None

    def preference(spelling: str) -> tuple[int, int, bool, str]:
        return OSA.distance(word, spelling), -counts[stem(spelling)], spelling not in written, spelling

    nearest = min(spellings, key=preference)
    edits = OSA.distance(word, nearest)
    return Respelling(word, nearest, edits) if edits <= _MOST_EDITS else None


async def _similar_terms(
    index: IndexReader, word: str, probes: list[Forms]
) -> tuple[Counter[str], dict[str, Location]]:
    """For the terms that the probes find in a sample of windows: how many windows hold each, and an event that does."""
    sample: set[int] = set()
    for found in await index.postings(probes):
        every_nth = len(found) // _SAMPLED_WINDOWS + 1
        sample.update(found.windows[::every_nth].tolist())
    counts: Counter[str] = Counter()
    examples: dict[str, Location] = {}
    if not sample:
        return counts, examples
    windows = sorted(sample)
    slots = await index.slots(windows, probes)
    for window, mask_by_term in zip(windows, slots.found, strict=True):
        for term, mask in mask_by_term.items():
            if OSA.distance(word[: len(term)], term) <= _MOST_EDITS + 1:  # stemming may have changed one more letter
                counts[term] += 1
                examples[term] = location_of(window, slot=mask.bit_length() - 1)
    return counts, examples


def _words_beside(texts: Iterable[str], terms: Counter[str]) -> set[str]:
    """The words, as written, of every chunk that gives one of these terms."""
    holding = [chunk for chunk in set(chunks(" ".join(texts))) if not terms.keys().isdisjoint(terms_of_chunk(chunk))]
    return {word for chunk in holding for word in words_of_chunk(chunk)}
