"""A memory as it is stored, and as a caller sees it."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from kapacitor_server.text.tokens import chunks, terms_of_chunk

MemoryKind = Literal["decision", "preference", "fact", "risk", "handoff"]

MEMORY_COLUMNS = "m.id, m.public_id, m.author_id, m.kind, m.content, m.repo, m.branch, m.everywhere, m.source_hash"
"""What to select from `memories m` to get a `StoredMemory`."""


class StoredMemory(Struct, frozen=True):
    id: int
    """Never leaves the server."""
    public_id: str
    author_id: int
    kind: MemoryKind
    content: str
    repo: str | None
    branch: str | None
    everywhere: bool
    source_hash: bytes | None
    """For an imported memory, the hash of its text when it was last imported."""

    @property
    def is_personal(self) -> bool:
        return not self.repo and not self.everywhere


class Citation(Struct):
    session_id: str
    event_index: int | None


class Version(Struct):
    content: str
    superseded_at: datetime


class Memory(Struct, omit_defaults=True):
    id: str
    kind: str
    content: str
    author: str
    audience: str
    repo: str | None
    branch: str | None
    updated_at: datetime
    citation: Citation | None
    everywhere: bool = False
    archived: bool = False
    corrects: str | None = None
    corrected_by: list[str] = []
    history: list[Version] = []


def terms_of_memory(content: str) -> list[str]:
    return [term for chunk in chunks(content) for term in terms_of_chunk(chunk)]
