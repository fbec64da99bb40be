"""`blame` and `code_blame`: ranges of a file's lines, each with the session and the edit that wrote it."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any

from kapacitor.code.blame_commits import BlamedLine, Source, blamed_lines
from kapacitor.code.blame_target import BadLines, Target, TextFile, read_file
from kapacitor.code.blame_writers import Edit, Writers, ask_for_writers, edit_of_each_line
from kapacitor.code.git import is_shallow
from kapacitor.code.site import Site
from kapacitor.contract.lines import NO_HASH

_UNWRITTEN = dict.fromkeys(["session_id", "title", "owner", "date", "event_index", "agent_id", "prompt", "explanation"])
_NO_SESSION = "no recorded session wrote it"


def blame(site: Site, target: Target, repo: str | None = None) -> dict[str, Any]:
    file = read_file(site, target.path)
    start, end = _asked_lines(target, file)
    lines = blamed_lines(site.root, file)
    writers = ask_for_writers(site, file.path, lines, repo)
    ranges = _ranges(lines, writers, start, end)
    return {
        "path": file.path,
        "repo": writers.repo,
        "total_lines": len(lines),
        "ranges": ranges,
        "sessions": _sessions(ranges, writers),
        "index_pending": writers.index_pending,
        "notes": _notes(site, lines[start - 1 : end], ranges, writers),
    }


def _asked_lines(target: Target, file: TextFile) -> tuple[int, int]:
    """A range that runs past the end stops there, as git's does."""
    count = len(file.lines)
    if not target.lines:
        return 1, count
    start, end = target.lines
    if start > count:
        length = f"ends at line {count}" if count else "is empty"
        raise BadLines(f"Line {start} is out of range: {target.path} {length}.")
    return start, min(end, count)


def _ranges(lines: Sequence[BlamedLine], writers: Writers, start: int, end: int) -> list[dict[str, Any]]:
    edits = edit_of_each_line(lines, writers.edits)
    telling = Counter(line.source for line in lines if line.hash != NO_HASH)
    written = Counter((line.source, writers.edits[line]["session_id"]) for line in lines if line in writers.edits)
    ranges = []
    asked = zip(lines[start - 1 : end], edits[start - 1 : end], strict=True)
    for (source, edit), group in groupby(asked, key=lambda pair: (pair[0].source, pair[1])):
        members = [line for line, _ in group]
        found: dict[str, Any] = {"start": start, "end": start + len(members) - 1, "commit": source.sha or None}
        if edit:
            why = _why(source, edit, written[source, edit["session_id"]], telling[source])
            found |= _written_by(edit, writers.sessions[edit["session_id"]]) | {"why": why}
        else:
            found |= _UNWRITTEN | {"why": [_NO_SESSION]}
        ranges.append(found | {"matched_lines": sum(line in writers.edits for line in members)})
        start += len(members)
    return ranges


def _written_by(edit: Edit, session: dict[str, Any]) -> dict[str, Any]:
    prompt, explanation = edit["said"]["prompt"], edit["said"]["explanation"]
    return {
        "session_id": session["session_id"],
        "title": session["title"],
        "owner": session["owner"],
        "date": edit["at"],
        "event_index": edit["event_index"],
        "agent_id": edit["agent_id"],
        "prompt": prompt["text"] if prompt else None,
        "explanation": explanation["text"] if explanation else None,
    }


def _why(source: Source, edit: Edit, written: int, telling: int) -> list[str]:
    origin = f"from commit {source.sha[:8]}" if source.sha else "that are not committed"
    why = [f"its edits match {written:,} of the file's {telling:,} traceable lines {origin}"]
    if source.sha and timedelta(0) <= source.authored_at - datetime.fromisoformat(edit["at"]) <= timedelta(hours=12):
        why.append("it edited within the 12 hours before the commit")
    return why


def _sessions(ranges: list[dict[str, Any]], writers: Writers) -> list[dict[str, Any]]:
    """Those that wrote the most of the asked lines come first."""
    counts: Counter[str] = Counter()
    for each in ranges:
        if each["session_id"]:
            counts[each["session_id"]] += each["end"] - each["start"] + 1
    shown = ("session_id", "title", "owner", "branch", "started_at")
    return [
        {name: writers.sessions[session_id][name] for name in shown} | {"lines": count}
        for session_id, count in counts.most_common()
    ]


def _notes(site: Site, asked: Sequence[BlamedLine], ranges: list[dict[str, Any]], writers: Writers) -> list[str]:
    if not asked:
        return ["The file is empty."]
    notes = []
    if not any(each["session_id"] for each in ranges):
        notes.append(f"No recorded session wrote {'this line' if len(asked) == 1 else 'these lines'}.")
        if all(line.hash == NO_HASH for line in asked):
            notes.append("Braces, blanks and very short lines are too plain to trace. Ask about those around them.")
    if writers.index_pending:
        notes.append("The server is still indexing older sessions, so more may match later.")
    if any(line.source.is_first_commit for line in asked) and is_shallow(site.root):
        notes.append(
            "This is a shallow clone, so older lines count as its first commit's, and may be matched wrongly or "
            "not at all. Run 'git fetch --unshallow'."
        )
    if not site.checkout.repo:
        notes.append("This checkout has no remote that names its repo, so sessions of all repos were compared.")
    return notes


def shortened(answer: dict[str, Any], limit: int) -> dict[str, Any]:
    """At most `limit` ranges. To make room, neighbours that no session wrote are joined, and lose their commits."""
    if len(answer["ranges"]) <= limit:
        return answer
    ranges: list[dict[str, Any]] = []
    for each in answer["ranges"]:
        if each["session_id"]:
            ranges.append(each)
        elif ranges and not ranges[-1]["session_id"]:
            ranges[-1]["end"] = each["end"]
        else:
            ranges.append({"start": each["start"], "end": each["end"], "session_id": None})
    short = answer | {"ranges": ranges[:limit], "sessions": answer["sessions"][:limit]}
    if left_out := ranges[limit:]:
        rest = f"{answer['path']}:{left_out[0]['start']}-{left_out[-1]['end']}"
        short["notes"] = [*answer["notes"], f"For the ranges that were left out, ask about {rest}."]
    return short
