"""Looks for what fixed a failure: the same call succeeding later in that transcript, and what came between."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from kapacitor_server.db.pool import Tx
from kapacitor_server.insights.calls import RESULT_OF_CALL, command_in, is_shell
from kapacitor_server.insights.failure_causes import shows_failure
from kapacitor_server.sessions.cues import remarks_in
from kapacitor_server.sessions.prose import passage, sentences_of
from kapacitor_server.text.clean import one_line
from kapacitor_server.transcripts.tool_calls import background_task_in

_EVENTS_AFTER_COMMAND = 120
_EVENTS_AFTER_TOOL = 12
"""An agent corrects a slip with one of its own tools at once. A later call on that file is other work."""
_MOST_RERUNS = 4
_SHORTEST_TELLING_LINE = 12
_MOST_UNRELATED_EDITS = 8
"""After more, the fix may be any of them, or none."""

_EVENTS_AFTER = """
    SELECT w.position, e.index, e.kind, coalesce(e.tool, '') AS tool, e.files, e.failed, e.call_index,
           CASE WHEN e.kind = 'tool_result' THEN '' ELSE left(e.text, 2000) END AS text,
           e.kind = 'tool_call' AND EXISTS (SELECT FROM activities a WHERE a.tenant_id = :tenant
               AND a.stream_id = e.stream_id AND a.event_index = e.index AND a.kind = 'edit') AS edits
    FROM unnest(:streams::bigint[], :after::int[], :last::int[]) WITH ORDINALITY AS w(stream_id, after, last, position)
    CROSS JOIN LATERAL (
        SELECT * FROM events e WHERE e.tenant_id = :tenant AND e.stream_id = w.stream_id
        AND e.index > w.after AND e.index <= w.last AND e.kind IN ('assistant', 'tool_call', 'tool_result')
        ORDER BY e.index) e
    ORDER BY w.position, e.index"""
_OUTPUTS = f"""
    SELECT c.stream_id, c.index, r.output FROM unnest(:streams::bigint[], :calls::int[]) AS c(stream_id, index)
    CROSS JOIN LATERAL ({RESULT_OF_CALL}) r"""

_OUTPUT_HANDLING = re.compile(r" ?2>&1| ?\| ?(?:tail|head)(?: -n)?(?: -?\d+)?(?= &&|$)")
_HIDES_EXIT_STATUS = re.compile(r"[|;\n]")
_ONLY_LOOKS = re.compile(
    r"(?:cd \S+ && )?(?:cat|ls|grep|rg|find|head|tail|wc|pwd|echo|which|sed -n|nl|git (?:status|diff|log|show))\b"
)


class Failure(NamedTuple):
    stream_id: int
    result_index: int
    tool: str
    call_text: str
    files: list[str]
    line: str
    """The one that names the cause."""
    next_of_its_cause: int | None
    """Where the same cause came back in that stream. Whatever was done before that did not fix this one."""


class Remedy(NamedTuple):
    event_index: int
    """The first thing that was done about it."""
    passed_index: int
    evidence: str
    files: list[str]
    explanation: str


class _Event(Struct):
    position: int
    index: int
    kind: str
    tool: str
    files: list[str]
    failed: bool
    call_index: int | None
    text: str
    edits: bool


async def remedies_for(tx: Tx, failures: Sequence[Failure]) -> list[Remedy | None]:
    """One for each failure, in order. The streams' sessions must have passed the access predicate."""
    windows: dict[int, list[_Event]] = defaultdict(list)
    for event in await tx.all(
        _Event,
        _EVENTS_AFTER,
        streams=[failure.stream_id for failure in failures],
        after=[failure.result_index for failure in failures],
        last=[_last_to_read(failure) for failure in failures],
    ):
        windows[event.position - 1].append(event)
    sequels = [_without_failed_calls(windows[position]) for position in range(len(failures))]
    reruns = [_reruns(failure, sequel) for failure, sequel in zip(failures, sequels, strict=True)]

    calls = {(failure.stream_id, call.index) for failure, some in zip(failures, reruns, strict=True) for call in some}
    rows = await tx.rows(_OUTPUTS, streams=[stream for stream, _ in calls], calls=[index for _, index in calls])
    outputs = {(stream_id, index): output for stream_id, index, output in rows}

    remedies = []
    for failure, sequel, candidates in zip(failures, sequels, reruns, strict=True):
        passed = next((call for call in candidates if _passed(call, outputs[failure.stream_id, call.index])), None)
        remedies.append(_remedy(failure, sequel, passed) if passed else None)
    return remedies


def _last_to_read(failure: Failure) -> int:
    reach = _EVENTS_AFTER_TOOL if failure.files and not is_shell(failure.tool) else _EVENTS_AFTER_COMMAND
    return min(failure.result_index + reach, failure.next_of_its_cause or 2**31 - 1)


