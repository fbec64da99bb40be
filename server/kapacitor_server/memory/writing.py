"""Storing, correcting and governing memories."""

import secrets
from typing import Annotated, Any, Literal

from msgspec import Struct
from pydantic import BeforeValidator, Field

from kapacitor.contract.repos import parse_repo
from kapacitor.contract.uploads import id_key
from kapacitor_server.access.memories import changeable_memory, is_author, readable_memory
from kapacitor_server.access.sessions import readable_session
from kapacitor_server.arguments import Arguments, Name, Text, WholeNumber, at_most
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Row, Tx
from kapacitor_server.identity import audit
from kapacitor_server.identity.groups import group_named
from kapacitor_server.identity.secrets import hashed
from kapacitor_server.memory.recalling import Kind, RecallArguments, memories_with_ids, ranked
from kapacitor_server.problems import Invalid
from kapacitor_server.search.indexing import repo_key
from kapacitor_server.text.clean import label, sanitise
from kapacitor_server.text.tokens import chunks, terms_of_chunk

MAX_CONTENT = 4000
_NEAR_DUPLICATE = 0.6
_OWN_CORRECTION = """
    SELECT * FROM memories WHERE tenant_id = :tenant AND corrects_id = :id AND author_id = :member AND NOT archived FOR UPDATE"""

Content = Annotated[Text, at_most(MAX_CONTENT)]
Lines = Annotated[
    Content, BeforeValidator(lambda value: "; ".join(map(str, value)) if isinstance(value, list) else value)
]
_AUDIENCE = Field("private", description='"private", "org" or "group:NAME".')
_REPO = Field("", description="Only where there is no current repo: owner/name.")


class MemorizeArguments(Arguments):
    content: Content
    kind: Kind = "fact"
    audience: Name = _AUDIENCE
    everywhere: bool = Field(False, description="A preference that holds in every repo.")
    repo: Name = _REPO
    session_id: Name = Field("", description="The source to cite. Default: this session.")
    event_index: WholeNumber | None = None


class ImportArguments(MemorizeArguments):
    source: Name = Field("", description="Names a section of a file. Sending it again updates its memory.")


class HandoffArguments(Arguments):
    done: Lines = ""
    risks: Lines = ""
    next_steps: Lines = ""
    audience: Name = _AUDIENCE
    repo: Name = _REPO


class CorrectArguments(Arguments):
    id: Name
    content: Content


class GovernArguments(Arguments):
    id: Name
    audience: Name = ""
    action: Literal["archive", "restore", "erase"] | None = None


class Stored(Struct, omit_defaults=True):
    id: str
    outcome: str
    near_duplicate: dict[str, str] | None = None
    corrects: str | None = None
    note: str | None = None


def _written(content: str) -> dict[str, Any]:
    if not (content := sanitise(content).strip()):
        raise Invalid("A memory cannot be empty. Put what to remember in content.")
    return {"content": content, "terms": terms_of_memory(content)}


def terms_of_memory(content: str) -> list[str]:
    return [term for chunk in chunks(content) for term in terms_of_chunk(chunk)]


def _repo_of(ctx: Context, named: str) -> str | None:
    """The proxy's repo wins, so that an agent cannot file a memory elsewhere."""
    here, repo = ctx.place.repo, parse_repo(named)
    if named and not repo:
        raise Invalid("repo must be owner/name. Leave it out for a personal memory.")
    if repo and here and repo.slug.lower() != here.lower():
        raise Invalid(f"That repo is out of scope: a memory made here belongs to {here}. Leave repo out.")
    return here or label(repo.slug if repo else None, 300)


async def _audience(tx: Tx, wanted: str, is_personal: bool) -> dict[str, Any]:
    if wanted != "private" and is_personal:
        raise Invalid(
            "Outside a repo a memory is personal, and cannot be shared. Make it in a checkout, or name its repo."
        )
    if wanted in ("private", "org"):
        return {"audience": wanted, "group_id": None}
    if not wanted.startswith("group:") and not await tx.row(
        "SELECT 1 FROM groups WHERE tenant_id = :tenant AND slug = :slug", slug=wanted
    ):
        raise Invalid('audience must be "private", "org" or "group:NAME".')
    return {"audience": "group", "group_id": (await group_named(tx, wanted.removeprefix("group:")))["id"]}


async def _citation(tx: Tx, ctx: Context, session_id: str = "", event: int | None = None) -> dict[str, Any]:
    """The running session's turn is not uploaded yet, so it is cited by where that turn will start."""
    owner, key = tx.member_id, id_key(ctx.place.session_id or "") or None
    if session_id:
        session = await readable_session(tx, session_id)
        owner, key = session["owner_id"], session["agent_key"]
    stored = await tx.value(
        """SELECT st.event_count FROM sessions s JOIN streams st ON st.tenant_id = s.tenant_id AND st.id = s.main_stream_id
           WHERE s.tenant_id = :tenant AND s.owner_id = :owner AND s.agent_key = :key""",
        owner=owner,
        key=key,
    )
    return {
        "cited_owner_id": owner,
        "cited_key": key,
        "cited_event": stored or 0 if event is None else event,
        "cites_own_call": event is None,
    }


async def _insert(tx: Tx, ctx: Context, columns: dict[str, Any]) -> str:
    columns |= {"public_id": secrets.token_hex(6), "repo_key": repo_key(columns["repo"])}
    await tx.run(
        f"INSERT INTO memories (tenant_id, author_id, {', '.join(columns)}) VALUES (:tenant, :member, :{', :'.join(columns)})",
        **columns,
    )
    if columns["audience"] != "private":
        await audit.record(tx, ctx.caller, "memory.audience", columns["public_id"], columns["audience"])
    return str(columns["public_id"])


