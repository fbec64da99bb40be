"""Every formula and weight of the keyword ranking. Pure: `tests/search/test_scoring.py` works through each one.

Arrays about events are laid out by window and slot, or by window, term and slot.

Measured, and no better: more weight for titles, summaries or the person's own words; less for tool calls;
a steeper idf; other values of `SESSION_SHARE`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.search.bm25 import Floats, bm25, idf, saturation
from kapacitor_server.search.keyword.passages import PASSAGE_EVENTS, SlotKind

SESSION_SHARE = 0.4
"""How much of a hit's score comes from its session as a whole. The rest comes from the event."""
SYNONYM_BOOST = 0.5
WINDOW_SATURATION = 0.6
WINDOW_LENGTH_SHARE = 0.3
EVENT_SATURATION = 1.0
EVENT_LENGTH_SHARE = 0.2
TOOL_RESULT_WEIGHT = 0.5
NEIGHBOUR_WEIGHTS = (1, 0.35, 0.15, 0.05)
"""What a term counts for an event when it is in that event, in the next one on either side, and so on."""
PAIR_WEIGHT = 0.3
"""A bonus for two terms that are neighbours in the query and close together in the session."""
LEAST_SCORE = 1e-3
"""Keeps an event above zero when it matches a phrase of stop words, which has no scored term."""
SPEECH_REACH = 32
"""How many events away from a matching tool call a prompt or reply may be, and still be shown in its place."""
SPEECH_SHARE = 1 / 3
"""How much of the weight of that call's terms the prompt or reply must hold. One common word is not enough."""

_TOLERANCE = 1e-3
_LAST_RESORT = 1e-9

Floats32 = NDArray[np.float32]


def synonym_boost(synonym_windows: float, word_windows: float) -> float:
    """A rare synonym has a high idf, so it is damped, or it would outweigh the common word that was asked for."""
    damping: float = min(1, (synonym_windows / max(word_windows, 1)) ** 0.25)
    return SYNONYM_BOOST * damping


def with_session(session_scores: Floats, own_scores: Floats) -> Floats:
    return SESSION_SHARE * session_scores + (1 - SESSION_SHARE) * own_scores


# Step 1: sessions and windows, from postings alone


@dataclass(frozen=True)
class SessionScores:
    """BM25 with a session as the text. A term's count is the number of windows that hold it."""

    counts: Floats
    """By session and term."""
    saturations: Floats
    weights: Floats

    @classmethod
    def of(cls, counts: Floats, lengths: Floats, boosts: Floats) -> "SessionScores":
        sessions_holding = np.count_nonzero(counts, axis=0).astype(float)
        return cls(counts, saturation(lengths), idf(len(counts), sessions_holding) * boosts)

    def of_all(self) -> Floats:
        return bm25(self.counts, self.saturations, self.weights)

    def refined(self, sessions: NDArray[np.intp], corrections: Floats) -> Floats:
        """By window, its session's score, once the windows that were read count their events instead of 1.

        `sessions` is by window, and `corrections` by window and term.
        """
        distinct, row_of_window = np.unique(sessions, return_inverse=True)
        counts = self.counts[distinct]
        np.add.at(counts, row_of_window, corrections)
        return bm25(counts, self.saturations[distinct], self.weights)[row_of_window]


def window_scores(held_weights: Floats, lengths: Floats, average_length: float) -> Floats:
    """The summed weight of the terms that each window holds, less for a longer window."""
    length_factor = 1 - WINDOW_LENGTH_SHARE + WINDOW_LENGTH_SHARE * lengths / average_length
    return held_weights / (1 + WINDOW_SATURATION * length_factor)


# Step 2: single events, from the positions in the best windows


def bits_by_slot(masks: NDArray[np.uint32]) -> NDArray[np.uint8]:
    """Adds an axis of 32 slots, with 1 where the mask has that slot's bit."""
    as_bytes = masks[..., None].view(np.uint8)
    return np.unpackbits(as_bytes, axis=-1, bitorder="little")


def masks_of(by_slot: NDArray[np.bool_]) -> NDArray[np.uint32]:
    """The reverse: one mask for each window, as a column."""
    return np.packbits(by_slot, axis=1, bitorder="little").view("<u4")


def term_weights_among_events(
    masks: NDArray[np.uint32], windows_holding: Floats, total_events: float, boosts: Floats
) -> Floats32:
    """Each term's idf among events. The index counts windows, so the windows that were read give the ratio."""
    events_with_term = np.bitwise_count(masks).sum(axis=0, dtype=float)
    windows_with_term = np.maximum(np.count_nonzero(masks, axis=0), 1)
    events_per_window = np.maximum(events_with_term / windows_with_term, 1)
    return (idf(total_events, windows_holding * events_per_window) * boosts).astype(np.float32)


def event_strengths(lengths: NDArray[np.uint16], kinds: NDArray[np.uint8]) -> Floats32:
    """What a term counts for in each event: 1 at the average length, less in a long event or in tool output."""
    filled_slots = max(int(np.count_nonzero(lengths)), 1)
    average_length = max(float(lengths.sum()) / filled_slots, 1)
    length_factor = 1 - EVENT_LENGTH_SHARE + EVENT_LENGTH_SHARE * lengths / average_length
    kind_weights = np.where(kinds == SlotKind.TOOL_RESULT, TOOL_RESULT_WEIGHT, 1)
    strengths: Floats32 = (kind_weights / length_factor).astype(np.float32)
    return strengths


