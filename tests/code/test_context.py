"""`context --commit`, `--pr` and `--branch` in a checkout, and the proxy's `work_context`."""

import json
import os
import uuid
from datetime import timedelta

import pytest

from kapacitor.code.context import Question, context_of
from kapacitor.code.revisions import resolve
from kapacitor.code.site import Site
from kapacitor.errors import CliError, Refused
from kapacitor.local.checkout import inspect
from kapacitor.remote.client import Client
from kapacitor.remote.headers import caller_headers
from tests.support.formats import codex_event, codex_header
from tests.support.mcp_client import proxy
from tests.support.repos import AN_HOUR_LATER, SESSION_START, Repo, record, writing
from tests.support.transcripts import Tool

RETRY = "def retry_later(order):\n    delay = backoff(order.attempts, 'linear')\n    schedule(order, delay)\n"
REFUND = "def refund_in_full(order):\n    amount = order.total_paid\n    gateway.send_back(amount)\n"
NEXT_WEEK = SESSION_START + timedelta(weeks=1)
FAILING_TEST = Tool("Bash", {"command": "pytest"}, "1 failed", True)


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """On the branch `retry`, which has no commits of its own yet."""
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "bin").mkdir()
    install_gh(tmp_path, "exit 1")
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    repo = Repo(tmp_path / "shop")
    repo.commit("Begin", {"README": "A shop that sells things\n"}, at=SESSION_START - timedelta(days=1))
    repo.git("switch", "--create", "retry")
    return repo


def install_gh(tmp_path, script):
    (tmp_path / "bin/gh").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "bin/gh").chmod(0o755)


def site_of(folder, person=None):
    checkout = inspect(str(folder))
    client = Client(person.url, person.token) if person else None
    if client:
        client.headers = caller_headers(checkout, None)
    return Site(checkout, client, [str(folder)], None)


def ask(site, **question):
    return context_of(site, Question(**question), lambda changed: site.client.get("/api/context", **question | changed))


def context(person, repo, **question):
    return ask(site_of(repo.folder, person), **question)


def ids(found):
    return [session["session_id"] for session in found["sessions"]]


def claude_writes(person, path, text, *more):
    return record(person, "Write it", writing(path, text), *more, branch="retry")


def codex_writes(person, path, text):
    thread, at = str(uuid.uuid4()), SESSION_START.isoformat()
    added = "".join(f"+{line}\n" for line in text.splitlines())
    patch = f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch"
    call = {"type": "custom_tool_call", "call_id": "call_1", "name": "apply_patch", "input": patch}
    output = {"type": "custom_tool_call_output", "call_id": "call_1", "output": f"Success. Updated:\nA {path}"}
    records = [codex_header(thread, at, cwd="/gone/shop"), codex_event("user_message", at, message="Write it")]
    records += [{"timestamp": at, "type": "response_item", "payload": payload} for payload in (call, output)]
    return person.upload(records=records, session_id=thread, provider="codex")


def by_hand(repo):
    repo.commit("Retry", {"retry.py": RETRY})


def amended(repo):
    by_hand(repo)
    repo.write("retry.py", RETRY + "handwritten = True\n")
    repo.git("commit", "--all", "--amend", "--message", "Try again later", at=NEXT_WEEK)


def rebased(repo):
    by_hand(repo)
    repo.git("switch", "main")
    repo.commit("Meanwhile", {"other.py": "unrelated = True\n"})
    repo.git("rebase", "main", "retry", at=NEXT_WEEK)


def squashed(repo):
    by_hand(repo)
    repo.commit("More", {"more.py": "handwritten = True\n"})
    repo.git("switch", "main")
    repo.git("merge", "--squash", "retry")
    repo.commit("Retry orders (#12)", at=NEXT_WEEK)


def renamed(repo):
    repo.commit("Retry", {"orders/again.py": RETRY})


def reindented(repo):
    repo.commit("Retry", {"retry.py": RETRY.replace("    ", "\t").replace("'", '"')})


def merge(repo, message="Merge pull request #12 from acme/retry"):
    repo.git("switch", "main")
    repo.git("merge", "--no-ff", "retry", "--message", message, at=NEXT_WEEK)


