"""The wording that a review's text and its Markdown share. Each function takes a part of the review's JSON. Pure."""

from collections.abc import Sequence
from typing import Any

LABELS = {
    "cause": "Cause",
    "decided": "Decided",
    "ruled_out": "Ruled out",
    "replaced_plan": "Replaced plan",
    "refused_edit": "Refused an edit of",
    "reverted": "Reverted with",
}
NO_TESTS = "No test run was recorded."
STALE_TESTS = "Some of the change was written after the last recorded test run."
_MOST_RANGES = 8


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size_of(review: dict[str, Any]) -> str:
    merged = ", merged" if review["is_merged"] else ""
    return f"{counted(review['total_commits'], 'commit')}, {counted(review['total_files'], 'file')}{merged}"


def coverage_of(review: dict[str, Any], kind_of_session: str = "recorded session") -> str:
    explained = review["explained_lines"]
    total = explained + review["unexplained_lines"]
    if not review["total_files"]:
        return "Git shows no changed file here."
    if not total:
        return "No changed line could be matched by its content."
    if not explained:
        return f"No {kind_of_session} wrote any of the {counted(total, 'changed line')} that can be matched."
    writers = sum(bool(session["lines_in_diff"]) for session in review["sessions"])
    share = f"{explained:,} of the {counted(total, 'changed line')} that can be matched ({100 * explained // total}%)"
    return f"{counted(writers, kind_of_session)} wrote {share}."


def part_of(session: dict[str, Any]) -> str:
    """The server counts the distinct lines of every commit. A reviewer wants those of the net diff in their place."""
    lines, match = session["lines_in_diff"], session["match"]
    reasons = [reason for reason in match["why"] if not reason.startswith("its edits match")]
    if lines:
        reasons.insert(0, f"its edits match {counted(lines, 'line')} of the diff")
    elif match["matched_lines"]:
        reasons.insert(
            0, f"its edits match {counted(match['matched_lines'], 'line')} of the commits, but none of the diff"
        )
    return f"Why: {'; '.join(reasons)}."


def outline_of(plan: str) -> str:
    """Its title and prose on one line, without code, tables and other headings."""
    prose = [line.strip() for part in plan.split("```")[::2] for line in part.splitlines() if line.strip()]
    title = next((line.lstrip("# ") for line in prose[:1] if line.startswith("#")), "")
    body = " ".join(line for line in prose if not line.startswith(("#", "|"))).replace("**", "")
    return f"{title}. {body}" if title else body


def result_of(run: dict[str, Any]) -> str:
    result = "Failed" if run["failed"] else "Passed"
    return f"{result}, before later edits" if run["edited_afterwards"] else result


def by_file(hunks: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Joins each file's unexplained hunks. The file with the most lines comes first."""
    files: dict[str, dict[str, Any]] = {}
    for hunk in hunks:
        file = files.setdefault(hunk["path"], {"path": hunk["path"], "added": [], "removed": [], "lines": 0})
        for field in ("added", "removed", "lines"):
            file[field] += hunk[field]
    return sorted(files.values(), key=lambda file: -file["lines"])


def places_in(part: dict[str, Any]) -> str:
    """As in "added 3-9, 14; removed 3"."""
    return "; ".join(f"{side} {_ranges(part[side])}" for side in ("added", "removed") if part[side])


def why_unchecked(part: dict[str, Any]) -> str:
    places = places_in(part)
    return f"{part['reason']} ({places})" if places else str(part["reason"])


def _ranges(ranges: Sequence[Sequence[int]]) -> str:
    shown = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in ranges[:_MOST_RANGES])
    return f"{shown} and {len(ranges) - _MOST_RANGES:,} more" if len(ranges) > _MOST_RANGES else shown


def clipped(text: str, limit: int) -> str:
    """On one line."""
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"
