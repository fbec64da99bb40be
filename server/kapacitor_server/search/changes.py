"""Tells which sessions have changed since an earlier snapshot, so that a cached value can be brought up to date.

Triggers log each change in the transaction that makes it. Those rows have no order, as transactions commit in any.
A chore therefore moves the rows that it can see into a numbered batch. Whatever a snapshot could not see is then in a
later batch than the snapshot's last, or in none yet. The answer is right however late the chore runs.
"""

from typing import NamedTuple
from uuid import UUID, uuid4

from kapacitor_server.db.pool import Tx

_KEPT_BATCHES = 2000
_TOO_MANY = 2000
"""With so many changed sessions, reading everything afresh costs little more."""

_LAST_BATCH = "SELECT number, token FROM change_batches WHERE tenant_id = :tenant ORDER BY number DESC LIMIT 1"
_UNBATCHED = f"SELECT session_id FROM session_changes WHERE tenant_id = :tenant LIMIT {_TOO_MANY}"
_SINCE = f"""
    SELECT last.number, last.token, ARRAY({_UNBATCHED}) AS unbatched,
           (SELECT token FROM change_batches WHERE tenant_id = :tenant AND number = :number) AS marked_token,
           ARRAY(SELECT DISTINCT unnest(session_ids) FROM change_batches WHERE tenant_id = :tenant AND number > :number
                 LIMIT {_TOO_MANY}) AS batched
    FROM ({_LAST_BATCH}) last"""
_CLEAR_LOG = "DELETE FROM session_changes WHERE tenant_id = :tenant"
_TAKE_LOG = f"{_CLEAR_LOG} RETURNING session_id"
_ADD_BATCH = """
    INSERT INTO change_batches (tenant_id, number, token, session_ids) VALUES (:tenant, :number, :token, :session_ids)"""
_DROP_OLD_BATCHES = (
    f"DELETE FROM change_batches WHERE tenant_id = :tenant AND number <= :number::bigint - {_KEPT_BATCHES}"
)
_NO_BATCH = 2**62


class Mark(NamedTuple):
    """What one snapshot saw of the changes."""

    number: int
    token: UUID
    unbatched: frozenset[int]


class Changes(NamedTuple):
    mark: Mark | None
    """Of this snapshot. With None, nothing that is read in it may be cached."""
    session_ids: list[int] | None
    """Those to read again, deleted ones included. None means all of them."""


async def changes_since(tx: Tx, earlier: Mark | None) -> Changes:
    """`tx` must be read-only, so that all its statements see one snapshot."""
    row = await tx.row(_SINCE, number=earlier.number if earlier else _NO_BATCH)
    if row is None or len(row["unbatched"]) >= _TOO_MANY:
        return Changes(None, None)
    mark = Mark(row["number"], row["token"], frozenset(row["unbatched"]))
    # Without the marked batch, the mark is too old, or of a later snapshot, or of a history that a failover has lost.
    if earlier is None or row["marked_token"] != earlier.token or len(row["batched"]) >= _TOO_MANY:
        return Changes(mark, None)
    # What was in no batch then is read again too: this snapshot may be the earlier one, and lack those changes.
    return Changes(mark, sorted({*earlier.unbatched, *mark.unbatched, *row["batched"]}))


async def batch_changes(tx: Tx) -> None:
    if not await tx.try_lock("change batches"):
        return
    last_number = await tx.value(_LAST_BATCH) or 0
    session_ids = set(await tx.column(_TAKE_LOG))
    if session_ids or not last_number:
        await tx.run(_ADD_BATCH, number=last_number + 1, token=uuid4(), session_ids=sorted(session_ids))
        await tx.run(_DROP_OLD_BATCHES, number=last_number + 1)


async def forget_changes(tx: Tx) -> None:
    """For a tenant that is being erased. A foreign key would make every upload lock the tenant's row."""
    await tx.run(_CLEAR_LOG)
