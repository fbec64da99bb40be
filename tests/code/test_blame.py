"""From lines of a checkout to the edits that wrote them."""

import json
import os
import re
from datetime import timedelta

import pytest

from kapacitor.code.blame import blame, shortened
from kapacitor.code.blame_history import code_history
from kapacitor.code.blame_target import parse_target
from kapacitor.contract.lines import MAX_LINES
from kapacitor.errors import CliError, Refused
from tests.support.blaming import site_of
from tests.support.mcp_client import proxy
from tests.support.repos import AN_HOUR_LATER, SESSION_START, Repo, editing, record, writing

RETRY = "def retry_later(order):\n    delay = backoff(order.attempts)\n    schedule(order, delay, 'retries')\n"
REFUND = "def refund_in_full(order):\n    amount = order.total_paid\n    gateway.send_back(amount)\n"
BY_HAND = "handwritten_limit = 3\n"
PROMPT, EXPLANATION = "Make failed orders try again later", "A backoff spares the warehouse."
WEEKS_LATER = SESSION_START + timedelta(weeks=3)


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "shop")


@pytest.fixture
def retrying(ada):
    return record(ada, PROMPT, EXPLANATION, writing("lib/retry.py", RETRY))


def blamed(person, folder, given="lib/retry.py"):
    site = site_of(person, folder)
    return blame(site, parse_target(site, given))


def spans(person, folder, given="lib/retry.py"):
    return [(each["start"], each["end"], each["session_id"]) for each in blamed(person, folder, given)["ranges"]]


def test_lines_keep_their_session_through_what_people_do_to_commits(ada, repo, retrying):
    expected = [(1, 3, retrying), (4, 4, None)]
    base = repo.commit("Start")
    repo.git("switch", "--quiet", "--create", "topic")
    by_hand = repo.commit("Retry", {"lib/retry.py": RETRY + BY_HAND})
    written, unwritten = blamed(ada, repo.folder)["ranges"]
    assert (written["commit"], written["owner"], written["event_index"], written["agent_id"]) == (
        by_hand,
        "ada",
        2,
        None,
    )
    assert (written["prompt"], written["explanation"], written["matched_lines"]) == (PROMPT, EXPLANATION, 3)
    assert "3 of the file's 4" in written["why"][0]
    assert unwritten.keys() == written.keys()
    assert unwritten["why"] == ["no recorded session wrote it"]

    repo.git("commit", "--quiet", "--amend", "--message", "Reworded", at=WEEKS_LATER)
    assert spans(ada, repo.folder) == expected

    repo.git("switch", "--quiet", "--detach", base)
    moved_on = repo.commit("Meanwhile", {"other.txt": "other"})
    repo.git("rebase", "--quiet", moved_on, "topic", at=WEEKS_LATER)
    assert spans(ada, repo.folder) == expected

    repo.git("reset", "--soft", base)
    squashed = repo.commit("Squashed", at=WEEKS_LATER)
    assert spans(ada, repo.folder) == expected

    repo.git("mv", "lib/retry.py", "lib/again.py")
    repo.commit("Rename", at=WEEKS_LATER)
    repo.commit("Format", {"lib/again.py": RETRY.replace("    ", "\t") + BY_HAND}, at=WEEKS_LATER)
    assert spans(ada, repo.folder, "lib/again.py") == expected
    assert {each["commit"] for each in blamed(ada, repo.folder, "lib/again.py")["ranges"]} == {squashed}

    many = "".join(f"handwritten_{number} = {number}\n" for number in range(20))
    repo.commit("Grow", {"lib/again.py": RETRY + BY_HAND + many}, at=WEEKS_LATER)
    repo.commit("Move down", {"lib/again.py": BY_HAND + many + RETRY}, at=WEEKS_LATER)
    assert spans(ada, repo.folder, "lib/again.py") == [(1, 1, None), (2, 21, None), (22, 24, retrying)]


def test_uncommitted_work_is_traced_whether_untracked_staged_or_renamed(ada, repo, retrying):
    repo.write("lib/retry.py", RETRY)
    assert spans(ada, repo.folder) == [(1, 3, retrying)]
    repo.git("add", "--all")
    assert [each["commit"] for each in blamed(ada, repo.folder)["ranges"]] == [None]

    commit = repo.commit("Retry")
    refunding = record(ada, "Add refunds", editing("lib/retry.py", "", REFUND), start=WEEKS_LATER)
    repo.write("lib/retry.py", RETRY + REFUND)
    assert spans(ada, repo.folder) == [(1, 3, retrying), (4, 6, refunding)]

    (repo.folder / "lib/retry.py").rename(repo.folder / "lib/again.py")
    for _ in ("unstaged", "staged"):
        ranges = blamed(ada, repo.folder, "lib/again.py")["ranges"]
        assert [(each["session_id"], each["commit"]) for each in ranges] == [(retrying, commit), (refunding, None)]
        repo.git("add", "--all")


