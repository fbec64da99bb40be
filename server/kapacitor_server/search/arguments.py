"""The arguments that every kind of search takes."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from kapacitor.contract.advice import MAX_ALTERNATIVES
from kapacitor_server.arguments import Name, Text, at_most, between
from kapacitor_server.problems import Invalid
from kapacitor_server.search.texts import Tier
from kapacitor_server.sessions.filters import SessionFilters
from kapacitor_server.sessions.speakers import Speaker, as_list

MAX_LIMIT = 50
MAX_OFFSET = 500
MAX_HITS_PER_SESSION = 10
EXTRA_TIERS = {"thinking": Tier.THINKING, "tool_output": Tier.TOOL_OUTPUT}
_TIER_OF_SPEAKER: dict[Speaker | None, str] = {"thinking": "thinking", "tool_result": "tool_output"}


def _as_wordings(value: object) -> object:
    """One text will do as well as a list, and its commas are part of it. A blank one is left out."""
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list):
        return value  # for validation to refuse
    wordings = [item for item in items if not isinstance(item, str) or item.strip()]
    if len(wordings) > MAX_ALTERNATIVES:
        raise ValueError(f"give at most {MAX_ALTERNATIVES} other wordings, not {len(wordings)}")
    return wordings


class SearchArguments(SessionFilters):
    query: Annotated[Text, at_most(2000)] = Field(
        "",
        description='A question or keywords; also "a phrase", prefix*, -word. Omit it to list the newest by filter.',
    )
    alternatives: Annotated[list[Annotated[Text, at_most(500)]], BeforeValidator(_as_wordings)] = Field(
        [],
        max_length=MAX_ALTERNATIVES,
        description="Other wordings, ranked with the query.",
    )
    session_id: Name = Field("", description="Search only this session.")
    subagent: Name = Field("", description="Only in subagents of this type, id or description.")
    hits_per_session: Annotated[int, between(1, MAX_HITS_PER_SESSION)] = 1
    limit: Annotated[int, between(1, MAX_LIMIT)] = 10
    offset: Annotated[int, between(0, MAX_OFFSET)] = 0
    exclude: Annotated[list[Name], BeforeValidator(as_list)] = []
    all_terms: bool = False
    exact: bool = Field(False, description="No stems, corrections or synonyms.")
    speaker: Speaker | None = None
    include: Annotated[list[Literal["thinking", "tool_output"]], BeforeValidator(as_list)] = []
    mode: Literal["keyword", "meaning", "both"] | None = None
    include_current: bool = Field(False, description="Also search your own running session.")

    @model_validator(mode="after")
    def _first_wording_is_the_query(self) -> Self:
        if self.alternatives and not self.query:
            self.query, *self.alternatives = self.alternatives
        return self

    @property
    def asks_for_a_list(self) -> bool:
        """Whether anything says which sessions to list, or how many. A call with nothing at all is a mistake."""
        choosing = {*SessionFilters.model_fields, "session_id", "subagent", "exclude", "limit", "offset"}
        return self.names_author or any(getattr(self, name) for name in choosing & self.model_fields_set)

    @property
    def tiers(self) -> list[Tier]:
        """A speaker's own tier is searched without being asked for."""
        included = {*self.include, _TIER_OF_SPEAKER.get(self.speaker)}
        return [Tier.DEFAULT, *(tier for name, tier in EXTRA_TIERS.items() if name in included)]

    def require_query(self) -> None:
        if not self.query:
            raise Invalid("Give a query: a question, or a few words.")


class SearchAmong(SearchArguments):
    """For the routes. The tool leaves this filter out, as its schema costs every agent tokens."""

    session_ids: Annotated[list[Name], BeforeValidator(as_list)] = Field(
        [], max_length=100, description="Search only these sessions. Give whole ids."
    )

    @property
    def asks_for_a_list(self) -> bool:
        return bool(self.session_ids) or super().asks_for_a_list
