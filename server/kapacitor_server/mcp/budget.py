"""Fits a tool's answer to a token budget: tool output is shortened first, speech last, and only then are items dropped."""

import bisect
import functools
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any, NamedTuple

import msgspec

from kapacitor_server.sessions.transcript import CUT_MARK
from kapacitor_server.text.clean import shorten
from kapacitor_server.text.snippets import shorten_marked
from kapacitor_server.transcripts.tool_calls import SUBAGENT_TOOLS

DEFAULT_BUDGET = 4000
BYTES_PER_TOKEN = 4
"""An estimate, as each model has a tokeniser of its own."""

# The lengths, in characters, at which a step of `fit` stops shortening.
_READABLE_CHARS = 160
_SHORT_CHARS = 40
_SHORTEST_CHARS = 20
_LONGEST_CHARS = 1 << 20

_LISTS = ("hits", "events", "memories", "sessions", "rows")
_TEXTS = ("summary_text", "plan", "content", "title", "description", "snippet", "gist", "text", "excerpt")
_DISPENSABLE = ("model", "input_tokens", "output_tokens", "call_index")
_ADVICE = {
    "hits": "Raise budget or page with next_offset.",
    "events": "Pass speakers, raise budget, page with next_offset, or pass a cut event as around_event.",
}

Answer = dict[str, Any]


class _Limits(NamedTuple):
    """The most characters for each kind of text."""

    tool_output: int
    tool_calls: int
    gists: int
    reports: int
    """What a subagent answered. It is tool output, but it reasons."""
    anchor: int
    """The event that the caller asked for with `around_event`."""
    others: int
    """Speech, and the texts of answers that hold no events."""


def fit(answer: Answer, budget: int | None, arguments: dict[str, Any]) -> Answer:
    """`answer` if it fits in `budget` tokens, or else the result of the mildest step that makes it fit."""
    max_bytes = (budget or DEFAULT_BUDGET) * BYTES_PER_TOKEN

    def fits(candidate: Answer) -> bool:
        return len(msgspec.json.encode(candidate)) <= max_bytes

    def largest(build: Callable[[int], Answer], low: int, high: int) -> Answer | None:
        """`build(size)` for the largest size from `low` to `high` that fits, found by binary search."""
        if low > high or not fits(build(low)):
            return None
        first_too_big = bisect.bisect_left(range(high + 1), True, lo=low + 1, key=lambda size: not fits(build(size)))
        return build(first_too_big - 1)

    if arguments.get("speakers"):  # this caller is after the words, and not after what they cost
        answer = answer | {"events": [_without_dispensable(event) for event in answer["events"]]}
    if fits(answer):
        return answer
    cutter = _Cutter(answer, arguments)
    whole = min(max_bytes, _LONGEST_CHARS)
    quarter = whole // 4
    # A caller who named a budget or the speakers gets all that fits. Others would only have the room filled with dumps.
    of_tools = whole if budget or arguments.get("speakers") else _READABLE_CHARS
    limits = _Limits(of_tools, of_tools, gists=whole, reports=whole, anchor=whole, others=whole)

    for kind, shortest in _steps(quarter, cutter.anchor_is_tool_text):
        if fitted := largest(functools.partial(cutter.cut_one_kind, limits, kind), shortest, getattr(limits, kind)):
            return fitted
        limits = limits._replace(**{kind: min(shortest, getattr(limits, kind))})

    with_few_items = limits._replace(anchor=quarter, others=_SHORT_CHARS)
    if fitted := largest(functools.partial(cutter.cut, with_few_items), 1, len(cutter.items)):
        return fitted
    # Nothing fits, so give the smallest answer that still says something.
    return cutter.cut(limits._replace(anchor=_SHORT_CHARS), count=1)


def _without_dispensable(item: Answer) -> Answer:
    return {name: value for name, value in item.items() if name not in _DISPENSABLE}


def _steps(quarter: int, anchor_is_tool_text: bool) -> Iterator[tuple[str, int]]:
    """In order, a field of `_Limits` to lower, and how far. The anchor may keep a quarter of the budget for long."""
    yield "tool_output", _READABLE_CHARS
    yield "tool_calls", _READABLE_CHARS
    yield "tool_output", _SHORTEST_CHARS
    yield "tool_calls", _SHORT_CHARS
    yield "gists", _SHORT_CHARS
    yield "reports", _READABLE_CHARS
    if anchor_is_tool_text:
        yield "anchor", quarter
    yield "others", _READABLE_CHARS
    yield "anchor", quarter
    yield "tool_calls", _SHORTEST_CHARS
    yield "reports", _SHORTEST_CHARS
    yield "gists", 0
    yield "others", _SHORTEST_CHARS
    yield "anchor", _READABLE_CHARS


