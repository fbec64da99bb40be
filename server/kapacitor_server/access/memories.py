"""The one predicate that says who may read a memory, and the rule for changing one."""

from typing import Protocol

from kapacitor_server.access.sessions import MY_GROUPS
from kapacitor_server.db.pool import Tx
from kapacitor_server.problems import Forbidden, NotFound

MEMORY_VISIBLE = f"""(m.tenant_id = :tenant AND (
    m.author_id = :member
    OR (NOT m.archived AND m.audience = 'org')
    OR (NOT m.archived AND m.audience = 'group' AND m.group_id IN ({MY_GROUPS}))
))"""
"""True for the rows of `memories m` that the transaction's member may read."""


class Authored(Protocol):
    @property
    def author_id(self) -> int: ...


def no_such_memory() -> NotFound:
    """The same for a memory that is missing and one that the caller may not see."""
    return NotFound("No memory with that id is visible to you. Check the id.")


def is_author(tx: Tx, memory: Authored) -> bool:
    """Only the author changes a memory, or reads what it said before."""
    return memory.author_id == tx.member_id


def require_author(tx: Tx, memory: Authored) -> None:
    if not is_author(tx, memory):
        raise Forbidden("Only the memory's author can do this. You can add a correction of your own.")
