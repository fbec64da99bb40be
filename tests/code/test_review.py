"""What a reviewer learns of a branch, by the command, its comment and its tools."""

import json
import re
from datetime import timedelta

import pytest
from markdown_it import MarkdownIt
from mcp import StdioServerParameters

from kapacitor.code.review import review
from kapacitor.code.review_markdown import MAX_CHARS, as_comment
from kapacitor.code.revisions import resolve
from kapacitor.code.site import Site
from kapacitor.errors import CliError
from kapacitor.integrations.skills import skill_changes
from kapacitor.local.checkout import inspect
from kapacitor.mcp.local_toolsets import TOOLS
from kapacitor.remote.client import Client
from kapacitor.remote.headers import caller_headers
from kapacitor_server.transcripts.tool_calls import holds_recalled_text
from tests.support.mcp_client import connected
from tests.support.repos import SESSION_START, Repo, editing, record, writing
from tests.support.servers import BIN
from tests.support.transcripts import Tool

RETRY = "def retry_later(order):\n    delay = backoff(order.attempts)\n    schedule(order, delay)\n"
LIMITS = "most_attempts = 5\nlongest_delay = 3600\nshortest_delay = 2\n"
REFUSED = "The user doesn't want to proceed with this tool use."


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setenv("KAPACITOR_CONFIG_DIR", str(tmp_path / "config"))
    repo = Repo(tmp_path / "shop")
    files = {"old_name.txt": "a file that keeps its content\n", "flags.py": "on = 0\n", "gone.py": "obsolete_code()\n"}
    repo.commit("Start", files, at=SESSION_START - timedelta(days=1))
    repo.git("switch", "--quiet", "--create", "retries")
    return repo


def site_of(person, repo):
    client, here = Client(person.url, person.token), inspect(str(repo.folder))
    client.headers = caller_headers(here, None)
    return Site(here, client, [str(repo.folder)], None)


def reviewed(person, repo, target=None, **options):
    site = site_of(person, repo)
    return review(site, resolve(site, target), **options).as_json()


def comment(person, repo):
    return as_comment(reviewed(person, repo, only_org_visible=True))


def show_to(person, session, visibility):
    person.api("PUT", f"/sessions/{session}/visibility", {"visibility": visibility})
    return session


def running(command, output="3 passed", failed=False):
    return Tool("Bash", {"command": command}, output, failed)


def test_a_review_tells_the_request_the_plan_what_was_dropped_and_the_last_test_results(ada, repo):
    session = record(
        ada,
        "Make failed orders try again later",
        Tool("ExitPlanMode", {"plan": "# Poll from a cron job\n\nEvery minute."}, REFUSED, failed=True),
        Tool("ExitPlanMode", {"plan": "# Back off in the worker\n\nDouble the delay."}),
        Tool("Write", {"file_path": "/gone/shop/cron.py", "content": "poll_forever()"}, REFUSED, failed=True),
        running("pytest tests/unit", "1 failed", failed=True),
        running("pytest tests/slow", "FAILED test_outage", failed=True),
        running("git restore worker.py"),
        writing("retry.py", RETRY),
        running("pytest tests/unit"),
        "We decided to use a backoff because the warehouse is easily overloaded.",
    )
    repo.commit("Retry", {"retry.py": RETRY})
    found = reviewed(ada, repo)
    (story,) = found["sessions"]
    assert (story["session_id"], story["lines_in_diff"]) == (session, 3)
    assert story["asked"] == "Make failed orders try again later" and story["plan"].startswith("# Back off")
    assert "backoff" in story["decisions"][0]["text"]
    assert [(point["kind"], point["text"]) for point in story["dropped"]] == [
        ("replaced_plan", "Poll from a cron job"),
        ("refused_edit", "cron.py"),
        ("reverted", "git restore worker.py"),
    ]
    assert [(run["command"], run["failed"], run["edited_afterwards"]) for run in story["tests"]] == [
        ("pytest tests/unit", False, False),
        ("pytest tests/slow", True, True),
    ]
    assert not found["edited_after_last_test"]

    record(ada, "Set limits", writing("limits.py", LIMITS), start=SESSION_START + timedelta(minutes=5))
    repo.commit("Limit", {"limits.py": LIMITS})
    assert reviewed(ada, repo)["edited_after_last_test"]


