"""A derived summary as labelled sections, and the texts that are rendered from them. Pure."""

from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct

NO_CONVERSATION = "This session has no conversation yet."


class Label(StrEnum):
    """The values are stored, and shown."""

    ASKED = "Asked"
    THEN = "Then"
    ALONG_THE_WAY = "Along the way"
    ENDED_WITH = "Ended with"
    LEFT_UNANSWERED = "Left unanswered"
    FILES_CHANGED = "Files changed"
    COMMITS = "Commits"
    PULL_REQUESTS = "Pull requests"
    FAILED = "Failed"


class Section(Struct, frozen=True, omit_defaults=True):
    label: Label
    text: str = ""
    items: list[str] = []


def text_under(sections: Sequence[Section], *labels: Label) -> str | None:
    """The text of the first section that has one of these labels."""
    return next((section.text for section in sections if section.label in labels), None)


def as_markdown(sections: Sequence[Section]) -> str:
    paragraphs = []
    for section in sections:
        lines = [f"**{section.label}:** {section.text}", *_bullets(section)]
        paragraphs.append("\n".join([line.removesuffix(" ") for line in lines[:-1]] + lines[-1:]))
    return "\n\n".join(paragraphs) or NO_CONVERSATION


def as_searchable_text(sections: Sequence[Section]) -> str:
    """Without our own words, which would make nearly every session match "failed", "asked" or "tool call"."""
    paragraphs = []
    for section in sections:
        text = "" if section.label == Label.FAILED else section.text
        paragraphs.append("\n".join([text, *_bullets(section)]))
    return "\n\n".join(paragraphs) or NO_CONVERSATION


def _bullets(section: Section) -> list[str]:
    return [f"- {item}" for item in section.items]