async def _update(tx: Tx, memory: Row, columns: dict[str, Any]) -> None:
    assignments = ", ".join(f"{name} = :{name}" for name in columns)
    await tx.run(
        f"UPDATE memories SET {assignments} WHERE tenant_id = :tenant AND id = :id", id=memory["id"], **columns
    )


async def _supersede(tx: Tx, memory: Row, columns: dict[str, Any]) -> None:
    await tx.run(
        """WITH kept AS (INSERT INTO memory_versions (tenant_id, memory_id, content) VALUES (:tenant, :id, :content))
           UPDATE memories SET updated_at = now() WHERE tenant_id = :tenant AND id = :id""",
        id=memory["id"],
        content=memory["content"],
    )
    await _update(tx, memory, columns)


async def _near_duplicate(tx: Tx, ctx: Context, written: dict[str, Any], repo: str | None) -> dict[str, str] | None:
    closest = await ranked(tx, RecallArguments.parse({"query": written["content"][:2000], "repo": repo}), ctx.place)
    for memory in await memories_with_ids(tx, [found[0] for found in closest[:3]]):
        mine, theirs = set(written["terms"]), set(terms_of_memory(memory.content))
        if len(mine & theirs) >= _NEAR_DUPLICATE * len(mine | theirs):
            return {"id": memory.id, "content": memory.content}
    return None


async def memorize(ctx: Context, arguments: MemorizeArguments) -> Stored:
    written, repo = _written(arguments.content), _repo_of(ctx, arguments.repo)
    if arguments.everywhere and arguments.kind != "preference":
        raise Invalid("Only a preference can hold everywhere. Leave everywhere out, or make it a preference.")
    repo = None if arguments.everywhere else repo
    columns = written | {
        "kind": arguments.kind,
        "repo": repo,
        "branch": repo and ctx.place.branch,
        "everywhere": arguments.everywhere,
    }
    async with ctx.write() as tx:
        if isinstance(arguments, ImportArguments) and arguments.source:
            columns |= {
                "source": hashed(f"{repo_key(repo)} {arguments.everywhere} {arguments.source}"),
                "source_hash": hashed(written["content"]),
            }
            await tx.lock(f"memory import {tx.member_id}")
            if old := await tx.row(
                "SELECT * FROM memories WHERE tenant_id = :tenant AND author_id = :member AND source = :source",
                **columns,
            ):
                return await _reimport(tx, old, written | {"source_hash": columns["source_hash"]})
        columns |= await _audience(tx, arguments.audience, not repo and not arguments.everywhere)
        columns |= await _citation(tx, ctx, arguments.session_id, arguments.event_index)
        similar = await _near_duplicate(tx, ctx, written, repo)
        note = similar and "A similar memory exists. If this replaces it, erase one and correct the other."
        return Stored(await _insert(tx, ctx, columns), "stored", similar, note=note or None)


async def _reimport(tx: Tx, memory: Row, columns: dict[str, Any]) -> Stored:
    if memory["source_hash"] == columns["source_hash"]:
        return Stored(memory["public_id"], "unchanged")
    # Whoever it was shared with since has not been shown the file's new text.
    await _supersede(tx, memory, columns | {"audience": "private", "group_id": None})
    return Stored(memory["public_id"], "updated")


async def hand_off(ctx: Context, arguments: HandoffArguments) -> Stored:
    parts = {"Done": arguments.done, "Risks": arguments.risks, "Next steps": arguments.next_steps}
    if not (content := "\n".join(f"{name}: {text}" for name, text in parts.items() if text)):
        raise Invalid("A handoff cannot be empty. Give done, risks or next_steps.")
    fields = {"content": content, "kind": "handoff", "audience": arguments.audience, "repo": arguments.repo}
    return await memorize(ctx, MemorizeArguments.parse(fields))


async def correct(ctx: Context, arguments: CorrectArguments) -> Stored:
    async with ctx.write() as tx:
        memory, columns = await readable_memory(tx, arguments.id), _written(arguments.content)
        columns |= await _citation(tx, ctx) if ctx.place.session_id else {}
        if is_author(tx, memory):
            await _supersede(tx, await changeable_memory(tx, arguments.id), columns)
            return Stored(memory["public_id"], "corrected")
        columns |= {name: memory[name] for name in ("kind", "repo", "branch", "everywhere")}
        await tx.lock(f"memory corrections {tx.member_id}")
        if earlier := await tx.row(_OWN_CORRECTION, id=memory["id"]):
            await _supersede(tx, earlier, columns)
            return Stored(earlier["public_id"], "corrected", corrects=memory["public_id"])
        new_id = await _insert(tx, ctx, columns | {"audience": "private", "corrects_id": memory["id"]})
    note = "Only its author changes a memory, so this is a private, linked one of your own. Change its audience to show them."
    return Stored(new_id, "stored", corrects=memory["public_id"], note=note)


async def govern(ctx: Context, arguments: GovernArguments) -> Stored:
    if not arguments.audience and not arguments.action:
        raise Invalid("Give an audience, or an action: archive, restore or erase.")
    async with ctx.write() as tx:
        memory = await changeable_memory(tx, arguments.id)
        if arguments.audience:
            await _update(
                tx, memory, await _audience(tx, arguments.audience, not memory["repo"] and not memory["everywhere"])
            )
        if arguments.action == "erase":
            await tx.run("DELETE FROM memories WHERE tenant_id = :tenant AND id = :id", id=memory["id"])
        elif arguments.action:
            await _update(tx, memory, {"archived": arguments.action == "archive"})
        await audit.record(
            tx, ctx.caller, f"memory.{arguments.action or 'audience'}", memory["public_id"], arguments.audience
        )
    return Stored(memory["public_id"], f"{arguments.action}d" if arguments.action else "audience changed")
