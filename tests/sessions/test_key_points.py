"""A summary quotes causes, decisions and outcomes from the whole session, and says where each one is."""

import uuid
from datetime import UTC, datetime, timedelta

import pytest

from kapacitor_server.operations.redacting import redact_sessions
from kapacitor_server.operations.renewing import renew_summaries
from kapacitor_server.sessions.prompts import without_preamble
from tests.support.transcripts import Tool, as_lines, claude_records

CAUSE = "The root cause is that two workers share one lease file."
DECISION = "We chose an advisory lock, because it dies with its connection."
REJECTED = "A longer timeout won't work, because the nightly export outlasts any limit."
OUTCOME = "Invoices now go out once, and I added a test that starts two workers side by side."


def chatter(turns):
    return [said for number in range(turns) for said in (f"look at line {number}", "Good catch.")]


STORY = (
    "Customers get each invoice twice",
    "Let me look at the scheduler.",
    *chatter(12),
    "so what is going on?",
    f"Found it! {CAUSE}",
    "could we raise the timeout?",
    REJECTED,
    "then do what is safest",
    Tool("Edit", {"file_path": "billing.py"}),
    f"Perfect! All tests pass.\n\n{OUTCOME}\n\n```python\nlock()\n```\n\n{DECISION}",
    *chatter(12),
)


def summary_of(person, session):
    return person.get(f"/sessions/{session}/summary")


def test_the_middle_of_a_session_is_quoted_with_indexes_that_lead_there(ada):
    session = ada.upload(*STORY)
    summary = ada.tool("get_session_summary", session_id=session)
    events = {key["kind"]: key["event_index"] for key in summary["key_events"]}
    for kind, sentence in {"cause": CAUSE, "decided": DECISION, "ruled_out": REJECTED, "outcome": OUTCOME}.items():
        assert f"- {sentence} (event {events[kind]})" in summary["summary_text"]
        window = ada.get(f"/sessions/{session}/transcript", around_event=events[kind], before=0, after=0)
        assert sentence in window["events"][0]["text"]
        assert f"?event={events[kind]}#e{events[kind]}" in ada.browser.get(f"/sessions/{session}").text
    assert not any(noise in summary["summary_text"] for noise in ("Good catch", "Perfect", "Let me", "lock()"))
    assert f">{OUTCOME}<" in ada.browser.get("/").text
    assert not summary["model_written"] and summary["topics"] == [] and summary["status"] is None


def test_any_split_of_a_file_gives_the_same_summary(ada, bob):
    reports = [
        (f"tidy module {n}", f"I moved the parser of module {n}. " + "It is short. " * (n % 4)) for n in range(8)
    ]
    lines = as_lines(claude_records(*STORY, *[said for turn in reports for said in turn]))
    whole, split = uuid.uuid4(), uuid.uuid4()
    ada.send_lines(whole, lines).raise_for_status()
    for start in range(0, len(lines), 5):
        bob.send_lines(split, lines[start : start + 5], after=lines[:start]).raise_for_status()
    assert summary_of(ada, whole) == summary_of(bob, split) and CAUSE in summary_of(bob, split)["summary_text"]


def test_one_more_turn_does_not_read_the_earlier_ones_again(team, ada):
    session, lines = uuid.uuid4(), as_lines(claude_records(*STORY))
    ada.send_lines(session, lines[:-2]).raise_for_status()
    team.sql(
        "UPDATE events SET text = 'The root cause is a planted sentence, because it was never read.' WHERE index = 23"
    )
    ada.send_lines(session, lines[-2:], after=lines[:-2]).raise_for_status()
    assert "planted" not in summary_of(ada, session)["summary_text"]
    team.sql("UPDATE session_texts SET summary_version = 0")
    team.do(renew_summaries)
    assert "planted" in summary_of(ada, session)["summary_text"]


def test_an_older_summary_is_made_again_once(team, ada):
    session = ada.upload(*STORY)
    expected = summary_of(ada, session)
    team.sql("UPDATE session_texts SET summary = '**Ended with:** Good catch.', summary_version = 0, shortlist = NULL")
    assert "Good catch" in ada.browser.get(f"/sessions/{session}").text.partition('id="transcript"')[0]
    team.do(renew_summaries)
    revision = team.sql("SELECT revision FROM session_texts")
    team.do(renew_summaries)
    assert summary_of(ada, session) == expected and team.sql("SELECT revision FROM session_texts") == revision


def test_a_cause_that_is_announced_in_passing_is_quoted(ada):
    session = ada.upload("Why do invoices double?", "Now I see the root cause. Two workers share one lease file.")
    assert "**Cause:**\n- Two workers share one lease file. (event 1)" in summary_of(ada, session)["summary_text"]


def test_a_cause_that_only_a_subagent_states_is_quoted(ada):
    records = claude_records("Why do invoices double?", Tool("Task", {"prompt": "Look"}, CAUSE), "Thanks.")
    records[2]["toolUseResult"] = {"agentId": "a1", "content": [{"type": "text", "text": CAUSE}]}
    assert f"{CAUSE} (event 2)" in summary_of(ada, ada.upload(records=records))["summary_text"]


