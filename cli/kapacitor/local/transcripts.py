"""A session as it lies on disk, and how its lines are read."""

import io
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import IO, Any

from kapacitor.contract.uploads import MAX_LINE_BYTES, MB, OVERSIZED_LINE, tidy_line
from kapacitor.errors import CliError

_HEAD_LINES = 200


@dataclass
class LocalFile:
    path: Path
    agent_id: str = ""
    agent_type: str | None = None
    description: str | None = None
    export: Callable[[], Iterator[bytes]] | None = None
    """Makes the lines, where `path` is not a file of lines."""

    def lines(self) -> Iterator[bytes]:
        return self.export() if self.export else finished_lines(self.path)

    @property
    def size(self) -> int:
        try:
            return 0 if self.export else self.path.stat().st_size
        except OSError:
            return 0


@dataclass
class LocalSession:
    provider: str
    id: str
    files: list[LocalFile] = field(default_factory=list)
    """The session's own file first, then its subagents'."""
    modified_at: float = 0
    started_at: float = 0
    cwd: str | None = None
    remote: str | None = None
    title: str | None = None
    problem: str | None = None
    """Why it cannot be read, if so."""
    cwd_is_guess: bool = False

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)


def _open(path: Path) -> IO[bytes]:
    file = io.BufferedReader(io.FileIO(path), MB)
    if path.suffix == ".zst":
        import zstandard

        return io.BufferedReader(zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True), MB)
    if file.peek(2)[:2] in (b"\xff\xfe", b"\xfe\xff"):  # as Windows PowerShell saves text
        with file:
            return io.BytesIO(file.read().decode("utf-16", "replace").encode())
    return file


def finished_lines(path: Path) -> Iterator[bytes]:
    """The non-blank lines. A last line that is still being written is left for next time."""
    try:
        with _open(path) as file:
            while raw := file.readline(MAX_LINE_BYTES + 2):
                if not raw.endswith(b"\n") and len(raw) > MAX_LINE_BYTES:
                    while raw and not raw.endswith(b"\n"):
                        raw = file.readline(MB)
                    yield OVERSIZED_LINE
                elif (line := tidy_line(raw)) and (raw.endswith(b"\n") or _is_complete(line)):
                    yield line
    except Exception as error:  # OSError, or zstandard's own, which is imported only when needed
        raise CliError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error


def _is_complete(line: bytes) -> bool:
    """Whether the line ends with a whole record, even after others that were joined to it."""
    return any(parse_record(line[start:]) for start in (0, line.rfind(b'}{"') + 1))


def parse_record(data: bytes) -> dict[str, Any]:
    """The first JSON object in `data`, or an empty one."""
    try:
        text = data.decode("utf-8-sig", "replace").lstrip("\0 \r\n")
        record, end = json.JSONDecoder(strict=False).raw_decode(text)
    except (ValueError, RecursionError):
        return {}
    return record if isinstance(record, dict) and not text[end:].strip() else {}


def head_records(session: LocalSession, path: Path) -> Iterator[dict[str, Any]]:
    """The first records of a file. A failure to read it is noted on the session."""
    try:
        yield from map(parse_record, islice(finished_lines(path), _HEAD_LINES))
    except CliError as error:
        session.problem = str(error)


def sidecar(path: Path) -> dict[str, Any]:
    try:
        return parse_record(path.read_bytes())
    except OSError:
        return {}


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", "replace")
    except OSError:
        return ""


def text_field(record: object, *keys: str) -> str | None:
    """The non-empty string at this path of keys, if there is one."""
    for key in keys:
        record = record.get(key) if isinstance(record, dict) else None
    return record[:4000] if isinstance(record, str) and record else None


def seconds(timestamp: str | None) -> float:
    try:
        time = datetime.fromisoformat(timestamp or "")
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        return 0


def last_modified(files: list[LocalFile]) -> float:
    return max((file.path.stat().st_mtime for file in files if file.path.exists()), default=0)