def test_plain_lines_go_with_their_neighbours_only_where_those_agree(ada, repo, retrying):
    refunding = record(ada, "Add refunds", editing("lib/retry.py", "", REFUND))
    first, *rest = RETRY.splitlines(keepends=True)
    text = f"\n{first}\n{''.join(rest)}\n{REFUND}}}\n{BY_HAND}"
    repo.commit("Both", {"lib/retry.py": text})
    repo.commit("A brace", {"lib/retry.py": "{\n" + text})
    assert spans(ada, repo.folder) == [(1, 1, None), (2, 6, retrying), (7, 7, None), (8, 10, refunding), (11, 12, None)]
    assert "too plain" in blamed(ada, repo.folder, "lib/retry.py:1")["notes"][1]


def test_a_line_is_judged_with_the_rest_of_its_commit(ada, repo, retrying):
    """Weeks later, one matching line among many is chance, though it would be all of a range of one line."""
    many = "".join(f"handwritten_{number} = {number}\n" for number in range(20))
    repo.commit("By hand", {"lib/retry.py": RETRY.splitlines(keepends=True)[0] + many}, at=WEEKS_LATER)
    assert spans(ada, repo.folder, "lib/retry.py:1") == [(1, 1, None)]
    assert blamed(ada, repo.folder, "lib/retry.py:1")["notes"] == ["No recorded session wrote this line."]
    repo.commit("The rest", {"lib/retry.py": RETRY + many}, at=WEEKS_LATER)
    assert spans(ada, repo.folder, "lib/retry.py:2") == [(2, 2, retrying)]
    assert spans(ada, repo.folder, "lib/retry.py:3-99") == [(3, 3, retrying), (4, 23, None)]


def test_unusual_files_and_checkouts(ada, repo, retrying, tmp_path):
    odd_name = 'lib/a "b":2'
    odd = record(ada, "Add refunds", writing(odd_name, REFUND))
    repo.write(odd_name, REFUND)
    (repo.folder / "lib/retry.py").write_bytes(
        RETRY.encode("utf-8-sig").replace(b"\n", b"\r\n") + b"# caf\xe9 au lait noir"
    )
    (repo.folder / os.fsdecode(b"caf\xe9.txt")).write_text(BY_HAND)
    (repo.folder / "link.py").symlink_to("lib/retry.py")
    repo.commit("Start")
    repo.commit("More")
    repo.git("config", "blame.ignoreRevsFile", ".git-blame-ignore-revs")
    repo.git("worktree", "add", "--quiet", "--detach", tmp_path / "tree")
    expected = [(1, 3, retrying), (4, 4, None)]
    assert spans(ada, repo.folder / "lib", "retry.py") == expected
    assert spans(ada, tmp_path / "tree", "link.py") == expected
    assert spans(ada, repo.folder, odd_name) == [(1, 3, odd)]
    assert spans(ada, repo.folder, f"{odd_name}:3") == [(3, 3, odd)]
    assert spans(ada, repo.folder, os.fsdecode(b"caf\xe9.txt")) == [(1, 1, None)]

    repo.git("clone", "--quiet", "--depth=1", f"file://{repo.folder}", tmp_path / "shallow")
    repo.git("-C", tmp_path / "shallow", "remote", "remove", "origin")
    shallow, no_remote = blamed(ada, tmp_path / "shallow")["notes"]
    assert "shallow clone" in shallow and "no remote" in no_remote


def test_bad_input_names_its_cause(ada, repo, tmp_path):
    repo.commit("Start", {"lib/retry.py": RETRY, "gone.py": RETRY, "logo.png": "PNG\0", "empty.txt": ""})
    (repo.folder / "gone.py").unlink()
    (repo.folder / "dangling").symlink_to("nowhere")
    (tmp_path / "outside.py").write_text(RETRY)
    Repo(repo.folder / "vendored").write("inner.py", RETRY)
    causes = {
        "lib/retry.py:4": "out of range: lib/retry.py ends at line 3",
        "lib/retry.py:0": "counted from 1",
        "lib/retry.py:3-2": "backwards",
        "empty.txt:1": "is empty",
        "logo.png": "binary",
        "gone.py:1": "was deleted",
        "--help": "no file --help",
        "lib": "folder",
        "dangling": "regular file",
        "../outside.py": "outside this checkout",
        "vendored/inner.py": "another checkout",
        "a\0b": "NUL",
    }
    for given, cause in causes.items():
        with pytest.raises(CliError, match=re.escape(cause)):
            blamed(ada, repo.folder, given)
    with pytest.raises(CliError, match="not in a git checkout"):
        blamed(ada, tmp_path, "outside.py")
    assert blamed(ada, repo.folder, "empty.txt")["notes"] == ["The file is empty."]


