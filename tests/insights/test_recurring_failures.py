import json
from datetime import UTC, datetime

import pytest

from kapacitor_server.insights import failures
from tests.support.transcripts import Tool, claude_records

EDIT = Tool("Edit", {"file_path": "/gone/shop/db.py", "old_string": "5433", "new_string": "5432"})


def run(command="pytest", output="3 passed", failed=False):
    return Tool("Bash", {"command": command, "description": f"Run {len(output)}"}, output, failed)


def refused(port=5433, command="pytest"):
    return run(command, f"Exit code 1\nConnectionError: no answer from /run/db-{port}/sock on port {port}", True)


def groups(person, **query):
    return person.get("/errors/recurring", **query)["groups"]


def test_failures_are_grouped_across_sessions_with_the_turn_that_fixed_one(ada):
    reason = "The root cause is that the settings name the old port of the database."
    fixed = ada.upload("fix the suite", refused(1), refused(2), reason, EDIT, run("make fmt && pytest 2>&1 | tail -5"))
    lonely = run("make", "fatal: only here", True)
    later = claude_records("go on", refused(3), lonely, lonely, start=datetime(2026, 3, 5, tzinfo=UTC))
    unfixed = ada.upload(records=later)

    (group,) = groups(ada)
    assert group["cause"] == "ConnectionError: no answer from <path> on port <n>"
    assert (group["count"], group["session_count"], group["days"]) == (3, 2, {"2026-03-01": 2, "2026-03-05": 1})
    assert [turn["session_id"] for turn in group["latest"]] == [unfixed, fixed]
    fix = group["fix"]
    assert (fix["failed_event_index"], fix["turn"]["event_index"], fix["passed_event_index"]) == (3, 6, 8)
    assert (fix["evidence"], fix["explanation"]) == ("The same command passed after an edit to `db.py`.", reason)
    assert ada.browser.get(fix["turn"]["url"]).status_code == 200
    assert groups(ada, since="2026-03-02") == groups(ada, repo="acme/other") == []

    printed = ada.cli("errors", "--recurring", "--all").stdout
    assert "3 times in 2 sessions" in printed and f"kapacitor show {fixed} --around 6" in printed
    assert "only with --recurring" in ada.cli("errors", fixed, "--since", "1w", expect=2).stderr


@pytest.mark.parametrize(
    ("sequel", "evidence"),
    [
        ([run("pg_ctl start", "started"), run()], "The same command passed after `pg_ctl start`."),
        ([run()], None),
        ([EDIT, run("pytest tests/other.py")], None),
        ([EDIT, run("pytest | tail", "1 failed, 2 passed")], None),
        ([EDIT, run(output="Command running in background with ID: b1")], None),
        ([Tool("Edit", EDIT.input, "The user doesn't want to proceed", True), run()], None),
    ],
)
def test_a_fix_needs_evidence(ada, sequel, evidence):
    ada.upload("first", refused(), *sequel)
    ada.upload("second", refused())
    (group,) = groups(ada)
    assert (group["fix"] and group["fix"]["evidence"]) == evidence


def test_a_failed_edit_is_fixed_by_that_edit_and_not_by_another(ada):
    def edit(line, *result):
        return Tool("Edit", {"file_path": "/gone/shop/db.py", "new_string": line}, *result)

    unread = edit("pool = Pool(size=4)", "File has not been read yet.", True)
    read = Tool("Read", {"file_path": "/gone/shop/db.py"})
    ada.upload("first", unread)
    ada.upload("second", unread, read, edit("import logging as log"))
    assert groups(ada)[0]["fix"] is None
    ada.upload("third", unread, read, edit("pool = Pool(size=4)"))
    assert groups(ada)[0]["fix"]["evidence"] == "Edit succeeded on the same file after a call to Read."


def test_only_visible_sessions_count_at_every_door(ada, bob):
    bob.upload("mine", refused())
    shared = ada.upload("shared", refused())
    ada.upload("private", refused(), EDIT, run())
    assert groups(bob) == []
    ada.api("PUT", f"/sessions/{shared}/visibility", {"visibility": "org"})
    for person, sessions, sees_fix in ((ada, 2, True), (bob, 2, False)):
        for answer in (person.get("/errors/recurring"), person.tool("recurring_errors")):
            (group,) = answer["groups"]
            assert (answer["sessions_read"], answer["failed_calls"], group["count"]) == (sessions,) * 3
            assert bool(group["fix"]) == sees_fix
        page = person.browser.get("/insights/errors").text
        assert "2 times in 2 sessions" in page and ("db.py" in page) == sees_fix
    assert groups(bob, author="ada") == []


def test_a_forks_copy_counts_once_with_or_without_its_parent(ada):
    history = claude_records("start", refused(), "stuck")
    parent = ada.upload(records=history)
    for prompt in ("one way", "another way"):
        ada.upload(records=history + claude_records(prompt, start=datetime(2026, 3, 2, tzinfo=UTC)))
    assert groups(ada) == []
    ada.upload("unrelated", refused())
    assert groups(ada)[0]["count"] == 2
    ada.api("DELETE", f"/sessions/{parent}")
    assert groups(ada)[0]["count"] == 2


def test_a_cut_answer_says_so(team, ada, monkeypatch):
    turns = [run("make", f"fatal: the {word} is missing", True) for word in ("key", "lock", "door", "wall", "roof")]
    sessions = [ada.upload("build", *turns) for _ in range(3)]
    small = ada.tool("recurring_errors", budget=500)
    assert len(json.dumps(small, separators=(",", ":"))) <= 2000
    assert 0 < len(small["groups"]) < small["total_groups"] == 5 and "Raise budget" in small["notes"][-1]

    for session in sessions:
        ada.api("PUT", f"/sessions/{session}/visibility", {"visibility": "org"})
    monkeypatch.setattr(failures, "MOST_SESSIONS", 2)
    monkeypatch.setattr(failures, "MOST_FAILURES", 4)
    cut = team.do(failures.recurring_errors, failures.RecurringArguments())
    assert cut.truncated and cut.failed_calls == 4
    assert "latest 2 of 3 sessions" in cut.notes[0] and "latest 4 failed calls" in cut.notes[1]
