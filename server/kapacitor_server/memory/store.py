"""The only writer of `memories` and `memory_versions`. Callers have checked access."""

import secrets
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from kapacitor_server.db.pool import Tx
from kapacitor_server.db.text_columns import TextColumns
from kapacitor_server.memory.model import MemoryKind, StoredMemory, terms_of_memory
from kapacitor_server.sessions.repos import repo_key

MEMORY_TEXTS = TextColumns("memories", ("content", "branch"), "true FOR UPDATE")
VERSION_TEXTS = TextColumns("memory_versions", ("content",), "true FOR UPDATE")

_THIS_ONE = "tenant_id = :tenant AND id = :id"
_OF_AUTHOR = "tenant_id = :tenant AND author_id = :author_id"
_INSERT = """
    INSERT INTO memories (tenant_id, author_id, public_id, kind, content, terms, audience, group_id, repo, repo_key, branch,
                          everywhere, corrects_id, cited_owner_id, cited_key, cited_event, cites_own_call, source, source_hash)
    VALUES (:tenant, :member, :public_id, :kind, :content, :terms, :audience, :group_id, :repo, :repo_key, :branch,
            :everywhere, :corrects_id, :cited_owner_id, :cited_key, :cited_event, :cites_own_call, :source, :source_hash)"""
_SUPERSEDE = f"""
    WITH kept AS (INSERT INTO memory_versions (tenant_id, memory_id, content) VALUES (:tenant, :id, :old_content))
    UPDATE memories SET content = :content, terms = :terms, updated_at = now() WHERE {_THIS_ONE}"""
_SET_CITATION = f"""
    UPDATE memories SET cited_owner_id = :cited_owner_id, cited_key = :cited_key, cited_event = :cited_event,
           cites_own_call = :cites_own_call WHERE {_THIS_ONE}"""
_SET_AUDIENCE = f"UPDATE memories SET audience = :audience, group_id = :group_id WHERE {_THIS_ONE}"
_SET_SOURCE_HASH = f"UPDATE memories SET source_hash = :source_hash WHERE {_THIS_ONE}"
_SET_ARCHIVED = f"UPDATE memories SET archived = :archived WHERE {_THIS_ONE}"
_DELETE = f"DELETE FROM memories WHERE {_THIS_ONE}"
_ARCHIVE_ALL_OF_AUTHOR = f"UPDATE memories SET archived = true WHERE {_OF_AUTHOR}"
_DELETE_ALL_OF_AUTHOR = f"DELETE FROM memories WHERE {_OF_AUTHOR}"
_ALL_TERMS = "SELECT id, content, terms FROM memories WHERE tenant_id = :tenant"
_SET_TERMS_IF_UNCHANGED = f"UPDATE memories SET terms = :terms WHERE {_THIS_ONE} AND content = :content"


class Audience(Struct, frozen=True):
    audience: Literal["private", "group", "org"] = "private"
    group_id: int | None = None


class CitedTurn(Struct, frozen=True):
    """The session is named by its owner and its agent's id, because it may not have been uploaded yet."""

    cited_owner_id: int | None = None
    cited_key: str | None = None
    cited_event: int | None = None
    cites_own_call: bool | None = None
    """If so, `cited_event` is where to start looking for the tool call that stored the memory."""


class NewMemory(Struct, frozen=True):
    kind: MemoryKind
    content: str
    repo: str | None
    branch: str | None
    everywhere: bool
    corrects_id: int | None = None
    source: bytes | None = None
    """Identifies the section of a file that it was imported from."""
    source_hash: bytes | None = None


async def insert_memory(tx: Tx, memory: NewMemory, audience: Audience, citation: CitedTurn) -> str:
    """Returns its public id."""
    public_id = secrets.token_hex(6)
    await tx.run(
        _INSERT,
        **asdict(memory),
        **asdict(audience),
        **asdict(citation),
        public_id=public_id,
        terms=terms_of_memory(memory.content),
        repo_key=repo_key(memory.repo),
    )
    return public_id


async def supersede(tx: Tx, memory: StoredMemory, content: str, citation: CitedTurn | None = None) -> None:
    """Keeps the old text as a version. Without a citation, the old one stays."""
    await tx.run(_SUPERSEDE, id=memory.id, old_content=memory.content, content=content, terms=terms_of_memory(content))
    if citation:
        await tx.run(_SET_CITATION, id=memory.id, **asdict(citation))


async def set_audience(tx: Tx, memory: StoredMemory, audience: Audience) -> None:
    await tx.run(_SET_AUDIENCE, id=memory.id, **asdict(audience))


async def set_source_hash(tx: Tx, memory: StoredMemory, source_hash: bytes | None) -> None:
    await tx.run(_SET_SOURCE_HASH, id=memory.id, source_hash=source_hash)


async def set_archived(tx: Tx, memory: StoredMemory, archived: bool) -> None:
    await tx.run(_SET_ARCHIVED, id=memory.id, archived=archived)


async def delete_memory(tx: Tx, memory: StoredMemory) -> None:
    await tx.run(_DELETE, id=memory.id)


async def archive_all_of_author(tx: Tx, author_id: int) -> None:
    await tx.run(_ARCHIVE_ALL_OF_AUTHOR, author_id=author_id)


async def delete_all_of_author(tx: Tx, author_id: int) -> None:
    await tx.run(_DELETE_ALL_OF_AUTHOR, author_id=author_id)


async def reindex_memories(tx: Tx) -> None:
    for memory_id, content, stored_terms in await tx.rows(_ALL_TERMS):
        terms = terms_of_memory(content)
        if terms != stored_terms:
            await tx.run(_SET_TERMS_IF_UNCHANGED, id=memory_id, content=content, terms=terms)
