"""The agents that get the MCP tools, and perhaps the skills, but whose sessions are not recorded."""

import sys
from pathlib import Path
from typing import Any

from kapacitor.integrations.target import Target, json_or_jsonc, xdg_config_home


def _target(name: str, home: Path, mcp_file: str, *, has_skills: bool = False, **rest: Any) -> Target:
    skills = home / "skills" if has_skills else None
    return Target(name, home, json_or_jsonc(home / mcp_file), skills, **rest)


def recall_only_targets() -> list[Target]:
    home = Path.home()
    config = xdg_config_home()
    applications = home / "Library" / "Application Support" if sys.platform == "darwin" else config
    return [
        _target("antigravity", home / ".gemini" / "config", "mcp_config.json", has_skills=True),
        _target("devin", config / "devin", "mcp_config.json", has_skills=True),
        _target("grok", home / ".grok", "config.toml", has_skills=True, mcp_key="mcp_servers"),
        _target("factory", home / ".factory", "mcp.json", has_skills=True, mcp_extra={"type": "stdio"}),
        _target("augment", home / ".augment", "settings.json"),
        _target("cline", home / ".cline", "mcp.json"),
        _target("amp", config / "amp", "settings.json", mcp_key="amp.mcpServers"),
        _target("kimi", home / ".kimi", "mcp.json"),
        _target("kiro", home / ".kiro", "settings/mcp.json"),
        _target("zed", config / "zed", "settings.json", mcp_key="context_servers"),
        _target("windsurf", home / ".codeium" / "windsurf", "mcp_config.json"),
        _target("claude-desktop", applications / "Claude", "claude_desktop_config.json"),
    ]
