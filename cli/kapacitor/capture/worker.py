"""The detached half of a hook."""

import contextlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from kapacitor.agents.registry import RECORDED
from kapacitor.capture.context import hook_output
from kapacitor.capture.destinations import Destination, client_for, current_destination
from kapacitor.capture.privacy import reason_to_withhold
from kapacitor.capture.sending import Sender, capture, destination_of, scan_for_missed
from kapacitor.capture.session_state import sighting_file
from kapacitor.capture.summariser import summarise
from kapacitor.contract.uploads import is_id
from kapacitor.errors import CliError
from kapacitor.local.checkout import from_git
from kapacitor.local.config import load_config
from kapacitor.local.state import editing_state, state_dir, state_path
from kapacitor.local.transcripts import LocalFile, LocalSession, finished_lines
from kapacitor.remote.headers import note_session_of_process

# The turn's last lines may reach the disk after its hook.
_LOOK_AGAIN_SECONDS = (0.7, 1.3, 3)
_SCAN_EVERY_SECONDS = 300


@dataclass(frozen=True)
class HookCall:
    agent: str
    event: str
    phase: str
    session_id: str
    path: str
    cwd: str
    process: str
    git: list[str]
    held: int | None
    prompt: str


def handle_hook(call: HookCall, answer: BinaryIO) -> None:
    if call.agent not in RECORDED or not is_id(call.session_id):
        raise CliError(
            f"A hook's payload named no session that we can record (agent {call.agent!r}, event {call.event!r})."
        )
    os.environ["KAPACITOR_CONFIG_DIR"] = str(state_dir().absolute())
    call = replace(call, path=call.path and os.path.abspath(call.path))
    os.chdir("/")  # so as not to keep the checkout busy
    if not answer.closed:
        session, prompt = (
            LocalSession(call.agent, call.session_id, cwd=call.cwd),
            call.prompt if call.phase == "prompt" else None,
        )
        with contextlib.suppress(BrokenPipeError), answer:  # the hook may have given up waiting
            answer.write(hook_output(session, from_git(call.git), call.event, prompt).encode())
    destination = current_destination()
    _note_sighting(call, destination)
    if call.phase == "prompt":
        return
    # At the start there is nothing new, and Gemini CLI names a throwaway file.
    signature = None if call.phase == "start" else _record(call, destination, None)
    for pause in () if call.phase == "start" else _LOOK_AGAIN_SECONDS:
        time.sleep(pause)
        if not state_dir().exists():
            return
        signature = _record(call, destination, signature)
        if pause == _LOOK_AGAIN_SECONDS[0]:
            _catch_up()
    if call.phase == "start":
        _catch_up()
    elif call.phase == "end" and load_config().get("auto_summarize") and (ended := _find(call)):
        _summarise(ended, destination)


def _note_sighting(call: HookCall, destination: Destination) -> None:
    note_session_of_process(call.process, call.session_id)
    destination_of(call.session_id, destination)
    checkout = from_git(call.git)
    with editing_state(sighting_file(call.session_id)) as seen:
        seen["folders"] = list(dict.fromkeys(filter(None, [*seen.get("folders", []), call.cwd])))
        seen["repos"] = list(
            dict.fromkeys(seen.get("repos", []) + ([checkout.repo.slug.lower()] if checkout.repo else []))
        )
        if checkout.root and seen.get("checkout", checkout)[0] == checkout.root:
            seen["checkout"] = checkout


def _find(call: HookCall) -> LocalSession | None:
    agent, held = RECORDED[call.agent], call.held
    if held is not None and not os.path.exists(call.path):

        def deleted_lines() -> Iterator[bytes]:
            os.lseek(held, 0, os.SEEK_SET)
            return finished_lines(Path(f"/dev/fd/{held}"))

        return LocalSession(
            agent.name, call.session_id, [LocalFile(Path(call.path), export=deleted_lines)], cwd=call.cwd
        )
    session = agent.locate(call.session_id, Path(call.path) if call.path else None)
    if session and call.cwd and (not session.cwd or session.cwd_is_guess):
        session.cwd, session.cwd_is_guess = call.cwd, False
    return session


def _record(call: HookCall, destination: Destination, unless: object) -> object:
    """Captures and sends the session, unless it still has this signature. Returns its signature."""
    session = _find(call)
    signature = session and (session.modified_at, session.size, session.title)
    if session and signature != unless:
        capture(session, destination)
        Sender().send(session.id)
    return signature


def _catch_up() -> None:
    try:
        with FileLock(state_path("locks/catch-up.lock"), timeout=0, mode=0o600):
            Sender().send_all()
            scan_for_missed(_SCAN_EVERY_SECONDS)
            Sender().send_all()
    except Timeout:
        pass  # another hook's process is at it


def _summarise(session: LocalSession, destination: Destination) -> None:
    if not reason_to_withhold(session, None):
        summarise(client_for(destination_of(session.id, destination)), session.id)
