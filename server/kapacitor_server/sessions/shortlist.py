"""Keeps track of a session's most telling events while it grows, so that an upload reads only what is new. Pure.

Each event is judged by itself and in order, so every split of a file gives the same list. The list holds indexes and
scores but no text, so it has nothing to redact.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct, field

from kapacitor_server.sessions.cues import outcome_score, remarks_in
from kapacitor_server.sessions.prompts import substance
from kapacitor_server.sessions.prose import sentences_of
from kapacitor_server.sessions.sections import Label

_FIRST_PROMPTS = 10
_TURNS = 5
_REMARKS_OF_A_LABEL = 3
_LEAST_REPORT_SCORE = 1.2
_LAST_WORD_BONUS = 1.5
"""What an agent says as it hands back is a better account of the turn than what it said on the way."""
_LEAST_SUBAGENT_SCORE = 4.5
_LEAST_REMARK_SCORE = 4.0
_LONGEST_TYPED_PROMPT = 600
"""A longer one is mostly pasted, and its decisions are someone else's."""


class Speech(NamedTuple):
    event: int
    kind: str
    """`user`, `assistant`, or `tool_result` for a subagent's report."""
    text: str


class Scored(Struct, frozen=True, array_like=True):
    event: int
    score: float


class Turn(Struct, array_like=True):
    """A prompt and its replies. A session that opens with a plan or a command has no prompt in its first turn."""

    start: int
    has_prompt: bool = False
    prompt_substance: int = 0
    best_reply: Scored | None = None
    last_reply: Scored | None = None

    @property
    def report(self) -> Scored | None:
        """The reply that best says how the turn came out."""
        best, last = self.best_reply, self.last_reply
        if best is None or last is None:
            return None
        return last if last.score >= 0.5 and last.score + _LAST_WORD_BONUS >= best.score else best

    @property
    def weight(self) -> float:
        """A turn matters if it took work, was asked for in earnest, and has something to show."""
        report = self.report
        if report is None or not report.score:
            return 0
        return report.score + math.log2(1 + report.event - self.start) / 2 + min(self.prompt_substance, 6) / 4


class Shortlist(Struct):
    stream_id: int | None
    start: int
    """The first event that counts. A fork's copied history comes before it."""
    read_until: int
    first_prompts: list[int] = field(default_factory=list)
    earlier_turns: list[Turn] = field(default_factory=list)
    """Only those worth telling."""
    current_turn: Turn | None = None
    remarks: dict[Label, list[Scored]] = field(default_factory=dict)

    @property
    def turns(self) -> list[Turn]:
        """Those worth telling, in order."""
        turns = [*self.earlier_turns, *filter(None, [self.current_turn])]
        reported = [turn for turn in turns if turn.report and turn.report.score >= _LEAST_REPORT_SCORE]
        return _weightiest(reported or [turn for turn in turns if turn.weight][-2:])

    @property
    def events(self) -> list[int]:
        """All that a summary may quote."""
        turns = [*self.turns, *filter(None, [self.current_turn])]
        prompts = [turn.start for turn in turns if turn.has_prompt]
        reports = [turn.report.event for turn in turns if turn.report]
        remarks = [remark.event for remarks in self.remarks.values() for remark in remarks]
        return sorted({*self.first_prompts, *prompts, *reports, *remarks})


def extended(shortlist: Shortlist, speech: Iterable[Speech]) -> Shortlist:
    """Changes the shortlist, and also returns it, because this may run in another process."""
    for said in speech:
        if said.kind == "user":
            _open_turn(shortlist, said)
        elif said.kind == "assistant":
            _note_reply(shortlist, said)
        else:
            _note_subagent_report(shortlist, said)
    return shortlist


def _open_turn(shortlist: Shortlist, prompt: Speech) -> None:
    if len(shortlist.first_prompts) < _FIRST_PROMPTS:
        shortlist.first_prompts.append(prompt.event)
    shortlist.earlier_turns = shortlist.turns
    shortlist.current_turn = Turn(prompt.event, has_prompt=True, prompt_substance=substance(prompt.text))
    if len(prompt.text) <= _LONGEST_TYPED_PROMPT:
        for remark in remarks_in(sentences_of(prompt.text)):
            # The person has the last word on a choice, but only a guess at a cause.
            if remark.label != Label.CAUSE:
                _keep_remark(shortlist, remark.label, Scored(prompt.event, remark.score + 1))


def _note_reply(shortlist: Shortlist, reply: Speech) -> None:
    turn = shortlist.current_turn = shortlist.current_turn or Turn(shortlist.start)
    sentences = sentences_of(reply.text)
    turn.last_reply = Scored(reply.event, outcome_score(reply.text, sentences))
    if turn.best_reply is None or turn.last_reply.score >= turn.best_reply.score:
        turn.best_reply = turn.last_reply
    for remark in remarks_in(sentences):
        # A remark in a full report is about the task. One in passing is often about a slip of the agent's own.
        _keep_remark(shortlist, remark.label, Scored(reply.event, remark.score + turn.last_reply.score / 2))


def _note_subagent_report(shortlist: Shortlist, report: Speech) -> None:
    """A subagent decides nothing, but it may be the one that finds the cause."""
    if "cause" not in report.text.lower():
        return
    for remark in remarks_in(sentences_of(report.text)):
        if remark.label == Label.CAUSE and remark.score >= _LEAST_SUBAGENT_SCORE:
            _keep_remark(shortlist, remark.label, Scored(report.event, remark.score - 0.5))


def _keep_remark(shortlist: Shortlist, label: Label, remark: Scored) -> None:
    """Of two that are as good, the later one wins, as it may correct the earlier."""
    if remark.score < _LEAST_REMARK_SCORE:
        return
    remarks = [remark, *shortlist.remarks.get(label, [])]
    shortlist.remarks[label] = sorted(remarks, key=lambda each: -each.score)[:_REMARKS_OF_A_LABEL]


def _weightiest(turns: list[Turn]) -> list[Turn]:
    """The first and the last always stay: one answers what the session is named after, and one says where it stands."""
    if len(turns) <= _TURNS:
        return turns
    first, *between, last = turns
    lightest = min(between, key=lambda turn: turn.weight)
    return [first, *[turn for turn in between if turn is not lightest], last]
