"""Turns a search's arguments into a plan, which says what to look for and where. Nothing changes it afterwards."""

from dataclasses import dataclass
from enum import Enum, auto

from kapacitor.contract.uploads import id_key
from kapacitor_server.context import Workplace
from kapacitor_server.db.pool import Tx
from kapacitor_server.search.arguments import SearchArguments, Speaker
from kapacitor_server.search.corpus import Corpus, read_corpus
from kapacitor_server.search.query import Query, parse_query
from kapacitor_server.search.texts import Tier
from kapacitor_server.sessions.filters import Narrowing, narrow
from kapacitor_server.sessions.lookup import own_session
from kapacitor_server.sessions.model import Session

CURRENT_SESSION = "current_session"
"""The name of the filter that leaves out the calling agent's own session."""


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


async def make_plan(
    tx: Tx, goal: Goal, arguments: SearchArguments, place: Workplace, only: Session | None = None
) -> Plan:
    narrowing = await narrow(tx, arguments, place)
    own_key = id_key(place.session_id or "")
    if only:
        narrowing = narrowing.to(narrowing.in_any_repo.with_ids([only.id]), "session", "this one")
    elif own_key and not arguments.include_current and await own_session(tx, own_key):
        narrowing = narrowing.to(narrowing.in_any_repo.without_own(own_key), CURRENT_SESSION, "left out")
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
    )
