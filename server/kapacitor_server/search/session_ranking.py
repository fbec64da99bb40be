"""Ranks every searched session by all that is known of it, then finds the event to show for the best ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from kapacitor_server.search import fusion
from kapacitor_server.search.best import best_of
from kapacitor_server.search.bm25 import Floats
from kapacitor_server.search.corpus import Corpus, Sessions
from kapacitor_server.search.keyword.engine import KeywordEngine
from kapacitor_server.search.matches import Match, Ranked
from kapacitor_server.search.meaning.scoring import Pieces, pieces_to_show, session_closeness
from kapacitor_server.search.wordings import evidence_of

_BLOCK_SESSIONS = 12  # a default page needs one block
_FIRST_SORTED = 20 * _BLOCK_SESSIONS
MEASURED_BY_BLEND = 64


class ScoredWording:
    """One wording's score for every session. The best sessions were read, and the others' scores are estimates."""

    def __init__(self, engine: KeywordEngine, corpus: Corpus, best: Sequence[Match], notes: Floats) -> None:
        self.engine = engine
        self._corpus = corpus
        self.hits = self._by_position(best)
        self._of_transcripts = self._estimates()
        self.scores = fusion.with_notes(self._of_transcripts, notes, self.sureness.max())

    @property
    def sureness(self) -> Floats:
        return self._of_transcripts / self.engine.total_weight

    def evidence(self, session: int) -> fusion.Evidence:
        return evidence_of(self.engine, session, self._of_transcripts[session])

    async def read(self, sessions: Sessions) -> None:
        """Afterwards `hits` has each of these sessions that does match."""
        unread = [session for session in sessions.tolist() if self.scores[session] and session not in self.hits]
        if unread:
            self.hits |= self._by_position(await self.engine.best_in(np.array(unread)))

    def _estimates(self) -> Floats:
        """The rough scores, brought to the scale of those that were read."""
        if not self.hits:
            return np.zeros(len(self._corpus))
        rough = np.maximum(self.engine.rough_session_scores(), 0)
        read = list(self.hits)
        exact = np.array([hit.score for hit in self.hits.values()])
        scores: Floats = rough * exact.sum() / max(rough[read].sum(), 1e-9)
        scores[read] = exact
        return scores

    def _by_position(self, matches: Sequence[Match]) -> dict[int, Match]:
        return {self._corpus.position_of(match.session_id): match for match in matches}


class SessionRanking:
    def __init__(
        self, corpus: Corpus, wordings: Sequence[ScoredWording], pieces: Pieces | None, *, words_must_match: bool
    ) -> None:
        """With no wordings it ranks by meaning alone, and with no pieces by keyword alone."""
        self._corpus = corpus
        self._wordings = wordings
        self._words_must_match = words_must_match
        self._use(pieces)

    def _use(self, pieces: Pieces | None) -> None:
        self._pieces = pieces
        self._closeness = session_closeness(pieces, len(self._corpus)) if pieces else np.full(len(self._corpus), np.nan)
        self._close_pieces = pieces_to_show(pieces) if pieces and not self._words_must_match else {}

    async def rank(self, wanted: int) -> Ranked:
        """Every session has its score before any is read further, so its place does not depend on `wanted`."""
        await self._measure_contenders()
        matches: dict[int, Match] = {}
        for block in _blocks_best_first(self._scores()):
            for wording in self._wordings:
                await wording.read(np.array([each for each in block if not self._is_shown_by_meaning(each)], np.intp))
            matches |= {session: match for session in block.tolist() if (match := self._match_of(session))}
            if len(matches) >= wanted:
                break
        return Ranked(list(matches.values()), is_weak=bool(matches) and self._is_weak(next(iter(matches))))

    async def _measure_contenders(self) -> None:
        """In a large scope, a session may come first by the blend though its closeness is only an estimate so far."""
        pieces = self._pieces
        if not pieces or not pieces.unmeasured:
            return
        best = best_of(self._scores(), MEASURED_BY_BLEND)
        contenders = best[~np.isnan(pieces.unmeasured.estimates[best])]
        if len(contenders):
            more = await pieces.unmeasured.measure(contenders)
            self._use(replace(pieces.joined_with(more), unmeasured=pieces.unmeasured))

    def _scores(self) -> Floats:
        """By position in the corpus. NaN for a session that cannot match."""
        if self._wordings:
            by_keyword = fusion.of_all_wordings([wording.scores for wording in self._wordings])
            sureness = max(wording.sureness.max() for wording in self._wordings)
            scores = fusion.blend(by_keyword, self._closeness, sureness=sureness, wordings=len(self._wordings))
        else:
            by_keyword, scores = np.zeros(len(self._corpus)), self._closeness
        can_match = by_keyword > 0
        can_match[list(self._close_pieces)] = True
        return np.where(can_match, scores.round(6), np.nan)

    def _is_shown_by_meaning(self, session: int) -> bool:
        """Where a session holds only a stray word of the query, its closest turn tells more than that word."""
        return session in self._close_pieces and all(wording.evidence(session).is_little for wording in self._wordings)

    def _match_of(self, session: int) -> Match | None:
        by_keyword = [wording.hits[session] for wording in self._wordings if session in wording.hits]
        if by_keyword and not self._is_shown_by_meaning(session):
            return max(by_keyword, key=lambda match: match.score)
        if self._pieces and session in self._close_pieces:
            location = self._pieces.location(self._close_pieces[session])
            return Match(int(self._corpus.ids[session]), self._closeness[session], location)
        return None

    def _is_weak(self, session: int) -> bool:
        return fusion.is_weak([wording.evidence(session) for wording in self._wordings], self._closeness[session])


def _blocks_best_first(scores: Floats) -> Iterator[Sessions]:
    """Of equal sessions, the newest comes first. Few searches go far, so the rest are sorted only on demand."""
    done = 0
    for count in (_FIRST_SORTED, len(scores)):
        best_first = best_of(scores, count)
        for start in range(done, len(best_first), _BLOCK_SESSIONS):
            yield best_first[start : start + _BLOCK_SESSIONS]
        done = _FIRST_SORTED


async def rank_sessions(corpus: Corpus, engines: Sequence[KeywordEngine], pieces: Pieces | None, wanted: int) -> Ranked:
    if not len(corpus):
        return Ranked([])
    notes = [await engine.note_scores() for engine in engines]
    if len(engines) == 1 and not pieces and not notes[0].any():
        return await _by_transcripts_alone(corpus, engines[0], wanted)
    wordings = [
        ScoredWording(engine, corpus, await engine.rank(1), its_notes)
        for engine, its_notes in zip(engines, notes, strict=True)
    ]
    words_must_match = bool(engines) and engines[0].needs_its_words
    return await SessionRanking(corpus, wordings, pieces, words_must_match=words_must_match).rank(wanted)


async def _by_transcripts_alone(corpus: Corpus, engine: KeywordEngine, wanted: int) -> Ranked:
    """With nothing to blend, the engine's own order stands, which needs no estimates."""
    matches = await engine.rank(wanted)
    if not matches:
        return Ranked([])
    best = corpus.position_of(matches[0].session_id)
    return Ranked(matches, evidence_of(engine, best, matches[0].score).is_little)
