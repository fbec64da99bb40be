"""The words around a digest's entries, which its page and its Markdown share. Pure."""

import re
from datetime import datetime, tzinfo
from typing import NamedTuple
from urllib.parse import quote

from kapacitor_server.insights.digest_model import Digest, Entry
from kapacitor_server.sessions.prose import closed
from kapacitor_server.sessions.repos import ALL_REPOS
from kapacitor_server.text.clean import shorten

LABELS = {
    "blocked": "Blocked",
    "needs_review": "Needs review",
    "handoff": "Handoff",
    "failing_tests": "Tests failing",
    "memory": "Recorded",
}
"""For the kinds of entry that their section's heading does not explain."""

# A code span is left as it is. An underscore inside a word starts no emphasis.
_CODE_OR_MARKUP = re.compile(r"(?P<code>(?<!`)`[^`]+`(?!`))|[\\`*\[\]<>~]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")


class Part(NamedTuple):
    name: str
    heading: str
    entries: list[Entry]
    left_out: int
    if_empty: str


def parts_of(digest: Digest) -> list[Part]:
    described = (
        ("done", "Done", "Nothing was recorded."),
        ("decided", "Decided", "No decision was recorded."),
        ("merged", "Merged", "No session merged anything. Merges on the web, or by hand, are not recorded."),
        ("blocked", "Left blocked or open", "Nothing was reported as blocked, handed off or left with failing tests."),
    )
    parts = []
    for name, heading, if_empty in described:
        entries = getattr(digest, name)
        parts.append(Part(name, heading, entries, getattr(digest.totals, name) - len(entries), if_empty))
    return parts


def facts_of(entry: Entry, digest: Digest) -> list[str]:
    facts = [entry.author]
    if entry.repo and _spans_repos(digest):
        facts.append(entry.repo)
    if entry.session_count > 1:
        facts.append(f"{entry.session_count} sessions on {entry.branch}")
    if entry.commit_count:
        facts.append(_counted(entry.commit_count, "commit"))
    if entry.files_changed:
        facts.append(_counted(entry.files_changed, "file"))
    if entry.kind == "discussion":
        facts.append("no edits")
    if entry.tests:
        facts.append(f"last tests {entry.tests}")
    return facts


def _spans_repos(digest: Digest) -> bool:
    entries = (*digest.done, *digest.decided, *digest.merged, *digest.blocked)
    return digest.repo == ALL_REPOS and len({entry.repo for entry in entries} - {None}) > 1


def dates_of(digest: Digest, zone: tzinfo) -> str:
    first, last = (_day(time, zone) for time in (digest.since, digest.until))
    return first if first == last else f"{first} to {last}"


def as_markdown(digest: Digest, zone: tzinfo) -> str:
    totals = digest.totals
    counts = [
        f"{_counted(totals.sessions, 'session')} by {_counted(totals.people, 'person', 'people')}",
        _counted(totals.commits, "commit"),
        f"{_counted(totals.pull_requests, 'pull request')} opened",
    ]
    place = "all repos" if digest.repo == ALL_REPOS else _escaped(digest.repo)
    blocks = [f"# Digest of {place}, {dates_of(digest, zone)}", ", ".join(counts) + "."]
    parts = parts_of(digest)
    for part in parts:
        items = [_item(entry, digest) for entry in part.entries]
        if part.left_out:
            items.append(f"- And {part.left_out} more.")
        blocks += [f"## {part.heading}", "\n".join(items) or part.if_empty]
    if any(entry.restricted for part in parts for entry in part.entries):
        blocks.append("What is marked restricted rests on sessions or memories that not everyone in the team can see.")
    return "\n\n".join([*blocks, *map(_escaped, digest.notes)]) + "\n"


def _item(entry: Entry, digest: Digest) -> str:
    facts = [_escaped(fact) for fact in facts_of(entry, digest)]
    facts += [f"opened {_link('#' + address.rpartition('/')[2], address)}" for address in entry.pull_requests]
    if entry.restricted:
        facts.append("restricted")
    text = _escaped(entry.text)
    if entry.session_count:
        heading = f"- {_link(entry.title, entry.url)} ({', '.join(facts)})"
        # Commit messages say what was done better than a quote from the conversation does.
        if entry.commits and not entry.model_written:
            text = "Commits: " + "; ".join(_escaped(commit.message) for commit in entry.commits)
        return f"{heading}\n  - {_as_item(text)}" if text else heading
    source = _link(closed(shorten(entry.title, 50)) or ("session" if entry.turn else "memory"), entry.url)
    label = f"**{LABELS[entry.kind]}:** " if entry.kind in LABELS else ""
    return f"- {_as_item(label + text).strip()} ({source}, {', '.join(facts)})"


def _as_item(text: str) -> str:
    """At the start of an item, these marks would begin a heading or another list."""
    return re.sub(r"^(\d*)([#+.)-])", r"\1\\\2", text)


def _link(text: str, address: str) -> str:
    return f"[{_escaped(text)}]({quote(address, safe=':/?=&#%')})"


def _escaped(text: str) -> str:
    return _CODE_OR_MARKUP.sub(lambda found: found["code"] or f"\\{found.group()}", " ".join(text.split()))


def _day(time: datetime, zone: tzinfo) -> str:
    local = time.astimezone(zone)
    return f"{local.day} {local:%b %Y}"


def _counted(number: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {plural or noun + 's'}"
