"""Cursor's older plain-text transcripts, in which marked lines open thinking, tool calls and their results."""

import re
import textwrap
from collections.abc import Iterator

from kapacitor_server.transcripts.model import Record
from kapacitor_server.transcripts.records import embedded_json

RESULT_MARK = "[Tool result]"

_MARKED_LINE = re.compile(r"^\[(Thinking|Tool call|Tool result)\][ \t]*(.*)\n?", re.M)
_INDENTED_LINES = re.compile(r"(?:[ \t].*+\n?|\n)*+")
_PROSE_AFTER_A_GAP = re.compile(r"\n\n(?=\S)")
_ARGUMENT = re.compile(r"^(?:  ?|\t|    )(\w+):[ ]?", re.M)


def blocks_of(text: str) -> Iterator[Record]:
    """One turn's text, as the content blocks that the newer format would hold."""
    opening, *pieces = _MARKED_LINE.split(text)
    yield {"type": "text", "text": opening}
    marks, headings, bodies = pieces[0::3], pieces[1::3], pieces[2::3]
    for number, (mark, heading, body) in enumerate(zip(marks, headings, bodies, strict=True), 1):
        if mark == "Thinking":
            own, prose = _split_after_indented(body)
            yield {"type": "thinking", "thinking": f"{heading}\n{textwrap.dedent(own)}"}
        elif mark == "Tool call":
            # An argument of several lines is not indented, so only a call that no tool's line follows can end early.
            tool_follows = number < len(marks) and marks[number] != "Thinking"
            own, prose = (body, "") if tool_follows else _split_at_gap(body)
            yield {"type": "tool_use", "name": heading.strip(), "input": _arguments(own)}
        else:
            own, prose = (body, "") if body[:1].strip() else _split_after_indented(body)
            yield {"type": "tool_result", "name": heading.strip(), "content": textwrap.dedent(own)}
        yield {"type": "text", "text": prose}


def _split_after_indented(body: str) -> tuple[str, str]:
    indented = _INDENTED_LINES.match(body)
    end = indented.end() if indented else 0
    return body[:end], body[end:]


def _split_at_gap(body: str) -> tuple[str, str]:
    gap = _PROSE_AFTER_A_GAP.search(body)
    return (body[: gap.start()], body[gap.end() :]) if gap else (body, "")


def _arguments(body: str) -> object:
    """Reads `  name: value` lines. A name that comes again, or at another depth, is part of the value before it."""
    starts: dict[str, re.Match[str]] = {}
    first = _ARGUMENT.match(body)
    if first is None:
        return embedded_json(body.strip())
    for argument in _ARGUMENT.finditer(body):
        is_at_same_depth = argument.start(1) - argument.start() == first.start(1)
        if is_at_same_depth:
            starts.setdefault(argument[1], argument)
    _, *ends = (argument.start() for argument in starts.values())
    ends.append(len(body))
    values = (body[argument.end() : end].rstrip() for argument, end in zip(starts.values(), ends, strict=True))
    return {name: _decoded(name, value) for name, value in zip(starts, values, strict=True)}


def _decoded(name: str, value: str) -> object:
    return embedded_json(value) if name in ("arguments", "args") else value
