"""Tells a searcher how to see more, in the words of the tools or of the command line."""

from collections.abc import Mapping
from typing import NamedTuple

MAX_ALTERNATIVES = 5


class Spelling(NamedTuple):
    """How each way of widening a search is written."""

    widenings: Mapping[str, str]
    """By the names in a coverage's `more_in`."""
    offset: str
    include_current: str
    alternatives: str = "alternatives"


AS_ARGUMENTS = Spelling(
    {"other_repos": 'repo: "all"', "thinking": 'include: ["thinking"]', "tool_output": 'include: ["tool_output"]'},
    offset="offset",
    include_current="include_current",
)
AS_FLAGS = Spelling(
    {"other_repos": "--all", "thinking": "--thinking", "tool_output": "--results"},
    offset="--offset",
    include_current="--include-current",
    alternatives="--or",
)


def advice_on_more(more_in: Mapping[str, int], next_offset: int | None, spelling: Spelling) -> list[str]:
    sentences = []
    for place, count in more_in.items():
        matches = "session matches" if count == 1 else "sessions match"
        found = f"{count} more {matches} in {place.replace('_', ' ')}"
        how = spelling.widenings.get(place)  # a newer server may know places that this client does not
        sentences.append(f"{found}: pass {how}." if how else f"{found}.")
    if next_offset is not None:
        sentences.append(f"Results were cut at {next_offset}. Pass {spelling.offset} {next_offset} for more.")
    return sentences


def advice_on_rewording(spelling: Spelling) -> str:
    return f"Add other wordings with {spelling.alternatives}: technical terms, likely identifiers, error text."


def advice_on_current_session(spelling: Spelling) -> str:
    return f"left out; pass {spelling.include_current}"
