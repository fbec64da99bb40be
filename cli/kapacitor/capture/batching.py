"""Cuts a file's lines into requests that the link, and any proxy on it, will carry."""

from collections import deque
from collections.abc import Iterator

from kapacitor.contract.uploads import BATCH_BYTES
from kapacitor.errors import CliError, Interrupted, Refused

_BATCH_LINES = 20_000
_SHRINK_BY = 4
_SLOWEST_BYTES_PER_SECOND = 4000
_DROPS_THAT_MEAN_A_LIMIT = 3
_SMALLEST_SILENT_LIMIT = 256 * 1024
_SHORTEST_CUT = 4096


def is_about_size(error: CliError) -> bool:
    """Whether a smaller request might succeed."""
    if isinstance(error, Refused):
        return error.status == 413 and error.code != "quota_exceeded"
    return isinstance(error, Interrupted)


class Batcher:
    """Hands out a file's lines in batches, which get smaller each time that one is put back."""

    def __init__(self, lines: Iterator[bytes]) -> None:
        self._unread = lines
        self._ahead: deque[bytes] = deque()
        self._batch_bytes = BATCH_BYTES

    def take(self) -> tuple[list[bytes], bool]:
        """The next batch, and whether it is the last. An empty file gives one empty batch."""
        batch: list[bytes] = []
        size = 0
        while (line := self._ahead.popleft() if self._ahead else next(self._unread, None)) is not None:
            if batch and (size + len(line) > self._batch_bytes or len(batch) == _BATCH_LINES):
                self._ahead.appendleft(line)
                return batch, False
            batch.append(line)
            size += len(line)
        return batch, True

    def put_back(self, batch: list[bytes]) -> None:
        self._ahead.extendleft(reversed(batch))
        self._batch_bytes = sum(map(len, batch)) // _SHRINK_BY


class LastResort:
    """What is left to try for a line that fails alone: more time if the link is slow, and else less of the line."""

    def __init__(self, line_bytes: int) -> None:
        self.extra_seconds = 0.0
        self.cut_to: int | None = None
        self._line_bytes = line_bytes
        self._drops = 0

    def adapt(self, error: CliError, sent_bytes: int) -> bool:
        """False if nothing is left to try."""
        if not isinstance(error, Interrupted):
            return self._cut()
        if error.timed_out:
            had_more_time = self.extra_seconds > 0
            self.extra_seconds = sent_bytes / _SLOWEST_BYTES_PER_SECOND
            return not had_more_time
        # Some proxies hang up on a large body without a word. One drop may be chance, and must not cost any text.
        self._drops += 1
        if self._drops < _DROPS_THAT_MEAN_A_LIMIT:
            return True
        return sent_bytes > _SMALLEST_SILENT_LIMIT and self._cut()

    def _cut(self) -> bool:
        self.cut_to = (self.cut_to or self._line_bytes) // 2
        return self.cut_to >= _SHORTEST_CUT
