"""The kinds of event, as the arguments of a search or a transcript name them."""

from typing import Any, Literal

Speaker = Literal["user", "assistant", "thinking", "tool_call", "tool_result", "system"]


def as_list(value: object) -> object:
    """One name, or several with commas between, will do as well as a list."""
    items: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        return value  # for validation to refuse
    return [part.strip() for item in items for part in item.split(",")]
