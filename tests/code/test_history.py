"""A file's history: the gist of each edit, and the reverts that could have touched it."""

import pytest

from kapacitor_server.code.reverts import EditedFile, could_touch
from tests.support.repos import editing, record, writing
from tests.support.transcripts import Tool

FILE = EditedFile(
    paths={"/shop/lib/a.py"},
    other_paths={"/shop/b.py", "/shop/docs/a.py"},
    root="/shop",
    cwd="/shop",
    earlier_commits=["1a2b3c4"],
)


def shell(command, output="", failed=False):
    return Tool("Bash", {"command": command, "description": "Don't keep it"}, output, failed)


def history(person, path, **arguments):
    return person.http.get("/api/history", params={"path": path, "repo": "acme/shop", **arguments}).json()["sessions"]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git restore lib/a.py", True),
        ("git checkout HEAD~1 -- b.py ./lib/", True),
        ("git restore .", True),
        ("git restore '*.py'", True),
        ("git restore a.py", True),
        ("cd lib && git restore a.py 2>&1", True),
        ("cd docs && git restore ../lib/a.py", True),
        ("cd docs && git restore :/", True),
        ("cd docs && git reset --hard", True),
        ("git diff --name-only | xargs git checkout -- ", True),
        ("git checkout -- $(git diff --name-only)", True),
        ("bash -c 'git restore lib/a.py'", True),
        ("git revert --no-edit HEAD", True),
        ("git restore lib/a.py 'unclosed", True),
        ("git restore b.py && cat lib/a.py", False),
        ("git restore b.py\ngit add lib/a.py", False),
        ("git restore docs/a.py lib/a.pyc li", False),
        ("git restore --staged lib/a.py; git restore b.py", False),
        ("git -C docs restore .", False),
        ("git restore a.py\nworkdir: /shop/docs", False),
        ("cd /tmp/trial && git reset --hard", False),
        ("echo 'git reset --hard'", False),
        ("git revert 1a2b3c4d5e 2>&1", False),
        ("git revert --abort", False),
    ],
)
def test_whether_a_revert_could_touch_a_file(command, expected):
    assert could_touch(command, FILE) is expected


def test_a_file_has_only_its_own_reverts(ada):
    long_list = " ".join(f"docs/page_{number}.md" for number in range(40))
    edits = [writing(path, "x") for path in ("lib/a.py", "a.py", "b.py")]
    record(ada, "go", *edits, shell("git restore a.py"), shell(f"git checkout -- {long_list} lib/a.py"))
    reverts = {
        path: [revert["event_index"] for revert in history(ada, path)[0].get("reverts", [])]
        for path in ("lib/a.py", "a.py", "b.py")
    }
    assert reverts == {"lib/a.py": [9], "a.py": [7], "b.py": []}


def test_a_gist_says_what_changed_and_why(ada):
    change = editing("a.py", "def retry(order):\n    wait(1)", "def retry(order):\n    try:\n        backoff(order)")
    record(ada, "go", "A **backoff** spares\nthe warehouse.", change, "and now", writing("a.py", "}"))
    (session,) = ada.tool("code_history", path="a.py")["sessions"]
    gists = [edit["gist"] for edit in session["edits"]]
    assert gists == ["+1 -0 `}`", "+2 -1 `backoff(order)` · A backoff spares the warehouse."]


def test_line_numbers_and_earlier_names_lead_to_the_file(ada):
    old, new, odd = (record(ada, "go", writing(path, "x")) for path in ("old/a.py", "lib/b.py", "lib/b.py:7"))

    def editors(path, **arguments):
        return {session["session_id"] for session in history(ada, path, **arguments)}

    assert editors("lib/b.py:12") == editors("b.py:12-40") == {new}
    assert editors("lib/b.py:7") == {odd}
    assert editors("lib/b.py", earlier_paths=["old/a.py"]) == {old, new}
    assert editors("lib/b.py", earlier_paths=["a.py"]) == {new}


def test_a_file_that_the_shell_wrote_counts_once_even_if_the_command_then_failed(ada, team):
    command = "cat > a.py <<'EOF'\nfirst_written = 1\nEOF\npython a.py"
    refused = shell(command, "The user doesn't want to proceed with this tool use.", failed=True)
    session = record(ada, "go", shell(command, "Error", failed=True), refused)
    # As after a backfill, only the index knows of the writes. It has a row for each here-document.
    team.sql("DELETE FROM activities WHERE kind = 'edit'")
    team.sql(
        """INSERT INTO edit_lines (tenant_id, stream_id, event_index, at, by_shell, path, added, removed)
           SELECT tenant_id, stream_id, index, at, true, 'a.py', '', '' FROM events, generate_series(1, 2)
           WHERE kind = 'tool_call'"""
    )
    (found,) = history(ada, "a.py")
    assert [(edit["event_index"], edit.get("failed", False)) for edit in found["edits"]] == [(3, True), (1, False)]
    assert 'event=1#e1" title="a.py">a.py</a>\n    <span>1 edit' in ada.browser.get(f"/sessions/{session}").text
