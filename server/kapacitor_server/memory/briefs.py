"""What hooks put in an agent's context: a brief at the start, and memories that clearly match a prompt."""

from typing import NamedTuple

from msgspec import Struct

from kapacitor.contract.recall import RECALL_NOTICE
from kapacitor.contract.uploads import id_key
from kapacitor_server.arguments import Arguments, Text
from kapacitor_server.context import Context, Workplace
from kapacitor_server.db.pool import Tx
from kapacitor_server.memory.lookup import memories_with_ids
from kapacitor_server.memory.model import Memory, MemoryKind
from kapacitor_server.memory.recalling import RecallArguments, best_memories, memory_scope, ranked
from kapacitor_server.sessions.selection import Selection, latest_active
from kapacitor_server.text.clean import one_line


class _Part(NamedTuple):
    heading: str
    most_lines: int
    most_bytes: int
    line_chars: int = 300


# A brief's parts add up to 4,500 bytes, which is 1,500 tokens of dense text.
_BY_KIND: dict[MemoryKind, _Part] = {
    "handoff": _Part("Last handoff", 1, 1300, line_chars=1300),
    "decision": _Part("Key decisions", 6, 1100),
    "risk": _Part("Known risks", 4, 700),
    "preference": _Part("Preferences", 3, 450),
}
_RECENT_SESSIONS = _Part("Recent sessions in this repo", 5, 650)
_MATCHING = _Part("Memories that match", 3, 2000, line_chars=500)
_CLEAR_WORDS = 2
_CLEAR_OVERLAP = 0.5
_OPENING = f"{RECALL_NOTICE}\nEach line is what the person named recorded then. Check it against today's code."


class BriefArguments(Arguments):
    prompt: Text = ""


class Brief(Struct):
    text: str
    """Empty if there is nothing to say."""


async def brief(ctx: Context, arguments: BriefArguments) -> Brief:
    async with ctx.read() as tx:
        if arguments.prompt:
            parts = [await _matching_memories(tx, arguments.prompt, ctx.place)]
        else:
            parts = [await _newest_memories(tx, kind, ctx.place) for kind in _BY_KIND]
            parts.append(await _recent_sessions(tx, ctx.place))
    said = [part for part in parts if part]
    return Brief("\n\n".join([_OPENING, *said]) if said else "")


async def _matching_memories(tx: Tx, prompt: str, place: Workplace) -> str:
    """By words alone. Nobody asked for these, so a memory that is merely on a similar subject would only be noise."""
    found = await ranked(tx, RecallArguments.parse({"query": prompt[:2000]}), place)
    clear = [each.id for each in found if each.words_held >= _CLEAR_WORDS and each.overlap >= _CLEAR_OVERLAP]
    memories = await memories_with_ids(tx, clear[: _MATCHING.most_lines])
    return _written(_MATCHING, [_line(memory, _MATCHING.line_chars) for memory in memories])


async def _newest_memories(tx: Tx, kind: MemoryKind, place: Workplace) -> str:
    part = _BY_KIND[kind]
    memories = await best_memories(tx, RecallArguments.parse({"kind": kind}), place, part.most_lines)
    return _written(part, [_line(memory, part.line_chars) for memory in memories])


async def _recent_sessions(tx: Tx, place: Workplace) -> str:
    if not place.repo:
        return ""
    in_repo = memory_scope("", place).narrow(Selection())
    others = in_repo.with_events().without_own(id_key(place.session_id or ""))
    lines = [
        f"- {session.owner}, {session.ended_at:%Y-%m-%d} (session {session.public_id}): {session.title}"
        for session in await latest_active(tx, others, _RECENT_SESSIONS.most_lines)
    ]
    return _written(_RECENT_SESSIONS, lines)


def _line(memory: Memory, characters: int) -> str:
    facts = [memory.author, f"{memory.updated_at:%Y-%m-%d}"]
    if memory.kind == "handoff" and memory.branch:
        facts.append(f"on {memory.branch[:60]}")
    if memory.corrected_by:
        facts.append("since corrected by a teammate")
    return f"- {', '.join(facts)} (memory {memory.id}): {one_line(memory.content, characters)}"


def _written(part: _Part, lines: list[str]) -> str:
    """The heading and as many whole lines as fit. If not even one does, it is cut."""
    if not lines:
        return ""
    # No angle brackets: the text must not close the tag that an agent wraps it in.
    text = "\n".join([f"{part.heading}:", *lines]).replace("<", "‹").encode()
    if len(text) <= part.most_bytes:
        return text.decode()
    fitting = text[: part.most_bytes]
    has_a_whole_line = fitting.count(b"\n") > 1
    ellipsis = "…".encode()
    kept = fitting.rpartition(b"\n")[0] if has_a_whole_line else fitting[: -len(ellipsis)] + ellipsis
    return kept.decode(errors="ignore")
