"""Quotes the causes, decisions and outcomes from the events on a session's shortlist. Pure."""

import functools
import re
from collections.abc import Callable

from kapacitor_server.sessions.cues import outcome_in, remarks_in, retracts
from kapacitor_server.sessions.prose import Sentence, sentences_of
from kapacitor_server.sessions.sections import Label, Quote, Section
from kapacitor_server.sessions.shortlist import Shortlist
from kapacitor_server.text.tokens import query_terms

_MOST_REMARKS = {Label.CAUSE: 2, Label.DECIDED: 2, Label.RULED_OUT: 1}
_OUTCOME_CHARS = 1000
"""For all turns together."""
_LONGEST_OUTCOME = 400
_REPEAT_SHARE = 0.6
_WORD = re.compile(r"\w{3,}")


def key_sections(shortlist: Shortlist, said: dict[int, str], asked: str) -> list[Section]:
    """Nothing is quoted twice: an outcome passes over the sentences that a cause or a decision has taken."""
    sentences_at = functools.cache(lambda event: [each for each in sentences_of(said[event]) if each.text != asked])
    taken: list[Quote] = []
    sections = []
    for label, most in _MOST_REMARKS.items():
        quotes: list[Quote] = []
        for kept in shortlist.remarks.get(label, []):
            texts = [remark.text for remark in remarks_in(sentences_at(kept.event)) if remark.label == label]
            if texts and len(quotes) < most and not _repeats(texts[0], [*taken, *quotes]):
                quotes.append(Quote(texts[0], kept.event))
        taken += quotes
        quotes = [quote for quote in quotes if not _is_retracted(quote, quotes, sentences_at)]
        sections.append(Section(label, quotes=sorted(quotes, key=lambda quote: quote.event)))
    return [*sections, Section(Label.OUTCOME, quotes=_outcomes(shortlist, sentences_at, taken))]


def _is_retracted(quote: Quote, rivals: list[Quote], sentences_at: Callable[[int], list[Sentence]]) -> bool:
    """Whether a later rival comes with words such as "I was wrong about the index", which name this one's subject."""
    later = [sentence for rival in rivals if rival.event > quote.event for sentence in sentences_at(rival.event)]
    subject = query_terms(quote.text).keys()
    return any(retracts(sentence) and subject & query_terms(sentence.text) for sentence in later)


def _outcomes(shortlist: Shortlist, sentences_at: Callable[[int], list[Sentence]], taken: list[Quote]) -> list[Quote]:
    reports = [turn.report.event for turn in shortlist.turns if turn.report]
    main_report = max(shortlist.turns, key=lambda turn: turn.weight).report if reports else None
    outcomes: list[Quote] = []
    for event in reports:
        quoted = " ".join(quote.text for quote in taken if quote.event == event)
        unquoted = [each for each in sentences_at(event) if each.text[:60].rstrip(":") not in quoted]
        text = outcome_in(unquoted, min(_OUTCOME_CHARS // len(reports), _LONGEST_OUTCOME))
        if text and not _repeats(text, outcomes):
            outcomes.append(Quote(text, event, is_main=main_report is not None and event == main_report.event))
    return outcomes


def _repeats(text: str, quotes: list[Quote]) -> bool:
    words = _words(text)
    return any(len(words & _words(quote.text)) > _REPEAT_SHARE * len(words) for quote in quotes)


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))
