"""Tells notes from nonsense that happens to have their shape. Nobody reads the server's notes before they show."""

from collections.abc import Sequence

from kapacitor.contract.notes import Notes, Speech, notes_prompt
from kapacitor_server.text.tokens import chunks, stems, words_of_chunk

_MIN_TERMS = 3
_MIN_DISTINCT_SHARE = 0.3
_MIN_SHARE_FROM_SESSION = 0.2
_MAX_SHARE_FROM_INSTRUCTIONS = 0.6


def is_plausible(notes: Notes, speech: Sequence[Speech]) -> bool:
    """False for a summary that says nothing, loops, echoes the instructions, or has few of the session's words.

    It cannot tell whether a summary is true. Topics are not judged, because they are meant to use other words.
    """
    terms = _terms(notes.summary)
    distinct = set(terms)
    if len(distinct) < max(_MIN_TERMS, _MIN_DISTINCT_SHARE * len(terms)):
        return False
    of_session = {term for said in speech for term in _terms(said.text)}
    only_of_instructions = set(_terms(notes_prompt([]))) - of_session
    if len(distinct & only_of_instructions) > _MAX_SHARE_FROM_INSTRUCTIONS * len(distinct):
        return False
    # A very short session has too few words to supply that share.
    return len(distinct & of_session) >= _MIN_SHARE_FROM_SESSION * min(len(distinct), len(of_session))


def _terms(text: str) -> list[str]:
    return stems(word for chunk in chunks(text) for word in words_of_chunk(chunk))