def with_neighbours(presence: Floats32, kinds: NDArray[np.uint8], is_header: NDArray[np.bool_]) -> Floats32:
    """Lets each event profit from the terms around it, as an answer does from its question."""
    # An event of a tier that is not searched leaves an empty slot, which does not come between two neighbours.
    place_in_line = np.cumsum(kinds != SlotKind.EMPTY, axis=1, dtype=np.int8)
    distances = np.abs(place_in_line[:, :, None] - place_in_line[:, None, :])
    weight_by_distance = np.zeros(PASSAGE_EVENTS + 1, np.float32)
    weight_by_distance[: len(NEIGHBOUR_WEIGHTS)] = NEIGHBOUR_WEIGHTS
    nearby: Floats32 = presence @ weight_by_distance.take(distances)
    nearby[is_header] = presence[is_header]  # a title, a summary and a plan are not a conversation
    return nearby


def event_scores(nearby: Floats32, weights: Floats32) -> Floats:
    """Each term earns a share of its weight, which grows with its presence but never reaches all of it."""
    earned = nearby / (nearby + EVENT_SATURATION)
    single_terms = weights @ earned
    pair_weights = np.minimum(weights[1:], weights[:-1])
    pairs_earned = np.minimum(earned[:, 1:], earned[:, :-1])
    pairs = pair_weights @ pairs_earned
    scores: Floats = (single_terms + PAIR_WEIGHT * pairs).astype(float) + LEAST_SCORE
    return scores


# Step 3: the one hit of each session


class ScoredWindows(NamedTuple):
    """Some windows, with a score for each of their events. An event that cannot be a hit has zeros."""

    windows: NDArray[np.int64]
    sessions: NDArray[np.intp]
    session_scores: Floats
    """By window."""
    scores: Floats
    own_weights: Floats
    """The summed weight of the terms that the event itself holds, without its neighbours'."""
    kinds: NDArray[np.uint8]


class SessionHit(NamedTuple):
    window: int
    slot: int
    score: float


def hit_of_each_session(scored: ScoredWindows) -> dict[int, SessionHit]:
    """The hit is the best event, which can be opened, unless a given title or written summary holds more of the query."""
    is_header = scored.windows < 0
    best_in_window = scored.scores.max(axis=1)
    best_in_session = _max_by_session(best_in_window, scored.sessions)
    totals = with_session(scored.session_scores, best_in_session)

    most_in_an_event = _max_by_session(scored.own_weights.max(axis=1) * ~is_header, scored.sessions)
    is_given_text = (scored.kinds == SlotKind.TITLE) | (scored.kinds == SlotKind.SUMMARY)
    in_given_texts = scored.own_weights * is_given_text
    header_wins = in_given_texts.max(axis=1) > most_in_an_event + _TOLERANCE

    preference = np.where(is_header, best_in_window * _LAST_RESORT, best_in_window)
    preference[header_wins] = np.inf
    slots = np.where(header_wins, in_given_texts.argmax(axis=1), scored.scores.argmax(axis=1))

    # Worst first, so that each session's best window is written last. Of equal windows the earliest wins.
    rows = np.lexsort((-scored.windows, preference))
    rows = rows[preference[rows] > 0]
    hits = map(SessionHit, scored.windows[rows].tolist(), slots[rows].tolist(), totals[rows].tolist())
    return dict(zip(scored.sessions[rows].tolist(), hits, strict=True))


def _max_by_session(by_window: Floats, sessions: NDArray[np.intp]) -> Floats:
    """For each window, the largest value among the windows of its session."""
    largest = np.zeros(sessions.max() + 1)
    np.maximum.at(largest, sessions, by_window)
    return largest[sessions]


# Step 4: a better event to show, which changes no score


class UnspokenHit(NamedTuple):
    """A hit at an event that is neither a prompt nor a reply."""

    hit: SessionHit
    own_weight: float


def is_speech(kinds: NDArray[np.uint8]) -> NDArray[np.bool_]:
    spoken: NDArray[np.bool_] = (kinds == SlotKind.USER) | (kinds == SlotKind.ASSISTANT)
    return spoken


def unspoken_hits(hits: dict[int, SessionHit], scored: ScoredWindows) -> dict[int, UnspokenHit]:
    row_of_window = {window: row for row, window in enumerate(scored.windows.tolist())}
    spoken = is_speech(scored.kinds)
    unspoken = {}
    for session, hit in hits.items():
        cell = row_of_window[hit.window], hit.slot
        if hit.window >= 0 and not spoken[cell]:
            unspoken[session] = UnspokenHit(hit, float(scored.own_weights[cell]))
    return unspoken


def hits_in_derived_text(hits: dict[int, SessionHit], scored: ScoredWindows) -> dict[int, SessionHit]:
    kinds_by_window = dict(zip(scored.windows.tolist(), scored.kinds, strict=True))
    return {session: hit for session, hit in hits.items() if kinds_by_window[hit.window][hit.slot] == SlotKind.DERIVED}


def speech_near(unspoken: UnspokenHit, speech: ScoredWindows) -> SessionHit:
    """The speech near the hit that holds most of the query, or else the hit itself. Either has the hit's score."""
    hit = unspoken.hit
    # A stream's windows have consecutive numbers, and other streams' are far away.
    windows_away = speech.windows[:, None] - hit.window
    events_away = windows_away * PASSAGE_EVENTS + np.arange(PASSAGE_EVENTS) - hit.slot
    is_near = np.abs(events_away) <= SPEECH_REACH
    holds_enough = speech.own_weights >= SPEECH_SHARE * unspoken.own_weight
    merit = (speech.own_weights + _TOLERANCE * speech.scores) * (is_near & holds_enough)
    if not merit.any():
        return hit
    row, slot = divmod(int(merit.argmax()), PASSAGE_EVENTS)
    return SessionHit(int(speech.windows[row]), slot, hit.score)