def test_a_long_file_is_sent_in_parts_that_hold_no_source(ada, repo, retrying, monkeypatch):
    repo.write("lib/retry.py", "".join(f"generated_{number} = 1\n" for number in range(MAX_LINES)) + RETRY)
    site, sent = site_of(ada, repo.folder), []
    send = site.client.request
    monkeypatch.setattr(site.client, "request", lambda *request: sent.append(json.dumps(request)) or send(*request))
    ranges = blame(site, parse_target(site, "lib/retry.py"))["ranges"]
    assert [(each["start"], each["session_id"]) for each in ranges] == [(1, None), (MAX_LINES + 1, retrying)]
    assert len(sent) == 2
    assert not re.search("generated|backoff|order", "".join(sent))


def test_history_of_lines_gives_their_writers_or_else_the_file_s(ada, repo, retrying):
    refunding = record(ada, "Add refunds", editing("lib/retry.py", "", REFUND), start=AN_HOUR_LATER)
    repo.commit("Both", {"lib/retry.py": RETRY + REFUND + BY_HAND}, at=AN_HOUR_LATER + timedelta(hours=1))
    site = site_of(ada, repo.folder)

    def history(given, symbol=None, limit=10):
        return code_history(site, given, symbol, None, limit)

    whole = history("lib/retry.py")
    assert [session["session_id"] for session in whole["sessions"]] == [refunding, retrying]
    assert history("lib/retry.py:2")["sessions"] == whole["sessions"][1:]
    assert [each["session_id"] for each in history("lib/retry.py:1-6", symbol="backoff")["sessions"]] == [retrying]
    assert history("lib/retry.py:1-6", limit=1) == whole | {"sessions": whole["sessions"][:1], "notes": []}
    notes = ["No recorded session wrote this line.", "This is the history of the whole file instead."]
    assert history("lib/retry.py:7") == whole | {"notes": notes}
    with pytest.raises(CliError, match="out of range"):
        history("lib/retry.py:8")


def test_history_follows_renames_and_makes_do_with_an_older_server(ada, repo, retrying, monkeypatch):
    repo.commit("Retry", {"lib/first.py": RETRY})
    repo.git("mv", "lib/first.py", "lib/second.py")
    repo.commit("Rename")
    repo.git("mv", "lib/second.py", "lib/retry.py")
    site, queries = site_of(ada, repo.folder), []
    get = site.client.get

    def get_as_released(route, earlier_paths, **query):
        queries.append(earlier_paths)
        if earlier_paths:
            raise Refused(400, "invalid", "earlier_paths: not a known argument.")
        return get(route, **query)

    monkeypatch.setattr(site.client, "get", get_as_released)
    monkeypatch.setattr(site.client, "request", lambda method, path, body: site.client.send(method, f"{path}-unknown"))
    found = code_history(site, "lib/retry.py:2", None, None, 10)
    assert queries == [["lib/second.py", "lib/first.py"], None]
    assert [session["session_id"] for session in found["sessions"]] == [retrying]
    assert ["too old" in note for note in found["notes"]] == [True, False, True]


def test_the_commands_and_the_tool_agree(ada, repo, retrying):
    first, *rest = RETRY.splitlines(keepends=True)
    repo.commit("Retry", {"lib/retry.py": first + BY_HAND + "".join(rest)})
    text = ada.cli("blame", "lib/retry.py", cwd=repo.folder).stdout
    assert text.count(f"Asked: {PROMPT}") == text.count(EXPLANATION) == 1
    assert f"lines 1, 3-4: kapacitor show {retrying} --around 2" in text
    assert "No recorded session wrote line 2." in text
    assert retrying in ada.cli("history", "retry.py:3", cwd=repo.folder / "lib").stdout
    printed = json.loads(ada.cli("blame", "lib/retry.py:2", "--json", cwd=repo.folder, expect=1).stdout)
    with proxy(ada.environment(), repo.folder, "memory") as agent:
        assert "code_blame" in [tool.name for tool in agent.tools()]
        assert agent.call("code_blame", path="lib/retry.py:2") == printed
        short = agent.call("code_blame", path="lib/retry.py", limit=2)
        assert agent.result("code_blame", path="lib/retry.py:9").is_error
    assert short == shortened(blamed(ada, repo.folder), 2)
    assert [each["session_id"] for each in short["ranges"]] == [retrying, None]
    assert short["notes"] == ["For the ranges that were left out, ask about lib/retry.py:3-4."]


def test_edits_count_under_a_name_that_the_commit_changed_or_that_git_never_saw(ada, repo, retrying):
    many = "".join(f"handwritten_{number} = {number}\n" for number in range(20))
    drafting = record(ada, "Add refunds", writing("draft.py", REFUND))
    repo.commit("Start", {"lib/retry.py": many}, at=SESSION_START - timedelta(days=1))
    repo.git("mv", "lib/retry.py", "lib/again.py")
    repo.commit("Retry and refund", {"lib/again.py": many + RETRY, "lib/refund.py": REFUND})
    assert spans(ada, repo.folder, "lib/again.py") == [(1, 20, None), (21, 23, retrying)]
    assert spans(ada, repo.folder, "lib/refund.py") == [(1, 3, drafting)]
