"""Which session wrote a commit, asked with the client's own reading of git."""

from datetime import timedelta

import pytest

from kapacitor.code.changes import request_about
from kapacitor.code.diffs import read_commits
from tests.support.repos import SESSION_START, Repo, record, writing

RETRY = "def retry_later(order):\n    delay = backoff(order.attempts)\n    schedule(order, delay)\n"
BY_HAND = "".join(f"handwritten_{number} = {number}\n" for number in range(20))
WEEKS_LATER = SESSION_START + timedelta(weeks=3)


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "shop")


def origins(person, repo, branch="", **fields):
    (commit,) = read_commits(str(repo.folder), "-1", "HEAD")
    request = request_about([commit.as_change(branch)], may_store=True)
    return person.api("POST", "/attribution", request | {"repo": "acme/shop", **fields})


def writers(person, repo, **fields):
    return [session["session_id"] for session in origins(person, repo, **fields)["sessions"]]


def test_a_commit_by_hand_leads_to_the_edit_and_what_was_said_around_it(ada, repo):
    turns = ("Make failed orders try again later", "A backoff spares the warehouse.", writing("lib/retry.py", RETRY))
    session = record(ada, *turns)
    repo.commit("Retry", {"lib/retry.py": RETRY + "}\nhandwritten = True\n"})
    found = origins(ada, repo)
    (match,) = [each["match"] for each in found["sessions"] if each["session_id"] == session]
    assert (match["matched_lines"], match["total_lines"], match["edit"]) == (3, 4, {"event_index": 2})
    assert found["changes"] == [[{"added": [0, 0, 0, None, None], "removed": []}]]
    assert [said["text"] for said in found["edits"][0]["said"].values()] == list(turns[:2])
