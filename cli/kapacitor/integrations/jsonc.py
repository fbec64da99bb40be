"""Edits JSON that may hold comments and trailing commas, changing no byte outside the edit.

No maintained Python library edits such text in place: they parse it and print it anew.
"""

import json
import re
from dataclasses import dataclass, field
from typing import Any

Key = str | int

# Whitespace and comments
_GAP = re.compile(r"(?:[\s\ufeff]+|//[^\r\n]*|/\*.*?\*/)*", re.S)
_REST_OF_LINE = re.compile(r"(?:[ \t]*(?:/\*[^\n]*?\*/|//[^\r\n]*))*")
_scalar = json.JSONDecoder().raw_decode


@dataclass
class _Node:
    value: Any
    start: int
    end: int
    member_start: int = 0
    """Where its key begins, or the value itself in an array."""
    comma: int | None = None
    """Where the comma after it is, if it has one."""
    children: dict[Key, "_Node"] = field(default_factory=dict)


def _skip(text: str, position: int) -> int:
    """The first position from here on that is neither whitespace nor in a comment."""
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _parse(text: str, start: int) -> _Node:
    closer = {"{": "}", "[": "]"}.get(text[start : start + 1])
    if closer is None:
        value, end = _scalar(text, start)
        return _Node(value, start, end)
    children: dict[Key, _Node] = {}
    position = _skip(text, start + 1)
    while not text.startswith(closer, position):
        member_start = position
        key = len(children)
        if closer == "}":
            key, position = _scalar(text, position)
            position = _skip(text, position)
            if not isinstance(key, str) or not text.startswith(":", position):
                raise json.JSONDecodeError("Expecting a key and ':'", text, position)
            position = _skip(text, position + 1)
        children.pop(key, None)  # of two equal keys the last counts
        child = children[key] = _parse(text, position)
        child.member_start = member_start
        position = _skip(text, child.end)
        if text.startswith(",", position):
            child.comma = position
            position = _skip(text, position + 1)
        elif not text.startswith(closer, position):
            raise json.JSONDecodeError(f"Expecting ',' or '{closer}'", text, position)
    values = {key: child.value for key, child in children.items()}
    return _Node(values if closer == "}" else list(values.values()), start, position + 1, children=children)


def _line_end(text: str, position: int) -> int:
    """The position after any comments that follow on the same line."""
    rest = _REST_OF_LINE.match(text, position)
    return rest.end() if rest else position


class JsonDocument:
    def __init__(self, text: str) -> None:
        self._newline = "\r\n" if "\r\n" in text else "\n"
        indented = re.search(r'(?m)^([ \t]+)"', text)
        self._unit = indented[1] if indented else "  "
        if _skip(text, 0) == len(text):  # the file is empty, or holds only comments
            if text.strip("\ufeff \r\n"):
                text += self._newline
            text += "{}" + self._newline
        self._load(text)

    def _load(self, text: str) -> None:
        self.text = text
        self._root = _parse(text, _skip(text, 0))
        if _skip(text, self._root.end) != len(text) or not isinstance(self._root.value, dict):
            raise ValueError("it must hold one JSON object")

    def _node(self, path: tuple[Key, ...]) -> _Node | None:
        node: _Node | None = self._root
        for key in path:
            node = node.children.get(key) if node else None
        return node

    def get(self, *path: Key) -> Any:
        node = self._node(path)
        return node.value if node else None

    def _indent_at(self, position: int) -> str:
        line = self.text[self.text.rfind("\n", 0, position) + 1 : position]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _render(self, value: Any, indent: str) -> str:
        return json.dumps(value, indent=self._unit, ensure_ascii=False).replace("\n", self._newline + indent)

    def set(self, path: tuple[Key, ...], value: Any) -> None:
        """Creates any missing objects and arrays above it. In an array, the index after the last appends."""
        parent_path, key = path[:-1], path[-1]
        node = self._node(path)
        parent = self._node(parent_path)
        in_array = isinstance(key, int)
        if node:
            self._replace(node, value)
        elif parent is None or parent.value is None:
            self.set(parent_path, [value] if in_array else {key: value})
        elif not isinstance(parent.value, list if in_array else dict):
            raise ValueError(f"{'.'.join(map(str, parent_path))} is not of the kind that the agent expects")
        else:
            label = "" if in_array else f"{json.dumps(key)}: "
            self._append(parent, label, value)

    def _replace(self, node: _Node, value: Any) -> None:
        if node.value != value:
            rendered = self._render(value, self._indent_at(node.start))
            self._load(self.text[: node.start] + rendered + self.text[node.end :])

    def _append(self, parent: _Node, label: str, value: Any) -> None:
        """Adds a last member, laid out like the one before it. `label` is its key and colon, or empty in an array."""
        text = self.text
        outer_indent = self._indent_at(parent.start)
        last = next(reversed(parent.children.values()), None)
        is_one_line = "\n" not in text[parent.start : parent.end]
        if last and is_one_line:
            member = f" {label}{json.dumps(value)}"
        else:
            indent = self._indent_at(last.member_start) if last else outer_indent + self._unit
            member = f"{self._newline}{indent}{label}{self._render(value, indent)}"
        if last is None:
            if is_one_line:  # the closing bracket moves to a line of its own
                member += self._newline + outer_indent
            at = _line_end(text, parent.start + 1)
            self._load(text[:at] + member + text[at:])
        elif last.comma is None:
            at = _line_end(text, last.end)
            self._load(f"{text[: last.end]},{text[last.end : at]}{member}{text[at:]}")
        else:  # the file has trailing commas, so ours gets one too
            at = _line_end(text, last.comma + 1)
            self._load(f"{text[:at]}{member},{text[at:]}")

    def delete(self, path: tuple[Key, ...]) -> None:
        node = self._node(path)
        parent = self._node(path[:-1])
        if not node or not parent:
            return
        member_end = node.end if node.comma is None else node.comma + 1
        before = self.text[: node.member_start]
        after = self.text[member_end:]
        # The whitespace before it goes too, unless that would pull what follows into a `//` comment.
        follows_comment = re.search(r"//[^\n]*\n\s*\Z", before[-2000:])
        ends_its_line = after.lstrip(" \t").startswith(("\r", "\n"))
        if ends_its_line or not follows_comment:
            before = before.rstrip()
        # If it was the last member and had no comma, the new last member must lose its own.
        others = [child for child in parent.children.values() if child is not node]
        comma = others[-1].comma if others else None
        if node.comma is None and comma:
            before = before[:comma] + before[comma + 1 :]
        is_left_empty = len(before) == parent.start + 1 and after.lstrip().startswith(("}", "]"))
        if is_left_empty:
            after = after.lstrip()
        self._load(before + after)
