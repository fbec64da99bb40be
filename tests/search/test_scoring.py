"""Each formula of the ranking, on numbers small enough to check by hand."""

import math

import numpy as np
from pytest import approx

from kapacitor_server.search import bm25
from kapacitor_server.search.keyword import scoring
from kapacitor_server.search.keyword.passages import SlotKind
from kapacitor_server.search.matches import Location, Match

USER, ASSISTANT, EMPTY = SlotKind.USER, SlotKind.ASSISTANT, SlotKind.EMPTY


def windows(*rows, dtype=float):
    """An array by window and slot, from the first few slots of each window."""
    return np.array([[*row, *[0] * (32 - len(row))] for row in rows], dtype)


def match(session_id, score, event_index=0, is_weak=False):
    return Match(session_id, score, Location(session_id, event_index), is_weak)


def test_a_rare_term_weighs_more():
    assert bm25.idf(100, np.array([1.0, 50.0])) == approx([math.log(1 + 99.5 / 1.5), math.log(2)])


def test_a_term_earns_half_its_weight_at_the_saturation_which_is_higher_in_a_long_text():
    saturations = bm25.saturation(np.array([50.0, 100.0, 150.0]))
    assert saturations == approx([0.75, 1.2, 1.65])
    counts = np.array([[0.75], [1.2], [0]])
    assert bm25.bm25(counts, saturations, weights=np.array([4.0])) == approx([2, 2, 0])


def test_a_synonym_counts_half_and_less_when_it_is_much_rarer_than_the_word():
    assert scoring.synonym_boost(synonym_windows=32, word_windows=16) == 0.5
    assert scoring.synonym_boost(synonym_windows=1, word_windows=16) == 0.25


def test_a_longer_window_scores_less_for_the_same_terms():
    scores = scoring.window_scores(np.array([3.2, 3.2]), lengths=np.array([100.0, 200.0]), average_length=100)
    assert scores == approx([3.2 / 1.6, 3.2 / 1.78])


def test_a_session_counts_windows_until_they_are_read_and_then_their_events():
    one_window_each = np.array([[1.0], [1.0]])
    sessions = scoring.SessionScores.of(one_window_each, lengths=np.array([10.0, 10.0]), boosts=np.ones(1))
    weight = math.log(1.2)
    assert sessions.of_all() == approx([weight * 1 / 2.2] * 2)
    three_events_in_the_second = np.array([[2.0]])
    assert sessions.refined(np.array([1]), three_events_in_the_second) == approx([weight * 3 / 4.2])
    assert sessions.of_all() == approx([weight * 1 / 2.2] * 2)


def test_masks_and_slots_convert_both_ways():
    masks = np.array([0b101, 1 << 31], np.uint32)
    by_slot = scoring.bits_by_slot(masks)
    assert [np.flatnonzero(row).tolist() for row in by_slot] == [[0, 2], [31]]
    assert scoring.masks_of(by_slot.astype(bool)).ravel().tolist() == masks.tolist()


def test_a_term_that_fills_its_windows_is_commoner_among_events():
    masks = np.array([[0b1, 0b1111]], np.uint32)  # both are in ten windows: one in 1 event of each, the other in 4
    weights = scoring.term_weights_among_events(masks, np.array([10.0, 10.0]), total_events=1000, boosts=np.ones(2))
    assert weights == approx(bm25.idf(1000, np.array([10.0, 40.0])))


def test_a_term_counts_less_in_a_long_event_and_half_in_tool_output():
    lengths = windows([10, 30, 20, 20], dtype=np.uint16)
    kinds = windows([USER, USER, USER, SlotKind.TOOL_RESULT], dtype=np.uint8)
    assert scoring.event_strengths(lengths, kinds)[0, :4] == approx([1 / 0.9, 1 / 1.1, 1, 0.5])


def test_a_term_helps_the_events_around_it_across_unsearched_ones_but_not_in_a_header():
    kinds = windows([USER, EMPTY, ASSISTANT, USER, ASSISTANT, USER], [SlotKind.TITLE, SlotKind.SUMMARY], dtype=np.uint8)
    in_the_first_slot = windows([1], [1], dtype=np.float32)[:, None]
    conversation, header = scoring.with_neighbours(in_the_first_slot, kinds, np.array([False, True]))[:, 0]
    assert conversation[[0, 2, 3, 4, 5]] == approx([1, 0.35, 0.15, 0.05, 0])
    assert header[:2] == approx([1, 0])


def test_two_words_of_the_query_together_earn_more_than_the_sum_of_each_alone():
    nearby = windows([1, 0, 1], [0, 1, 1], dtype=np.float32)[None]  # event 2 holds both terms
    scores = scoring.event_scores(nearby, np.array([4, 2], np.float32))[0] - scoring.LEAST_SCORE
    assert scores[:3] == approx([4 / 2, 2 / 2, 4 / 2 + 2 / 2 + 0.3 * 2 / 2])


def hit_with_header(header_kind, header_weight, event_weight=2):
    """One session with a header, and a window whose second event matches."""
    scored = scoring.ScoredWindows(
        windows=np.array([-7, 100]),
        sessions=np.array([0, 0]),
        session_scores=np.array([5.0, 5.0]),
        scores=windows([3], [0, event_weight / 2]),
        own_weights=windows([header_weight], [0, event_weight]),
        kinds=windows([header_kind], [USER, ASSISTANT], dtype=np.uint8),
    )
    return scoring.hit_of_each_session(scored)[0]


def test_the_hit_is_an_event_though_the_score_comes_from_the_best_place():
    assert hit_with_header(SlotKind.TITLE, header_weight=2) == (100, 1, approx(0.4 * 5 + 0.6 * 3))


def test_a_header_is_the_hit_if_a_given_title_holds_more_or_no_event_matches():
    assert hit_with_header(SlotKind.TITLE, header_weight=4).window == -7
    assert hit_with_header(SlotKind.DERIVED, header_weight=4).window == 100
    assert hit_with_header(SlotKind.DERIVED, header_weight=4, event_weight=0).window == -7
