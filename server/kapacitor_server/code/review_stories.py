"""What a reviewer wants to know of one session: the request, the plan, what was dropped and what was tested. Pure."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from kapacitor_server.code.stored_edits import file_name
from kapacitor_server.sessions.activities import StoredActivity, failed_calls, of_kind
from kapacitor_server.sessions.sections import Label, text_under
from kapacitor_server.sessions.texts import SessionTexts
from kapacitor_server.text.clean import one_line, shorten

_PLAN_CHARS = 4000
_HEADING_CHARS = 200
_MOST_TESTS = 10
_MOST_OF_A_KIND = 3
_REFUSAL = "The user doesn't want"


class ProposedPlan(Struct, frozen=True):
    stream_id: int
    event_index: int
    text: str
    """The start of the tool call that proposed it."""

    @property
    def heading(self) -> str:
        first_line = self.text.removeprefix("plan:").strip().partition("\n")[0]
        return one_line(first_line.lstrip("# "), _HEADING_CHARS)


class Point(Struct):
    kind: Literal["cause", "decided", "ruled_out", "replaced_plan", "refused_edit", "reverted"]
    text: str
    event_index: int
    agent_id: str | None = None


class LastRun(Struct):
    command: str
    failed: bool
    failure: str
    at: datetime | None
    event_index: int
    agent_id: str | None
    edited_afterwards: bool
    """The session went on to edit a file of the change, so the result may be out of date."""


class Story(Struct):
    asked: str | None
    plan: str | None
    decisions: list[Point]
    dropped: list[Point]
    tests: list[LastRun]
    """The last run of each command, newest first."""
    total_tests: int


def story_of(
    texts: SessionTexts,
    activities: Sequence[StoredActivity],
    plans: Sequence[ProposedPlan],
    file_names: Collection[str],
) -> Story:
    """Activities and plans come oldest first. `file_names` are those of the change's files."""
    quotes = {section.label: section.quotes for section in texts.sections}
    decisions = [Point("cause", quote.text, quote.event) for quote in quotes.get(Label.CAUSE, ())]
    decisions += [Point("decided", quote.text, quote.event) for quote in quotes.get(Label.DECIDED, ())]
    dropped = [Point("ruled_out", quote.text, quote.event) for quote in quotes.get(Label.RULED_OUT, ())]
    for points in (_replaced_plans(plans, activities), _refused_edits(activities), _reverts(activities)):
        distinct = {point.text: point for point in points}
        dropped += list(distinct.values())[-_MOST_OF_A_KIND:]
    tests = _last_runs(activities, file_names)
    return Story(
        asked=text_under(texts.sections, Label.ASKED),
        plan=shorten(texts.plan, _PLAN_CHARS) if texts.plan else None,
        decisions=decisions,
        dropped=dropped,
        tests=tests[:_MOST_TESTS],
        total_tests=len(tests),
    )


def _replaced_plans(plans: Sequence[ProposedPlan], activities: Sequence[StoredActivity]) -> Iterator[Point]:
    """A plan that was sent back and came again under the same heading was only revised."""
    turned_down = failed_calls(activities)
    for plan, following in pairwise(plans):
        if (plan.stream_id, plan.event_index) in turned_down and plan.heading not in ("", following.heading):
            yield Point("replaced_plan", plan.heading, plan.event_index)


def _refused_edits(activities: Sequence[StoredActivity]) -> Iterator[Point]:
    refused = {failure.call for failure in of_kind(activities, "failure") if failure.detail.startswith(_REFUSAL)}
    for edit in of_kind(activities, "edit"):
        if edit.call in refused:
            yield Point("refused_edit", edit.subject, edit.event_index, edit.agent_id or None)


def _reverts(activities: Sequence[StoredActivity]) -> Iterator[Point]:
    for revert in of_kind(activities, "revert"):
        yield Point("reverted", revert.subject, revert.event_index, revert.agent_id or None)


def _last_runs(activities: Sequence[StoredActivity], file_names: Collection[str]) -> list[LastRun]:
    failed = failed_calls(activities)
    runs: dict[str, LastRun] = {}
    has_later_edit = False
    for each in reversed(activities):
        if each.kind == "edit" and each.call not in failed and file_name(each.subject) in file_names:
            has_later_edit = True
        elif each.kind == "test" and each.subject not in runs:
            runs[each.subject] = LastRun(
                each.subject, each.failed, each.detail, each.at, each.event_index, each.agent_id or None, has_later_edit
            )
    return list(runs.values())
