"""Turns numbered lines into uploads of our own protocol, which counts and hashes the lines that are not blank."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from msgspec import Struct

from kapacitor.contract.uploads import EMPTY_PREFIX, HASH_BYTES, id_key, tidy_line
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.ingest.batches import UploadHeader, line_hashes
from kapacitor_server.ingest.uploads import Receipt, store_locked
from kapacitor_server.sessions.model import Session

NumberedLines = dict[int, str]
"""In the order of their numbers."""
Gap = list[int]
"""The first and last of a run of numbers that have no line."""


class Position(Struct, frozen=True):
    last_number: int
    lines: int
    prefix_hash: bytes


START = Position(-1, 0, EMPTY_PREFIX)


class Step(Struct, frozen=True):
    """Lines that lead from one position in a file to another."""

    start: Position
    end: Position
    lines: list[bytes]
    hashes: bytes


def gaps_in(numbers: Iterable[int], after: int) -> list[Gap]:
    return [[earlier + 1, later - 1] for earlier, later in pairwise([after, *numbers]) if later - earlier > 1]


async def step_from(start: Position, batch: NumberedLines) -> Step:
    tidied = (tidy_line(line.encode(errors="replace")) for line in batch.values())
    lines = [line for line in tidied if line]
    hashes = await asyncio.to_thread(line_hashes, start.prefix_hash, lines)
    end = Position(max(batch), start.lines + len(lines), hashes[-HASH_BYTES:] or start.prefix_hash)
    return Step(start, end, lines, hashes)


@dataclass(frozen=True)
class NumberedFile:
    """A session's own file or a subagent's, in a transaction that holds the session's lock."""

    ctx: Context
    tx: Tx
    session_id: str
    session: Session
    agent_id: str

    @property
    def key(self) -> str:
        return id_key(self.agent_id)

    def header(self, start: Position, replaces: int | None = None, final: bool = True) -> UploadHeader:
        return UploadHeader.parse(
            {
                "provider": self.session.provider,
                "agent_id": self.agent_id,
                "offset": start.lines,
                "prefix_hash": start.prefix_hash.hex(),
                "replaces": replaces,
                "final": final,
            }
        )

    async def store(self, step: Step, replaces: int | None = None, final: bool = True) -> Receipt:
        header = self.header(step.start, replaces, final)
        return await store_locked(self.ctx, self.tx, self.session_id, header, step.lines, step.hashes)
