"""Fits a report to a token budget. Its texts are short already and its lists are ranked, so the last items go."""

from typing import Any

import msgspec

from kapacitor_server.mcp.budget import BYTES_PER_TOKEN, DEFAULT_BUDGET, Answer

_RANKED_LISTS = ("done", "decided", "merged", "blocked", "groups")
_FOR_CHARTS = "days"


def fit_report(answer: Answer, budget: int | None, arguments: dict[str, Any]) -> Answer:
    max_bytes = (budget or DEFAULT_BUDGET) * BYTES_PER_TOKEN
    report: Answer = _without_repeats(answer)
    lists = [report[name] for name in _RANKED_LISTS if name in report]
    notes = report["notes"]
    dropped = 0
    while len(msgspec.json.encode(report)) > max_bytes and any(lists):
        max(lists, key=len).pop()
        dropped += 1
        report["notes"] = [*notes, f"{dropped} items were dropped to fit the token budget. Raise budget."]
    return report


def _without_repeats(value: Any) -> Any:
    """A copy without what only a chart needs, and with one address for each entry."""
    if isinstance(value, list):
        return [_without_repeats(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {name: _without_repeats(item) for name, item in value.items() if name != _FOR_CHARTS}
    if "url" in kept and "turn" in kept:
        del kept["turn"]["url"]
    return kept