@pytest.mark.parametrize("agent_writes", [claude_writes, codex_writes])
@pytest.mark.parametrize("commit", [by_hand, amended, rebased, squashed, renamed, reindented])
def test_a_commit_leads_to_the_session_that_wrote_its_lines(ada, repo, agent_writes, commit):
    writer = agent_writes(ada, "retry.py", RETRY)
    agent_writes(ada, "retry.py", REFUND)
    commit(repo)
    (found,) = context(ada, repo, commit="HEAD")["sessions"]
    assert (found["session_id"], found["match"]["matched_lines"], found["unfinished"]) == (writer, 3, [])


def test_the_command_and_the_tool_agree_and_put_the_main_writer_first(ada, repo):
    major = claude_writes(ada, "retry.py", RETRY, Tool("ExitPlanMode", {"plan": "Back off. " * 500}))
    minor = claude_writes(ada, "refund.py", "REFUND_DAYS = 14\n")
    repo.commit("Retry", {"retry.py": RETRY, "refund.py": "REFUND_DAYS = 14\n"})
    printed = ada.cli("context", "--commit", "HEAD", cwd=repo.folder).stdout
    assert printed.index(major) < printed.index("match 3 of 4 changed lines") < printed.index(minor)
    with proxy(ada.environment(), repo.folder, "memory") as agent:
        assert agent.call("work_context", commit="HEAD", pull_request=0, branch="null") == context(
            ada, repo, commit="HEAD"
        )
        assert len(agent.call("work_context", commit="HEAD", budget=500)["plan"]) < 2000
        assert agent.call("work_context", commit=1234567)["about"] == "commit 1234567"
        assert agent.result("work_context", commit="HEAD", branch="retry").is_error
        assert agent.result("work_context", comit="HEAD").is_error


def test_a_private_sessions_commit_answers_as_an_unknown_one_does(ada, team, repo):
    bob = team.member("robert")
    by_hand(repo)
    merge(repo)
    questions = [{"commit": "retry"}, {"pull_request": "12"}, {"branch": "retry"}]
    unknown = [context(bob, repo, **question) for question in questions]
    assert "No recorded session wrote it" in unknown[0]["notes"][-1]
    session = claude_writes(ada, "retry.py", RETRY)
    ada.api("PUT", f"/sessions/{session}/visibility", {"visibility": "private"})
    assert [ids(context(ada, repo, **question)) for question in questions] == [[session]] * 3
    assert [context(bob, repo, **question) for question in questions] == unknown


def test_a_pull_request_adds_its_opener_and_merged_work_is_not_unfinished(ada, repo):
    writer = claude_writes(ada, "retry.py", RETRY, FAILING_TEST)
    opener = record(ada, "Open it", Tool("Bash", {"command": "gh pr create"}, "https://github.com/acme/shop/pull/12"))
    assert len(context(ada, repo)["sessions"][0]["unfinished"]) == 2
    by_hand(repo)
    assert context(ada, repo)["sessions"][0]["unfinished"] == ["The last test run failed: pytest"]
    assert len(ada.get("/context", session_id=writer)["sessions"][0]["unfinished"]) == 1
    merge(repo)
    found = context(ada, repo, pull_request="https://github.com/acme/shop/pull/12/files")
    assert ids(found) == ids(context(ada, repo, commit="HEAD")) == [writer, opener]
    assert found["sessions"][1]["match"]["why"] == ["it opened the pull request"]
    assert found["sessions"][0]["unfinished"] == []
    later = record(ada, "Refund too", writing("refund.py", REFUND), branch="retry", start=NEXT_WEEK)
    on_branch = context(ada, repo, branch="retry")["sessions"]
    assert [(each["session_id"], len(each["unfinished"])) for each in on_branch] == [(later, 1), (writer, 0)]


@pytest.mark.parametrize(
    "message",
    [
        "Merge branch 'retry' into 'main'\n\nRetry orders\n\nSee merge request acme/shop!12",
        "Merged in retry (pull request #12)",
        "Pull request #12: Retry orders",
        "Merged PR 12: Retry orders",
    ],
)
def test_each_forges_merge_names_its_pull_request(repo, message):
    by_hand(repo)
    merge(repo, message)
    repo.commit("Follow #12 up (#123)")
    work = resolve(site_of(repo.folder), "#12")
    assert ([commit.subject for commit in work.commits], work.is_merged) == (["Retry"], True)


def fast_forwarded(repo):
    repo.git("switch", "main")
    repo.git("merge", "--ff-only", "retry")


def squash_merged(repo):
    repo.git("switch", "main")
    repo.git("merge", "--squash", "retry")
    repo.commit("Both (#12)")


