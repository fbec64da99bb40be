"""A set of the sessions that the caller may see, described in SQL."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import LiteralString

from kapacitor_server.access.sessions import VISIBLE
from kapacitor_server.db.pool import Tx
from kapacitor_server.sessions.model import SESSION_COLUMNS, WITH_OWNER, Session

_EVENTS_OF_TENANT = "SELECT coalesce(sum(event_count), 0) FROM sessions WHERE tenant_id = :tenant"
_HAS_EVENTS = "s.event_count > 0"
_IS_ORG_VISIBLE = "s.visibility = 'org' AND NOT s.hidden"
_HAS_ID = "s.id = ANY(:session_ids)"
_IS_ANOTHER = "NOT (s.owner_id = :member AND s.agent_key = :own_key)"


@dataclass(frozen=True)
class Selection:
    """It starts from the access predicate and can only be narrowed, so no query built on it can forget that."""

    conditions: tuple[LiteralString, ...] = ()
    given: Mapping[str, object] = field(default_factory=dict)
    own_key: str | None = None
    """The agent's id of one session of the caller's that is left out."""

    @property
    def sql(self) -> LiteralString:
        """A condition on `sessions s`. Pass `values` with it."""
        return " AND ".join([VISIBLE, *self.conditions, *([_IS_ANOTHER] if self.own_key else [])])

    @property
    def values(self) -> Mapping[str, object]:
        return {**self.given, "own_key": self.own_key} if self.own_key else self.given

    @property
    def is_of_logged_tables(self) -> bool:
        """Whether it reads only tables whose changes `search/changes.py` knows of, and the member's groups."""
        return not any("SELECT" in condition for condition in self.conditions)

    def where(self, condition: LiteralString, /, **values: object) -> "Selection":
        return replace(self, conditions=(*self.conditions, condition), given={**self.given, **values})

    def with_events(self) -> "Selection":
        return self.where(_HAS_EVENTS)

    def seen_by_everyone(self) -> "Selection":
        return self.where(_IS_ORG_VISIBLE)

    def with_ids(self, session_ids: list[int]) -> "Selection":
        return self.where(_HAS_ID, session_ids=session_ids)

    def without_own(self, agent_key: str) -> "Selection":
        return replace(self, own_key=agent_key)


def _latest_active_sql(selection: Selection) -> LiteralString:
    return f"""
        SELECT {SESSION_COLUMNS} FROM {WITH_OWNER} WHERE {selection.sql}
        ORDER BY s.ended_at DESC, s.id DESC LIMIT :limit OFFSET :offset"""


def _latest_started_sql(selection: Selection) -> LiteralString:
    return f"""
        SELECT {SESSION_COLUMNS} FROM {WITH_OWNER} WHERE {selection.sql}
        ORDER BY s.started_at DESC, s.id DESC LIMIT :limit OFFSET :offset"""


def _count_sql(selection: Selection) -> LiteralString:
    return f"SELECT count(*) FROM sessions s WHERE {selection.sql}"


async def latest_active(tx: Tx, selection: Selection, limit: int, offset: int = 0) -> list[Session]:
    return await tx.all(Session, _latest_active_sql(selection), **selection.values, limit=limit, offset=offset)


async def latest_started(tx: Tx, selection: Selection, limit: int, offset: int = 0) -> list[Session]:
    return await tx.all(Session, _latest_started_sql(selection), **selection.values, limit=limit, offset=offset)


async def count_sessions(tx: Tx, selection: Selection) -> int:
    return int(await tx.value(_count_sql(selection), **selection.values))


async def events_of_tenant(tx: Tx) -> int:
    """Whoever may see them, so this is for background work, and never for an answer."""
    return int(await tx.value(_EVENTS_OF_TENANT))