class _Cutter:
    """Makes smaller copies of one answer. Each copy says that it was cut, and how to get the rest."""

    def __init__(self, answer: Answer, arguments: dict[str, Any]) -> None:
        self._answer = answer
        self._arguments = arguments
        self._anchor_index = arguments.get("around_event")
        self._list_name = next((name for name in _LISTS if isinstance(answer.get(name), list)), "")
        self.items: list[Answer] = answer.get(self._list_name, [])

    @property
    def anchor_is_tool_text(self) -> bool:
        return any(self._is_anchor(item) and item["speaker"].startswith("tool") for item in self.items)

    def cut_one_kind(self, limits: _Limits, kind: str, chars: int) -> Answer:
        return self.cut(limits._replace(**{kind: chars}))

    def cut(self, limits: _Limits, count: int | None = None) -> Answer:
        """A copy with its texts cut to `limits`, and at most `count` items."""
        answer = self._answer
        dropped = 0
        if count is not None and count < len(self.items):
            answer, dropped = self._with_fewer_items(count)
        answer = self._shortened(answer, limits)
        return self._with_note(answer, dropped)

    def _with_fewer_items(self, count: int) -> tuple[Answer, int]:
        """A copy with `count` items, of which a third come before the anchor, and how many items it lacks."""
        anchor_position = next((position for position, item in enumerate(self.items) if self._is_anchor(item)), 0)
        latest_start = len(self.items) - count
        start = max(0, min(anchor_position - count // 3, latest_start))
        if self._arguments.get("latest"):
            start = latest_start
        end = start + count
        answer = self._answer | {self._list_name: self.items[start:end]}
        dropped = len(self.items) - count

        if self._list_name == "hits":
            # An offset counts sessions. One that lost some of its hits comes again, unless it is the only one.
            whole_sessions = {hit["session_id"] for hit in self.items[:end]} - {self.items[end]["session_id"]}
            answer["next_offset"] = self._arguments["offset"] + max(len(whole_sessions), 1)
        elif self._list_name == "events" and end < len(self.items):
            answer["next_offset"] = self.items[end]["index"]

        subagents = answer.get("subagents", ())
        if len(subagents) > count:
            answer["subagents"] = subagents[:count]
            dropped += len(subagents) - count
        return answer, dropped

    def _with_note(self, answer: Answer, dropped: int) -> Answer:
        change = f"Text was shortened and {dropped} items dropped" if dropped else "Text was shortened"
        advice = _ADVICE.get(self._list_name, "Raise budget.")
        note = f"{change} to fit the token budget. {advice}"
        if "coverage" not in answer:
            return answer | {"note": note}
        notes = [*answer["coverage"]["notes"], note]
        coverage = answer["coverage"] | {"notes": notes}
        return answer | {"coverage": coverage}

    def _is_anchor(self, item: Answer) -> bool:
        return self._anchor_index is not None and item.get("index") == self._anchor_index

    def _limit_for(self, item: Answer, field: str, limits: _Limits) -> int:
        if field == "gist":
            return limits.gists
        if field != "text":
            return limits.others
        if self._is_anchor(item):
            return limits.anchor
        match item.get("speaker"):
            case "tool_result" if item.get("tool_name", "").lower() in SUBAGENT_TOOLS:
                return limits.reports
            case "tool_result" | "system":
                return limits.tool_output
            case "tool_call":
                return limits.tool_calls
        return limits.others

    def _shortened(self, value: Any, limits: _Limits) -> Any:
        """A copy of any JSON value, with its texts shortened and its dispensable fields left out, at every depth."""
        if isinstance(value, list):
            return [self._shortened(item, limits) for item in value]
        if not isinstance(value, dict):
            return value
        kept = {name: self._shortened(item, limits) for name, item in _without_dispensable(value).items()}
        if not limits.gists:
            kept.pop("gist", None)
        if "topics" in kept:
            kept["topics"] = _first_within(kept["topics"], self._limit_for(value, "topics", limits))
        is_anchor = self._is_anchor(value)
        for name in kept.keys() & _TEXTS:
            text = value[name]
            limit = self._limit_for(value, name, limits)
            if not isinstance(text, str) or len(text) <= limit + len(CUT_MARK):
                continue
            if name == "text":
                # The caller can read on in an event's text. Only the anchor's may already start part of the way in.
                skipped = self._arguments.get("offset_chars", 0) if is_anchor else 0
                kept["text"] = text[:limit] + CUT_MARK
                kept["truncated"] = True
                kept["next_offset_chars"] = skipped + limit
            elif name == "snippet":
                kept[name] = shorten_marked(text, limit)
            else:
                kept[name] = shorten(text, limit)
        return kept


def _first_within(texts: list[str], chars: int) -> list[str]:
    lengths_so_far = list(accumulate(map(len, texts)))
    return texts[: bisect.bisect_right(lengths_so_far, chars)]