@pytest.mark.parametrize("land", [merge, fast_forwarded, squash_merged])
def test_a_branch_keeps_its_own_commits_once_it_is_merged(repo, land):
    def state(target):
        work = resolve(site_of(repo.folder), target)
        return [commit.subject for commit in work.commits], work.is_merged

    assert state(None) == ([], False)
    by_hand(repo)
    repo.commit("Refund", {"refund.py": REFUND})
    repo.git("update-ref", "refs/pull/7/head", "HEAD")
    assert state(None) == state("7") == state("main...retry") == (["Refund", "Retry"], False)
    land(repo)
    repo.commit("Later", {"retry.py": "rewritten = True\n"})
    assert state("retry") == (["Refund", "Retry"], True)
    assert state(None) == (["Later"], True)


def test_gh_gives_an_open_pull_request_whether_or_not_its_commits_are_here(ada, repo, tmp_path):
    session = claude_writes(ada, "README", RETRY)
    base = repo.git("rev-parse", "HEAD")
    here = repo.commit("Retry", {"README": "A shop that sells things\n" + RETRY})
    (tmp_path / "diff").write_text(repo.git("diff", "main") + "\n")
    install_gh(tmp_path, f'cat "{tmp_path}/$2"')
    for head in (here, "f" * 40):
        dates = dict.fromkeys(["authoredDate", "committedDate"], AN_HOUR_LATER.isoformat())
        commits = [{"oid": head, "messageHeadline": "Retry", **dates}]
        view = {"baseRefOid": base, "headRefOid": head, "headRefName": "retry", "state": "OPEN", "commits": commits}
        (tmp_path / "view").write_text(json.dumps(view))
        found = context(ada, repo, pull_request="5")
        assert (ids(found), found["is_merged"], bool(found["notes"])) == ([session], False, head != here)
        (hunk,) = resolve(site_of(repo.folder), "5").commits[0].files[0].hunks
        assert hunk.new_start == 2


def test_a_printed_hash_is_enough_without_the_commit_or_on_an_old_server(ada, repo, tmp_path, monkeypatch):
    sha = repo.commit("Retry")
    commits = [Tool("Bash", {"command": "git commit"}, f"[retry {each}] Retry") for each in ("1a2b3c4", sha[:7])]
    session = record(ada, "Commit", *commits)
    assert ids(context(ada, repo, commit="1a2b3c4")) == [session]
    assert ids(ask(site_of(tmp_path, ada), commit=sha)) == [session]
    assert ids(ask(site_of(repo.folder, ada), commit=sha, repo="acme/other")) == []

    def refuse(*_):
        raise Refused(405, "method_not_allowed", "Method Not Allowed")

    monkeypatch.setattr(Client, "request", refuse)
    found = context(ada, repo, commit="HEAD")
    assert ids(found) == [session] and "too old" in found["notes"][0]


def test_bad_input_names_its_cause(ada, repo, tmp_path):
    by_hand(repo)
    repo.git("clone", "--depth=1", repo.folder.as_uri(), tmp_path / "shallow")
    for folder, revision, cause in [
        (tmp_path, "HEAD", "not in a git checkout"),
        (Repo(tmp_path / "empty").folder, "HEAD", "no commits yet"),
        (repo.folder, "nonsense", "'nonsense' names no commit"),
        (repo.folder, "--output=x", "'--output=x' names no commit"),
        (tmp_path / "shallow", "HEAD~1", "shallow"),
    ]:
        with pytest.raises(CliError, match=cause):
            ask(site_of(folder, ada), commit=revision)
    assert "shallow" in " ".join(ask(site_of(tmp_path / "shallow", ada), commit="HEAD")["notes"])
    assert "no merge commit or branch of pull request 9" in context(ada, repo, pull_request="9")["notes"][0]
    with pytest.raises(CliError, match="number or its URL"):
        context(ada, repo, pull_request="soon")


def test_a_huge_a_binary_and_a_deleted_file_do_not_hide_the_rest(ada, repo):
    session = claude_writes(ada, "retry.py", RETRY)
    (repo.folder / "README").unlink()
    generated = "".join(f"generated_{number}\n" for number in range(100_000))
    repo.commit("Much", {"retry.py": RETRY, "table.txt": generated, "logo.png": "\0\1"})
    found = context(ada, repo, commit="HEAD")
    assert ids(found) == [session] and "Left out: table.txt." in found["notes"][0]
