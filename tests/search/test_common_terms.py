"""The shortcut for large searches, with its thresholds lowered to fit a test."""

from kapacitor_server.context import Context
from kapacitor_server.identity.grants import authenticate
from kapacitor_server.search.arguments import SearchArguments
from kapacitor_server.search.keyword import common_terms
from kapacitor_server.search.searches import search_sessions


def test_a_term_that_is_not_read_still_ranks_and_invisible_sessions_change_nothing(operator, ada, bob, monkeypatch):
    ctx = Context(operator.services, operator.call(authenticate, operator.services, ada.token))

    def search(query):
        return operator.call(search_sessions, ctx, SearchArguments.parse({"query": query, "limit": 50}))

    def places(answer):
        return [(hit.session_id, hit.hit_event_index) for hit in answer.hits]

    # Their lengths differ, and not in the order of upload, so only their scores can put them in the right order.
    lengths = (5, 0, 9, 2, 11, 7, 1, 4, 10, 3, 8, 6)
    everyday = {length: ada.upload("alpha beta gamma delta" + " filler" * 3 * length) for length in lengths}
    best = ada.upload("heron egret plover alpha beta")
    ada.upload("heron egret plover omega sigma")
    queries = ("heron egret plover alpha beta", '"plover alpha"', '"gamma delta"', "alpha beta gamma delta")
    expected = [search(query) for query in queries]
    shortest_first = [everyday[length] for length in sorted(lengths)]
    assert [hit.session_id for hit in expected[2].hits] == shortest_first
    monkeypatch.setattr(common_terms, "LARGE_SCOPE_WINDOWS", 1)
    answers = [search(query) for query in queries]
    for answer, exact in zip(answers, expected, strict=True):
        assert places(answer) == places(exact) != []
        assert [hit.snippet for hit in answer.hits] == [hit.snippet for hit in exact.hits]
        assert answer.coverage == exact.coverage
    assert len(answers[0].hits) == len(everyday) + 2
    for _ in range(10):
        bob.upload("heron egret")
    assert [search(query) for query in queries] == answers
    monkeypatch.setattr(common_terms, "_DEEPEST_PAGE", 2)
    first, _ = search(queries[0]).hits
    assert first.session_id == best and "**alpha**" in first.snippet


def test_a_phrase_is_found_in_a_passage_too_large_for_one_vector(team, ada):
    words = " ".join(f"w{number}x" for number in range(90_000))
    session = ada.upload(f"heron {words}", "egret heron")
    assert team.sql("SELECT max(part) FROM passages") != [(0,)] and ada.found('"egret heron"') == [session]
