"""Notes that the operator's model writes in the background."""

import threading
import uuid

import pytest

from kapacitor_server.identity.redaction_rules import add_pattern
from kapacitor_server.language_model.consent import change_policy
from kapacitor_server.language_model.usage import get_usage
from kapacitor_server.operations.departures import remove_member
from kapacitor_server.operations.redacting import redact_sessions, todays_redactor
from tests.support.servers import free_port
from tests.support.transcripts import Tool, as_lines, claude_records

TURNS = ("Invoices are mailed twice", "The mailer retried after a timeout, so I added an idempotency key.")
NOTES = {
    "title": "Stop duplicate invoices",
    "summary": "The mailer retried invoices after a timeout. A walrus key now prevents that.",
    "topics": ["Customers got the same bill twice"],
}


def exported(person, session_id):
    return next(each for each in person.get("/export/sessions") if each["session_id"] == session_id)


def has_notes(person, session_id):
    return "walrus" in exported(person, session_id)["summary_text"]


def redact_stored(team, pattern):
    async def redact(ctx):
        await add_pattern(ctx, pattern)
        return [each async for each in redact_sessions(ctx, await todays_redactor(ctx), dry_run=False)]

    return team.do(redact)


class Growing:
    """A session that is uploaded a turn at a time."""

    def __init__(self, person):
        self.person, self.id, self.lines = person, str(uuid.uuid4()), []
        self.add(*TURNS)

    def add(self, *turns):
        lines = as_lines(claude_records(*turns))
        assert self.person.send_lines(self.id, lines, after=self.lines).is_success
        self.lines += lines


def test_notes_are_written_from_prompts_and_final_replies_and_have_the_sessions_visibility(worker, model, ada, bob):
    records = claude_records(TURNS[0], "Let me look.", Tool("Bash", {"command": "cat mailer.py"}, "tool output"))
    session = ada.upload(records=records + claude_records(*TURNS)[1:])
    model.answer = NOTES
    worker.write_all()

    (request,) = model.requests
    assert (request["path"], request["model"]) == ("/v1/chat/completions", "tiny")
    assert request["authorization"] == "Bearer key-of-the-operator"
    assert f"Person: {TURNS[0]}\n\nAgent: {TURNS[1]}\n</session>" in model.prompts[0]
    stored = exported(ada, session)
    assert [stored["title"], stored["summary_text"], stored["topics"]] == list(NOTES.values())
    assert ada.found("walrus") == [session] and bob.found("walrus") == []
    ada.api("PUT", f"/sessions/{session}/visibility", {"visibility": "org"})
    assert bob.found("walrus") == [session]
    ada.api("DELETE", f"/sessions/{session}")
    assert "walrus" not in worker.team.everything_stored()


def test_only_quiet_sessions_of_consenting_members_are_sent(worker, model, team, ada, bob):
    cyd = team.member("cyd")
    adas, hidden, bobs = ada.upload(*TURNS), ada.upload("Hidden", "Yes"), bob.upload(*TURNS)
    cyd.upload(*TURNS)
    team.do(remove_member, "cyd")
    ada.api("PUT", f"/sessions/{hidden}/hidden", {"hidden": True})
    assert bob.api("PUT", "/me/model", {"opted_out": True})["opted_out"]
    model.answer = NOTES

    worker.settings.llm_quiet_seconds = 900
    worker.write_all()
    team.sql("UPDATE sessions SET uploaded_at = now() - interval '16 minutes'")
    team.do(change_policy, {"enabled": False})
    worker.write_all()
    assert model.requests == []

    team.do(change_policy, {"enabled": True})
    worker.write_all()
    assert len(model.requests) == 1 and has_notes(ada, adas)
    bob.api("PUT", "/me/model", {"opted_out": False})
    worker.write_all()
    assert len(model.requests) == 2 and has_notes(bob, bobs)


def test_notes_follow_a_growing_session_but_never_replace_what_the_owner_wrote(worker, model, ada):
    session = Growing(ada)
    model.answer = NOTES
    worker.write_all()
    session.add("And receipts?", "Receipts use the same key now.")
    model.answer = NOTES | {"title": "Invoices and receipts"}
    worker.write_all()
    assert exported(ada, session.id)["title"] == "Invoices and receipts"

    ada.api("PUT", f"/sessions/{session.id}/summary", {"title": "My title", "summary_text": ""})
    for topic in ("Refunds", "Reminders"):
        session.add(f"{topic}?", "Done.")
        model.answer = NOTES | {"topics": [topic]}
        worker.write_all()
        stored = exported(ada, session.id)
        assert (stored["title"], stored["topics"]) == ("My title", [topic])

    ada.api("PUT", f"/sessions/{session.id}/summary", {"summary_text": "My summary"})
    session.add("Anything else?", "No.")
    worker.write_all()
    assert len(model.requests) == 4 and exported(ada, session.id)["summary_text"] == "My summary"


def test_a_title_given_in_the_agent_or_by_renaming_stays(worker, model, ada):
    named, renamed = ada.upload(*TURNS, title="Named in the agent"), ada.upload(*TURNS)
    ada.api("PUT", f"/sessions/{renamed}/title", {"title": "Renamed"})
    model.answer = NOTES
    worker.write_all()
    assert has_notes(ada, named) and has_notes(ada, renamed)
    assert [exported(ada, each)["title"] for each in (named, renamed)] == ["Named in the agent", "Renamed"]


def test_the_plan_is_sent_and_a_fork_is_described_by_what_it_added(worker, model, ada):
    records = claude_records("Implement the following plan:\n\nDeduplicate the mailer", TURNS[1])
    ada.upload(records=records)
    model.answer = NOTES
    worker.write_all()
    ada.upload(records=records + claude_records("Does the mailer send receipts twice?", "Not any more."))
    worker.write_all()
    parents, forks = model.prompts
    assert "Plan: Deduplicate the mailer" in parents and "receipts" in forks and "idempotency" not in forks


