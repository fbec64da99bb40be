"""Asks git and other quick programs.

The agent waits while a hook runs this, so it avoids `subprocess`, `typing` and `dataclasses`, which are slow to import.
"""

import os
import select

GUARD_VARIABLE = "KAPACITOR_NO_RECORD"
"""Set for agents that we start ourselves, so that their hooks record nothing."""

_TIMEOUT_SECONDS = 3
_SIGKILL = 9


class GitAnswers:
    """What git says of a folder. Each answer is empty where git has none."""

    def __init__(self, root: str = "", remote_url: str = "", branch: str = "") -> None:
        self.root = root
        self.remote_url = remote_url
        self.branch = branch


def ask_git(folder: str) -> GitAnswers:
    git = ["git", "-C", folder]
    root, remotes, branch = outputs(
        [*git, "rev-parse", "--show-toplevel"],
        [*git, "remote", "-v"],
        [*git, "symbolic-ref", "--short", "-q", "HEAD"],
    )
    return GitAnswers(root, _main_remote_url(remotes), branch)


def _main_remote_url(listing: str) -> str:
    """The URL of `origin`, or else of the first remote, from lines such as `origin  URL (fetch)`."""
    urls = {}
    for line in listing.splitlines():
        words = line.split()
        if "(fetch)" in words[2:]:
            urls[words[0]] = words[1]
    return urls.get("origin") or next(iter(urls.values()), "")


def outputs(*commands: list[str]) -> list[str]:
    """Runs the commands side by side. One that is missing, fails or hangs gives an empty string."""
    # A git hook exports these, and they would override the folder that we ask about.
    environment = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    running = [_start(command, environment) for command in commands]
    return [_collect(*started) if started else "" for started in running]


def _start(command: list[str], environment: dict[str, str]) -> tuple[int, int] | None:
    """The process's id and the pipe from its stdout, or None if it cannot be started."""
    reader, writer = os.pipe()
    stdout_to_pipe = (os.POSIX_SPAWN_DUP2, writer, 1)
    silence_the_rest = [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_RDWR, 0) for number in (0, 2)]
    try:
        pid = os.posix_spawnp(command[0], command, environment, file_actions=[stdout_to_pipe, *silence_the_rest])
    except (OSError, ValueError):
        os.close(reader)
        return None
    finally:
        os.close(writer)
    return pid, reader


def _collect(pid: int, reader: int) -> str:
    data = b""
    while True:
        ready, _, _ = select.select([reader], [], [], _TIMEOUT_SECONDS)
        if not ready:
            os.kill(pid, _SIGKILL)
            break
        chunk = os.read(reader, 65536)
        if not chunk:
            break
        data += chunk
    os.close(reader)
    _, status = os.waitpid(pid, 0)
    return os.fsdecode(data).strip() if status == 0 else ""
