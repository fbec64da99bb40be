"""Which session wrote a commit, asked with the client's own reading of git."""

from datetime import timedelta

import pytest

from kapacitor.code.changes import request_about
from kapacitor.code.diffs import read_commits
from tests.support.repos import AN_HOUR_LATER, SESSION_START, Repo, editing, record, writing
from tests.support.transcripts import Tool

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


def test_a_private_sessions_lines_answer_exactly_as_unknown_lines_do(ada, bob, repo):
    repo.commit("Retry", {"lib/retry.py": RETRY})
    unknown = origins(bob, repo)
    made = Tool("Bash", {"command": "git commit -m Retry"}, f"[main {repo.git('rev-parse', '--short', 'HEAD')}] Retry")
    session = record(ada, "retry", writing("lib/retry.py", RETRY), made, visibility="private")
    assert writers(ada, repo) == [session] and origins(bob, repo) == unknown
    assert origins(ada, repo, only_org_visible=True) == unknown
    ada.api("PUT", f"/sessions/{session}/visibility", {"visibility": "org"})
    assert writers(bob, repo) == writers(ada, repo, only_org_visible=True) == [session]


def test_a_later_private_session_does_not_take_the_lines_of_a_visible_one(ada, bob, repo):
    visible = record(ada, "retry", writing("lib/retry.py", RETRY), visibility="org")
    repo.commit("Retry", {"lib/retry.py": RETRY})
    before = origins(bob, repo)
    later = record(ada, "again", writing("lib/retry.py", RETRY), start=SESSION_START + timedelta(minutes=30))
    assert writers(ada, repo) == [later] and writers(bob, repo) == [visible] and origins(bob, repo) == before


def test_an_edit_that_failed_came_later_or_was_in_another_repo_or_file_explains_nothing(ada, repo):
    record(ada, "retry", editing("lib/retry.py", "pass", RETRY, failed=True))
    record(ada, "retry", writing("lib/retry.py", RETRY), start=AN_HOUR_LATER + timedelta(hours=1))
    record(ada, "retry", writing("lib/retry.py", RETRY), repo="acme/other")
    record(ada, "retry", writing("web/retry.py", RETRY))
    repo.commit("Retry", {"lib/retry.py": RETRY + BY_HAND})
    assert writers(ada, repo) == []


def test_one_line_in_common_counts_only_if_it_is_recent_or_from_the_same_branch(ada, repo):
    session = record(ada, "retry", writing("lib/retry.py", RETRY), branch="retries")
    one_line = {"lib/retry.py": "schedule(order, delay)\n" + BY_HAND}
    repo.commit("Weeks later", one_line, at=WEEKS_LATER)
    assert writers(ada, repo) == [] and writers(ada, repo, branch="retries") == [session]
    repo.git("commit", "--amend", "--no-edit", "--date", AN_HOUR_LATER.isoformat())
    (found,) = origins(ada, repo)["sessions"]
    assert found["match"]["why"] == ["its edits match 1 of 21 changed lines", "it edited within the 12 hours before"]


def test_a_whole_edit_counts_in_a_large_commit_made_weeks_later(ada, repo):
    session = record(ada, "retry", writing("lib/retry.py", RETRY))
    repo.commit("Squash", {"lib/retry.py": RETRY + BY_HAND}, at=WEEKS_LATER)
    assert writers(ada, repo) == [session]


def test_a_file_that_was_renamed_before_git_saw_it_is_found_by_its_lines(ada, repo):
    record(ada, "retry", writing("draft.py", RETRY))
    repo.commit("Retry", {"lib/retry.py": RETRY})
    (found,) = origins(ada, repo)["sessions"]
    assert "it wrote them under another file name" in found["match"]["why"]


