"""The index of edits: filled by uploads and in the background, rebuilt and erased."""

import json
import uuid

import pytest

from kapacitor.contract.lines import line_hash
from kapacitor_server.operations.edit_backfill import backfill_edits
from kapacitor_server.operations.redacting import redact_sessions
from kapacitor_server.operations.reindexing import reindex_tenant
from kapacitor_server.sessions.edit_lines import has_unindexed_edits
from kapacitor_server.sessions.selection import Selection
from tests.code.test_attribution import RETRY, writers
from tests.support.formats import codex_event, codex_header
from tests.support.repos import SESSION_START, Repo, record, writing
from tests.support.transcripts import Tool, as_lines, claude_records

BY_SHELL = Tool("Bash", {"command": f"cd lib && cat > retry.py <<'EOF'\n{RETRY}EOF"})
PATCH = "\n+".join(["*** Begin Patch\n*** Add File: lib/retry.py", *RETRY.splitlines()]) + "\n*** End Patch"
CODEX_CALLS = {
    "tool": {"type": "custom_tool_call", "name": "apply_patch", "input": PATCH},
    "shell": {"type": "function_call", "name": "shell", "arguments": json.dumps({"command": f"apply_patch <<E\n{PATCH}\nE"})},
    "script": {"type": "custom_tool_call", "name": "exec", "input": f"await tools.apply_patch({json.dumps(PATCH)})"},
}  # fmt: skip


@pytest.fixture
def repo(tmp_path):
    repo = Repo(tmp_path / "shop")
    repo.commit("Retry", {"lib/retry.py": RETRY})
    return repo


def rows(team):
    return team.sql("SELECT event_index, path, added, removed FROM edit_lines ORDER BY 1, 2")


def told_of_a_backlog(team, forget_progress=False):
    """The members for whom it is pending. One transaction keeps the server's own chore from coming in between."""
    members = team.sql("SELECT id, username FROM members")

    async def ask(ctx):
        told = []
        async with ctx.write() as tx:
            if forget_progress:
                await tx.run("DELETE FROM edit_progress")
            for tx.member_id, username in members:
                if await has_unindexed_edits(tx, Selection()):
                    told.append(username)
        return told

    return team.do(ask)


def forget_from(team, index):
    """Leaves what a server without the index would have, had it stored the events from there on."""
    progress = f"UPDATE edit_progress SET indexed_events = {index}" if index else "DELETE FROM edit_progress"
    team.sql(f"DELETE FROM edit_lines WHERE event_index >= {index}; {progress}")


def test_each_form_of_a_codex_patch_leads_to_its_session(ada, repo):
    at = SESSION_START.isoformat()
    output = {"type": "custom_tool_call_output", "output": "Done"}
    forms = [
        [{"timestamp": at, "type": "response_item", "payload": {"call_id": "1", **item}} for item in (call, output)]
        for call in CODEX_CALLS.values()
    ]
    item = {
        "type": "FileChange",
        "id": "1",
        "changes": {"/gone/aviary/lib/retry.py": {"type": "add", "content": RETRY}},
    }
    for records in [*forms, [codex_event("item_completed", at, item=item)]]:
        session = ada.upload(records=[codex_header(str(uuid.uuid4()), at), *records], provider="codex")
        assert writers(ada, repo) == [session]
        ada.api("DELETE", f"/sessions/{session}")


def test_a_notebooks_cell_matches_the_saved_json(ada, repo):
    session = record(ada, "Go", Tool("NotebookEdit", {"notebook_path": "retry.ipynb", "new_source": RETRY}))
    repo.commit("Explore", {"retry.ipynb": json.dumps(RETRY.splitlines(keepends=True), indent=1)})
    assert writers(ada, repo) == [session]


def test_a_session_from_before_the_index_is_filled_once_and_erased_with_its_session(team, ada, bob, repo):
    session = record(ada, "Go", BY_SHELL, visibility="private")
    assert writers(ada, repo) == [session] and not told_of_a_backlog(team)
    expected = rows(team)
    team.sql("UPDATE events SET files = '{}'")
    assert told_of_a_backlog(team, forget_progress=True) == ["ada"]
    forget_from(team, 0)
    for work in (backfill_edits, backfill_edits, reindex_tenant):
        team.do(work)
        assert rows(team) == expected and not told_of_a_backlog(team)
    ada.api("DELETE", f"/sessions/{session}")
    assert rows(team) == team.sql("SELECT * FROM edit_progress") == []


@pytest.mark.parametrize("indexed", [0, 3, 5])
def test_a_session_that_grows_while_partly_indexed(team, ada, indexed):
    lines = as_lines(claude_records("Go", *(writing(name, RETRY) for name in "abc")))
    session = uuid.uuid4()
    ada.send_lines(session, lines[:5]).raise_for_status()
    forget_from(team, indexed)
    ada.send_lines(session, lines[5:], after=lines[:5]).raise_for_status()
    if indexed < 5:
        team.do(backfill_edits)
    assert [row[:2] for row in rows(team)] == [(1, "a"), (3, "b"), (5, "c")]


def test_redaction_leaves_no_hash_and_no_path_behind(team, ada):
    async def redact(ctx):
        return [each async for each in redact_sessions(ctx, lambda text: text.replace("walrus", "[gone]"), False)]

    line = "codename = walrus"
    secret_hash = line_hash(line).to_bytes(4)
    record(ada, "Go", writing("walrus.py", line), Tool("Bash", {"command": f"cat > walrus.txt <<E\n{line}\nE"}))
    assert [row[2] for row in rows(team)] == [secret_hash] * 2
    team.do(redact)
    assert [path for _, path, added, _ in rows(team) if added != secret_hash] == ["[gone].py", "[gone].txt"]
