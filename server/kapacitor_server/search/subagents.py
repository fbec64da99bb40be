"""Finds the streams of the subagents that a search names."""

from typing import LiteralString

from kapacitor.contract.uploads import id_key
from kapacitor_server.db.pool import Tx
from kapacitor_server.sessions.selection import Selection

_HAS_TYPE_OR_ID = "(lower(st.agent_type) = lower(:name) OR st.agent_key = :key)"
_IS_DESCRIBED_SO = "strpos(lower(st.description), lower(:name)) > 0"


def _subagent_streams_sql(selection: Selection, condition: LiteralString) -> LiteralString:
    return f"""
        SELECT st.id, st.session_id FROM streams st JOIN sessions s ON s.tenant_id = st.tenant_id AND s.id = st.session_id
        WHERE st.tenant_id = :tenant AND st.live AND st.agent_id <> '' AND {condition} AND {selection.sql}"""


async def subagent_streams(tx: Tx, selection: Selection, name: str) -> dict[int, int]:
    """Each stream's id, and its session's. The name is a type or an id, or failing that a part of a description."""
    rows = await tx.rows(
        _subagent_streams_sql(selection, _HAS_TYPE_OR_ID), **selection.values, name=name, key=id_key(name)
    )
    if not rows:
        rows = await tx.rows(_subagent_streams_sql(selection, _IS_DESCRIBED_SO), **selection.values, name=name)
    return {row["id"]: row["session_id"] for row in rows}
