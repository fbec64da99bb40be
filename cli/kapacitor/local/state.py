"""The folder that holds all of the client's state, and safe reads and writes of its files."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from kapacitor.errors import CliError

if TYPE_CHECKING:
    from filelock import BaseFileLock

STATE_DIR_VARIABLE = "KAPACITOR_CONFIG_DIR"
SUMMARISER_FOLDER = "summariser"

_OUR_FOLDERS = ("backups", "locks", "processes", "sessions", "spool", SUMMARISER_FOLDER)
_OUR_FILES = ("accounts.json", "checkouts.json", "config.json", "failures.json", "tokens.json", "watched.json")


def state_dir() -> Path:
    return Path(os.environ.get(STATE_DIR_VARIABLE) or Path.home() / ".config" / "kapacitor").expanduser()


def read_state(name: str) -> dict[str, Any]:
    path = state_dir() / name
    try:
        value = json.loads(path.read_bytes().strip() or b"{}")
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise CliError(f"Cannot read {path} ({error}). Fix or delete that file.") from None
    if not isinstance(value, dict):
        raise CliError(f"{path} must hold a JSON object. Fix or delete that file.")
    return value


def write_state(name: str, value: dict[str, Any]) -> None:
    write_atomically(state_path(name), (json.dumps(value, indent=2) + "\n").encode())


def state_path(name: str) -> Path:
    """A path in the state folder, with the folders above it made."""
    path = state_dir() / name
    state_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def write_atomically(path: Path, data: bytes, mode: int = 0o600) -> None:
    with atomic_file(path, mode) as file:
        file.write(data)


@contextmanager
def atomic_file(path: Path, mode: int = 0o600) -> Iterator[BinaryIO]:
    """Replaces a file in one step. It is never more open than `mode`, and a symlink to it stays a symlink."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def state_lock(name: str, timeout: float = -1) -> "BaseFileLock":
    """A lock between our processes. By default it waits for as long as it takes."""
    # filelock is slow to import, and most commands only read.
    from filelock import FileLock

    return FileLock(state_path(f"locks/{name}.lock"), timeout=timeout, mode=0o600)


@contextmanager
def editing_state(name: str) -> Iterator[dict[str, Any]]:
    """Yields a state file's value and saves any change, with other processes locked out meanwhile."""
    lock_name = name.partition("/")[0]  # the files in one folder share a lock
    with state_lock(lock_name):
        value = read_state(name)
        before = json.dumps(value)
        yield value
        if json.dumps(value) != before:
            write_state(name, value)


def purge_state() -> None:
    """Deletes only what we put there, as the person may have pointed us at a folder that holds other files."""
    for name in _OUR_FOLDERS:
        shutil.rmtree(state_dir() / name, ignore_errors=True)
    for name in _OUR_FILES:
        (state_dir() / name).unlink(missing_ok=True)
