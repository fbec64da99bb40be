"""A summary that goes on from stored counts is the one that counting afresh gives."""

import uuid

import pytest

from kapacitor_server.operations.reindexing import reindex_tenant
from tests.support.transcripts import Tool, as_lines, claude_records


def edit(name, failed=False):
    return Tool("Edit", {"file_path": f"/gone/shop/{name}.py", "old_string": "a", "new_string": "b"}, "no", failed)


def work(number):
    commit = Tool("Bash", {"command": "git commit -m x"}, f"[main {number:07x}] Step {number}")
    return [edit(f"part{number % 7 * (number % 5)}"), edit("broken", failed=True), commit]


class Growing:
    def __init__(self, team, person):
        self.team, self.person, self.id, self.lines = team, person, str(uuid.uuid4()), []

    def add(self, lines):
        assert self.person.send_lines(self.id, lines, after=self.lines).status_code == 200
        self.lines += lines

    def described(self):
        return self.team.sql("SELECT summary, term_counts FROM session_texts t JOIN sessions s ON s.id = t.session_id")

    def checked_summary(self):
        as_grown = self.described()
        self.team.do(reindex_tenant)
        assert self.described() == as_grown
        return as_grown[0][0]


@pytest.fixture
def session(team, ada):
    session = Growing(team, ada)
    call, session.late_failure = as_lines(claude_records(edit("late", failed=True)))
    session.add([call, *as_lines(claude_records("Tidy the parts", *(each for n in range(60) for each in work(n))))])
    assert team.sql("SELECT tally IS NOT NULL FROM session_texts") == [(True,)]
    return session


def test_later_turns_and_subagents_add_to_it(ada, session):
    session.add(as_lines(claude_records("More", *work(60), *[edit("busy")] * 30)))
    ada.upload("Help", *work(61), session_id=session.id, agent_id="a1", repo=None)
    summary = session.checked_summary()
    assert "**Files changed:** `busy.py`, `part0.py`" in summary and "broken.py" not in summary
    assert "62 tool calls, most recently" in summary and "Step 59" in summary


def test_a_late_failure_undoes_an_edit_that_was_counted(session):
    assert "and 5 more" in session.described()[0][0]
    session.add([session.late_failure])
    assert "and 4 more" in session.checked_summary()


def test_a_rewrite_starts_it_again(ada, session):
    ada.upload("Start over", edit("fresh"), session_id=session.id, replaces=1)
    summary = session.checked_summary()
    assert "fresh.py" in summary and "part0" not in summary


def test_it_follows_text_that_an_earlier_release_has_redacted(team, session):
    team.sql("UPDATE activities SET subject = 'hidden.py' WHERE subject = 'part6.py'")
    session.add(as_lines(claude_records("More")))
    summary = session.described()[0][0]
    assert "hidden.py" in summary and "part6" not in summary
