"""Every agent that can be wired up, and where it keeps what."""

import os
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from kapacitor.agents.registry import RECORDED


@dataclass(frozen=True)
class Hooks:
    file: Path
    style: Literal["groups", "cursor", "copilot", "plugin"]
    events: dict[str, int] = field(default_factory=dict)
    """Each event's timeout, in the agent's own unit."""
    prompt_event: str | None = None


@dataclass(frozen=True)
class Target:
    name: str
    home: Path
    mcp_file: Path
    skills: Path | None = None
    hooks: Hooks | None = None
    mcp_key: str = "mcpServers"
    mcp_extra: dict[str, Any] = field(default_factory=dict)
    program: str | None = None

    @property
    def is_present(self) -> bool:
        return self.home.is_dir() or bool(self.program and shutil.which(self.program))


def _existing(*paths: Path) -> Path:
    return next((path for path in paths if path.exists()), paths[0])


def _plain(name: str, home: Path, file: str, *, skills: bool = False, **rest: Any) -> Target:
    return Target(name, home, _existing(home / file, home / f"{file}c"), home / "skills" if skills else None, **rest)


PASSED_VARIABLES = ["KAPACITOR_URL", "KAPACITOR_TOKEN", "KAPACITOR_CONFIG_DIR", "KAPACITOR_PROFILE"]


def all_targets() -> dict[str, Target]:
    home = Path.home()
    config = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
    apps = home / "Library" / "Application Support" if sys.platform == "darwin" else config
    claude, codex, gemini, cursor, copilot = (
        RECORDED[name].home for name in ("claude", "codex", "gemini", "cursor", "copilot")
    )
    opencode = config / "opencode"
    turns = dict.fromkeys(("SessionStart", "Stop", "SubagentStop"), 10)
    targets = [
        Target(
            "claude",
            claude,
            (claude if os.environ.get("CLAUDE_CONFIG_DIR") else home) / ".claude.json",
            claude / "skills",
            Hooks(claude / "settings.json", "groups", turns | {"SessionEnd": 10}, "UserPromptSubmit"),
            mcp_extra={"type": "stdio"},
            program="claude",
        ),
        # Codex gives MCP servers only a few of its variables, unless they are named.
        Target(
            "codex",
            codex,
            codex / "config.toml",
            codex / "skills",
            Hooks(codex / "hooks.json", "groups", turns | {"Interrupt": 3, "SessionEnd": 3}, "UserPromptSubmit"),
            "mcp_servers",
            {"env_vars": PASSED_VARIABLES},
            "codex",
        ),
        Target(
            "gemini",
            gemini,
            gemini / "settings.json",
            gemini / "skills",
            Hooks(
                gemini / "settings.json",
                "groups",
                dict.fromkeys(("SessionStart", "AfterAgent", "SessionEnd"), 10_000),
                "BeforeAgent",
            ),
            program="gemini",
        ),
        Target(
            "opencode",
            opencode,
            Path(
                os.environ.get("OPENCODE_CONFIG") or _existing(opencode / "opencode.json", opencode / "opencode.jsonc")
            ),
            opencode / "skills",
            Hooks(opencode / "plugins" / "kapacitor.js", "plugin"),
            "mcp",
            {"type": "local"},
            "opencode",
        ),
        _plain(
            "cursor",
            cursor,
            "mcp.json",
            skills=True,
            program="cursor-agent",
            hooks=Hooks(
                cursor / "hooks.json", "cursor", dict.fromkeys(("sessionStart", "afterAgentResponse", "sessionEnd"), 10)
            ),
        ),
        _plain(
            "copilot",
            copilot,
            "mcp-config.json",
            skills=True,
            program="copilot",
            mcp_extra={"type": "stdio", "tools": ["*"]},
            hooks=Hooks(
                copilot / "hooks" / "kapacitor.json",
                "copilot",
                dict.fromkeys(("sessionStart", "agentStop", "sessionEnd"), 10),
            ),
        ),
        _plain("antigravity", home / ".gemini" / "config", "mcp_config.json", skills=True),
        _plain("devin", config / "devin", "mcp_config.json", skills=True),
        _plain("grok", home / ".grok", "config.toml", skills=True, mcp_key="mcp_servers"),
        _plain("factory", home / ".factory", "mcp.json", skills=True, mcp_extra={"type": "stdio"}),
        _plain("augment", home / ".augment", "settings.json"),
        _plain("cline", home / ".cline", "mcp.json"),
        _plain("amp", config / "amp", "settings.json", mcp_key="amp.mcpServers"),
        _plain("kimi", home / ".kimi", "mcp.json"),
        _plain("kiro", home / ".kiro", "settings/mcp.json"),
        _plain("zed", config / "zed", "settings.json", mcp_key="context_servers"),
        _plain("windsurf", home / ".codeium" / "windsurf", "mcp_config.json"),
        _plain("claude-desktop", apps / "Claude", "claude_desktop_config.json"),
    ]
    return {target.name: target for target in targets}
