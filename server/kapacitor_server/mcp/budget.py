"""Fits a tool's answer to a token budget: text is shortened first, and only then are items dropped."""

import bisect
from collections.abc import Callable
from typing import Any

import msgspec

from kapacitor_server.sessions.transcript import CUT_MARK
from kapacitor_server.text.clean import shorten
from kapacitor_server.text.snippets import shorten_marked

DEFAULT_BUDGET = 4000
BYTES_PER_TOKEN = 4
"""An estimate, as each model has a tokeniser of its own."""

# The lengths, in characters, at which a step of `fit` stops shortening.
_READABLE_CHARS = 160
_SHORT_CHARS = 40
_SHORTEST_CHARS = 20
_LONGEST_CHARS = 1 << 20

_LISTS = ("hits", "events", "memories", "sessions")
_TEXTS = ("summary_text", "plan", "content", "title", "description", "snippet", "text", "excerpt")
_DISPENSABLE = ("model", "input_tokens", "output_tokens", "call_index")
_ADVICE = {
    "hits": "Raise budget or page with next_offset.",
    "events": "Raise budget, page with next_offset, or pass a cut event as around_event.",
}

Answer = dict[str, Any]


def fit(answer: Answer, budget: int, arguments: dict[str, Any]) -> Answer:
    """`answer` if it fits in `budget` tokens, or else the result of the mildest step below that makes it fit.

    The anchor is the event that the caller asked for with `around_event`. It is shortened later than the other
    texts, but not so late that it leaves them no room.
    """
    max_bytes = budget * BYTES_PER_TOKEN

    def fits(candidate: Answer) -> bool:
        return len(msgspec.json.encode(candidate)) <= max_bytes

    def largest(build: Callable[[int], Answer], low: int, high: int) -> Answer | None:
        """`build(size)` for the largest size from `low` to `high` that fits, found by binary search."""
        first_too_big = bisect.bisect_left(range(high + 1), True, lo=low, key=lambda size: not fits(build(size)))
        return build(first_too_big - 1) if first_too_big > low else None

    if fits(answer):
        return answer
    cutter = _Cutter(answer, arguments)
    whole = min(max_bytes, _LONGEST_CHARS)
    quarter = whole // 4

    # Shorten the other texts for as long as they stay readable.
    if fitted := largest(lambda size: cutter.cut(chars=size, anchor_chars=whole), _READABLE_CHARS, whole):
        return fitted
    # Shorten the anchor, down to a quarter of the budget.
    if fitted := largest(lambda size: cutter.cut(chars=_READABLE_CHARS, anchor_chars=size), quarter, whole):
        return fitted
    # Shorten the other texts to a few words.
    if fitted := largest(lambda size: cutter.cut(chars=size, anchor_chars=quarter), _SHORTEST_CHARS, whole):
        return fitted
    # Shorten the anchor for as long as it stays readable.
    if fitted := largest(lambda size: cutter.cut(chars=_SHORTEST_CHARS, anchor_chars=size), _READABLE_CHARS, whole):
        return fitted
    # Drop items.
    if fitted := largest(lambda size: cutter.cut(_SHORT_CHARS, anchor_chars=quarter, count=size), 1, len(cutter.items)):
        return fitted
    # Nothing fits, so give the smallest answer that still says something.
    return cutter.cut(chars=_SHORTEST_CHARS, anchor_chars=_SHORT_CHARS, count=1)


class _Cutter:
    """Makes smaller copies of one answer. Each copy says that it was cut, and how to get the rest."""

    def __init__(self, answer: Answer, arguments: dict[str, Any]) -> None:
        self._answer = answer
        self._arguments = arguments
        self._anchor_index = arguments.get("around_event")
        self._list_name = next((name for name in _LISTS if isinstance(answer.get(name), list)), "")
        self.items: list[Answer] = answer.get(self._list_name, [])

    def cut(self, chars: int, anchor_chars: int, count: int | None = None) -> Answer:
        """A copy with the anchor's text cut to `anchor_chars`, other texts to `chars`, and at most `count` items."""
        answer = self._answer
        dropped = 0
        if count is not None and count < len(self.items):
            answer, dropped = self._with_fewer_items(count)
        answer = self._shortened(answer, chars, anchor_chars)
        return self._with_note(answer, dropped)

    def _with_fewer_items(self, count: int) -> tuple[Answer, int]:
        """A copy with `count` items, of which a third come before the anchor, and how many items it lacks."""
        anchor_position = next((position for position, item in enumerate(self.items) if self._is_anchor(item)), 0)
        latest_start = len(self.items) - count
        start = max(0, min(anchor_position - count // 3, latest_start))
        end = start + count
        answer = self._answer | {self._list_name: self.items[start:end]}
        dropped = len(self.items) - count

        if self._list_name == "hits":
            answer["next_offset"] = self._arguments["offset"] + count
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

    def _shortened(self, value: Any, chars: int, anchor_chars: int) -> Any:
        """A copy of any JSON value, with its texts shortened and its dispensable fields left out, at every depth."""
        if isinstance(value, list):
            return [self._shortened(item, chars, anchor_chars) for item in value]
        if not isinstance(value, dict):
            return value
        kept = {
            name: self._shortened(item, chars, anchor_chars) for name, item in value.items() if name not in _DISPENSABLE
        }
        is_anchor = self._is_anchor(value)
        limit = anchor_chars if is_anchor else chars
        for name in _TEXTS:
            text = value.get(name)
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
