"""The history that a fork copied is found once, whichever of its holders the query rules out."""

import itertools
import random

from kapacitor_server.search.forks import Fork, repeating_forks, repeating_in_families
from tests.support.transcripts import claude_records


def fork_of(person, parent, copied, *turns, **fields):
    records = [record | {"requestSessionId": parent} | fields for record in copied + claude_records(*turns)]
    return person.upload(records=records)


def test_a_fork_stands_in_for_a_relative_that_is_excluded(ada):
    shared = claude_records("why gannets?", "they dive")
    parent = ada.upload(records=shared + claude_records("and puffins?"))
    assert ada.found("gannets -puffins") == []
    first = fork_of(ada, parent, shared, "and terns?")
    second = fork_of(ada, parent, shared, "and skuas?")
    assert ada.found("gannets") == [parent]
    assert ada.found("gannets -puffins") == ada.found('gannets -"and puffins"') == [first]
    assert ada.found("gannets -puffins -terns") == [second]
    assert ada.found("gannets -dive") == []
    assert [hit["session_id"] for hit in ada.get("/sessions/turns", q="gannets -puffins")["hits"]] == [first]
    assert ada.get("/sessions/when", q="gannets -puffins")["first"]["session_id"] == first


def test_required_words_match_in_any_order_across_the_copy(ada):
    shared = claude_records("the red kite", "a grey heron")
    # The parent has the words of the fork's phrase, so only its text can rule it out.
    parent = ada.upload(records=shared + claude_records("owls barn"))
    fork = fork_of(ada, parent, shared, "barn owl", "a grey heron again")
    for first, second in itertools.permutations(["red kite", "barn owl"]):
        assert ada.found(f'"{first}" "{second}"') == [fork]
    for first, second in itertools.permutations(["red kite", "grey heron"]):
        assert set(ada.found(f'"{first}" "{second}"')) == {parent, fork}
    for words in ("kite owl", "owl kite"):
        assert ada.found(words, exact=True, all_terms=True) == [fork]


def test_a_fork_is_found_by_its_own_branch(ada):
    shared = claude_records("why gannets?", "they dive")
    parent = ada.upload(records=shared)
    fork = fork_of(ada, parent, shared, "go on", gitBranch="cormorant")
    assert ada.found("cormorant") == [fork]


def test_copies_are_traced_through_relatives_that_cannot_be_found():
    def skipped(forks, findable):
        return {session: fork.copied_events for session, fork in repeating_forks(forks, findable).items()}

    line = [Fork(2, 1, 20, copied_events=4), Fork(3, 2, 30, copied_events=9)]
    assert skipped(line, {1, 2, 3}) == {2: 4, 3: 9}
    assert skipped(line, {1, 3}) == {3: 4}
    assert skipped(line, {2, 3}) == {3: 9}
    assert skipped(line, {3}) == {}
    circle = [Fork(1, 3, 10, 4), Fork(2, 1, 20, 4), Fork(3, 2, 30, 4)]
    assert skipped(circle, {1, 2, 3}) == {2: 4, 3: 4}


def test_simple_families_take_a_quicker_way_to_the_same_answer():
    rng = random.Random(1)
    for _ in range(200):
        forks = [Fork(number, rng.randrange(20), number, rng.randint(1, 9)) for number in rng.sample(range(20), 6)]
        findable = set(rng.sample(range(20), 14))
        assert repeating_in_families(tuple(forks), frozenset(findable)) == repeating_forks(forks, findable)
