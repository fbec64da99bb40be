"""Cuts the part of a text that best shows why it matched, with the matches between `**`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from operator import attrgetter, not_

from msgspec import Struct

from kapacitor_server.text.clean import one_line
from kapacitor_server.text.phrases import spelled_words
from kapacitor_server.text.scripts import is_unspaced
from kapacitor_server.text.tokens import SEPARATORS, terms_of_chunk

SNIPPET_BYTES = 260
_MAX_OCCURRENCES = 40
_MAX_MARK_BYTES = 120
_PHRASE_WEIGHT = 1000
"""Far more than any term weighs, so that a snippet shows the phrase if the text has it."""
_BOLD = re.compile(r"\*\*([^*\n]{1,300})\*\*")


class Span(Struct):
    """A match: its byte offsets in the UTF-8 text, and the query's terms that it holds."""

    start: int
    end: int
    terms: frozenset[str]


_by_position = attrgetter("start", "end")


def snippet(text: str, weights: Mapping[str, float], phrases: Sequence[str] = (), width: int = SNIPPET_BYTES) -> str:
    """About `width` bytes of `text`, around a phrase or else around the weightiest group of distinct terms.

    `weights` holds the terms to mark. With `{"queue": 1}`, "We chose queues." gives "We chose **queues**."
    """
    data = _without_bold(text).encode()
    spans = _term_spans(data, frozenset(weights))
    for phrase in phrases:
        if found := _phrase_span(data, phrase):
            # The phrase is marked as a whole, in place of the terms inside it.
            outside = [span for span in spans if span.end <= found.start or span.start >= found.end]
            spans = sorted([*outside, found], key=_by_position)
            weights = {**weights, phrase: _PHRASE_WEIGHT}
    if not spans:
        return one_line(data[: width * 8].decode(errors="ignore"), width)

    # The matches get three quarters of the width, and the rest is for the words around them.
    matches_start, matches_end = _best_window(spans, weights, width * 3 // 4)
    start, end = _with_context(data, matches_start, matches_end, width)
    opening = "…" if start > 0 else ""
    closing = "…" if end < len(data) else ""
    return opening + _marked(data, spans, start, end) + closing


def shorten_marked(marked: str, limit: int) -> str:
    """A shorter snippet that still shows its first match."""
    start = max(marked.find("**") - limit // 4, 0)
    kept = marked[start : start + limit].rstrip("*")
    ends_inside_match = kept.count("**") % 2 == 1
    if ends_inside_match:
        kept += "**"
    opening = "…" if start > 0 else ""
    return f"{opening}{kept}…"


def marked_parts(marked: str) -> list[tuple[str, bool]]:
    """A snippet as pieces of text, each with whether it is a match."""
    parts = _BOLD.split(marked)  # Plain text and matches alternate, starting with plain text.
    return [(part, number % 2 == 1) for number, part in enumerate(parts) if part]


def _without_bold(text: str) -> str:
    """Removes the text's own `**`, which would read as our marks. An unpaired one becomes a lookalike."""
    if "**" not in text:
        return text
    return _BOLD.sub(lambda bold: bold[1], text).replace("**", "∗∗")


def _phrase_span(data: bytes, phrase: str) -> Span | None:
    """The first place where the phrase's words follow each other, with only spaces and punctuation between."""
    first, *rest = [re.escape(word.encode().lower()) for word in spelled_words(phrase)]
    # The check that a word starts here comes after the word, as a pattern that opens with a literal is faster.
    pattern = first + rb"(?<![a-z0-9]%s)" % first
    for word in rest:
        pattern += rb"[\W_]{0,20}?" + word
    found = re.search(pattern, data.lower())
    return Span(found.start(), found.end(), frozenset([phrase])) if found else None


def _term_spans(data: bytes, terms: frozenset[str]) -> list[Span]:
    """Where the terms occur, in order. A term that ends in `*` is a prefix."""
    # With a space on each side of every chunk, a plain search finds whole chunks. The offset of the space before a
    # chunk in `blanked` is the offset of that chunk in `data`.
    blanked = b" " + data.translate(SEPARATORS) + b" "
    distinct = set(blanked.split())
    prefixes = tuple(term[:-1] for term in terms if term.endswith("*"))
    candidates = distinct if prefixes else _chunks_holding(terms, distinct)
    spans: list[Span] = []
    for chunk in candidates:
        held = terms_of_chunk(chunk)
        if prefixes:
            prefixed = [term for term in held if term.startswith(prefixes)]
            held += tuple(f"{prefix}*" for term in prefixed for prefix in filter(term.startswith, prefixes))
        if terms.isdisjoint(held):
            continue
        marks = _marks_in_chunk(chunk, terms.intersection(held))
        offset = -1
        for _ in range(_MAX_OCCURRENCES):
            offset = blanked.find(b" " + chunk + b" ", offset + 1)
            if offset < 0:
                break
            spans += [Span(offset + mark.start, offset + mark.end, mark.terms) for mark in marks]
    return sorted(spans, key=_by_position)


def _chunks_holding(terms: frozenset[str], chunks: set[bytes]) -> Iterable[bytes]:
    """Most chunks hold no term. Chained built-ins discard them without running a line of Python for each."""
    terms_of_each = map(terms_of_chunk, chunks)
    holds_none = map(terms.isdisjoint, terms_of_each)
    return compress(chunks, map(not_, holds_none))


def _marks_in_chunk(chunk: bytes, found: frozenset[str]) -> list[Span]:
    """What to mark in a chunk that holds the terms `found`, with offsets from the chunk's start."""
    if not chunk.isascii() and any(map(is_unspaced, found)):
        # Without spaces, a chunk may be a whole sentence. Only the terms themselves are marked.
        marks = []
        for term in found:
            pattern = re.escape(term.rstrip("*").encode())
            marks += [Span(match.start(), match.end(), frozenset([term])) for match in re.finditer(pattern, chunk)]
        return marks
    # Any other chunk is marked whole, without the punctuation at its ends.
    start = len(chunk) - len(chunk.lstrip(b".-+#"))
    end = len(chunk.rstrip(b".-"))
    return [Span(start, min(end, start + _MAX_MARK_BYTES), found)]


def _best_window(spans: list[Span], weights: Mapping[str, float], width: int) -> tuple[int, int]:
    """The start and end of the first run of spans, within `width` bytes, whose distinct terms weigh most."""
    best = (spans[0].start, spans[0].end)
    best_score = -1.0
    oldest = 0
    counts = dict.fromkeys(sorted(weights), 0)  # sorted, so that the same terms always add up to the same float
    for newest, span in enumerate(spans):
        adds_a_term = not all(map(counts.get, span.terms))
        for term in span.terms:
            counts[term] += 1
        while oldest < newest and span.end - spans[oldest].start > width:
            for term in spans[oldest].terms:
                counts[term] -= 1
            oldest += 1
        if not adds_a_term:  # then this run weighs no more than the one before it
            continue
        score = sum([weights[term] for term, count in counts.items() if count])
        if score > best_score:
            best = (spans[oldest].start, span.end)
            best_score = score
    return best


def _with_context(data: bytes, matches_start: int, matches_end: int, width: int) -> tuple[int, int]:
    """Widens the matches to `width` bytes, with a third of the spare room before them, and cuts between words."""
    spare = max(width - (matches_end - matches_start), 0)
    latest_start = len(data) - width
    start = max(0, min(matches_start - spare // 3, latest_start))
    end = min(len(data), max(matches_end, start + width))
    first_space = data.find(b" ", start, matches_start)
    if start > 0 and first_space >= 0:
        start = first_space + 1
    last_space = data.rfind(b" ", matches_end, end)
    if end < len(data) and last_space >= 0:
        end = last_space
    return start, end


def _marked(data: bytes, spans: list[Span], start: int, end: int) -> str:
    """`data[start:end]` on one line, with `**` around each span that lies wholly inside it."""
    pieces: list[bytes] = []
    position = start
    for span in spans:
        if span.start < start or span.end > end or span.end <= position:
            continue
        if pieces and span.start <= position:
            # Pairs of clusters overlap, so this span moves the previous one's closing mark.
            pieces.insert(-1, data[position : span.end])
        else:
            pieces += [data[position : span.start], b"**", data[span.start : span.end], b"**"]
        position = span.end
    pieces.append(data[position:end])
    text = b"".join(pieces).decode(errors="ignore")
    return " ".join(text.split())
