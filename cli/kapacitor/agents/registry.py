"""The agents whose sessions are recorded."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from kapacitor.agents import claude, codex, copilot, cursor, gemini, opencode
from kapacitor.contract.uploads import id_key
from kapacitor.local.transcripts import LocalSession


@dataclass(frozen=True)
class Agent:
    name: str
    title: str
    default_home: str
    moved_by: tuple[str, str] | None
    """A variable that moves the home, and the path to add to its value."""
    find_sessions: Callable[[Path, float], Iterator[LocalSession]]
    session_at: Callable[[Path, Path], LocalSession] | None
    resume_command: tuple[str, ...]

    @property
    def home(self) -> Path:
        moved = os.environ.get(self.moved_by[0]) if self.moved_by else None
        return (Path(moved, self.moved_by[1]) if moved and self.moved_by else Path(self.default_home)).expanduser()

    def sessions(self, since: float = 0) -> Iterator[LocalSession]:
        return self.find_sessions(self.home, since)

    def locate(self, session_id: str, path: Path | None = None) -> LocalSession | None:
        """The session that a hook names, by its own id or a subagent's. None if it has no transcript."""
        if path and self.session_at:
            return self.session_at(self.home, path) if path.is_file() else None
        for session in self.sessions():
            if id_key(session_id) in map(id_key, [session.id, *(file.agent_id for file in session.files)]):
                return session
        return None


RECORDED = {
    agent.name: agent
    for agent in (
        Agent(
            "claude",
            "Claude Code",
            "~/.claude",
            ("CLAUDE_CONFIG_DIR", ""),
            claude.find_sessions,
            claude.session_at,
            ("claude", "--resume"),
        ),
        Agent(
            "codex", "Codex", "~/.codex", ("CODEX_HOME", ""), codex.find_sessions, codex.session_at, ("codex", "resume")
        ),
        Agent(
            "gemini",
            "Gemini CLI",
            "~/.gemini",
            ("GEMINI_CLI_HOME", ".gemini"),
            gemini.find_sessions,
            gemini.session_at,
            ("gemini", "--resume"),
        ),
        Agent(
            "opencode",
            "OpenCode",
            "~/.local/share/opencode",
            ("XDG_DATA_HOME", "opencode"),
            opencode.find_sessions,
            None,
            ("opencode", "--session"),
        ),
        Agent(
            "cursor", "Cursor", "~/.cursor", None, cursor.find_sessions, cursor.session_at, ("cursor-agent", "--resume")
        ),
        Agent(
            "copilot",
            "Copilot CLI",
            "~/.copilot",
            ("COPILOT_HOME", ""),
            copilot.find_sessions,
            copilot.session_at,
            ("copilot", "--resume"),
        ),
    )
}


def local_ids_starting(prefix: str) -> list[str]:
    ids = (session.id for agent in RECORDED.values() for session in agent.sessions())
    return sorted({found for found in ids if id_key(found).startswith(id_key(prefix))})
