"""Turns a search's arguments into a plan, which says what to look for and where. Nothing changes it afterwards."""

from dataclasses import dataclass, field
from enum import Enum, auto

from kapacitor.contract.uploads import id_key
from kapacitor_server.context import Context, Workplace
from kapacitor_server.db.pool import Tx
from kapacitor_server.search.arguments import SearchAmong, SearchArguments
from kapacitor_server.search.budget import Budget
from kapacitor_server.search.corpus import Corpus, read_corpus
from kapacitor_server.search.query import Query, parse_query
from kapacitor_server.search.subagents import subagent_streams
from kapacitor_server.search.texts import Tier
from kapacitor_server.sessions.filters import Narrowing, narrow
from kapacitor_server.sessions.lookup import own_session, readable_session
from kapacitor_server.sessions.repos import ALL_REPOS
from kapacitor_server.sessions.speakers import Speaker

CURRENT_SESSION = "current_session"
"""The name of the filter that leaves out the calling agent's own session."""
_IS_THIS_ONE = "s.id = :only_id"
_IS_ONE_OF_THESE = "s.public_id = ANY(:public_ids)"


class Goal(Enum):
    SESSIONS = auto()
    """The best event of each session."""
    TURNS = auto()
    """The best events, however many share a session."""
    TIMELINE = auto()
    """Every event that holds all the words."""


@dataclass(frozen=True)
class Plan:
    goal: Goal
    query: Query
    narrowing: Narrowing
    corpus: Corpus
    tiers: tuple[Tier, ...]
    speaker: Speaker | None
    all_terms: bool
    exact: bool
    stream_ids: frozenset[int] | None = None
    """If given, only events of these streams can match, and no title or summary."""
    only_in: frozenset[int] | None = None
    """If given, only the sessions with these ids can match. Statistics still come from the whole corpus."""
    budget: Budget = field(default_factory=Budget)
    """Shared by every plan that is derived from this one, and used up as the search goes."""
    may_use_packed: bool = True


async def make_plan(tx: Tx, goal: Goal, arguments: SearchArguments, ctx: Context, budget: Budget) -> Plan:
    narrowing = await _narrow_sessions(tx, arguments, ctx.place)
    if isinstance(arguments, SearchAmong) and arguments.session_ids:
        these = narrowing.in_any_repo.where(_IS_ONE_OF_THESE, public_ids=arguments.session_ids)
        narrowing = narrowing.to(these, "sessions", "those given")
    stream_ids = None
    if arguments.subagent:
        session_by_stream = await subagent_streams(tx, narrowing.in_any_repo, arguments.subagent)
        stream_ids = frozenset(session_by_stream)
        narrowing = _to_subagents(narrowing, arguments.subagent, list(session_by_stream.values()))
    return Plan(
        goal=goal,
        query=parse_query(arguments.query, arguments.exclude),
        narrowing=narrowing,
        corpus=await read_corpus(tx, narrowing.in_repo, arguments.tiers),
        tiers=tuple(arguments.tiers),
        speaker=arguments.speaker,
        # Otherwise one common word would decide a timeline's dates.
        all_terms=arguments.all_terms or goal is Goal.TIMELINE,
        exact=arguments.exact,
        stream_ids=stream_ids,
        budget=budget,
        may_use_packed=ctx.services.settings.packed_index,
    )


async def _narrow_sessions(tx: Tx, arguments: SearchArguments, place: Workplace) -> Narrowing:
    if arguments.session_id:
        only = await readable_session(tx, arguments.session_id)
        narrowing = await narrow(tx, arguments.model_copy(update={"repo": ALL_REPOS}), place)
        return narrowing.to(narrowing.in_any_repo.where(_IS_THIS_ONE, only_id=only.id), "session", "this one")
    narrowing = await narrow(tx, arguments, place)
    own_key = id_key(place.session_id or "")
    if own_key and not arguments.include_current and await own_session(tx, own_key):
        return narrowing.to(narrowing.in_any_repo.without_own(own_key), CURRENT_SESSION, "left out")
    return narrowing


def _to_subagents(narrowing: Narrowing, name: str, session_ids: list[int]) -> Narrowing:
    narrowing = narrowing.to(narrowing.in_any_repo.with_ids(session_ids), "subagent", name)
    if session_ids:
        return narrowing
    return narrowing.noting("No subagent has that type, id or description. A session's transcript lists its subagents.")
