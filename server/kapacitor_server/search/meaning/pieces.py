"""Chooses the texts that stand for a session in a search by meaning. Pure.

Measured, and no better: a vector for each prompt, for the plan, or for every 400 characters of speech.
"""

import re
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from kapacitor_server.sessions.texts import SessionTexts

READ_CHARS = 10_000
"""How much of a text is looked at. Its code and tables are dropped before it is cut to the lengths below."""
_PROMPT_CHARS = 500
_REPLY_CHARS = 800
_REMARK_CHARS = 600
_PLAN_CHARS = 600
_SUMMARY_CHARS = 1400
_SHORTEST_TURN = 40
_SHORTEST_REMARK = 200

_CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)", re.S)
_TABLES_AND_MARKS = re.compile(r"^[ \t]*\|.*$|^-{3,}$|^#+ |\*\*|`", re.M)


class PieceKind(IntEnum):
    """The numbers are stored."""

    TURN = 0
    """A prompt with its last reply."""
    REMARK = 1
    """A long message from the agent in the middle of a turn, which is where it often says what it found."""
    DIGEST = 2
    """The title, the plan and the summary."""
    NOTE = 3
    """A written title and summary, with its topics."""
    TOPIC = 4


class Speech(NamedTuple):
    event_index: int
    speaker: str
    text: str


class SpokenPiece(NamedTuple):
    event_index: int
    speaker: str
    kind: PieceKind
    text: str


class SessionPiece(NamedTuple):
    kind: PieceKind
    text: str


def prose(markdown: str, limit: int) -> str:
    without_code = _CODE_BLOCK.sub(" ", markdown[:READ_CHARS])
    return " ".join(_TABLES_AND_MARKS.sub("", without_code).split())[:limit]


def spoken_pieces(speech: Sequence[Speech], earlier_prompt: str, *, with_remarks: bool) -> list[SpokenPiece]:
    """A turn's piece stands at its last message. `earlier_prompt` is the one that was being answered at the start."""
    pieces = []
    prompt = earlier_prompt
    for position, said in enumerate(speech):
        if said.speaker == "user":
            prompt = said.text
        reply = said.text if said.speaker == "assistant" else ""
        ends_the_turn = position + 1 == len(speech) or speech[position + 1].speaker == "user"
        if ends_the_turn:
            turn = f"{prose(prompt, _PROMPT_CHARS)}\n{prose(reply, _REPLY_CHARS)}".strip()
            if len(turn) >= _SHORTEST_TURN:
                pieces.append(SpokenPiece(said.event_index, said.speaker, PieceKind.TURN, turn))
        elif with_remarks and len(remark := prose(reply, _REMARK_CHARS)) >= _SHORTEST_REMARK:
            pieces.append(SpokenPiece(said.event_index, said.speaker, PieceKind.REMARK, remark))
    return pieces


def session_pieces(texts: SessionTexts) -> list[SessionPiece]:
    digest = [
        texts.title,
        prose(texts.plan or "", _PLAN_CHARS),
        prose(texts.searchable_derived_summary, _SUMMARY_CHARS),
    ]
    pieces = [SessionPiece(PieceKind.DIGEST, "\n".join(digest))]
    if texts.written_summary:
        note = [texts.title, prose(texts.written_summary, _SUMMARY_CHARS), *texts.written_topics]
        pieces.append(SessionPiece(PieceKind.NOTE, "\n".join(note)))
        pieces += [SessionPiece(PieceKind.TOPIC, topic) for topic in dict.fromkeys(texts.written_topics)]
    return pieces
