"""A session as it lies on disk, and forgiving readers for its files, which may be damaged or half written."""

import io
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import IO, Any, Protocol

from kapacitor.contract.uploads import MAX_LINE_BYTES, MB, OVERSIZED_LINE, tidy_line
from kapacitor.errors import CliError

_HEAD_LINES = 200
_MAX_FIELD_CHARS = 4000
_decode_prefix = json.JSONDecoder(strict=False).raw_decode


@dataclass
class LocalFile:
    path: Path
    agent_id: str = ""
    """The subagent's id, or empty for the session's own file."""
    agent_type: str | None = None
    description: str | None = None
    export: Callable[[], Iterator[bytes]] | None = None
    """Makes the lines, where `path` is not a file of lines."""
    export_size: int = 0
    """About how many bytes `export` makes, where that is known."""
    end: int | None = None
    """Of a plain file, only this many bytes are read."""

    def lines(self) -> Iterator[bytes]:
        return self.export() if self.export else finished_lines(self.path, self.end)

    @property
    def is_plain(self) -> bool:
        """Whether its lines lie in `path` as they are."""
        return not self.export and self.path.suffix != ".zst"

    @property
    def size(self) -> int:
        if self.export:
            return self.export_size
        try:
            return self.path.stat().st_size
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
    return file


class _Stream(Protocol):
    def readline(self, limit: int, /) -> bytes: ...

    def tell(self) -> int: ...


def finished_lines(path: Path, end: int | None = None) -> Iterator[bytes]:
    """The non-blank lines. A last line that is still being written is left for next time."""
    with reporting_failures(path):
        file = _open(path)
    with file:
        yield from lines_from(path, file, end)


def lines_from(path: Path, file: _Stream, end: int | None) -> Iterator[bytes]:
    """The same, for a file that is open, from where it stands."""
    longest = MAX_LINE_BYTES + 2
    with reporting_failures(path):
        while raw := file.readline(longest if end is None else max(min(longest, end - file.tell()), 0)):
            has_ended = raw.endswith(b"\n")
            if not has_ended and len(raw) > MAX_LINE_BYTES:
                _skip_rest_of_line(file)
                yield OVERSIZED_LINE
                continue
            line = tidy_line(raw)
            if line and (has_ended or _is_complete(line)):
                yield line


@contextmanager
def reporting_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # OSError, or zstandard's own, which is imported only when needed
        reason = getattr(error, "strerror", None) or error
        raise CliError(f"Cannot read {path}: {reason}.") from error


def _skip_rest_of_line(file: _Stream) -> None:
    while piece := file.readline(MB):
        if piece.endswith(b"\n"):
            return


def _is_complete(line: bytes) -> bool:
    """Whether the line ends with a whole record, even after others that were joined to it."""
    last_record_start = line.rfind(b'}{"') + 1
    return bool(parse_record(line) or parse_record(line[last_record_start:]))


def parse_record(data: bytes) -> dict[str, Any]:
    """The JSON object that `data` holds, or an empty one if it holds anything else."""
    try:
        text = data.decode("utf-8-sig", "replace").lstrip("\0 \r\n")
        record, end = _decode_prefix(text)
    except (ValueError, RecursionError):
        return {}
    return record if isinstance(record, dict) and not text[end:].strip() else {}


def head_records(session: LocalSession, path: Path) -> Iterator[dict[str, Any]]:
    """The first records of a file. A failure to read it is noted on the session."""
    try:
        yield from map(parse_record, islice(finished_lines(path), _HEAD_LINES))
    except CliError as error:
        session.problem = str(error)


def read_json_object(path: Path) -> dict[str, Any]:
    try:
        return parse_record(path.read_bytes())
    except OSError:
        return {}


def read_yaml_mapping(path: Path) -> dict[str, Any]:
    """Every scalar is read as text, so that a title such as `no` or `1.10` stays as written. Empty if it is broken."""
    # PyYAML is slow to import, and most runs read no YAML.
    import yaml

    try:
        mapping = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError):
        return {}
    return mapping if isinstance(mapping, dict) else {}


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", "replace")
    except OSError:
        return ""


def text_field(record: object, *keys: str) -> str | None:
    """The non-empty string at this path of keys, if there is one."""
    for key in keys:
        record = record.get(key) if isinstance(record, dict) else None
    return record[:_MAX_FIELD_CHARS] if isinstance(record, str) and record else None


def seconds(timestamp: str | None) -> float:
    """An ISO time in seconds since 1970, or 0 if it is not one. With no zone it is in UTC."""
    try:
        time = datetime.fromisoformat(timestamp or "")
        if time.tzinfo is None:
            time = time.replace(tzinfo=UTC)
        return time.timestamp()
    except (ValueError, OverflowError):
        return 0


def last_modified(files: list[LocalFile]) -> float:
    times = []
    for file in files:
        try:
            times.append(file.path.stat().st_mtime)
        except OSError:
            if file.path.exists():
                raise
    return max(times, default=0)
