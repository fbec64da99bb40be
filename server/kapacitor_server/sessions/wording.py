"""Words a session's title and summary from its events, with no model. Pure."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from kapacitor_server.sessions.cues import outcome_in
from kapacitor_server.sessions.key_points import key_sections
from kapacitor_server.sessions.prompts import substance, telling_prompts, without_preamble
from kapacitor_server.sessions.prose import MESSAGE_CHARS, closed, passage, sentences_of
from kapacitor_server.sessions.sections import Label, Section
from kapacitor_server.sessions.shortlist import Shortlist, Turn
from kapacitor_server.text.bold import without_bold
from kapacitor_server.text.clean import one_line, shorten

SUMMARY_VERSION = 1
"""Raise it after a change to how summaries are chosen or worded. Stored ones are then made again in the background."""

UNTITLED = "Untitled session"

_TITLE_LENGTH = 90
_REQUEST_LENGTH = 320
_PASTED_OUTPUT = re.compile(r"[=$❯{]|\[(?!image)|-{3}")
_POLITE_OPENING = re.compile(
    r"(?i)^(?:(?:hi|hey|hello|ok|okay|so)(?: there| claude| codex)?[,!.]? )*(?:(?:can|could|would) you )?(?:please )?"
)


class Commit(NamedTuple):
    sha: str
    """Empty where git printed none."""
    message: str


class FailedCall(NamedTuple):
    command: str
    reason: str


@dataclass(frozen=True)
class Deeds:
    """What a session's tool calls did. Each list holds only as many as a summary shows."""

    files: list[str]
    """Those edited, most often first."""
    file_count: int
    commits: list[Commit]
    pull_requests: list[str]
    pull_request_count: int
    failures: list[FailedCall]
    failure_count: int


@dataclass(frozen=True)
class Outline:
    """The parts of a session that its title and summary are made from."""

    shortlist: Shortlist
    said: dict[int, str]
    """The text of each event on the shortlist."""
    opening_plan: str | None
    deeds: Deeds
    tally: bytes | None
    """From which the next outline's deeds are counted."""

    @property
    def prompts(self) -> list[str]:
        """What the person's first prompts ask."""
        return [asked for event in self.shortlist.first_prompts if (asked := without_preamble(self.said[event]))]

    @property
    def replies(self) -> list[str]:
        """The agent's reports of the main turns, in order."""
        turns = self.shortlist.turns or filter(None, [self.shortlist.current_turn])
        return [self.said[turn.report.event] for turn in turns if turn.report]

    @property
    def unanswered(self) -> str:
        """The person's last prompt, if it is not their only one and no reply follows it."""
        turn = self.shortlist.current_turn
        is_unanswered = turn and turn.last_reply is None and len(self.shortlist.first_prompts) > 1
        return self.said[turn.start] if turn and is_unanswered else ""


def _headline(text: str) -> str:
    text = re.sub(r"\[image\]|^[ \t]*#+ ", "", without_bold(text[:2000]), flags=re.M).strip()
    first_line = text.partition("\n")[0]
    if substance(first_line) >= 4:
        text = first_line
    text = _POLITE_OPENING.sub("", one_line(text, 400))
    text = shorten(_whole_sentences(text).rstrip(".: "), _TITLE_LENGTH)
    first_word = text.partition(" ")[0]
    is_plain_word = first_word.isalpha() and first_word.islower()  # a name from code keeps its case
    return text[:1].upper() + text[1:] if is_plain_word else text


def _whole_sentences(text: str) -> str:
    """Cuts a text that is too long for a title at a sentence's end, if that leaves enough."""
    sentence_ends = [end.start() for end in re.finditer(r"(?<=[.?!]) ", text[: _TITLE_LENGTH + 1])]
    if len(text) > _TITLE_LENGTH and sentence_ends and sentence_ends[-1] >= 30:
        return text[: sentence_ends[-1]]
    return text


def _plan_heading(plan: str) -> str:
    heading = re.sub(r"(?i)^[#\s]*(?:(?:implementation )?plan: *)?", "", plan).partition("\n")[0]
    return one_line(heading, _TITLE_LENGTH)


def derive_title(outline: Outline) -> str:
    if outline.opening_plan and (heading := _plan_heading(outline.opening_plan)):
        return heading
    return next(filter(None, map(_headline, _title_candidates(outline))), UNTITLED)


def _title_candidates(outline: Outline) -> Iterator[str]:
    yield _subject_of_first_report(outline)
    yield from telling_prompts(outline.prompts)
    yield from filter(substance, (outcome_in(sentences_of(reply), 400) for reply in outline.replies))
    yield from outline.prompts


