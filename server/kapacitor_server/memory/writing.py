"""Storing, correcting and governing memories."""

from typing import Annotated, Literal

from msgspec import Struct
from msgspec.structs import replace
from pydantic import AfterValidator, BeforeValidator, Field

from kapacitor.contract.repos import is_same_repo, parse_repo, spellings
from kapacitor.contract.uploads import id_key
from kapacitor_server.access.memories import is_author
from kapacitor_server.arguments import Arguments, Name, Text, WholeNumber, at_most
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.identity import audit
from kapacitor_server.identity.groups import find_group, group_named
from kapacitor_server.identity.members import member_named
from kapacitor_server.identity.redaction_rules import tenant_rules
from kapacitor_server.identity.secrets import hashed
from kapacitor_server.memory import store
from kapacitor_server.memory.duplicates import near_duplicate
from kapacitor_server.memory.handoffs import note_for_sender
from kapacitor_server.memory.lookup import (
    changeable_memory,
    memories_with_ids,
    own_correction_of,
    own_import,
    readable_memory,
)
from kapacitor_server.memory.model import MemoryKind, StoredMemory
from kapacitor_server.memory.store import Audience, CitedTurn, NewMemory
from kapacitor_server.problems import Conflict, Invalid, NotFound
from kapacitor_server.sessions.lookup import own_session, readable_session
from kapacitor_server.sessions.model import Session
from kapacitor_server.sessions.repos import repo_key
from kapacitor_server.sessions.streams import live_streams
from kapacitor_server.text.clean import label, sanitise

MAX_CONTENT = 4000
"""Counted in code points, with a line break as one."""
_SIMILAR_NOTE = "A similar memory exists. If this replaces it, erase one and correct the other."
_LINKED_NOTE = (
    "Only its author changes a memory, so this is a private, linked one of your own. Change its audience to show them."
)
_RESTORED_NOTE = "An admin had archived it, so it is private now. Correct it before you share it again."


