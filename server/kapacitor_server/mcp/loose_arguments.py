"""Reads a tool's arguments as a model meant them. Models fill in what they do not need, and send lists as text."""

from collections.abc import Mapping
from typing import Any, get_origin

import msgspec
from pydantic.fields import FieldInfo

from kapacitor_server.arguments import Arguments

_PLACEHOLDERS = frozenset({"", "null", "Null", "NULL", "undefined", "None", "[]"})
_LISTS_OF_SENTENCES = frozenset({"done", "risks", "next_steps"})
_PROSE = _LISTS_OF_SENTENCES | {"note"}
_COUNTED_FROM_ONE = frozenset({"author_github_id", "generation", "pull_request"})


def as_meant(model: type[Arguments], given: Mapping[str, Any]) -> dict[str, Any]:
    """An argument that stands for nothing becomes None. What cannot be understood is kept, for validation to refuse."""
    fields = model.model_fields
    return {name: _meant(name, fields[name], value) if name in fields else value for name, value in given.items()}


def _meant(name: str, field: FieldInfo, value: object) -> object:
    if not field.is_required() and _stands_for_nothing(name, value):
        return None
    if get_origin(field.annotation) is list or name in _LISTS_OF_SENTENCES:
        return _as_items(value)
    if field.annotation is str:
        return _as_text(value)
    return value


def _stands_for_nothing(name: str, value: object) -> bool:
    if name in _COUNTED_FROM_ONE and value in (0, "0"):
        return True
    if not isinstance(value, str):
        return value in ([], {})
    text = value.strip()
    # People do search for "null", and "None" is a fair answer when asked for the risks.
    is_meant = name == "query" or (name in _PROSE and text == "None")
    return text in _PLACEHOLDERS and not is_meant


def _as_items(value: object) -> object:
    if isinstance(value, str):
        try:
            value = msgspec.json.decode(value, type=list[str | None])
        except (msgspec.DecodeError, ValueError):
            return value
    if isinstance(value, list):
        return [_as_text(item) for item in value if item not in (None, "")]
    return value


def _as_text(value: object) -> object:
    """A commit, a branch or a query that is all digits may arrive as a number."""
    return str(value) if type(value) is int else value