@pytest.mark.parametrize(
    "reply",
    [
        "Die Rechnungen gingen doppelt raus, weil zwei Prozesse dieselbe Sperrdatei nutzten.",
        "二つのワーカーが同じロックを使っていました。",
        "Capped at 30 s.",
    ],
)
def test_a_reply_with_no_english_cue_is_still_the_outcome(ada, reply):
    assert f"- {reply} (event 1)" in summary_of(ada, ada.upload("Rechnungen prüfen", reply))["summary_text"]


@pytest.mark.parametrize(
    ("prompt", "asked"),
    [
        ("You are an expert Go reviewer. You have 20 years of practice.\n\nReview the cache", "Review the cache"),
        ("Act as a DBA and explain this deadlock", "explain this deadlock"),
        ("# Role\nYou're a senior SRE.\n## Task\nFind the leak", "Find the leak"),
        ("<role>You are a tester.</role>\n<task>Cover the parser", "Cover the parser"),
        ("You are an agent tasked with renaming the flag", "renaming the flag"),
        ("As a senior Rust engineer, port the lexer", "port the lexer"),
        ("Base directory for this skill: /skills/triage\n\n# Triage\nARGUMENTS: slow login", "slow login"),
        ("You are a helpful assistant.", ""),
        ("You are a bit off: the cap is 30", "You are a bit off: the cap is 30"),
        ("You are deleting the wrong rows", "You are deleting the wrong rows"),
    ],
)
def test_a_preamble_is_not_what_was_asked(prompt, asked):
    assert without_preamble(prompt) == asked


@pytest.mark.parametrize(
    ("turns", "title"),
    [
        (("You are an expert in billing. Find the double invoice.", "Done."), "Find the double invoice"),
        (("Act as a careful reviewer.", "Ready.", "check the refund ledger"), "Check the refund ledger"),
        (
            ("/review 12", f"## Review of the invoice lock\n\n{OUTCOME}", "commit that too"),
            "Review of the invoice lock",
        ),
    ],
)
def test_a_preamble_or_a_command_is_no_title(team, ada, turns, title):
    ada.upload(*turns)
    assert team.sql("SELECT title FROM sessions") == [(title,)]


def test_the_latest_reported_state_is_shown_to_those_who_may_see_the_session(ada, bob):
    session = ada.upload("Rotate the keys", "Rotated.", visibility="org")
    for state, note in (("working", "halfway"), ("blocked", "needs <b>vault</b> access")):
        ada.api("PUT", f"/sessions/{session}/status", {"state": state, "note": note})
    status = bob.tool("get_session_summary", session_id=session)["status"]
    assert (status["state"], status["note"], status["outdated"]) == ("blocked", "needs <b>vault</b> access", False)
    assert "needs &lt;b&gt;vault" in bob.browser.get(f"/sessions/{session}").text
    assert "blocked: needs <b>vault</b> access" in bob.cli("recap", session).stdout

    ada.upload("Rotate the other keys", session_id=(private := uuid.uuid4()), visibility="private")
    ada.api("PUT", f"/sessions/{private}/status", {"state": "done"})
    assert summary_of(ada, private)["status"]["state"] == "done"
    assert bob.http.get(f"/api/sessions/{private}/summary").status_code == 404


def test_a_state_from_before_the_latest_prompt_says_so(ada):
    session, lines = uuid.uuid4(), as_lines(claude_records("Rotate the keys", "Rotated."))
    ada.send_lines(session, lines).raise_for_status()
    ada.api("PUT", f"/sessions/{session}/status", {"state": "done"})
    later = claude_records("Now the certificates", start=datetime.now(UTC) + timedelta(minutes=1))
    ada.send_lines(session, as_lines(later), after=lines).raise_for_status()
    assert summary_of(ada, session)["status"]["outdated"]
    assert "before the latest prompt:** done" in ada.get(f"/sessions/{session}/recap")[-1]["content"]


def test_a_written_summary_is_labelled_and_has_its_topics(ada):
    session = ada.upload(*STORY)
    ada.api("PUT", f"/sessions/{session}/summary", {"summary_text": "Fixed billing.", "topics": ["<i>Bills</i> twice"]})
    summary = ada.tool("get_session_summary", session_id=session)
    assert summary["model_written"] and summary["topics"] == ["<i>Bills</i> twice"]
    overview = ada.browser.get(f"/sessions/{session}").text.partition('id="transcript"')[0]
    assert "written by a model" in overview and "&lt;i&gt;Bills" in overview and CAUSE in overview


def test_redaction_reaches_quotes_and_topics(team, ada):
    async def redact(ctx):
        return [each async for each in redact_sessions(ctx, lambda text: text.replace("lease", "[gone]"), False)]

    session = ada.upload(*STORY)
    ada.api("PUT", f"/sessions/{session}/summary", {"summary_text": "Fixed billing.", "topics": ["A shared lease"]})
    assert team.do(redact) == [session]
    assert "lease" not in team.everything_stored() and summary_of(ada, session)["topics"] == ["A shared [gone]"]


def test_a_retracted_cause_is_left_out_and_the_retraction_is_no_gist(ada):
    session = ada.upload(
        "Why is the import slow?",
        "The root cause is the missing index on the orders table.",
        "I added it and it is still slow",
        "I was wrong about the index. The actual problem is that the parser reads the file twice. I made it stream.",
    )
    text = summary_of(ada, session)["summary_text"]
    assert "reads the file twice" in text and "missing index" not in text
    assert "wrong" not in ada.search("import")["hits"][0]["gist"]