def test_secrets_are_redacted_both_ways_and_redacted_notes_are_still_the_servers_own(worker, model, team, ada):
    session = Growing(ada)
    session.add("Use tkt-123456", "Done.")
    team.do(add_pattern, r"tkt-\d{6}")
    leaky = {"title": "tkt-222222 \ud800", "summary": NOTES["summary"] + " tkt-333333\0", "topics": ["See tkt-444444"]}
    model.answer = leaky
    worker.write_all()
    assert "tkt-" not in model.prompts[0] and "tkt-" not in str(exported(ada, session.id))
    assert redact_stored(team, "walrus") == [session.id]
    assert team.sql("SELECT 1 FROM model_notes WHERE summary LIKE '%walrus%'") == []
    session.add("More", "Done.")
    worker.write_all()
    assert len(model.requests) == 2


@pytest.mark.parametrize("change", ["deleted", "rewritten", "redacted", "opted out", "turned off", "summarised"])
def test_an_answer_is_dropped_if_something_changed_during_the_call(worker, model, team, ada, change):
    session = ada.upload(*TURNS)
    changes = {
        "deleted": lambda: ada.api("DELETE", f"/sessions/{session}"),
        "rewritten": lambda: ada.upload("Something else", "Yes", session_id=session, replaces=1),
        "redacted": lambda: redact_stored(team, "idempotency"),
        "opted out": lambda: ada.api("PUT", "/me/model", {"opted_out": True}),
        "turned off": lambda: team.do(change_policy, {"enabled": False}),
        "summarised": lambda: ada.api("PUT", f"/sessions/{session}/summary", {"summary_text": "Mine"}),
    }

    def answer(request):
        changes[change]()
        return NOTES

    model.answer = answer
    assert worker.write_next() and "walrus" not in team.everything_stored()
    model.answer = NOTES
    worker.write_all()
    assert len(model.requests) == (2 if change in ("rewritten", "redacted") else 1)


def test_a_call_holds_no_connection_and_a_second_worker_starts_no_other(worker, model, ada):
    sessions = [ada.upload(*TURNS) for _ in range(2)]
    pool = worker.ctx.services.db._pool
    seen = []

    def answer(request):
        seen.append((pool.get_size() - pool.get_idle_size(), worker.write_next()))
        return NOTES

    model.answer = answer
    worker.write_all()
    assert seen == [(0, False)] * 2 and all(has_notes(ada, each) for each in sessions)


def test_a_failing_model_changes_nothing_and_is_asked_again_later(worker, model, team, ada):
    session = ada.upload(*TURNS)
    before = exported(ada, session)
    never = threading.Event()
    failures = [
        ("status 500", {}, (500, b"overloaded")),
        ("status 307", {}, (307, b"")),
        ("over 256 KB", {}, "invoice " * 100_000),
        ("not a chat completion", {}, (200, b"<html>\xff")),
        ("not a chat completion", {}, (200, b'{"choices": []}')),
        ("not a title and a summary", {}, "I cannot help with that."),
        ("not a title and a summary", {}, {"title": ["x"], "summary": 7}),
        ("not about the session", {}, NOTES | {"summary": "Paris is the capital of France."}),
        ("not about the session", {}, NOTES | {"summary": "The mailer retried invoices. " * 40}),
        ("did not answer", {"llm_timeout": 0.05}, lambda request: str(never.wait(30))),
        ("could not be reached", {"llm_timeout": 60, "llm_url": f"http://127.0.0.1:{free_port()}/v1"}, NOTES),
    ]
    for count, (reason, settings, model.answer) in enumerate(failures, 1):
        vars(worker.settings).update(settings)
        worker.write_all()
        worker.end_pauses()
        worker.write_all()  # the session has a pause of its own
        used = team.do(get_usage, "notes")
        assert (used.calls_today, used.failures) == (count, count) and reason in used.last_failure
        team.sql("UPDATE model_notes SET retry_at = now()")
    never.set()
    assert exported(ada, session) == before
    worker.settings.llm_url = model.url
    worker.write_all()
    assert has_notes(ada, session) and team.do(get_usage, "notes").failures == 0


def test_a_failure_pauses_the_tenant_and_counts_against_the_daily_cap(worker, model, team, ada):
    sessions = [ada.upload(*TURNS) for _ in range(4)]
    team.do(change_policy, {"daily_notes": 2})
    model.answer = (503, b"")
    worker.write_all()
    model.answer = NOTES
    worker.write_all()
    assert len(model.requests) == 1
    worker.end_pauses()
    worker.write_all()
    assert len(model.requests) == 2 and sum(has_notes(ada, each) for each in sessions) == 1
    team.sql("UPDATE model_usage SET day = day - 1")
    worker.write_all()
    assert len(model.requests) == 4 and sum(has_notes(ada, each) for each in sessions) == 3


def test_an_endpoint_that_refuses_optional_parameters_is_asked_without_them(worker, model, ada):
    session = ada.upload(*TURNS)
    model.answer = lambda request: NOTES if set(request) == {"model", "messages"} else (400, b"{}")
    worker.write_all()
    assert has_notes(ada, session)


def test_a_session_in_which_nothing_was_said_costs_no_call(worker, model, team, ada):
    ada.upload(Tool("Bash", {"command": "ls"}))
    assert worker.write_next() and not worker.write_next()
    assert model.requests == [] and team.do(get_usage, "notes").calls_today == 0
    assert ada.get("/me/unsummarised-sessions") == []
