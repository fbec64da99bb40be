"""The folder that holds all of the client's state, and safe reads and writes of its files."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from kapacitor.errors import CliError


def state_dir() -> Path:
    return Path(os.environ.get("KAPACITOR_CONFIG_DIR") or Path.home() / ".config" / "kapacitor").expanduser()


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
    """Readers see the old file or the new, and it is never more open than `mode`. A symlink stays one."""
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


@contextmanager
def editing_state(name: str) -> Iterator[dict[str, Any]]:
    """Yields a state file's value and saves any change, with other processes locked out meanwhile."""
    from filelock import FileLock

    with FileLock(state_path(f"locks/{name.partition('/')[0]}.lock"), mode=0o600):
        value = read_state(name)
        before = json.dumps(value)
        yield value
        if json.dumps(value) != before:
            write_state(name, value)
