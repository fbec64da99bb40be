"""The formulas of search by meaning and of the blend, on numbers small enough to check by hand."""

import numpy as np
from pytest import approx

from kapacitor_server.search import fusion
from kapacitor_server.search.matches import Location, Match
from kapacitor_server.search.meaning.pieces import PieceKind, Speech, spoken_pieces
from kapacitor_server.search.meaning.scoring import Pieces, pieces_to_show, session_closeness
from kapacitor_server.search.turn_ranking import BLENDED, blend_turns

TURN, REMARK, DIGEST, NOTE, TOPIC = PieceKind


def pieces(*rows):
    """Each row is a session's position, a kind and a closeness."""
    sessions, kinds, closeness = map(np.array, zip(*rows, strict=True))
    return Pieces(sessions, sessions + 100, np.arange(len(rows)), kinds, closeness)


def turn(event_index, score):
    return Match(1, score, Location(7, event_index))


def test_a_session_is_as_close_as_its_two_closest_pieces_and_its_note_or_digest():
    found = pieces((0, TURN, 0.6), (1, TOPIC, 0.58), (1, NOTE, 0.5), (3, TURN, 0.4), (0, DIGEST, 0.2), (1, DIGEST, 0.1))
    with_digest = 0.8 * (0.7 * 0.6 + 0.3 * 0.2) + 0.2 * 0.2
    with_note = 0.8 * (0.7 * 0.58 + 0.3 * 0.5) + 0.2 * 0.5
    assert session_closeness(found, 4) == approx([with_digest, with_note, np.nan, 0.4], nan_ok=True)


def test_a_close_session_is_shown_at_its_closest_turn_and_a_distant_one_not_at_all():
    found = pieces((0, DIGEST, 0.6), (1, NOTE, 0.5), (2, TURN, 0.35), (0, REMARK, 0.3), (0, TURN, 0.2))
    assert pieces_to_show(found) == {0: 3, 1: 1}
    assert pieces_to_show(pieces((0, TURN, 0.2))) == {}


def test_meaning_decides_among_level_matches_but_not_against_a_sure_one():
    closeness = np.array([0.2, 0.5, 0.1, 0.1, 0.1])
    level = fusion.blend(np.array([10, 8, 8, 8, 8.0]), closeness, sureness=0.3, wordings=1)
    assert level[:2] == approx([1 + 9 * 0.2, 0.8 + 9 * 0.5])
    sure = fusion.blend(np.array([10, 4, 4, 4, 4.0]), closeness, sureness=1, wordings=1)
    assert sure[:2] == approx([3 + 2.5 * 0.2, 1.2 + 2.5 * 0.5])


def test_a_session_without_vectors_keeps_the_place_that_its_words_earn():
    scores = fusion.blend(
        np.array([10, 9, 9, 9, 9.0]), np.array([np.nan, 0.5, 0.1, 0.1, 0.1]), sureness=0.3, wordings=1
    )
    assert scores.argmax() == 0


def test_alternatives_count_in_full_and_the_query_beside_them_in_part():
    assert fusion.of_all_wordings([np.array([5.0, 0])]) == approx([5, 0])
    assert fusion.of_all_wordings([np.array([5.0, 0]), np.array([0, 3.0]), np.array([1, 1.0])]) == approx([3, 4])


def test_meaning_breaks_a_near_tie_of_turns_and_adds_others_unless_words_are_required():
    by_keyword = [turn(1, 10.0), turn(2, 9.9), turn(3, 2.0)]
    by_meaning = [turn(2, 0.8), turn(4, 0.7), turn(1, 0.4)]

    def order(words_must_match):
        blended = blend_turns([by_keyword], by_meaning, 0.5, words_must_match=words_must_match)
        return [match.location.event_index for match in blended]

    assert order(False) == [2, 1, 4, 3]
    assert order(True) == [2, 1, 3]


def test_past_the_blended_turns_the_keyword_order_goes_on():
    by_keyword = [turn(number, 100 - number) for number in range(BLENDED + 3)]
    assert blend_turns([by_keyword], [], 1, words_must_match=False) == by_keyword


def test_a_turn_is_its_prompt_and_last_reply_without_code_and_a_long_remark_stands_alone():
    remark = "The lock is taken twice. " * 10
    speech = [
        Speech(0, "user", "Why does the **import** hang?"),
        Speech(1, "assistant", "Let me look."),
        Speech(4, "assistant", remark),
        Speech(9, "assistant", "## Fixed\n```go\nmu.Lock()\n```\n| a | b |\nIt is now taken once."),
        Speech(10, "user", "thanks"),
    ]
    assert spoken_pieces(speech, "", with_remarks=True) == [
        (4, "assistant", REMARK, remark.strip()),
        (9, "assistant", TURN, "Why does the import hang?\nFixed It is now taken once."),
    ]
    assert [piece.kind for piece in spoken_pieces(speech, "", with_remarks=False)] == [TURN]


def test_notes_count_most_where_no_transcript_matches_well():
    of_transcripts, of_notes = np.array([4.0, 3, 0]), np.array([0, 2.0, 2])
    assert fusion.with_notes(of_transcripts, of_notes, sureness=0.3) == approx([4, 3 + 1.5 * 2, 0])
    assert fusion.with_notes(of_transcripts, of_notes, sureness=1) == approx([4, 3 + 0.3 * 2, 0])
