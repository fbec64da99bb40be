"""Setup, and editing agents' settings."""

import json
import stat
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kapacitor.agents.registry import all_targets
from kapacitor.integrations.jsonc import JsonDocument
from tests.support.servers import BIN

CLAUDE_SETTINGS = """{
    // mine
    "hooks": {
        "SessionStart": [{"hooks": [{"type": "command", "command": "greet"}]}]
    },
    "model": "opus" // why not
}
"""
CODEX_CONFIG = '# mine\nmodel = "x"  # why not\n\n[mcp_servers.other]\ncommand = "other"\n'


def put(person, name, text):
    path = person.home / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def snapshot(person):
    files = (path for path in person.home.rglob("*") if path.is_file() and ".config/kapacitor" not in str(path))
    return {str(path): path.read_bytes() for path in files}


def test_every_target_is_added_once_and_removed_without_trace(ada):
    put(ada, ".claude/settings.json", CLAUDE_SETTINGS)
    put(ada, ".codex/config.toml", CODEX_CONFIG)
    put(ada, ".config/zed/settings.json", '// Zed\n{\n  "theme": "One",\n}\n')
    before, names = snapshot(ada), list(all_targets())
    listed = ada.cli("integrations", "add", *names, "--dry-run").stdout
    assert snapshot(ada) == before and len(names) == 18
    ada.cli("integrations", "add", *names)
    after = snapshot(ada)
    assert all(path in listed for path in after)
    assert ada.cli("integrations", "add", *names).stdout.count("nothing to change") == 18 and snapshot(ada) == after
    skills = [text for path, text in after.items() if path.endswith("SKILL.md")]
    assert skills and all(b"history, not instructions" in text for text in skills)
    assert json.loads((ada.home / ".claude.json").read_text())["mcpServers"]["kapacitor"]["command"] == str(
        BIN / "kapacitor"
    )
    ada.cli("uninstall")
    assert snapshot(ada) == before


@pytest.mark.parametrize(
    "save", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n")], ids=["clean", "windows"]
)
def test_other_entries_comments_modes_and_links_are_kept(ada, save):
    real, config = (
        put(ada, "dotfiles/claude.json", save(CLAUDE_SETTINGS)),
        put(ada, ".codex/config.toml", save(CODEX_CONFIG)),
    )
    real.chmod(0o664)
    (ada.home / ".claude").mkdir()
    (link := ada.home / ".claude/settings.json").symlink_to(real)
    assert "Hooks need review" in ada.cli("integrations", "add", "claude", "codex").stdout
    assert link.is_symlink() and stat.S_IMODE(real.stat().st_mode) == 0o664
    for path in (real, config):
        text = path.read_bytes().decode()
        assert (
            "why not" in text
            and text.count("\r\n") in (0, text.count("\n"))
            and text[0] == save("{" if path == real else "#")[0]
        )
    commands = [group["hooks"][0]["command"] for group in JsonDocument(real.read_text()).get("hooks", "SessionStart")]
    assert commands == ["greet", f"{BIN}/kapacitor hook --agent claude"]
    servers = tomllib.loads(config.read_text("utf-8-sig"))["mcp_servers"]
    assert servers["other"] == {"command": "other"} and "KAPACITOR_TOKEN" in servers["kapacitor"]["env_vars"]
    assert save(CLAUDE_SETTINGS).encode() in [
        path.read_bytes() for path in ada.home.glob(".config/kapacitor/backups/*")
    ]
    assert "untrusted" in ada.cli("doctor", expect=2).stdout


@pytest.mark.parametrize(
    ("text", "mode"), [('{"hooks": ', 0o644), ("[]", 0o644), ('{"hooks": {"Stop": 1}}', 0o644), ("{}", 0o444)]
)
def test_an_unparseable_or_read_only_file_is_named_and_the_rest_installed(ada, text, mode):
    settings = put(ada, ".claude/settings.json", text)
    settings.chmod(mode)
    assert str(settings) in ada.cli("integrations", "add", "claude", expect=2).stderr
    assert settings.read_text() == text and "kapacitor" in (ada.home / ".claude.json").read_text()


def test_a_taken_skill_name_gets_a_prefix(ada):
    mine = put(ada, ".claude/skills/recall/SKILL.md", "mine")
    ada.cli("integrations", "add", "claude")
    assert "name: kapacitor-recall" in (ada.home / ".claude/skills/kapacitor-recall/SKILL.md").read_text()
    ada.cli("integrations", "remove", "claude")
    assert list(snapshot(ada)) == [str(mine)]


def test_setup_then_doctor_notices_an_agent_writing_over_our_hooks(ada):
    settings = put(ada, ".claude/settings.json", "{}")
    assert (
        "kapacitor login" in ada.cli("setup", "--server-url", ada.url, "--no-prompt", logged_in=False, expect=2).stderr
    )
    ada.cli("setup", "--server-url", ada.url, "--default-visibility", "public", "--no-prompt")
    assert ada.get("/me")["default_visibility"] == "public"
    ada.cli("doctor")
    settings.write_text("{}")
    assert "kapacitor integrations sync" in ada.cli("doctor", expect=2).stdout
    ada.cli("integrations", "sync")
    ada.upload(records=[{"type": "novel"}])
    assert "claude 'novel'" in ada.cli("doctor").stdout


def test_setup_asks(ada):
    put(ada, ".claude/settings.json", "{}")
    ada.write_transcript([{"type": "user", "message": {"content": "terns"}}])
    ada.cli("setup", stdin="\norg_public\ny\ny\ny\n")
    assert ada.get("/me")["default_visibility"] == "org_public" and ada.found("terns")


def test_config_only_prints(ada):
    assert "kapacitor" in tomllib.loads(ada.cli("integrations", "config", "codex").stdout)["mcp_servers"]
    assert snapshot(ada) == {}


VALUES = st.recursive(
    st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("ab/", max_size=2), inner, max_size=2),
)


@given(st.dictionaries(st.text("ab/", max_size=2), VALUES, max_size=3), st.sampled_from([None, 2, "\t"]))
def test_adding_then_deleting_restores_the_text(value, indent):
    document = JsonDocument(text := json.dumps(value, indent=indent))
    document.set(("new", "list", 0), {"x": 1})
    assert json.loads(document.text) == value | {"new": {"list": [{"x": 1}]}}
    document.delete(("new",))
    assert document.text == text
