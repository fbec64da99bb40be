"""A review as a pull-request comment, in which whatever came from a session or a commit stays text. Pure."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from kapacitor.code import review_words as words
from kapacitor.contract.recall import RECALL_NOTICE

MAX_CHARS = 60_000
"""GitHub refuses a comment of over 65,536."""

_MOST_SESSIONS = 8
_MOST_TESTS = 4
_MOST_FILES = 25
_ROOM_FOR_A_COUNT = 100

_WORD = re.compile(r"(?:`[^`]*`|\S)+")
# A forge links mentions, references and addresses after it has read the Markdown, so an escape does not stop it.
_NEEDS_A_CODE_SPAN = re.compile(r"[`@]|[#!]\d|://|www\.|\bGH-\d|:\w+:", re.I)
_MARKUP = re.compile(r"[\\*_\[\]<>&|~$]")


def as_code(text: str, limit: int = 200) -> str:
    inner = words.clipped(text.replace("`", "'"), limit)
    return f"`{inner}`" if inner else ""


def as_text(text: str, limit: int = 300) -> str:
    """For the middle of a line, where no heading, list or slash command can begin."""
    return _WORD.sub(lambda word: _inert(word[0]), words.clipped(text.replace("**", ""), limit))


def _inert(word: str) -> str:
    if not _NEEDS_A_CODE_SPAN.search(word):
        return _MARKUP.sub(r"\\\g<0>", word)
    core = word.rstrip(".,;:")
    return as_code(core.replace("`", ""), len(word)) + word[len(core) :]


def as_comment(review: dict[str, Any]) -> str:
    """The review must have been made with `only_org_visible`."""
    opening = [
        f"## The sessions behind {as_text(review['about'])}",
        f"{words.coverage_of(review, 'team-visible session')} {words.size_of(review)}.",
        *([f"**{words.STALE_TESTS}**"] if review["edited_after_last_test"] else []),
        # At the start of a line, it keeps these quotes out of the stored transcript of an agent that reads the comment.
        RECALL_NOTICE,
    ]
    unexplained = [(file["path"], words.places_in(file)) for file in words.by_file(review["unexplained"])]
    unchecked = [(part["path"], words.why_unchecked(part)) for part in review["unchecked"]]
    closing = [
        *_files("Not explained by a team-visible session", unexplained),
        *_files("Not checked", unchecked),
        *(f"Note: {as_text(note)}" for note in review["notes"]),
    ]
    room = MAX_CHARS - len("\n\n".join([*opening, *closing])) - _ROOM_FOR_A_COUNT
    stories = []
    for story in map(_story, review["sessions"][:_MOST_SESSIONS]):
        room -= len(story) + len("\n\n")
        if room >= 0:
            stories.append(story)
    if left_out := len(review["sessions"]) - len(stories):
        stories.append(f"And {words.counted(left_out, 'more session')}, which `kapacitor review` lists.")
    return "\n\n".join([*opening, *stories, *closing])


def _files(heading: str, files: Sequence[tuple[str, str]]) -> list[str]:
    lines = [f"- {as_code(path)}: {as_text(detail, 200)}" for path, detail in files[:_MOST_FILES]]
    if len(files) > _MOST_FILES:
        lines.append(f"- And {words.counted(len(files) - _MOST_FILES, 'more file')}.")
    return [f"### {heading}", "\n".join(lines)] if lines else []


def _story(session: dict[str, Any]) -> str:
    day = datetime.fromisoformat(session["started_at"]).astimezone().date()
    byline = f"By {as_text(session['owner'])}, {day}. {as_text(words.part_of(session), 500)}"
    points = "\n".join(f"- {point}" for point in _points(session))
    return f"### Session: {as_text(session['title'], 120)}\n\n{byline} [Open it]({session['url']})\n\n{points}"


def _points(session: dict[str, Any]) -> Iterator[str]:
    def link(event: dict[str, Any]) -> str:
        place = {"event": event["event_index"], "agent_id": event.get("agent_id")}
        query = urlencode({name: value for name, value in place.items() if value is not None})
        return f"([event {event['event_index']}]({session['url']}?{query}))"

    if session["asked"]:
        yield f"**Asked:** {as_text(session['asked'])}"
    for prompt in session["prompts"]:
        yield f"**Then:** {as_text(prompt['text'])} {link(prompt)}"
    if session["plan"]:
        yield f"**Plan:** {as_text(words.outline_of(session['plan']), 500)}"
    for point in [*session["decisions"], *session["dropped"]]:
        shown = as_code(point["text"]) if point["kind"] in ("refused_edit", "reverted") else as_text(point["text"])
        yield f"**{words.LABELS[point['kind']]}:** {shown} {link(point)}"
    for run in session["tests"][:_MOST_TESTS]:
        failure = f" gave {as_code(run['failure'])}" if run["failure"] else ""
        yield f"**{words.result_of(run)}:** {as_code(run['command'])}{failure} {link(run)}"
    if session["total_tests"] > _MOST_TESTS:
        yield f"And {words.counted(session['total_tests'] - _MOST_TESTS, 'earlier test command')}."
    if not session["tests"]:
        yield words.NO_TESTS