def _without_failed_calls(events: list[_Event]) -> list[_Event]:
    """The agent's replies, and the calls that are known to have succeeded."""
    succeeded = {event.call_index for event in events if event.kind == "tool_result" and not event.failed}
    return [event for event in events if event.kind == "assistant" or event.index in succeeded]


def _reruns(failure: Failure, sequel: list[_Event]) -> list[_Event]:
    return [event for event in sequel if event.tool == failure.tool and _repeats(failure, event)][:_MOST_RERUNS]


def _repeats(failure: Failure, call: _Event) -> bool:
    if is_shell(failure.tool):
        return _steps_of(failure.call_text) <= _steps_of(call.text)
    if failure.files:
        return call.files == failure.files and _is_the_same_change(failure.call_text, call.text)
    return call.text == failure.call_text


def _is_the_same_change(failed: str, later: str) -> bool:
    """A later edit of the file that shares no line with the failed one is other work."""
    lines = [line[2:].strip() for line in failed.splitlines() if line.startswith(("+ ", "- "))]
    telling = [line for line in lines if len(line) >= _SHORTEST_TELLING_LINE]
    return not telling or any(line in later for line in telling)


def _steps_of(call_text: str) -> set[str]:
    """So `make fmt && make lint | tail` repeats `make lint`."""
    command = " ".join(command_in(call_text).split())
    return set(_OUTPUT_HANDLING.sub("", command).split(" && "))


def _passed(call: _Event, output: str) -> bool:
    if not is_shell(call.tool):
        return True
    if background_task_in(output):
        return False
    return not (_HIDES_EXIT_STATUS.search(command_in(call.text)) and shows_failure(output))


def _remedy(failure: Failure, sequel: list[_Event], passed: _Event) -> Remedy | None:
    """None where it passed with nothing done or said between, as a flaky test does."""
    between = [event for event in sequel if event.index < passed.index]
    if failure.files and not is_shell(failure.tool):
        return _corrected_call(failure, between, passed)
    edits = [event for event in between if event.edits]
    commands = [event for event in between if _may_change_something(event) and not _repeats(failure, event)]
    files = list(dict.fromkeys(path for edit in edits for path in edit.files))
    same = "The same command passed" if is_shell(failure.tool) else "The same call succeeded"
    if edits:
        at_fault = [edit for edit in edits if any(path.rpartition("/")[2] in failure.line for path in edit.files)]
        if not at_fault and len(edits) > _MOST_UNRELATED_EDITS:
            return None
        first = (at_fault or edits)[0]
        files.sort(key=lambda path: path not in first.files)
        evidence = f"{same} after {'an edit' if len(edits) == 1 else f'{len(edits)} edits'} to {_named(files)}."
    elif commands:
        first = commands[0]
        others = f" and {len(commands) - 1} more" if len(commands) > 1 else ""
        evidence = f"{same} after `{one_line(command_in(first.text), 80).replace('`', '')}`{others}."
    else:
        explaining = [event for event in between if event.kind == "assistant" and _remark_in(event)]
        if not explaining:
            return None
        first = explaining[0]
        evidence = f"{same} after the agent's explanation, with no edit between."
    return Remedy(first.index, passed.index, evidence, files[:10], _explanation(between, first))


def _corrected_call(failure: Failure, between: list[_Event], passed: _Event) -> Remedy | None:
    on_the_file = [event for event in between if event.files == failure.files]
    if on_the_file:
        first = on_the_file[0]
        evidence = f"{failure.tool} succeeded on the same file after a call to {first.tool}."
    elif passed.text != failure.call_text:
        first = passed
        evidence = f"{failure.tool} succeeded on the same file with other arguments."
    else:
        return None
    return Remedy(first.index, passed.index, evidence, [], "")


def _may_change_something(event: _Event) -> bool:
    return is_shell(event.tool) and not _ONLY_LOOKS.match(event.text)


def _named(paths: list[str]) -> str:
    short = [path.rpartition("/")[2] for path in paths[:2]]
    are_namesakes = len(set(short)) < len(short)
    names = ", ".join(f"`{name}`" for name in (paths[:2] if are_namesakes else short))
    return f"{names} and {len(paths) - 2} more" if len(paths) > 2 else names


def _explanation(between: list[_Event], first_change: _Event) -> str:
    """A stated cause or decision, or else the last thing of substance that the agent said before it acted."""
    replies = [event for event in between if event.kind == "assistant"]
    before_acting = [reply for reply in reversed(replies) if reply.index <= first_change.index]
    remarks = (_remark_in(reply) for reply in before_acting)
    openings = (passage(sentences_of(reply.text), 100, 220) for reply in before_acting)
    return next(filter(None, remarks), "") or next(filter(None, openings), "")


def _remark_in(reply: _Event) -> str:
    return next((remark.text for remark in remarks_in(sentences_of(reply.text))), "")
