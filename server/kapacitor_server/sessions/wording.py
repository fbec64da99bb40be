"""Words a session's title and summary from its events, with no model. Pure."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from kapacitor_server.sessions.sections import Label, Section
from kapacitor_server.text.clean import one_line, shorten
from kapacitor_server.text.tokens import query_terms

UNTITLED = "Untitled session"

_TITLE_LENGTH = 90
_FILLER = frozenset(
    query_terms(
        "hi hello hey yo thanks thank ok okay yes yeah yep sure continue go ahead please proceed good morning "
        "afternoon evening claude codex gemini great cool let test testing ready help today image going quick question"
    )
)
_POLITE_OPENING = re.compile(
    r"(?i)^(?:(?:hi|hey|hello|ok|okay|so)(?: there| claude| codex)?[,!.]? )*(?:(?:can|could|would) you )?(?:please )?"
)
_SLASH_COMMAND = re.compile(r"/[\w:-]+(?:\s+|$)")


class Commit(NamedTuple):
    sha: str
    """Empty where git printed none."""
    message: str


class FailedCall(NamedTuple):
    command: str
    reason: str


@dataclass(frozen=True)
class Outline:
    """The parts of a session that its title and summary are made from."""

    prompts: list[str]
    """The person's first prompts."""
    unanswered: str | None
    """Their last prompt, if no reply follows it."""
    replies: list[str]
    """The agent's last replies, newest first."""
    opening_plan: str | None
    files: list[str]
    """Those edited, most often first."""
    commits: list[Commit]
    pull_requests: list[str]
    failures: list[FailedCall]


def _substance(prompt: str) -> int:
    """How many of its words say something. A greeting or a slash command has none."""
    if _SLASH_COMMAND.match(prompt):
        return 0
    return len(query_terms(prompt[:400]).keys() - _FILLER)


def _telling_prompts(prompts: list[str]) -> list[str]:
    """Those that say something, in order. A slash command's arguments count only if no prompt says enough."""
    without_commands = [_SLASH_COMMAND.sub("", prompt, 1) for prompt in prompts]
    for candidates, least_substance in ((prompts, 2), (without_commands, 2), (prompts, 1)):
        if telling := [prompt for prompt in candidates if _substance(prompt) >= least_substance]:
            return telling
    return []


def _headline(text: str) -> str:
    text = re.sub(r"\[image\]|\*\*|^\s*#+ ", "", text[:2000], flags=re.M).strip()
    first_line = text.partition("\n")[0]
    if _substance(first_line) >= 4:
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
    candidates = [*_telling_prompts(outline.prompts), *filter(_substance, outline.replies), *outline.prompts]
    return next(filter(None, map(_headline, candidates)), UNTITLED)


def _listed(items: list[str], most: int) -> str:
    shown = ", ".join(items[:most])
    return f"{shown} and {len(items) - most} more" if len(items) > most else shown


def _excerpt(markdown: str, limit: int) -> str:
    """Prose only, on one line: a cut code block or table would garble what follows it."""
    prose = re.sub(r"(?s)```.*?(?:```|\Z)", " … ", markdown[:8000])
    prose = re.sub(r"(?m)^#+ (.*?):?$", r"\1:", prose)  # a heading leads into its paragraph
    prose = re.sub(r"(?m)^\s*\|.*$|^-{3,}$|\*\*", "", prose)  # table rows, rules and bold marks
    return one_line(prose if prose.strip(" …\n") else markdown, limit)


def _requests(outline: Outline) -> list[str]:
    """What the session was asked first, then up to three later requests."""
    prompts = _telling_prompts(outline.prompts) or outline.prompts[:1]
    requests = [_excerpt(prompt, 400) for prompt in prompts[:1]] + [_excerpt(prompt, 140) for prompt in prompts[1:4]]
    if not outline.opening_plan:
        return requests
    later = [shorten(request, 140) for request in requests[:3]]
    return [f"Carry out the plan “{_plan_heading(outline.opening_plan)}”.", *later]


def _endings(replies: list[str]) -> list[Section]:
    """A short last reply says little, so an earlier one that says more goes before it."""
    if not replies:
        return []
    last = Section(Label.ENDED_WITH, _excerpt(replies[0], 700))
    fuller = next((reply for reply in replies[1:] if len(reply) >= 100), None)
    if fuller and len(last.text) < 100:
        return [Section(Label.ALONG_THE_WAY, _excerpt(fuller, 400)), last]
    return [last]


def _commit_line(commit: Commit) -> str:
    return f"{commit.sha[:7]} {commit.message}" if commit.sha else commit.message


def _failures(failures: list[FailedCall]) -> Section:
    latest = [f"`{one_line(call.command, 70).replace('`', '')}`: {call.reason}" for call in failures[-3:]]
    if not failures:
        count = ""
    elif len(failures) == 1:
        count = "1 tool call"
    elif len(failures) == len(latest):
        count = f"{len(failures)} tool calls"
    else:
        count = f"{len(failures)} tool calls, most recently:"
    return Section(Label.FAILED, count, latest)


def derive_sections(outline: Outline) -> list[Section]:
    first_request, *later_requests = _requests(outline) or [""]
    sections = [
        Section(Label.ASKED, first_request),
        Section(Label.THEN, items=later_requests),
        *_endings(outline.replies),
        Section(Label.LEFT_UNANSWERED, _excerpt(outline.unanswered or "", 200)),
        Section(Label.FILES_CHANGED, _listed([f"`{path}`" for path in outline.files], 12)),
        Section(Label.COMMITS, items=[_commit_line(commit) for commit in outline.commits[-8:]]),
        Section(Label.PULL_REQUESTS, _listed(outline.pull_requests, 5)),
        _failures(outline.failures),
    ]
    return [section for section in sections if section.text or section.items]