def _with_plain_line_breaks(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


Paragraphs = Annotated[Text, AfterValidator(_with_plain_line_breaks)]
Content = Annotated[Paragraphs, at_most(MAX_CONTENT)]
Lines = Annotated[
    Content, BeforeValidator(lambda value: "; ".join(map(str, value)) if isinstance(value, list) else value)
]
_AUDIENCE = Field("private", description='"private", "org" or "group:NAME".')
_REPO = Field("", description="Only where there is no current repo: owner/name.")
_TO = Field("", description="A teammate's username. Only they get it.")


class MemorizeArguments(Arguments):
    content: Content
    kind: MemoryKind = "fact"
    audience: Name = _AUDIENCE
    everywhere: bool = Field(False, description="A preference that holds in every repo.")
    repo: Name = _REPO
    session_id: Name = Field("", description="The source to cite. Default: this session.")
    event_index: WholeNumber | None = None


class ImportArguments(MemorizeArguments):
    source: Name = Field("", description="Names a section of a file. Sending it again updates its memory.")
    to: Name = _TO


class HandoffArguments(Arguments):
    done: Lines = ""
    risks: Lines = ""
    next_steps: Lines = ""
    to: Name = _TO
    audience: Name = _AUDIENCE
    repo: Name = _REPO


class CorrectArguments(Arguments):
    id: Name
    content: Content


class SaveArguments(Arguments):
    id: Name
    content: Paragraphs = ""
    """Only a changed text is held to the limit, because redaction may have made the stored one longer."""
    audience: Name = "private"
    shown_audience: Name = ""
    """What the form said when it was loaded."""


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


async def _clean_content(tx: Tx, content: str) -> str:
    redactor = (await tenant_rules(tx)).redactor()
    content = sanitise(redactor(content)).strip()
    if not content:
        raise Invalid("A memory cannot be empty. Write what to remember.", field="content")
    return content


def _repo_of(ctx: Context, named: str) -> str | None:
    """The proxy's repo wins, so that an agent cannot file a memory elsewhere."""
    here, repo = ctx.place.repo, parse_repo(named)
    if named and not repo:
        raise Invalid("repo must be owner/name. Leave it out for a personal memory.")
    if repo and here and not is_same_repo(repo.slug, here):
        raise Invalid(f"That repo is out of scope: a memory made here belongs to {here}. Leave repo out.")
    return here or label(repo.slug if repo else None, 300)


def _require_within_limit(content: str, what: str) -> None:
    if len(content) > MAX_CONTENT:
        raise Invalid(
            f"This {what} is {len(content):,} characters long, and the limit is {MAX_CONTENT:,}. Shorten it.",
            field="content",
        )


async def _audience(tx: Tx, wanted: str, memory: NewMemory | StoredMemory) -> Audience:
    if wanted == "private":
        return Audience("private")
    if not memory.repo and not memory.everywhere:
        raise Invalid(
            "Outside a repo a memory is personal, and cannot be shared. Make it in a checkout, or name its repo.",
            field="audience",
        )
    if wanted == "org":
        return Audience("org")
    try:
        if wanted.startswith("user:"):
            return await _one_teammate(tx, wanted.removeprefix("user:"), memory.kind)
        if wanted.startswith("group:"):
            return Audience("group", (await group_named(tx, wanted.removeprefix("group:"))).id)
    except NotFound as missing:
        raise NotFound(missing.message, field="audience") from None
    if group := await find_group(tx, wanted):
        return Audience("group", group.id)
    raise Invalid('audience must be "private", "org" or "group:NAME".', field="audience")


async def _one_teammate(tx: Tx, username: str, kind: MemoryKind) -> Audience:
    if kind != "handoff":
        raise Invalid("Only a handoff can go to one teammate. Make it a handoff, or choose a group.", field="audience")
    teammate = await member_named(tx, username)
    if teammate.id == tx.member_id:
        raise Invalid("That is your own username. For a handoff to yourself, name nobody.", field="audience")
    return Audience("group", recipient=teammate)


def _audience_asked_for(arguments: MemorizeArguments) -> str:
    if not isinstance(arguments, ImportArguments) or not arguments.to:
        return arguments.audience
    if arguments.audience != "private":
        raise Invalid("A handoff to a teammate is for them alone. Name a teammate or an audience, not both.")
    return f"user:{arguments.to}"


async def _citation(tx: Tx, ctx: Context, session_id: str = "", event: int | None = None) -> CitedTurn:
    """Cites the session that is named, or else the calling agent's."""
    session: Session | None
    owner_id = tx.member_id
    key = id_key(ctx.place.session_id or "") or None
    if session_id:
        session = await readable_session(tx, session_id)
        owner_id, key = session.owner_id, session.agent_key
    else:
        session = await own_session(tx, key) if key else None
    if event is not None:
        return CitedTurn(owner_id, key, event, cites_own_call=False)
    # The running turn is not uploaded yet, so it is cited by the index at which it will start.
    streams = await live_streams(tx, session) if session else []
    next_index = next((stream.event_count for stream in streams if not stream.agent_id), 0)
    return CitedTurn(owner_id, key, next_index, cites_own_call=True)


async def _new_memory(tx: Tx, ctx: Context, arguments: MemorizeArguments) -> NewMemory:
    content = await _clean_content(tx, arguments.content)
    repo = _repo_of(ctx, arguments.repo)
    if arguments.everywhere:
        if arguments.kind != "preference":
            raise Invalid("Only a preference can hold everywhere. Leave everywhere out, or make it a preference.")
        repo = None
    new = NewMemory(arguments.kind, content, repo, ctx.place.branch if repo else None, arguments.everywhere)
    if isinstance(arguments, ImportArguments) and arguments.source:
        return replace(new, source=_source_in(repo, arguments), source_hash=hashed(content))
    return new


def _source_in(repo: str | None, arguments: ImportArguments) -> bytes:
    return hashed(f"{repo_key(repo)} {arguments.everywhere} {arguments.source}")


async def _earlier_import(tx: Tx, repo: str | None, arguments: ImportArguments) -> StoredMemory | None:
    """It may be stored under another spelling of its repo."""
    for spelling in spellings(repo) if repo else [None]:
        if memory := await own_import(tx, _source_in(spelling, arguments)):
            return memory
    return None


async def memorize(ctx: Context, arguments: MemorizeArguments) -> Stored:
    async with ctx.write() as tx:
        new = await _new_memory(tx, ctx, arguments)
        if isinstance(arguments, ImportArguments) and new.source:
            await tx.lock(f"memory import {tx.member_id}")
            if imported_before := await _earlier_import(tx, new.repo, arguments):
                return await _reimport(tx, imported_before, new)
        audience = await _audience(tx, _audience_asked_for(arguments), new)
        citation = await _citation(tx, ctx, arguments.session_id, arguments.event_index)
        await store.fingerprint_some_older_memories(tx)
        # A handoff to a teammate is meant to replace a similar one.
        similar = None if audience.recipient else await near_duplicate(tx, new, ctx.place)
        public_id = await store.insert_memory(tx, new, audience, citation)
        if audience.audience != "private":
            shared_with = "user" if audience.recipient else audience.audience
            await audit.record(tx, ctx.caller, "memory.audience", public_id, shared_with)
        note = _SIMILAR_NOTE if similar else None
    if audience.recipient:
        note = await note_for_sender(ctx, audience.recipient, citation)
    return Stored(public_id, "stored", similar, note=note)


async def _reimport(tx: Tx, memory: StoredMemory, new: NewMemory) -> Stored:
    if memory.source_hash == new.source_hash:
        return Stored(memory.public_id, "unchanged")
    await store.supersede(tx, memory, new.content)
    await store.set_source_hash(tx, memory, new.source_hash)
    # The author shared the old text, and has not chosen to share the file's new one.
    await store.set_audience(tx, memory, Audience("private"))
    return Stored(memory.public_id, "updated")


async def hand_off(ctx: Context, arguments: HandoffArguments) -> Stored:
    parts = {"Done": arguments.done, "Risks": arguments.risks, "Next steps": arguments.next_steps}
    content = "\n".join(f"{name}: {text}" for name, text in parts.items() if text)
    if not content:
        raise Invalid("A handoff cannot be empty. Give done, risks or next_steps.")
    _require_within_limit(content, "handoff")
    fields = {"content": content, "kind": "handoff"} | arguments.model_dump(include={"to", "audience", "repo"})
    return await memorize(ctx, ImportArguments.parse(fields))


async def correct(ctx: Context, arguments: CorrectArguments) -> Stored:
    async with ctx.write() as tx:
        memory = await readable_memory(tx, arguments.id)
        content = await _clean_content(tx, arguments.content)
        citation = await _citation(tx, ctx) if ctx.place.session_id else None
        if not is_author(tx, memory):
            return await _link_correction(tx, memory, content, citation)
        await store.supersede(tx, await changeable_memory(tx, ctx.caller, arguments.id), content, citation)
    return Stored(memory.public_id, "corrected")


async def _link_correction(tx: Tx, theirs: StoredMemory, content: str, citation: CitedTurn | None) -> Stored:
    """New text is always private. It replaces the caller's private correction, and leaves a shared one as it is."""
    await tx.lock(f"memory corrections {tx.member_id}")
    earlier = await own_correction_of(tx, theirs)
    if earlier and earlier.audience == "private":
        await store.supersede(tx, earlier, content, citation)
        return Stored(earlier.public_id, "corrected", corrects=theirs.public_id)
    if earlier and earlier.content == content:
        return Stored(earlier.public_id, "unchanged", corrects=theirs.public_id)
    new = NewMemory(theirs.kind, content, theirs.repo, theirs.branch, theirs.everywhere, corrects_id=theirs.id)
    public_id = await store.insert_memory(tx, new, Audience("private"), citation or CitedTurn())
    note = _LINKED_NOTE
    if earlier:
        note += f" Your shared correction {earlier.public_id} is as it was. To change that one, correct it by its id."
    return Stored(public_id, "stored", corrects=theirs.public_id, note=note)


async def save(ctx: Context, arguments: SaveArguments) -> Stored:
    """Sets a text and its audience together, or neither. For a teammate's memory, they are the caller's correction."""
    async with ctx.write() as tx:
        memory = await readable_memory(tx, arguments.id)
        if is_author(tx, memory):
            memory = await changeable_memory(tx, ctx.caller, arguments.id)
            await _require_audience_as_shown(tx, memory, arguments.shown_audience)
            if content := await _changed_text(tx, memory, arguments.content):
                await store.supersede(tx, memory, content)
        else:
            content = await _changed_text(tx, memory, arguments.content)
            if not content:
                raise Invalid("This is still your teammate's text. Change it to say what is right.", field="content")
            correction = await _link_correction(tx, memory, content, citation=None)
            memory = await changeable_memory(tx, ctx.caller, correction.id)
        audience = await _audience(tx, arguments.audience, memory)
        if not audience.is_that_of(memory):
            await store.set_audience(tx, memory, audience)
            await audit.record(tx, ctx.caller, "memory.audience", memory.public_id, arguments.audience)
    return Stored(memory.public_id, "saved")


async def _require_audience_as_shown(tx: Tx, memory: StoredMemory, shown: str) -> None:
    """Otherwise a page that was left open would publish a memory that has been withdrawn since."""
    (current,) = await memories_with_ids(tx, [memory.id])
    if shown and shown != current.audience:
        raise Conflict(
            "Who sees this memory has changed since this page was loaded. Copy your text, and reload.", field="audience"
        )


async def _changed_text(tx: Tx, memory: StoredMemory, content: str) -> str | None:
    """Fit to store. None if it is what the memory says already."""
    if content == _with_plain_line_breaks(memory.content):
        return None
    _require_within_limit(content, "text")
    return await _clean_content(tx, content)


async def govern(ctx: Context, arguments: GovernArguments) -> Stored:
    if not arguments.audience and not arguments.action:
        raise Invalid("Give an audience, or an action: archive, restore or erase.")
    only_archives = arguments.action == "archive" and not arguments.audience
    async with ctx.write() as tx:
        memory = await changeable_memory(tx, ctx.caller, arguments.id, only_archives)
        if arguments.audience:
            await store.set_audience(tx, memory, await _audience(tx, arguments.audience, memory))
        if not is_author(tx, memory):
            await store.archive_as_admin(tx, memory)
        elif arguments.action == "erase":
            await store.delete_memory(tx, memory)
        elif arguments.action:
            await store.set_archived(tx, memory, arguments.action == "archive")
        action = f"memory.{arguments.action or 'audience'}"
        detail = arguments.audience if is_author(tx, memory) else "as an admin"
        await audit.record(tx, ctx.caller, action, memory.public_id, detail)
    outcome = f"{arguments.action}d" if arguments.action else "audience changed"
    is_private_again = outcome == "restored" and memory.archived_by_admin and memory.audience == "private"
    return Stored(
        memory.public_id, outcome, note=_RESTORED_NOTE if is_private_again and not arguments.audience else None
    )
