"""`kapacitor hook`. The agent waits for it, so it only secures what could vanish and leaves the rest to a detached child."""

import json
import os
import select
import sys
import time

from kapacitor.local.programs import ask_git, calling_agent

GUARD_VARIABLE = "KAPACITOR_NO_RECORD"
"""Set for agents that we start ourselves."""

_STARTED = time.monotonic()
_PATIENCE_SECONDS = 1.85
_PHASES = {
    **dict.fromkeys(("sessionstart", "session.created"), "start"),
    **dict.fromkeys(("userpromptsubmit", "beforeagent", "beforesubmitprompt"), "prompt"),
    "sessionend": "end",
}


def run(arguments: list[str]) -> None:
    """Exits 0 whatever happens: any other status can block the person's prompt."""
    try:
        data = b"" if sys.stdin.isatty() else sys.stdin.buffer.read()
        if data.strip() and not os.environ.get(GUARD_VARIABLE):
            _handle(dict(zip(arguments[::2], arguments[1::2], strict=False)), data)
    except BaseException as error:
        from kapacitor.capture.failures import note_failure

        note_failure(error)
    os._exit(0)


def _handle(options: dict[str, str], data: bytes) -> None:
    if "--config-dir" in options:
        os.environ["KAPACITOR_CONFIG_DIR"] = options["--config-dir"]
    payload = json.loads(data.decode("utf-8-sig", "replace"))
    payload = {**payload, **payload.get("properties", {})}

    def field(*names: str) -> str:
        return next((payload[name] for name in names if isinstance(payload.get(name), str)), "")

    event = options.get("--event") or field("hook_event_name", "type")
    cwd = field("cwd") or next(iter(payload.get("workspace_roots") or []), "")
    call = {
        "agent": "cursor" if "workspace_roots" in payload else options.get("--agent") or _guess_agent(payload),
        "event": event,
        "phase": _PHASES.get(event.lower(), "turn"),
        "session_id": field("session_id", "sessionId", "sessionID", "conversation_id"),
        "path": os.path.expanduser(field("transcript_path", "transcriptPath")),
        "cwd": cwd,
        "process": calling_agent(),
    }
    git = ask_git(cwd) if cwd else ["", "", ""]
    # An open file can still be read after the agent deletes it.
    held = os.open(call["path"], os.O_RDONLY) if os.path.isfile(call["path"]) else None
    reader, writer = os.pipe()
    if os.fork():
        os.close(writer)
        _relay_answer(reader)
        return
    os.setsid()
    nowhere = os.open(os.devnull, os.O_RDWR)
    for number in (0, 1, 2):
        os.dup2(nowhere, number)
    answer = os.fdopen(writer, "wb")
    if call["phase"] not in ("start", "prompt"):
        answer.close()
    from kapacitor.capture.worker import HookCall, handle_hook

    handle_hook(HookCall(git=git, held=held, prompt=field("prompt"), **call), answer)


def _guess_agent(payload: dict[str, object]) -> str:
    path = str(payload.get("transcript_path"))
    marks = {
        "opencode": "sessionID" in payload,
        "copilot": "sessionId" in payload,
        "codex": os.path.basename(path).startswith("rollout-"),
        "gemini": "/chats/" in path,
    }
    return next((agent for agent, fits in marks.items() if fits), "claude")


def _relay_answer(reader: int) -> None:
    """Prints the child's context if it comes in time. The child closes the pipe once it is out of our process group."""
    if select.select([reader], [], [], max(_STARTED + _PATIENCE_SECONDS - time.monotonic(), 0))[0]:
        with open(reader, "rb") as answer:
            os.write(1, answer.read())
