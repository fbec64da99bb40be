"""Brings the server's copy of a session up to date, sending only the lines that it lacks."""

import copy
import functools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from kapacitor.capture import payloads
from kapacitor.capture.batching import Batcher, LastResort, is_about_size
from kapacitor.contract.uploads import EMPTY_PREFIX, extend_prefix, id_key
from kapacitor.errors import CliError, Interrupted, Refused
from kapacitor.local.bookmarks import Bookmarks
from kapacitor.local.checkout import Checkout
from kapacitor.local.transcripts import LocalFile, LocalSession
from kapacitor.remote.client import Client, path_of

CUT_SHORT = "too large for the server or a proxy in front of it, cut short"
"""Counted in `Outcome.set_aside`, beside the server's own reasons."""

_ATTEMPTS = 5


@dataclass(frozen=True)
class UploadOptions:
    checkout: Checkout = field(default_factory=Checkout)
    repo_assigned: bool = False
    visibility: str | None = None
    reread: bool = False


@dataclass
class Outcome:
    deleted: bool = False
    is_new: bool = False
    rewritten: bool = False
    session_id: str | None = None
    visibility: str | None = None
    new_events: int = 0
    new_subagents: int = 0
    set_aside: Counter[str] = field(default_factory=Counter)
    """How many records the server could not read, by the reason why."""
    withheld: str | None = None
    """Why the privacy rules kept the session on this machine, if they did."""


class Uploader:
    def __init__(
        self,
        client: Client,
        session: LocalSession,
        options: UploadOptions,
        on_read: Callable[[int], None] = lambda size: None,
    ) -> None:
        self._client = client
        self._session = session
        self._options = options
        self._on_read = on_read
        self._path = path_of("uploads", session.id)
        self._outcome = Outcome()
        self._bookmarks = Bookmarks(session.id, "hashes")

    def run(self) -> Outcome:
        status = self._client.get(self._path)
        self._encoder = payloads.Encoder(status)
        self._outcome.is_new = not status["files"]
        if status["deleted"]:
            self._outcome.deleted = True
            return self._outcome
        try:
            for file in self._session.files:
                self._sync(file, status["files"].get(id_key(file.agent_id)))
        except Refused as refusal:
            if refusal.code != "deleted":
                raise
            self._outcome.deleted = True
        self._bookmarks.save()
        return self._outcome

    def _sync(self, file: LocalFile, cursor: dict[str, Any] | None) -> None:
        """`cursor` says how much of the file the server has, and is None if it has none."""
        rewrite = self._options.reread
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                if cursor and rewrite:
                    self._send(file, file.lines(), 0, EMPTY_PREFIX, replaces=cursor["generation"])
                elif cursor:
                    self._send_tail(file, cursor)
                else:
                    self._send(file, file.lines(), 0, EMPTY_PREFIX)
            except Refused as refusal:
                if refusal.code != "diverged" or attempt == _ATTEMPTS:
                    raise
                # If the server's copy has not moved, the file changed. If it has, another process got there first.
                previous = cursor
                cursor = self._client.get(self._path)["files"].get(id_key(file.agent_id))
                rewrite = cursor == previous
            else:
                return

    def _send_tail(self, file: LocalFile, cursor: dict[str, Any]) -> None:
        """Hashes the lines that the server has, so that it can tell a rewrite even at the same size and time."""
        stored_lines = cursor["offset"]
        with self._bookmarks.reading(file, is_of_use=lambda notes: notes["lines"] <= stored_lines) as reading:
            offset = reading.notes["lines"] if reading.notes else 0
            prefix_hash = bytes.fromhex(reading.notes["hash"]) if reading.notes else EMPTY_PREFIX
            for line in islice(reading.lines, stored_lines - offset):
                offset += 1
                prefix_hash = extend_prefix(prefix_hash, line)
            reading.mark({"lines": offset, "hash": prefix_hash.hex()})
            first_new = list(islice(reading.lines, 1))
            is_unchanged = not first_new and prefix_hash.hex() == cursor["prefix_hash"]
            # One request is always made. It brings the session's title, repo and visibility, and its answer confirms
            # that all that the server has is durable.
            if not is_unchanged or self._outcome.session_id is None:
                self._send(file, chain(first_new, reading.lines), offset, prefix_hash)

    def _send(
        self,
        file: LocalFile,
        lines: Iterator[bytes],
        offset: int,
        prefix_hash: bytes,
        replaces: int | None = None,
    ) -> None:
        batcher = Batcher(lines)
        while True:
            batch, final = batcher.take()
            if not batch and not offset:
                return  # an empty file
            header = self._header(file) | {
                "offset": offset,
                "prefix_hash": prefix_hash.hex(),
                "replaces": replaces,
                "final": final,
            }
            receipt = self._post_alone(header, batch[0]) if len(batch) == 1 else self._post_batch(header, batch)
            if receipt is None:
                batcher.put_back(batch)
                continue
            self._record(receipt, replaces)
            self._on_read(sum(map(len, batch)))
            if final:
                return
            offset += len(batch)
            prefix_hash = functools.reduce(extend_prefix, batch, prefix_hash)

    def _post_batch(self, header: dict[str, Any], batch: list[bytes]) -> Any:
        """The receipt, or None if fewer lines should be tried."""
        try:
            return self._post(self._encoder.encode(header, batch))
        except CliError as error:
            if not batch or not is_about_size(error):
                raise
            return None

    def _post_alone(self, header: dict[str, Any], line: bytes) -> Any:
        resort = LastResort(len(line))
        while True:
            if resort.cut_to:
                body = self._encoder.encode(header, [line], max_line_bytes=resort.cut_to)
            else:
                body = self._encoder.encode(header, [line])
            try:
                receipt = self._post(body, resort.extra_seconds)
            except CliError as error:
                if not is_about_size(error) or not resort.adapt(error, len(body)):
                    raise
            else:
                if resort.cut_to:
                    self._outcome.set_aside[CUT_SHORT] += 1
                return receipt

    def _post(self, body: bytes, extra_seconds: float = 0) -> Any:
        client = copy.copy(self._client)  # an import's other threads keep their timeout
        client.timeout += extra_seconds
        try:
            return client.send("POST", self._path, body, payloads.HEADERS)
        except Interrupted:
            self._client.get(self._path)  # If this fails too, the server is down, and size was not the trouble.
            raise

    def _header(self, file: LocalFile) -> dict[str, Any]:
        session, options = self._session, self._options
        repo = options.checkout.repo
        return {
            "provider": session.provider,
            "agent_id": file.agent_id,
            "agent_type": file.agent_type,
            "description": file.description,
            "title": session.title,
            "cwd": session.cwd,
            "modified_at": session.modified_at,
            "root": options.checkout.root,
            "branch": options.checkout.branch,
            "repo": repo.slug if repo else None,
            "repo_host": repo.host if repo else None,
            "repo_assigned": options.repo_assigned,
            "visibility": options.visibility,
        }

    def _record(self, receipt: dict[str, Any], replaces: int | None) -> None:
        outcome = self._outcome
        outcome.session_id = receipt["session_id"]
        outcome.visibility = receipt["visibility"]
        if replaces is not None and receipt["cursor"]["generation"] > replaces:
            outcome.rewritten = True
        outcome.new_events += receipt["new_events"]
        outcome.new_subagents += receipt["new_subagents"]
        outcome.set_aside.update(receipt["set_aside"])
