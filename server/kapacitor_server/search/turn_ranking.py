"""Ranks single events by every wording and by meaning."""

from collections.abc import Sequence
from itertools import chain, zip_longest

import numpy as np

from kapacitor_server.search import fusion
from kapacitor_server.search.bm25 import Floats
from kapacitor_server.search.corpus import Corpus
from kapacitor_server.search.keyword.engine import KeywordEngine
from kapacitor_server.search.matches import Location, Match, Ranked
from kapacitor_server.search.meaning.scoring import Pieces
from kapacitor_server.search.wordings import evidence_of

BLENDED = 32
"""So many of each ranking are blended. The rest follow in their own order, so that pages stay in step."""


async def rank_turns(corpus: Corpus, engines: Sequence[KeywordEngine], pieces: Pieces | None, wanted: int) -> Ranked:
    by_meaning = _close_turns(corpus, pieces) if pieces else []
    by_wording = [await engine.rank(max(wanted, BLENDED)) for engine in engines]
    if not engines:
        matches = by_meaning
    elif len(engines) == 1 and not pieces:
        matches = by_wording[0]
    else:
        pairs = zip(engines, by_wording, strict=True)
        sureness = max((ranking[0].score / engine.total_weight for engine, ranking in pairs if ranking), default=0)
        matches = blend_turns(by_wording, by_meaning, sureness, words_must_match=engines[0].needs_its_words)
    if not matches:
        return Ranked([])

    def score_of_best(ranking: Sequence[Match]) -> float:
        return next((match.score for match in ranking if match.location == matches[0].location), 0)

    session = corpus.position_of(matches[0].session_id)
    scores = map(score_of_best, by_wording)
    evidence = [evidence_of(engine, session, score) for engine, score in zip(engines, scores, strict=True)]
    return Ranked(matches, fusion.is_weak(evidence, score_of_best(by_meaning)))


def blend_turns(
    by_wording: Sequence[Sequence[Match]], by_meaning: Sequence[Match], sureness: float, *, words_must_match: bool
) -> list[Match]:
    rankings = by_wording if words_must_match else [*by_wording, by_meaning]
    candidates = {match.location: match for ranking in rankings for match in ranking[:BLENDED]}
    if not candidates:
        return []

    def scores_in(ranking: Sequence[Match], if_absent: float) -> Floats:
        scores = {match.location: match.score for match in ranking}
        return np.array([scores.get(location, if_absent) for location in candidates], float)

    by_keyword = fusion.of_all_wordings([scores_in(ranking[:BLENDED], 0) for ranking in by_wording])
    # Most events have no vector. They count as much as the least close one, so that they lose little by it.
    closeness = scores_in(by_meaning, by_meaning[:BLENDED][-1].score if by_meaning else 0)
    scores = fusion.blend(by_keyword, closeness, sureness=sureness, wordings=len(by_wording))
    unordered = list(candidates.values())
    blended: dict[Location, Match] = {
        unordered[position].location: unordered[position] for position in np.argsort(-scores, kind="stable")
    }
    for match in chain.from_iterable(zip_longest(*(ranking[BLENDED:] for ranking in by_wording))):
        if match:
            blended.setdefault(match.location, match)
    return list(blended.values())


def _close_turns(corpus: Corpus, pieces: Pieces) -> list[Match]:
    rows = np.flatnonzero(pieces.is_close).tolist()
    return [Match(int(corpus.ids[pieces.sessions[row]]), pieces.closeness[row], pieces.location(row)) for row in rows]
