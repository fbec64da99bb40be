"""The arguments that every kind of search takes."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from kapacitor_server.arguments import Name, Text, at_most, between
from kapacitor_server.problems import Invalid
from kapacitor_server.search.texts import Tier
from kapacitor_server.sessions.filters import SessionFilters

Speaker = Literal["user", "assistant", "thinking", "tool_call", "tool_result", "system"]
MAX_LIMIT = 50
MAX_OFFSET = 500
MAX_ALTERNATIVES = 5
EXTRA_TIERS = {"thinking": Tier.THINKING, "tool_output": Tier.TOOL_OUTPUT}
_TIER_OF_SPEAKER: dict[Speaker | None, str] = {"thinking": "thinking", "tool_result": "tool_output"}


def _as_list(value: object) -> object:
    """One name, or several with commas between, will do as well as a list."""
    items: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        return value  # for validation to refuse
    return [part.strip() for item in items for part in item.split(",")]


def _as_wordings(value: object) -> object:
    """One text will do as well as a list. Its commas are part of it."""
    return [value] if isinstance(value, str) else value


class SearchArguments(SessionFilters):
    query: Annotated[Text, at_most(2000)] = Field(
        "", description='A question or keywords; also "a phrase", prefix*, -word. Optional with an author.'
    )
    alternatives: Annotated[list[Annotated[Text, at_most(500)]], BeforeValidator(_as_wordings)] = Field(
        [],
        max_length=MAX_ALTERNATIVES,
        description="Other wordings, ranked together with the query: technical terms, likely identifiers, error text.",
    )
    limit: Annotated[int, between(1, MAX_LIMIT)] = 10
    offset: Annotated[int, between(0, MAX_OFFSET)] = 0
    exclude: Annotated[list[Name], BeforeValidator(_as_list)] = []
    all_terms: bool = False
    exact: bool = Field(False, description="No stems, corrections or synonyms.")
    speaker: Speaker | None = None
    include: Annotated[list[Literal["thinking", "tool_output"]], BeforeValidator(_as_list)] = []
    mode: Literal["keyword", "meaning", "both"] | None = None
    include_current: bool = Field(False, description="Also search your own running session.")

    @property
    def tiers(self) -> list[Tier]:
        """A speaker's own tier is searched without being asked for."""
        included = {*self.include, _TIER_OF_SPEAKER.get(self.speaker)}
        return [Tier.DEFAULT, *(tier for name, tier in EXTRA_TIERS.items() if name in included)]

    def require_query(self) -> None:
        if not self.query:
            raise Invalid("Give a query: a question, or a few words.")
