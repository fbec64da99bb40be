"""Other wordings of a query, from the operator's model."""

import threading

from kapacitor_server.identity.redaction_rules import add_pattern
from kapacitor_server.language_model.consent import change_policy
from kapacitor_server.search.arguments import SearchArguments
from kapacitor_server.search.searches import search_sessions

QUERIES = {"queries": ["idempotency key", "mailer retry"]}


def test_a_query_is_redacted_and_its_rewordings_are_three_runs_of_plain_words(worker, model, team, ada):
    team.do(add_pattern, r"tkt-\d{6}")
    offered = [
        '"retry" -mailer',
        "Retry mailer",
        7,
        "!!",
        "bills {twice}",
        "send_mail() in a.py\0",
        "x " * 99,
        "fourth",
    ]
    model.answer = {"queries": offered}
    assert worker.reword(ada, "bills {twice}") == ["Retry mailer", "send_mail in a.py", "x x x x x x x x x x"]
    worker.reword(ada, "why did tkt-123456 fail")
    assert "why did" in model.prompts[1] and "tkt-" not in model.prompts[1]


def test_the_next_page_gets_the_same_rewordings_without_a_call(worker, model, ada, bob):
    model.answer = QUERIES
    first = worker.reword(ada, "bills twice")
    model.answer = {"queries": ["another"]}
    assert worker.reword(ada, "bills twice") == first == QUERIES["queries"]
    assert worker.reword(bob, "bills twice") == ["another"]


def test_no_query_is_sent_when_off_opted_out_or_over_the_cap(worker, model, team, ada, bob):
    model.answer = QUERIES
    team.do(change_policy, {"daily_rewordings": 2})
    bob.api("PUT", "/me/model", {"opted_out": True})
    assert worker.reword(bob, "one") == [] and worker.reword(ada, "one")
    team.do(change_policy, {"enabled": False})
    assert worker.reword(ada, "one") == []
    team.do(change_policy, {"enabled": True})
    assert worker.reword(ada, "two") and worker.reword(ada, "three") == []
    assert len(model.requests) == 2


def test_nonsense_gives_nothing_and_a_slow_model_is_left_alone_for_a_while(worker, model, ada):
    model.answer = "As a language model, I"
    assert worker.reword(ada, "one") == []
    never = threading.Event()
    model.answer = lambda request: str(never.wait(30))
    worker.settings.llm_rewording_timeout = 0.05
    assert worker.reword(ada, "two") == []
    never.set()
    model.answer, worker.settings.llm_rewording_timeout = QUERIES, 20
    assert worker.reword(ada, "three") == []
    worker.end_pauses()
    assert worker.reword(ada, "three") == QUERIES["queries"]


def test_only_a_weak_search_in_the_persons_own_words_is_reworded(worker, model, ada):
    session = ada.upload("Add an idempotency key", "The mailer no longer sends on a retry.")
    model.answer = QUERIES

    def search(query, **arguments):
        return worker.as_member(ada, search_sessions, SearchArguments(query=query, **arguments))

    assert search("idempotency key").hits and not search('"same letter twice"').hits
    assert not search("same letter twice", alternatives=["duplicate"]).hits and model.requests == []
    found = search("same letter twice")
    assert [hit.session_id for hit in found.hits] == [session] and found.coverage.reworded == QUERIES["queries"]
    model.answer = 500, b"down"
    found = search("the mailer posts identical letters on weekends")
    assert found.hits and found.coverage.weak and not found.coverage.reworded


def test_rewordings_that_do_not_agree_leave_the_first_hit_and_its_weakness(worker, model, ada):
    right = ada.upload("Customers were billed again", "Fixed.")
    for subject in ("docker build", "css framework", "login page"):
        ada.upload(f"Fix the {subject}", "Fixed.")
    model.answer = {"queries": ["docker build", "of the", "css framework", "login page"]}
    found = worker.as_member(ada, search_sessions, SearchArguments(query="people billed twice on Fridays", limit=2))
    assert found.hits[0].session_id == right and len(found.hits) == 2 and found.coverage.weak
    assert found.coverage.reworded == ["docker build", "css framework", "login page"]