def test_hunks_are_those_of_the_net_diff_and_follow_renames(ada, repo):
    kept = record(ada, "Retry orders", writing("draft.py", RETRY))
    undone = record(ada, "Set limits", writing("limits.py", LIMITS))
    repo.commit("Draft", {"draft.py": RETRY, "limits.py": LIMITS, "debug.py": "print(everything)\n"})
    repo.git("rm", "--quiet", "limits.py", "debug.py", "gone.py")
    repo.git("mv", "draft.py", "retry.py")
    repo.git("mv", "old_name.txt", "new_name.txt")
    repo.commit("Tidy", {"flags.py": "on = 1\n", "logo.png": "\0\1"})
    repo.commit("By hand", {"retry.py": "import warehouse\n\nimport scheduling\n" + RETRY})
    found = reviewed(ada, repo, "main..retries")
    assert {each["session_id"]: each["lines_in_diff"] for each in found["sessions"]} == {kept: 3, undone: 0}
    assert found["unexplained"] == [
        {"path": "gone.py", "added": [], "removed": [[1, 1]], "lines": 1, "is_partly_explained": False},
        {"path": "retry.py", "added": [[1, 3]], "removed": [], "lines": 2, "is_partly_explained": True},
    ]
    assert {part["path"]: part["reason"] for part in found["unchecked"]} == {
        "flags.py": "only short, moved or re-indented lines",
        "logo.png": "a binary file",
        "new_name.txt": "only renamed, from old_name.txt",
    }
    assert (found["explained_lines"], found["unexplained_lines"], found["unchecked_lines"]) == (3, 3, 3)


def test_a_line_written_by_hand_is_not_explained_by_a_session_that_wrote_it_elsewhere(ada, repo):
    by_hand = "def cancel_order(order):\n    schedule(order, delay)\n"
    repo.commit("By hand", {"retry.py": by_hand}, at=SESSION_START - timedelta(hours=1))
    record(ada, "Retry orders", editing("retry.py", "", RETRY))
    repo.commit("Retry", {"retry.py": by_hand + RETRY})
    found = reviewed(ada, repo)
    assert (found["explained_lines"], found["unexplained"][0]["added"]) == (3, [[1, 2]])


def test_a_file_too_large_to_send_is_unchecked_and_the_rest_is_matched(ada, repo):
    record(ada, "Retry orders", writing("retry.py", RETRY))
    repo.commit("Retry", {"retry.py": RETRY, "table.txt": "".join(f"generated {n}\n" for n in range(61_000))})
    found = reviewed(ada, repo)
    assert (found["explained_lines"], found["unexplained"]) == (3, [])
    assert [(part["path"], part["reason"]) for part in found["unchecked"]] == [("table.txt", "too large to match")]


def test_a_comment_holds_no_trace_of_a_session_that_the_team_cannot_see(ada, bob, repo):
    show_to(ada, record(ada, "Retry orders", writing("retry.py", RETRY)), "org")
    repo.commit("Retry", {"retry.py": RETRY, "limits.py": LIMITS})
    without_it = comment(ada, repo)
    assert "Retry orders" in without_it and "`limits.py`: added 1-3" in without_it and holds_recalled_text(without_it)

    secret = show_to(ada, record(ada, "Cap the zebra", writing("limits.py", LIMITS), running("pytest")), "org")
    assert "zebra" in comment(ada, repo) and f"{ada.url}/sessions/{secret}" in comment(ada, repo)
    ada.api("PUT", f"/sessions/{secret}/hidden", {"hidden": True})
    assert comment(ada, repo) == without_it
    ada.api("PUT", f"/sessions/{secret}/hidden", {"hidden": False})
    show_to(ada, secret, "private")
    assert reviewed(ada, repo)["unexplained"] == [] and "zebra" not in json.dumps(reviewed(bob, repo))
    ada.api("PUT", f"/sessions/{secret}/shares/users/bob")
    assert "zebra" in json.dumps(reviewed(bob, repo)) and comment(bob, repo) == without_it
    done = ada.cli("review", "--markdown", cwd=repo.folder)
    assert done.stdout == without_it + "\n" and secret in done.stderr and "kapacitor share" in done.stderr


