"""Puts transcripts where each agent keeps them, and makes the payloads that the agents give to their hooks."""

import json
import shutil

from tests.support.servers import SAMPLES
from tests.support.transcripts import as_lines

SAMPLE_REPO = "acme/checkout-svc"

_SAMPLE_FOLDERS = {"claude": ".claude", "codex": ".codex", "gemini": ".gemini", "opencode": ".local/share/opencode"}
_TURN_END_PAYLOADS = {
    "claude": "claude-Stop.json",
    "codex": "codex-Stop.json",
    "gemini": "gemini-AfterAgent.json",
    "opencode": "opencode-session.created.json",
}
AGENTS_WITH_SAMPLES = list(_SAMPLE_FOLDERS)


def copy_samples(home):
    """The copies keep their times, so only a hook or an import finds them. The scan for missed sessions does not."""
    for agent, folder in _SAMPLE_FOLDERS.items():
        shutil.copytree(SAMPLES / agent, home / folder, dirs_exist_ok=True)


def delete_samples(home):
    for folder in (".claude/projects", ".codex/sessions", ".gemini/tmp", ".local/share/opencode"):
        shutil.rmtree(home / folder)


def import_everything(machine):
    machine.cli("import", "--all", "--yes", "--assign-repo", SAMPLE_REPO)


def sample_turn_end(agent, home):
    """The id of one of the agent's sample sessions, and the payload with which the agent ends a turn of it."""
    text = (SAMPLES / "hooks" / _TURN_END_PAYLOADS[agent]).read_text()
    payload = json.loads(text.replace("/home/dev/.", f"{home}/."))
    if agent == "opencode":  # Its events reach the hook through our plugin, which sends this.
        payload = {"hook_event_name": "session.idle", "session_id": payload["properties"]["sessionID"]}
    return payload["session_id"], json.dumps(payload)


def claude_turn_end(transcript, cwd):
    payload = {"session_id": transcript.stem, "transcript_path": str(transcript), "cwd": str(cwd)}
    return json.dumps(payload | {"hook_event_name": "Stop"})


def invented_turn_end(agent, home):
    """Like `sample_turn_end`, for the agents that have no sample. It writes a short transcript first."""
    session_id = f"{agent}-session"
    if agent == "cursor":
        transcript = home / ".cursor/projects/shop/agent-transcripts" / session_id / f"{session_id}.jsonl"
        record = {"role": "user", "message": {"content": [{"type": "text", "text": "count the terns"}]}}
        payload = {"conversation_id": session_id, "transcript_path": str(transcript), "workspace_roots": [str(home)]}
        payload["hook_event_name"] = "afterAgentResponse"
    else:
        transcript = home / ".copilot/session-state" / session_id / "events.jsonl"
        record = {"type": "user.message", "data": {"content": "count the terns"}}
        payload = {"sessionId": session_id, "cwd": str(home)}
    transcript.parent.mkdir(parents=True)
    transcript.write_bytes(as_lines([record])[0] + b"\n")
    return session_id, json.dumps(payload)
