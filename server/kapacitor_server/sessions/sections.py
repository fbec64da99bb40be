"""A derived summary as labelled sections, and the texts that are rendered from them. Pure."""

from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct

NO_CONVERSATION = "This session has no conversation yet."
_SHORTEST_GIST = 25


class Label(StrEnum):
    """The values are stored, and shown."""

    ASKED = "Asked"
    THEN = "Then"
    CAUSE = "Cause"
    DECIDED = "Decided"
    RULED_OUT = "Ruled out"
    OUTCOME = "Outcome"
    LEFT_UNANSWERED = "Left unanswered"
    FILES_CHANGED = "Files changed"
    COMMITS = "Commits"
    PULL_REQUESTS = "Pull requests"
    FAILED = "Failed"
    # Only summaries from before version 1 have these two.
    ALONG_THE_WAY = "Along the way"
    ENDED_WITH = "Ended with"


class Quote(Struct, frozen=True, omit_defaults=True):
    text: str
    event: int
    """Its index in the main transcript."""
    is_main: bool = False
    """Marks the one outcome that best stands for the session."""


class Section(Struct, frozen=True, omit_defaults=True):
    label: Label
    text: str = ""
    items: list[str] = []
    quotes: list[Quote] = []

    @property
    def markdown(self) -> str:
        quotes = [f"{quote.text} (event {quote.event})" for quote in self.quotes]
        lines = [f"**{self.label}:** {self.text}", *_bullets([*self.items, *quotes])]
        return "\n".join([line.removesuffix(" ") for line in lines[:-1]] + lines[-1:])


def text_under(sections: Sequence[Section], *labels: Label) -> str | None:
    """The text of the first section that has one of these labels."""
    return next((section.text for section in sections if section.label in labels), None)


def main_outcome(sections: Sequence[Section]) -> str | None:
    """Where the outcome is missing or says next to nothing, the latest quote that says more stands in."""
    quotes = [quote for section in sections for quote in section.quotes]
    if not quotes:
        return text_under(sections, Label.ALONG_THE_WAY, Label.ENDED_WITH)
    telling = [quote for quote in quotes if len(quote.text) >= _SHORTEST_GIST] or quotes
    latest = max(reversed(telling), key=lambda quote: quote.event)
    return next((quote for quote in telling if quote.is_main), latest).text


def as_markdown(sections: Sequence[Section]) -> str:
    return "\n\n".join(section.markdown for section in sections) or NO_CONVERSATION


def as_searchable_text(sections: Sequence[Section]) -> str:
    """Without our own words, which would make nearly every session match "failed", "asked" or "tool call".

    Search by meaning reads only the start, so the sections are stored with the most telling prose first.
    """
    paragraphs = []
    for section in sections:
        text = "" if section.label == Label.FAILED else section.text
        quotes = [quote.text for quote in section.quotes]
        paragraphs.append("\n".join([text, *_bullets([*section.items, *quotes])]))
    return "\n\n".join(paragraphs) or NO_CONVERSATION


def _bullets(items: list[str]) -> list[str]:
    return [f"- {item}" for item in items]