def test_what_a_session_says_stays_text_in_a_comment(ada, repo):
    markup = "Ask @acme/admins <img src=x> ![a](//a.example/b) [c](d) `e``@f www.g.example #12 &#64;h | \\`<b>` ``` $x$"
    plan = Tool("ExitPlanMode", {"plan": f"{markup}\n\n/merge\n---\n{'long ' * 5000}"})
    show_to(ada, record(ada, markup, plan, writing("retry.py", RETRY), running(f"pytest `{markup}")), "org")
    repo.commit("Retry", {"retry.py": RETRY, "`@evil\n# <b>.py": LIMITS})
    found = reviewed(ada, repo, only_org_visible=True)
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(as_comment(found))
    spans = [span for block in blocks for span in block.children or ()]
    assert not {token.type for token in blocks + spans} & {"html_block", "html_inline", "image", "table_open", "fence"}
    assert all(span.attrs["href"].startswith(ada.url) for span in spans if span.type == "link_open")
    prose = " ".join(span.content for span in spans if span.type == "text")
    assert "<img src=x>" in prose and not re.search(r"@|www\.|#\d", prose)

    point = {"kind": "decided", "text": "*" * 1000, "event_index": 1}
    many = found | {"sessions": [found["sessions"][0] | {"decisions": [point] * 30}] * 50}
    assert len(as_comment(many)) <= MAX_CHARS and "more sessions" in as_comment(many)


def test_the_review_toolset_keeps_to_the_changes_sessions_and_follows_access(ada, bob, repo):
    turns = ("Retry orders", "A backoff spares the warehouse.", writing("lib/retry.py", RETRY))
    session = show_to(ada, record(ada, *turns), "org")
    show_to(ada, record(ada, "Count the warehouse's shelves"), "org")
    repo.commit("Retry", {"lib/retry.py": RETRY + "by_hand_alone()\n"})
    repo.git("switch", "--quiet", "main")
    command = {"command": str(BIN / "kapacitor"), "args": ["mcp", "review", "retries"]}
    with connected(StdioServerParameters(**command, env=bob.environment(), cwd=repo.folder)) as agent:
        assert len(agent.tools()) == 5
        assert agent.call("get_review_summary")["sessions"][0]["session_id"] == session
        assert agent.call("get_review_summary", target="main")["sessions"] == []
        (file,) = agent.call("list_review_files")["files"]
        assert (file["session_ids"], file["explained_lines"], file["unexplained_lines"]) == ([session], 3, 1)
        context = agent.call("get_file_context", path="retry.py")
        (edit,) = context["edits"]
        assert edit["added"] == [[1, 3]] and edit["said"]["explanation"]["text"] == turns[1]
        assert context["unexplained"][0]["added"] == [[4, 4]]
        assert {hit["session_id"] for hit in agent.call("search_review_sessions", query="warehouse")["hits"]} == {
            session
        }
        assert agent.call("get_session_transcript", session_id=session)["events"]
        show_to(ada, session, "private")
        assert agent.call("get_review_summary")["sessions"] == []
        assert agent.call("search_review_sessions", query="warehouse")["hits"] == []
    assert (ada.found("warehouse", session_ids=[session]), bob.found("warehouse", session_ids=[session])) == (
        [session],
        [],
    )


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("code_review", {"target": "--output=x"}, "names no commit"),
        ("code_review", {"target": 77}, "pull request 77"),
        ("get_file_context", {"path": "other.py", "target": "main"}, "does not change 'other.py'"),
    ],
)
def test_bad_input_is_named(ada, repo, tool, arguments, cause):
    with pytest.raises(CliError, match=cause):
        TOOLS[tool].call(site_of(ada, repo), arguments)


def test_the_text_says_who_wrote_what_and_keeps_a_terminal_safe(ada, repo):
    repo.commit("Retry", {"retry.py": RETRY + "by_hand_alone()\n", "\x1b]0;x\x07.py": LIMITS})
    assert "No recorded session wrote any of the 7 changed lines" in ada.cli("review", cwd=repo.folder, expect=1).stdout
    session = record(ada, "Retry orders", editing("retry.py", "", RETRY))
    printed = ada.cli("review", cwd=repo.folder).stdout
    assert session in printed and "retry.py: added 4" in printed and "No test run was recorded" in printed
    assert "\x1b" not in printed and holds_recalled_text(printed)


def test_the_skill_leaves_an_agents_own_review_command_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("KAPACITOR_CONFIG_DIR", str(tmp_path / "config"))
    written = [change.path.parent.name for change in skill_changes(tmp_path / "skills", True) if change.after]
    assert "kapacitor-review" in written and "review" not in written
