"""Turns a tool's call or result into HTML, with a diff in colour."""

import re

from markupsafe import Markup, escape

_EDIT_LINE = re.compile(r"^[+-](?: |$)|^\*\*\* Begin Patch|^@@ ", re.M)
_DIFF_START = re.compile(r"^diff --git |^@@ -\d+(?:,\d+)? \+\d", re.M)
# The classes are Pygments', so that a diff looks the same here as in a code block of a message.
_CLASS_BY_START = {"+": "gi", "-": "gd", "@@": "gu", "diff ": "gh", "index ": "gh"}


def tool_text(text: str, is_call: bool, touches_files: bool) -> Markup:
    """A diff is coloured, however long it is. Other text is only escaped."""
    if is_call and touches_files and _EDIT_LINE.search(text):
        start = 0
    elif diff := _DIFF_START.search(text):  # It may follow other output, as in `git show`.
        start = diff.start()
    else:
        return escape(text)
    return escape(text[:start]) + Markup("\n").join(map(_coloured, text[start:].split("\n")))


def _coloured(line: str) -> Markup:
    for start, name in _CLASS_BY_START.items():
        if line.startswith(start):
            return Markup('<span class="{}">{}</span>').format(name, line)
    return escape(line)
