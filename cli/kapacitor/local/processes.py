"""`processes/*.json`: which session each running agent is in.

An MCP server's environment names the wrong session after `/clear`. So a hook notes the session under the name of the
agent's process, and the MCP proxy, which the same process started, looks it up.
"""

import contextlib
import os
import time

import psutil

from kapacitor.local.state import read_state, state_dir, write_state

_SHELLS = ("sh", "bash", "dash", "zsh")
_FORGET_AFTER_SECONDS = 7 * 24 * 3600


def calling_agent(parent_pid: int | None = None) -> str | None:
    """A name for the process that started us, past any shell. None if our parent has already exited."""
    pid = os.getppid() if parent_pid is None else parent_pid
    try:
        process = psutil.Process(pid)
        while process.name() in _SHELLS and (parent := process.parent()):
            process = parent
        return _name_of(process)
    except psutil.NoSuchProcess:
        return None
    except (psutil.Error, OSError):  # we may not look at other processes here
        return str(pid)


def _name_of(process: psutil.Process) -> str:
    """The pid and, since pids are reused, the clock tick after boot at which the process started.

    On Linux, psutil adds the boot time to that tick to make `create_time`. Setting the wall clock moves the boot time,
    so it is taken off again. Other systems count differently, and there the pid stands alone.
    """
    if not psutil.LINUX:
        return str(process.pid)
    seconds_after_boot = process.create_time() - psutil.boot_time()
    tick = round(seconds_after_boot * os.sysconf("SC_CLK_TCK"))
    return f"{process.pid}-{tick}"


def note_session_of_process(process: str, session_id: str) -> None:
    write_state(f"processes/{process}.json", {"session_id": session_id})
    _forget_old_processes()


def session_of_calling_agent() -> str | None:
    process = calling_agent()
    return read_state(f"processes/{process}.json").get("session_id") if process else None


def _forget_old_processes() -> None:
    for path in state_dir().glob("processes/*.json"):
        pid = path.stem.partition("-")[0]
        with contextlib.suppress(OSError):  # another hook is doing the same, or the folder is read-only
            is_old = path.stat().st_mtime < time.time() - _FORGET_AFTER_SECONDS
            if is_old and not (pid.isdecimal() and psutil.pid_exists(int(pid))):
                path.unlink()
