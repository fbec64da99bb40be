import json
import socket
import subprocess

import pytest

from kapacitor_server.mcp.tools import manifest
from tests.support.mcp_client import proxy
from tests.support.people import make_checkout
from tests.support.transcripts import Tool, claude_records

SHOP = {"Kapacitor-Repo": "acme/shop", "Kapacitor-Branch": "main"}


def remember(person, content, headers=SHOP, **arguments):
    return person.tool("memory_memorize", headers, content=content, **arguments)["id"]


def recalled(person, headers=SHOP, **arguments):
    return [memory["content"] for memory in person.tool("memory_recall", headers, **arguments)["memories"]]


def test_the_proxy_sets_the_scope_and_follows_the_branch(ada):
    shop = make_checkout(ada.home / "shop")
    with proxy(ada.environment(), shop, "memory") as agent:
        writers = {tool.name for tool in agent.tools() if not tool.annotations.read_only_hint}
        assert writers == {"memory_memorize", "memory_correct", "memory_govern", "memory_handoff", "report_status"}
        agent.call("memory_handoff", done="on main")
        agent.call("memory_memorize", content="Use the outbox", kind="decision")
        subprocess.run(["git", "-C", shop, "checkout", "-qb", "feat"], check=True)
        agent.call("memory_handoff", done="on feat", next_steps=["a", "b"])
        assert agent.call("memory_recall", query="outbox")["memories"][0]["branch"] == "main"
        assert agent.call("memory_stats")["by_kind"] == {"handoff": 2, "decision": 1}
    assert recalled(ada, kind="handoff") == ["Done: on main", "Done: on feat\nNext steps: a; b"]
    remember(ada, "tabs", kind="preference", everywhere=True)
    remember(ada, "personal", headers={})
    assert recalled(ada, {"Kapacitor-Repo": "acme/blog"}) == ["tabs"] and recalled(ada, {}) == ["personal", "tabs"]


def test_the_tool_list_is_under_3000_tokens_and_insights_add_under_700():
    tools = {name: toolset["tools"] for name, toolset in manifest().items()}
    assert len(json.dumps(tools.pop("insights"), separators=(",", ":"))) < 700 * 3
    assert len(json.dumps(list(tools.values()), separators=(",", ":"))) < 3000 * 3


def test_a_corrected_memory_is_recalled_only_in_its_new_form(ada, bob):
    memory = remember(ada, "Retries stop after five attempts", audience="org")
    assert (
        ada.tool("memory_memorize", SHOP, content="retries stop after five attempts now")["near_duplicate"]["id"]
        == memory
    )
    ada.tool("memory_correct", id=memory, content="Retries stop after nine attempts")
    assert (
        recalled(bob, query="five retries") == ["Retries stop after nine attempts"]
        and recalled(bob, query="five") == []
    )
    assert "five" in str(ada.tool("memory_recall", id=memory)) and "five" not in str(
        bob.tool("memory_recall", id=memory)
    )
    own = bob.tool("memory_correct", id=memory, content="Retries never stop")
    assert own["corrects"] == memory and recalled(bob) == ["Retries never stop"]
    assert own["id"] not in str(ada.tool("memory_recall", id=memory))
    bob.browser.post("/memories/govern", id=own["id"], audience="org")
    assert ada.tool("memory_recall", id=memory)["memories"][0]["corrected_by"] == [own["id"]]


def test_a_citation_shows_only_to_those_who_can_see_the_session(ada, bob):
    records = claude_records("decide", "ok", "keep it", Tool("mcp__kapacitor-memory__memory_memorize", {}), "done")
    session = ada.upload(records=records[:2])
    remember(ada, "Use the outbox", SHOP | {"Kapacitor-Session": session}, audience="org")
    ada.upload(records=records, session_id=session)
    citations = [person.tool("memory_recall", SHOP)["memories"][0]["citation"] for person in (ada, bob)]
    assert citations == [{"session_id": session, "event_index": 3}, None]


@pytest.mark.parametrize(
    ("headers", "arguments", "message"),
    [
        (SHOP, {"content": " "}, "cannot be empty"),
        (SHOP, {"content": "x" * 4001}, "4,000"),
        (SHOP, {"content": "x", "repo": "acme/blog"}, "out of scope"),
        (SHOP, {"content": "x", "everywhere": True}, "Only a preference"),
        (SHOP, {"content": "x", "audience": "world"}, "audience must be"),
        ({}, {"content": "x", "audience": "org"}, "personal"),
    ],
)
def test_bad_memories_get_a_clear_error(ada, headers, arguments, message):
    result = ada.call_tool("memory_memorize", headers, **arguments).json()["result"]
    assert result["isError"] and message in result["content"][0]["text"] and recalled(ada, repo="all") == []


def test_a_secret_is_redacted(team, ada):
    remember(ada, "log in with DB_PASSWORD=hunter2hunter2")
    assert recalled(ada) == ["log in with DB_PASSWORD=[REDACTED]"]
    assert "hunter2" not in team.everything_stored()


def hook(person, cwd, event, prompt="", **variables):
    payload = json.dumps({"session_id": "new-session", "cwd": str(cwd), "hook_event_name": event, "prompt": prompt})
    output = person.cli("hook", stdin=payload, **variables).stdout
    return output and json.loads(output)["hookSpecificOutput"]["additionalContext"]


