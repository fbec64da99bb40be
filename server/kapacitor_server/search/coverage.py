"""The account of a search that comes with its hits. A narrowing that is not named here did not happen."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from kapacitor.contract.advice import AS_ARGUMENTS, advice_on_current_session, advice_on_more, advice_on_rewording
from kapacitor_server.search.arguments import EXTRA_TIERS, MAX_OFFSET
from kapacitor_server.search.budget import Limit
from kapacitor_server.search.findings import MeaningFindings, WordFindings
from kapacitor_server.search.plan import CURRENT_SESSION, Goal, Plan
from kapacitor_server.search.query import Phrase


class Coverage(Struct, omit_defaults=True):
    repo: str
    sessions_searched: int
    not_searched: list[str]
    notes: list[str]
    mode: str
    embeddings_pending: int
    filters: dict[str, str] = {}
    corrected: dict[str, str] = {}
    suggestions: dict[str, str] = {}
    missing_terms: list[str] = []
    synonyms: dict[str, list[str]] = {}
    more_in: dict[str, int] = {}
    """For a thin result: how many sessions match in `other_repos`, `thinking` or `tool_output`."""
    weak: bool = False
    """Even the best hit is unlikely to be what was asked for."""
    reworded: list[str] = []
    """The other wordings that the server's model added."""
    cut_short: Limit | None = None
    """The limit at which the search stopped early. Its hits meet the query, but others may be missing."""
    estimated: bool = False
    """A timeline's months are estimates."""


class Outcome(Struct, frozen=True):
    """How a search ended, as far as its coverage tells."""

    words: WordFindings
    meaning: MeaningFindings = MeaningFindings()
    more_in: Mapping[str, int] = {}
    had_no_words: bool = False
    is_weak: bool = False
    matched_nothing: bool = False
    reworded: list[str] = []
    cut_at: int | None = None
    """The end of the page, if more results follow it."""
    is_estimated: bool = False

    @property
    def next_offset(self) -> int | None:
        return self.cut_at if self.cut_at is not None and self.cut_at <= MAX_OFFSET else None


def describe_search(plan: Plan, outcome: Outcome, *, with_advice: bool) -> Coverage:
    """Advice names the tools' arguments. The CLI and the dashboard leave it out, and give it as flags and links."""
    filters = _filters(plan)
    notes = list(_notes(plan, outcome))
    if with_advice:
        if outcome.is_weak:
            notes.append(f"The best hit is weak. {advice_on_rewording(AS_ARGUMENTS)}")
        notes += advice_on_more(outcome.more_in, outcome.next_offset, AS_ARGUMENTS)
        if CURRENT_SESSION in filters:
            filters[CURRENT_SESSION] = advice_on_current_session(AS_ARGUMENTS)
    if outcome.cut_at is not None and outcome.next_offset is None:
        notes.append(f"Results were cut at {outcome.cut_at}. Narrow the search to see others.")
    respellings = outcome.words.respellings
    return Coverage(
        repo=plan.narrowing.repo.name,
        sessions_searched=len(plan.corpus),
        not_searched=[name for name, tier in EXTRA_TIERS.items() if tier not in plan.tiers],
        notes=notes,
        mode=outcome.meaning.mode,
        embeddings_pending=outcome.meaning.pending_events,
        filters=filters,
        corrected={found.word: found.nearest for found in respellings if found.is_applied},
        suggestions={found.word: found.nearest for found in respellings if not found.is_applied},
        missing_terms=list(outcome.words.missing),
        synonyms=dict(outcome.words.synonyms),
        more_in=dict(outcome.more_in),
        weak=outcome.is_weak,
        reworded=outcome.reworded,
        cut_short=plan.budget.cut_short,
        estimated=outcome.is_estimated,
    )


def _filters(plan: Plan) -> dict[str, str]:
    excluded = [item.text if isinstance(item, Phrase) else item.word for item in plan.query.excluded]
    on_words = {
        "speaker": plan.speaker or "",
        "phrases": ", ".join(phrase.text for phrase in plan.query.phrases),
        "excluded": ", ".join(excluded),
        "all_terms": "on" if plan.all_terms else "",
        "exact": "on" if plan.exact else "",
    }
    return {**plan.narrowing.applied, **{name: value for name, value in on_words.items() if value}}


def _notes(plan: Plan, outcome: Outcome) -> Iterator[str]:
    if limit := plan.budget.cut_short:
        loss = "the dates and counts may be wrong" if plan.goal is Goal.TIMELINE else "matches may be missing"
        yield f"The search stopped at its {limit} limit, so {loss}. Use fewer or rarer words, or add a filter."
    yield from plan.narrowing.notes
    yield from plan.query.notes
    for respelling in outcome.words.respellings:
        if respelling.is_applied:
            yield f"Searched for “{respelling.nearest}” in place of “{respelling.word}”."
        else:
            yield f"For “{respelling.word}”, did you mean “{respelling.nearest}”?"
    if outcome.reworded:
        yield f"The server's model added these wordings: {'; '.join(outcome.reworded)}."
    if outcome.words.missing:
        yield f"Not in what was searched: {', '.join(outcome.words.missing)}."
    if outcome.meaning.why_unavailable:
        yield f"Only keywords were used. {outcome.meaning.why_unavailable}"
    if outcome.meaning.pending_events:
        yield f"{outcome.meaning.pending_events:,} events are not yet searchable by meaning."
    if outcome.meaning.ranked_alone:
        yield "Meaning covers summaries, prompts and replies, and not tool calls."
    if outcome.had_no_words:
        yield "The query has no word to look for. Add one."
    if outcome.is_estimated:
        exact_ends = "" if plan.budget.cut_short else " The first and the last are exact."
        yield f"The months are estimated from a sample.{exact_ends} Narrow the search for exact counts."
