"""Topics, and `kapacitor summarize` with a script in the agent's place."""

import json
import os
import sys
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from kapacitor.commands.main import cli
from kapacitor.errors import CliError
from kapacitor.remote import client
from kapacitor.remote.transport import Reply
from kapacitor_server.identity.redaction_rules import add_pattern
from tests.support.transcripts import claude_records

NOTES = {"title": "Census", "summary": "Counted terns.", "topics": ["How many birds there are"]}
AGENT = """#!/bin/sh
prompt=$(cat)
printf '%s\\n' "$prompt" | sed -n 's/^Person: //p' >>"$HOME/asked"
case "$prompt" in
  *"Person: bad"*) echo "usage limit reached" >&2; exit 1 ;;
  *"Person: stop"*) [ -e "$HOME/stopped" ] || { touch "$HOME/stopped"; kill -INT $PPID; exec sleep 30; } ;;
esac
cat "$HOME/reply"
"""


@pytest.fixture
def agent_path(ada):
    agent = ada.home / "bin" / "claude"
    agent.parent.mkdir()
    agent.write_text(AGENT)
    agent.chmod(0o755)
    (ada.home / "reply").write_text(json.dumps({"result": json.dumps(NOTES)}))
    (ada.home / "asked").touch()
    return f"{agent.parent}:{ada.environment()['PATH']}"


@pytest.fixture
def summarize(ada, agent_path):
    """Runs the command in this process. Its result has the output, and any error as `exception`."""
    environment = dict.fromkeys(os.environ) | ada.environment(PATH=agent_path)
    return lambda *arguments, **options: CliRunner(env=environment).invoke(cli, ["summarize", *arguments], **options)


def newest_first(person, *prompts):
    starts = [datetime(2026, 3, 28 - place, tzinfo=UTC) for place in range(len(prompts))]
    return [person.upload(records=claude_records(p, "Done.", start=at)) for p, at in zip(prompts, starts, strict=True)]


def asked(person):
    return (person.home / "asked").read_text().splitlines()


def topics_of(person):
    return {each["session_id"]: each["topics"] for each in person.get("/export/sessions")}


def test_topics_are_redacted_limited_and_replaced_with_their_summary(team, ada):
    session = ada.upload("Count them", "Done.")
    team.do(add_pattern, r"tkt-\d{6}")

    def put(**body):
        return ada.http.put(f"/api/sessions/{session}/summary", json={"summary_text": "Counted."} | body)

    for only_if_missing in (True, False):
        assert put(topics=["See\ntkt-123456\0", " ", "word " * 150], only_if_missing=only_if_missing).is_success
        secret, long = topics_of(ada)[session]
        assert secret == "See [REDACTED]" and len(long) <= 300
    refusals = [("list", "one"), ("topics.0", [1]), ("limit is 1,000", ["x" * 1001]), ("at most 20", ["x"] * 21)]
    for complaint, topics in refusals:
        refused = put(topics=topics)
        assert refused.status_code == 400 and complaint in refused.json()["message"]
    assert put(only_if_missing=True).json()["error"] == "already_summarised"
    assert len(topics_of(ada)[session]) == 2
    assert put().is_success and topics_of(ada)[session] == []


def test_summarize_stores_topics_and_leaves_them_out_for_a_server_that_refuses_them(ada, summarize, monkeypatch):
    new, old = newest_first(ada, "one", "two")
    assert "- How many birds there are" in summarize(new).output
    exchange = client.exchange

    def as_first_release(method, url, headers, body, timeout):
        if b"topics" in (body or b""):
            return Reply(400, {"error": "invalid_request", "message": "topics: not a known argument."}, None)
        if "unsummarised" in url:
            return Reply(404, {"error": "not_found", "message": "There is nothing at this address."}, None)
        return exchange(method, url, headers, body, timeout)

    monkeypatch.setattr(client, "exchange", as_first_release)
    assert "too old" in str(summarize("--missing").exception)
    assert summarize(old).exit_code == 0 and asked(ada) == ["one", "two"]
    assert ada.get(f"/sessions/{old}/summary")["summary_text"] == NOTES["summary"]
    assert topics_of(ada) == {new: NOTES["topics"], old: []}


def test_missing_counts_only_ones_own_sessions_and_asks_first(ada, bob, summarize, monkeypatch):
    *_, written = newest_first(ada, "one", "two", "written")
    ada.api("PUT", f"/sessions/{written}/summary", {"summary_text": "Mine"})
    bob.upload("bob's", "Done.", visibility="org")
    refused = summarize("--missing", input="y\n")
    assert "2 sessions without a written summary: about 1," in refused.output and "--yes" in str(refused.exception)

    with monkeypatch.context() as patch:
        patch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda self: self is sys.stdin, raising=False)
        assert "Nothing was summarised" in str(summarize("--missing", input="n\n").exception) and asked(ada) == []
        assert "Summarised 2 of 2 sessions." in summarize("--missing", input="y\n").output
    assert "None of your sessions" in summarize("--missing", "--yes").output and asked(ada) == ["one", "two"]


def test_missing_stops_when_the_agent_keeps_failing_and_then_tries_the_others_first(ada, summarize):
    *_, good = newest_first(ada, "bad 1", "bad 2", "bad 3", "good")
    stopped = summarize("--missing", "--yes")
    assert isinstance(stopped.exception, CliError) and "3 failures in a row" in str(stopped.exception)
    assert "usage limit reached" in stopped.output and asked(ada) == ["bad 1", "bad 2", "bad 3"]
    assert "3 sessions failed" in str(summarize("--missing", "--yes").exception)
    assert topics_of(ada)[good] == NOTES["topics"]


def test_a_session_that_the_server_fails_on_does_not_hold_up_the_next_run(ada, summarize, monkeypatch):
    broken, _ = newest_first(ada, "one", "two")
    exchange = client.exchange

    def failing_on_one(method, url, *arguments):
        if url.endswith(f"{broken}/recap"):
            return Reply(500, {"error": "internal", "message": "Unexpected."}, None)
        return exchange(method, url, *arguments)

    monkeypatch.setattr(client, "exchange", failing_on_one)
    assert "Summarised 0 of 2" in summarize("--missing", "--yes").output
    assert "Summarised 1 of 2" in summarize("--missing", "--yes").output and asked(ada) == ["two"]


def test_missing_resumes_after_an_interrupt(ada, agent_path, summarize):
    newest_first(ada, "one", "stop", "three")
    stopped = ada.cli("summarize", "--missing", "--yes", expect=2, PATH=agent_path)
    assert "Summarised 1 of 3 sessions." in stopped.stdout and "again to go on" in stopped.stderr
    assert summarize("--missing", "--yes").exit_code == 0 and asked(ada) == ["one", "stop", "stop", "three"]


def test_missing_leaves_alone_what_was_summarised_or_deleted_meanwhile(ada, summarize, monkeypatch):
    during, before, deleted = newest_first(ada, "one", "two", "three")
    exchange = client.exchange

    def with_changes_before_storing(method, *arguments):
        if method == "PUT":
            for session in (during, before):
                ada.api("PUT", f"/sessions/{session}/summary", {"summary_text": "Mine"})
            ada.api("DELETE", f"/sessions/{deleted}")
        return exchange(method, *arguments)

    monkeypatch.setattr(client, "exchange", with_changes_before_storing)
    done = summarize("--missing", "--yes")
    assert done.exit_code == 0 and done.output.count("Skipped") == 3 and asked(ada) == ["one"]
    assert [each["summary_text"] for each in ada.get("/export/sessions")] == ["Mine", "Mine"]
