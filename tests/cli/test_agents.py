"""What each agent's file says about it."""

import json
import tomllib

import pytest

from kapacitor.agents import copilot
from kapacitor.agents.agent import Phase
from kapacitor.agents.registry import RECORDED, all_targets, phase_of, sender_of, session_in_payload
from kapacitor.hook import may_be_answered
from tests.support.servers import SAMPLES


@pytest.mark.parametrize("name", RECORDED)
def test_a_hook_waits_for_exactly_the_events_that_can_be_answered(name):
    hooks = all_targets()[name].hooks
    events = [*RECORDED[name].hook_protocol.phases, *(hooks.events if hooks else ())]
    assert events
    for event in events:
        assert may_be_answered(event) == (phase_of(event) in (Phase.START, Phase.PROMPT)), event
    if hooks and hooks.prompt_event:
        assert phase_of(hooks.prompt_event) is Phase.PROMPT


@pytest.mark.parametrize("sample", ["claude-Stop", "codex-Stop", "gemini-AfterAgent"])
def test_a_real_payload_names_its_agent_and_session(sample):
    payload = json.loads((SAMPLES / "hooks" / f"{sample}.json").read_text())
    assert sender_of(payload, None) == sample.partition("-")[0]
    assert session_in_payload(payload)


def test_only_cursors_payload_overrules_the_agent_that_a_hook_was_installed_for():
    assert sender_of({"sessionID": "s"}, None) == "opencode"
    assert sender_of({"sessionId": "s"}, None) == "copilot"
    assert sender_of({"sessionId": "s"}, "claude") == "claude"
    assert sender_of({"workspace_roots": []}, "claude") == "cursor"


def test_claude_code_may_call_only_the_reading_tools_without_asking(ada):
    ada.cli("integrations", "add", "claude")
    assert json.loads((ada.home / ".claude/settings.json").read_text())["permissions"]["allow"] == [
        "mcp__kapacitor",
        "mcp__kapacitor-memory__memory_recall",
        "mcp__kapacitor-memory__memory_stats",
        "mcp__kapacitor-memory__code_history",
        "mcp__kapacitor-memory__work_context",
        "mcp__kapacitor-memory__code_blame",
        "mcp__kapacitor-memory__code_review",
    ]


def test_the_variables_that_a_person_passes_to_codex_survive_a_sync(ada):
    ada.cli("integrations", "add", "codex")
    config = ada.home / ".codex/config.toml"
    config.write_text(config.read_text().replace('"KAPACITOR_URL"', '"HTTPS_PROXY"'))
    ada.cli("integrations", "sync")
    assert "HTTPS_PROXY" in tomllib.loads(config.read_text())["mcp_servers"]["kapacitor"]["env_vars"]


@pytest.mark.parametrize(
    ("workspace", "cwd", "title"),
    [
        ("cwd: /shop\nname: Terns\nsummary: Skuas\n", "/shop", "Terns"),
        ("\ufeffcwd: '/ada''s shop'\r\nsummary: \"Terns: a \\\"census\\\"\"\r\n", "/ada's shop", 'Terns: a "census"'),
        ("summary: >-\n  Count the\n  terns\n", None, "Count the terns"),
        ("summary: no\n", None, "no"),
        ("summary: 1.10\n", None, "1.10"),
        ("cwd: [/shop]\nname: {a: b}\n", None, None),
        ("- a list\n", None, None),
        ("summary: 'never closed\n", None, None),
        ('summary: "\\UFFFFFFFF"\n', None, None),
        ("\0", None, None),
        ("", None, None),
        pytest.param("- " * 5000, None, None, id="nested too deeply"),
    ],
)
def test_copilots_workspace_file_is_read_as_yaml_text(tmp_path, workspace, cwd, title):
    (tmp_path / "events.jsonl").write_text('{"type": "session.start"}\n')
    (tmp_path / "workspace.yaml").write_bytes(workspace.encode())
    session = copilot.session_at(tmp_path, tmp_path / "events.jsonl")
    assert (session.cwd, session.title, session.problem) == (cwd, title, None)
