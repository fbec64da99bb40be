"""The work budget, and what large searches do differently, with the thresholds lowered to fit a test."""

from datetime import UTC, datetime

import numpy as np
import pytest

from kapacitor_server.context import Context
from kapacitor_server.identity.grants import authenticate
from kapacitor_server.search import budget
from kapacitor_server.search.arguments import SearchArguments
from kapacitor_server.search.keyword import arrays, occurrences, requirements
from kapacitor_server.search.keyword.postings import Postings
from kapacitor_server.search.searches import TurnArguments, search_sessions, search_turns
from kapacitor_server.search.timeline import search_timeline
from tests.support.transcripts import claude_records


def asker(operator, person):
    ctx = Context(operator.services, operator.call(authenticate, operator.services, person.token))

    def ask(search, query, **arguments):
        kind = TurnArguments if search is search_turns else SearchArguments
        return operator.call(search, ctx, kind.parse({"query": query, **arguments}))

    return ask


def sessions_of(answer):
    hits = answer.hits if hasattr(answer, "hits") else filter(None, [answer.first, answer.last])
    return {hit.session_id for hit in hits}


@pytest.mark.parametrize("checked_ahead", [0, 256])
def test_a_search_that_is_cut_short_says_so_and_returns_nothing_unchecked(operator, ada, monkeypatch, checked_ahead):
    monkeypatch.setattr(requirements, "CHECKED_AHEAD", checked_ahead)
    ask = asker(operator, ada)
    holding = {ada.upload("heron", "a dead letter came")}
    # The index cannot tell this one from the first, as the two words also meet across its turns.
    lacking = {ada.upload("heron", "the letter is dead", "letter received", "good"), ada.upload("heron alone")}
    cases = [
        (search_sessions, 'heron -"dead letter"', {}, lacking),
        (search_sessions, "", {"exclude": ["dead letter"]}, lacking),
        (search_turns, 'heron -"dead letter"', {}, lacking),
        (search_sessions, '"heron" "dead letter"', {}, holding),
        (search_timeline, '"dead letter"', {}, holding),
    ]
    for search, query, arguments, right in cases:
        limits = set()
        for units in (1, 1000, 1500, 2500, 4000, 10**6):
            monkeypatch.setattr(budget, "WORK_UNITS", units)
            answer = ask(search, query, **arguments)
            limits.add(answer.coverage.cut_short)
            if answer.coverage.cut_short:
                assert sessions_of(answer) <= right and "stopped at its work limit" in answer.coverage.notes[0]
            else:
                assert sessions_of(answer) == right
        assert limits == {"work", None}


def test_a_cut_keeps_what_was_found_and_invisible_sessions_do_not_move_it(operator, ada, bob, monkeypatch):
    ask = asker(operator, ada)
    ada.upload(*["the heron waits"] * 300)
    monkeypatch.setattr(budget, "WORK_UNITS", 6000)
    answer = ask(search_turns, '"heron waits"', offset=40, limit=50)
    assert answer.coverage.cut_short == "work" and answer.hits
    bob.upload(*["the heron waits"] * 300)
    assert ask(search_turns, '"heron waits"', offset=40, limit=50) == answer

    monkeypatch.setattr(budget, "SECONDS", 0)
    assert ask(search_turns, "heron").coverage.cut_short == "time"


def test_a_large_timeline_has_exact_ends_and_estimated_months(operator, ada, monkeypatch):
    def upload(month, *turns):
        return ada.upload(records=claude_records(*turns, start=datetime(2026, month, 10, tzinfo=UTC)))

    for month in (3, 3, 5, 4, 5, 3):
        upload(month, *["heron"] * 64)
    # This one starts first and ends last, but matches only in between, and its times are out of order.
    dates = [datetime(2026, month, 1, tzinfo=UTC) for month in (1, 9, 4)]
    parts = [claude_records(text, start=date) for text, date in zip(["egret", "egret", "heron"], dates, strict=True)]
    ada.upload(records=[record for part in parts for record in part])
    last, first = upload(6, "heron", "egret"), upload(2, "egret", "heron")
    ask = asker(operator, ada)
    exact = ask(search_timeline, "heron")
    assert [(month.events, month.sessions) for month in exact.months] == [(1, 1), (192, 3), (65, 2), (128, 2), (1, 1)]
    assert (exact.first.session_id, exact.last.session_id, exact.coverage.estimated) == (first, last, False)

    monkeypatch.setattr(occurrences, "_BLOCK_WINDOWS", 4)
    monkeypatch.setattr(occurrences, "COUNTING_UNITS", 1)
    large = ask(search_timeline, "heron")
    assert (large.first, large.last) == (exact.first, exact.last)
    assert large.coverage.estimated and not large.coverage.cut_short and "estimated" in large.coverage.notes[-1]
    assert [month.month for month in large.months] == [month.month for month in exact.months]
    assert sum(month.events for month in large.months) == pytest.approx(387, rel=0.35)


def test_sorting_in_portions_gives_the_order_of_one_sort():
    scores = np.random.default_rng(1).integers(0, 500, 20_000).astype(float)
    blocks = list(arrays.blocks_best_first(np.arange(len(scores)), scores, 48))
    assert np.concatenate(blocks).tolist() == np.argsort(scores, kind="stable")[::-1].tolist()
    assert {len(block) for block in blocks[:-1]} == {48}


def test_a_union_sums_the_weights_of_the_terms_in_each_window():
    parts = [Postings(np.array(each), np.array(each) // 2, np.ones(len(each))) for each in ([1, 4], [], [2, 4, 7])]
    union, weights = arrays.weighed_union(parts, np.array([1.0, 5, 2]))
    assert (union.windows.tolist(), union.sessions.tolist()) == ([1, 2, 4, 7], [0, 1, 2, 3])
    assert weights.tolist() == [1, 2, 3, 2]
