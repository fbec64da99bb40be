"""`bookmarks/*.json`: what was learnt from the start of a transcript, so that a later turn need parse only the rest.

A bookmark counts only while its file begins with the very same bytes. Checking that takes about a millisecond for each
megabyte. Sizes and times would be quicker to compare, but a rewrite can keep both.
"""

import hashlib
import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, NamedTuple

from kapacitor.contract.uploads import MB, id_key, is_id
from kapacitor.local.state import state_dir, state_path, write_atomically
from kapacitor.local.transcripts import LocalFile, lines_from, reporting_failures

_FOLDER = "bookmarks"
_LEAST_BYTES_WORTH_SAVING = 128 * 1024
_KEPT_SECONDS = 14 * 24 * 3600


class Reading(NamedTuple):
    lines: Iterator[bytes]
    """From the file's bookmark on, or all of them if it has none that holds."""
    notes: Any
    """What was noted of the lines that are left out. None if none are."""
    mark: Callable[[Any], None]
    """Puts the bookmark after the line that was taken last, with notes that JSON can hold."""


class Bookmarks:
    """Those of one session's files, for one purpose. Losing them costs only time."""

    def __init__(self, session_id: str, purpose: str) -> None:
        """`purpose` must change whenever the same lines would give other notes."""
        self._name = f"{_FOLDER}/{id_key(session_id)}.{purpose}.json" if is_id(session_id) else None
        self._stored = _load(self._name) if self._name else {}
        self._moved: dict[str, tuple[int, str, Any]] = {}

    @contextmanager
    def reading(self, file: LocalFile, is_of_use: Callable[[Any], bool] = lambda notes: True) -> Iterator[Reading]:
        if not file.is_plain:
            yield Reading(file.lines(), None, lambda notes: None)
            return
        with reporting_failures(file.path):
            stream = file.path.open("rb")
        with stream:
            hashed = _HashedStream(stream)
            with reporting_failures(file.path):
                notes = hashed.skip_to(self._stored.get(file.agent_id), file.end)
                if notes is None or not is_of_use(notes):
                    notes = None
                    hashed.rewind()
            bookmarked_size = hashed.size

            def mark(new_notes: Any) -> None:
                if hashed.size > bookmarked_size and hashed.is_at_end_of_line:
                    self._moved[file.agent_id] = (hashed.size, hashed.digest_with(new_notes), new_notes)

            yield Reading(lines_from(file.path, hashed, file.end), notes, mark)

    def save(self) -> None:
        is_worth_saving = self._stored or sum(size for size, _, _ in self._moved.values()) >= _LEAST_BYTES_WORTH_SAVING
        if not (self._name and self._moved and is_worth_saving):
            return
        with suppress(OSError):
            write_atomically(state_path(self._name), json.dumps(self._stored | self._moved).encode())
            if not self._stored:
                _remove_old_files()


class _HashedStream:
    """Hashes the very bytes that it hands out, so that a bookmark is true even of a file that changes meanwhile."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._hash = hashlib.sha256()
        self.size = 0
        self.is_at_end_of_line = True

    def rewind(self) -> None:
        if self.size:
            self._stream.seek(0)
            self._hash = hashlib.sha256()
            self.size = 0

    def tell(self) -> int:
        return self.size

    def readline(self, limit: int, /) -> bytes:
        line = self._counted(self._stream.readline(limit))
        if line:
            self.is_at_end_of_line = line.endswith(b"\n")
        return line

    def skip_to(self, bookmark: Any, end: int | None) -> Any:
        """The bookmark's notes, or None if it is damaged or the file no longer begins as it did."""
        match bookmark:
            case [int(size), str(digest), notes] if end is None or size <= end:
                while self.size < size and self._counted(self._stream.read(min(MB, size - self.size))):
                    pass
                return notes if self.digest_with(notes) == digest else None
        return None

    def digest_with(self, notes: Any) -> str:
        """It covers the notes too, as a privacy decision must not rest on damaged ones."""
        return hashlib.sha256(self._hash.digest() + json.dumps(notes).encode()).hexdigest()

    def _counted(self, data: bytes) -> bytes:
        self._hash.update(data)
        self.size += len(data)
        return data


def _load(name: str) -> dict[str, Any]:
    try:
        stored = json.loads((state_dir() / name).read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return stored if isinstance(stored, dict) else {}


def _remove_old_files() -> None:
    for path in (state_dir() / _FOLDER).iterdir():
        if time.time() - path.stat().st_mtime > _KEPT_SECONDS:
            path.unlink()
