"""Agents' own memory and rule files, as notes to import."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from kapacitor.agents.registry import RECORDED
from kapacitor.local.transcripts import read_text

_MAX_CHARS = 3500
_FRONT_MATTER = re.compile(r"(?s)\A---\n.*?\n---\n")
_PRIVATE_KEY = re.compile(r"(?s)-----BEGIN [A-Z0-9 ]*PRIVATE KEY.{0,20000}?-----END [A-Z0-9 ]*-----")
_SECTION_START = re.compile(r"(?ms)^```.*?^```|^(?=#{1,3} )")
_IN_CHECKOUT = (
    "CLAUDE.md",
    "CLAUDE.local.md",
    ".claude/CLAUDE.md",
    "AGENTS.md",
    ".cursorrules",
    ".cursor/rules/**/*.md*",
)


class Note(NamedTuple):
    path: Path
    source: str
    """Stays the same when the section's text changes, and in another checkout."""
    content: str
    everywhere: bool


def find_notes(root: Path | None, has_repo: bool) -> list[Note]:
    claude, codex = RECORDED["claude"].home, RECORDED["codex"].home
    places = [(claude, "CLAUDE.md", True), (codex, "AGENTS.md", True), (codex, "memories/**/*.md", True)]
    if root:
        places += [(root, pattern, False) for pattern in _IN_CHECKOUT]
        places.append((claude / "projects" / re.sub("[^A-Za-z0-9]", "-", str(root)), "memory/**/*.md", False))
    notes = []
    for base, pattern, everywhere in places:
        for path in sorted(base.glob(pattern)):
            seen: Counter[str] = Counter()
            for heading, content in _sections(read_text(path)):
                seen[heading] += 1
                # With no repo to tell them apart, two folders' files differ only by their paths.
                name = str(path.relative_to(base) if has_repo or everywhere else path)[-350:]
                notes.append(Note(path, f"{name}#{heading[:100]}#{seen[heading]}", content, everywhere))
    return list({(note.content, note.everywhere): note for note in reversed(notes)}.values())[::-1]


def _sections(text: str) -> Iterator[tuple[str, str]]:
    # The server could not recognise the second half of a key that is cut between two notes.
    text = _PRIVATE_KEY.sub("[REDACTED]", _FRONT_MATTER.sub("", text.lstrip()))
    starts = [0, *(match.start() for match in _SECTION_START.finditer(text) if not match[0]), len(text)]
    for start, end in itertools.pairwise(starts):
        section = re.sub(r"\n\s*\n", "\n\n", text[start:end]).strip()
        heading = section.partition("\n")[0] if section.startswith("#") else ""
        while section and section != heading:
            cut = (
                len(section) if len(section) <= _MAX_CHARS else section.rfind("\n", 1000, _MAX_CHARS) + 1 or _MAX_CHARS
            )
            yield heading, section[:cut].strip()
            section = section[cut:].strip()