def test_the_brief_is_bounded_and_labelled_and_the_prompt_hook_is_opt_in(ada):
    shop = make_checkout(ada.home / "shop")
    assert hook(ada, shop, "SessionStart") == ""
    ada.upload("tidy the outbox")
    for kind in ("handoff", "decision", "risk", "preference") * 8:
        remember(ada, f"{kind} " + "長い文章 " * 500, kind=kind)
    remember(ada, "The warehouse API times out after two seconds")
    brief = hook(ada, shop, "SessionStart")
    assert len(brief.encode()) <= 4500 and brief.startswith("Recalled by Kapacitor: history")
    assert all(
        part in brief for part in ("Last handoff:\n- ada,", "Key decisions:\n-", "Known risks:\n-", "Tidy the outbox")
    )
    assert hook(ada, shop, "UserPromptSubmit", "why does the warehouse time out?") == ""
    ada.cli("config", "set", "prompt_memories", "on")
    assert "two seconds" in hook(ada, shop, "UserPromptSubmit", "why does the warehouse time out?")
    assert hook(ada, shop, "UserPromptSubmit", "rename the warehouse column in the report") == ""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert hook(ada, shop, "SessionStart", KAPACITOR_URL=f"http://127.0.0.1:{silent.getsockname()[1]}") == ""


def test_setup_can_leave_memories_out(ada):
    (ada.home / ".claude").mkdir()
    for options, servers in (([], ["kapacitor", "kapacitor-memory"]), (["--no-memories"], ["kapacitor"])):
        ada.cli("setup", "--no-prompt", *options)
        assert list(json.loads((ada.home / ".claude.json").read_text())["mcpServers"]) == servers


def test_commands_and_an_idempotent_import(ada):
    shop = make_checkout(ada.home / "shop")
    (shop / "CLAUDE.md").write_text(
        "# Rules\n## Tests\nRun make test.\n```sh\n# not a heading\n```\n## Style\nUse tabs.\n"
    )
    (shop / ".cursor/rules").mkdir(parents=True)
    (shop / ".cursor/rules/a.mdc").write_bytes(b"\xef\xbb\xbf---\r\nglobs: '*'\r\n---\r\nPrefer small files.\r\n")

    def run(*arguments, **keywords):
        return ada.cli("memory", *arguments, cwd=shop, **keywords).stdout

    assert "3 notes" in run("import", "--dry-run") and recalled(ada) == []
    assert "3 stored" in run("import", "--yes") and "Prefer small files." in recalled(ada)
    (shop / "CLAUDE.md").write_text((shop / "CLAUDE.md").read_text().replace("tabs", "spaces"))
    assert "2 unchanged, 1 updated" in run("import", "--yes")
    memory = json.loads(run("add", "Kafka is too heavy", "--kind", "decision", "--json"))["id"]
    run("correct", memory, "Kafka is fine")
    assert "is fine" in run("search", "kafka") and "too heavy" in run("show", memory) and memory in run("list")
    run("forget", memory)
    run("search", "kafka", expect=1)


def test_a_shared_session_does_not_republish_a_private_memory(team, ada):
    calls = [
        Tool("mcp__kapacitor-memory__memory_memorize", {"content": "pangolin"}),
        Tool("memory_handoff", {"done": "pangolin"}),
        Tool("Bash", {"command": "cd x && kapacitor memory add 'the pangolin'"}, "no", failed=True),
    ]
    ada.upload("note it", *calls, "wombat", visibility="org")
    assert "pangolin" not in team.everything_stored() and "wombat" in team.everything_stored()


def test_a_second_correction_replaces_the_first_and_yields_to_the_authors(ada, bob):
    memory = remember(ada, "five attempts", audience="org")
    for content in ("six attempts", "seven attempts"):
        bob.tool("memory_correct", id=memory, content=content)
    assert recalled(bob) == ["seven attempts"]
    ada.tool("memory_correct", id=memory, content="nine attempts")
    assert recalled(bob) == ["nine attempts", "seven attempts"]


def test_import_keeps_folders_apart_and_never_cuts_a_key(team, ada):
    key = "-----BEGIN RSA PRIVATE KEY-----\n" + f"{'MIIEvQ' * 10}\n" * 70 + "-----END RSA PRIVATE KEY-----"
    for name in (".claude", "one", "two"):
        (ada.home / name).mkdir()
        (ada.home / name / "CLAUDE.md").write_text(f"Rule of {name}\n{key}")
    for name in ("one", "two"):
        ada.cli("memory", "import", "--yes", cwd=ada.home / name)
    assert len(recalled(ada, {})) == 3 and "MIIEvQ" not in team.everything_stored()


def test_an_agent_in_an_excluded_repo_stores_no_memory(ada):
    with proxy(ada.environment(), make_checkout(ada.home / "shop"), "memory") as agent:
        agent.call("memory_memorize", content="before")
        ada.cli("config", "set", "excluded_repos", "acme/*")
        assert "recording is off" in agent.result("memory_memorize", content="after").content[0].text
    assert recalled(ada) == ["before"]