def _subject_of_first_report(outline: Outline) -> str:
    """After a bare command such as `/review 12`, the heading of the answer says what the session is about."""
    turn = _opening_turn_without_request(outline)
    if turn is None or turn.report is None:
        return ""
    opening = sentences_of(outline.said[turn.report.event])[:1]
    return next((each.text for each in opening if each.form == "heading" and substance(each.text) >= 3), "")


def _opening_turn_without_request(outline: Outline) -> Turn | None:
    for turn in outline.shortlist.turns[:1]:
        prompts = [outline.said[event] for event in outline.shortlist.first_prompts if event <= turn.start]
        if not any(substance(without_preamble(prompt)) >= 2 for prompt in prompts):
            return turn
    return None


def _listed(items: list[str], total: int) -> str:
    shown = ", ".join(items)
    return f"{shown} and {total - len(items)} more" if total > len(items) else shown


def _excerpt(markdown: str, limit: int) -> str:
    """Prose only, on one line: a cut code block or table would garble what follows it."""
    prose = re.sub(r"(?s)```.*?(?:```|\Z)", " … ", markdown[:MESSAGE_CHARS])
    prose = re.sub(r"(?m)^#+ (.*?):?$", r"\1:", prose)  # a heading leads into its paragraph
    prose = re.sub(r"(?m)^[ \t]*\|.*$|^-{3,}$", "", without_bold(prose))  # table rows and rules
    return closed(one_line(prose if prose.strip(" …\n") else markdown, limit))


def _first_request(outline: Outline) -> str:
    if outline.opening_plan:
        body = [sentence for sentence in sentences_of(outline.opening_plan) if sentence.form != "heading"]
        aim = passage([sentence for sentence in body if sentence.line], 180, 300)
        return f"Carry out the plan “{_plan_heading(outline.opening_plan)}”. {aim}".strip()
    if subject := _subject_of_first_report(outline):
        return subject
    turn = _opening_turn_without_request(outline)
    if turn and turn.has_prompt and outline.said[turn.start].startswith("/"):
        return _excerpt(outline.said[turn.start], _REQUEST_LENGTH)
    prompts = telling_prompts(outline.prompts) or outline.prompts
    return _excerpt(prompts[0], _REQUEST_LENGTH) if prompts else ""


def _later_requests(outline: Outline, first_request: str) -> list[str]:
    """Those of the main turns, wherever in the session they are. The opening ones stand in while none has a reply."""
    turns = outline.shortlist.turns
    events = [turn.start for turn in turns if turn.has_prompt] if turns else outline.shortlist.first_prompts
    last_turn = outline.shortlist.current_turn
    if last_turn and last_turn.has_prompt and last_turn.last_reply:  # its reply may be a bare "Good catch."
        events = [*events, last_turn.start]
    prompts = [without_preamble(outline.said[event]) for event in events]
    typed = [prompt for prompt in prompts if substance(prompt) >= 3 and not _PASTED_OUTPUT.match(prompt)]
    later = [_excerpt(prompt, 120) for prompt in typed if _excerpt(prompt, _REQUEST_LENGTH) != first_request]
    return list(dict.fromkeys(later))[-4:]


def _commit_line(commit: Commit) -> str:
    return f"{commit.sha[:7]} {commit.message}" if commit.sha else commit.message


def _failures(failures: list[FailedCall], total: int) -> Section:
    latest = [f"`{one_line(call.command, 70).replace('`', '')}`: {call.reason}" for call in failures]
    if not failures:
        count = ""
    elif total == 1:
        count = "1 tool call"
    elif total == len(latest):
        count = f"{total} tool calls"
    else:
        count = f"{total} tool calls, most recently:"
    return Section(Label.FAILED, count, latest)


def derive_sections(outline: Outline) -> list[Section]:
    first_request = _first_request(outline)
    deeds = outline.deeds
    sections = [
        Section(Label.ASKED, first_request),
        *key_sections(outline.shortlist, outline.said, first_request),
        Section(Label.THEN, items=_later_requests(outline, first_request)),
        Section(Label.LEFT_UNANSWERED, _excerpt(outline.unanswered, 200)),
        Section(Label.FILES_CHANGED, _listed([f"`{path}`" for path in deeds.files], deeds.file_count)),
        Section(Label.COMMITS, items=[_commit_line(commit) for commit in deeds.commits]),
        Section(Label.PULL_REQUESTS, _listed(deeds.pull_requests, deeds.pull_request_count)),
        _failures(deeds.failures, deeds.failure_count),
    ]
    return [section for section in sections if section.text or section.items or section.quotes]