def test_the_session_that_wrote_a_commit_comes_before_the_one_that_only_made_it(ada, repo):
    writer = record(ada, "retry", writing("lib/retry.py", RETRY))
    subject = "Retry failed orders later"
    made = Tool("Bash", {"command": "git commit"}, f"[main 1234567] {subject}")
    committer = record(ada, "commit it", made, start=AN_HOUR_LATER)
    record(ada, "commit something else", made, start=WEEKS_LATER)
    repo.commit(subject, {"lib/retry.py": RETRY})
    assert writers(ada, repo) == [writer, committer]


def test_a_short_subject_or_a_namesake_in_another_folder_explains_nothing(ada, repo):
    made = Tool("Bash", {"command": "git commit -m wip"}, "[main 1234567] wip")
    record(ada, "retry", writing("docs/retry.py", RETRY), made, start=AN_HOUR_LATER)
    repo.commit("wip", {"retry.py": RETRY + BY_HAND})
    assert writers(ada, repo) == []


def test_coloured_diffs_in_gits_configuration_change_nothing(ada, repo):
    session = record(ada, "retry", writing("lib/retry.py", RETRY))
    repo.commit("Retry", {"lib/retry.py": RETRY})
    repo.git("config", "color.diff", "always")
    assert writers(ada, repo) == [session]


def test_hashes_and_links_are_erased_with_their_session_and_no_link_is_kept_unasked(ada, team, repo):
    session = record(ada, "retry", writing("lib/retry.py", RETRY))
    sha = repo.commit("Retry", {"lib/retry.py": RETRY})
    origins(ada, repo, remember=False)
    assert team.sql("SELECT 1 FROM commit_links") == []
    for _ in range(2):
        origins(ada, repo)
    assert team.sql("SELECT sha, subject, matched_lines FROM commit_links") == [(sha, "Retry", 3)]
    ada.api("DELETE", f"/sessions/{session}")
    assert team.sql("SELECT 1 FROM commit_links UNION ALL SELECT 1 FROM edit_lines") == [] == writers(ada, repo)


@pytest.mark.parametrize(
    ("file", "time", "complaint"),
    [
        ({"added": "xyz"}, "2026-03-01T10:00:00Z", "added"),
        ({"added": "0" * 8 * 60_001}, "2026-03-01T10:00:00Z", "at most 60,000 lines"),
        ({}, "2026-03-01T10:00:00", "timezone"),
        ({}, "0001-01-01T00:00:00Z", "authored_at"),
    ],
    ids=["not hex", "too many", "no zone", "out of range"],
)
def test_a_malformed_change_is_refused_with_its_cause(ada, file, time, complaint):
    change = {"files": [{"paths": ["a.py"], **file}], "authored_at": time, "committed_at": time}
    refusal = ada.http.post("/api/attribution", json={"changes": [change]})
    assert refusal.status_code == 400 and complaint in refusal.json()["message"]


def test_a_link_is_shown_to_all_readers_only_if_the_owner_found_it(ada, bob, team, operator, tmp_path, repo):
    cyd, stranger = team.member("cyd"), operator.team(tmp_path).member("ada")
    session = record(ada, "retry", writing("lib/retry.py", RETRY), visibility="org")
    repo.commit("Unpushed heron", {"lib/retry.py": RETRY})

    def who_sees_it():
        return ["Unpushed heron" in each.browser.get(f"/sessions/{session}").text for each in (ada, bob, cyd, stranger)]

    assert writers(bob, repo) == [session] and writers(stranger, repo) == []
    assert who_sees_it() == [False, True, False, False]
    assert writers(ada, repo) == [session]
    assert who_sees_it() == [True, True, True, False]


def test_naming_a_session_in_a_search_does_not_open_it_to_another_tenant(ada, operator, tmp_path):
    session = ada.upload("the warehouse is slow", "It is queued now.", visibility="org")
    stranger = operator.team(tmp_path).member("ada")
    assert ada.found("warehouse", session_ids=[session]) == [session]
    assert stranger.found("warehouse", session_ids=[session]) == []
