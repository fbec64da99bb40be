"""Asks git and other quick programs. Hooks use this, so it avoids `subprocess`, which is slow to import."""

import os
import select

_TIMEOUT_SECONDS = 3
_SIGKILL = 9


def outputs(*commands: list[str]) -> list[str]:
    """Runs the commands side by side. One that is missing, fails or hangs gives an empty string."""
    # A git hook exports these, and they would override the folder that we ask about.
    environment = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    running = []
    for command in commands:
        reader, writer = os.pipe()
        silence = [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_RDWR, 0) for number in (0, 2)]
        try:
            pid = os.posix_spawnp(
                command[0], command, environment, file_actions=[(os.POSIX_SPAWN_DUP2, writer, 1), *silence]
            )
        except (OSError, ValueError):
            pid = 0
        os.close(writer)
        running.append((pid, reader))
    return [_collect(pid, reader) for pid, reader in running]


def _collect(pid: int, reader: int) -> str:
    data = b""
    while (ready := select.select([reader], [], [], _TIMEOUT_SECONDS)[0]) and (chunk := os.read(reader, 65536)):
        data += chunk
    os.close(reader)
    if pid and not ready:
        os.kill(pid, _SIGKILL)
    return os.fsdecode(data).strip() if pid and os.waitpid(pid, 0)[1] == 0 else ""


def ask_git(folder: str) -> list[str]:
    """The checkout's root, its remote's URL (`origin`, else the first) and its branch."""
    git = ["git", "-C", folder]
    root, remotes, branch = outputs(
        [*git, "rev-parse", "--show-toplevel"], [*git, "remote", "-v"], [*git, "symbolic-ref", "--short", "-q", "HEAD"]
    )
    urls = {words[0]: words[1] for line in remotes.splitlines() if "(fetch)" in (words := line.split())[2:]}
    return [root, urls.get("origin") or next(iter(urls.values()), ""), branch]


def calling_agent() -> str:
    """Names the process that started us, past any shell. Its hooks and its MCP servers get the same name."""
    pid = os.getppid()
    try:
        while True:
            with open(f"/proc/{pid}/stat", errors="replace") as file:
                name, _, fields = file.read().partition("(")[2].rpartition(") ")
            if name not in ("sh", "bash", "dash", "zsh"):
                return f"{pid}-{fields.split()[19]}"  # with its start time, as pids are reused
            pid = int(fields.split()[1])
    except OSError:
        return str(os.getppid())
