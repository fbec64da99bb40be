"""The fingerprints of the records that a file has had, by which a reader skips those that come again."""

FINGERPRINT_BYTES = 8

_SCANS_BEFORE_INDEXING = 40
"""Making a set of the stored fingerprints costs about as much as scanning them this often."""


class Seen:
    """Stored fingerprints lie end to end. A live turn asks about only a few, which are found where they lie."""

    def __init__(self, stored: bytes) -> None:
        self._stored = stored
        self._scans = 0
        self._index: set[bytes] | None = None
        self._added: dict[bytes, None] = {}  # A dict is a set that keeps its order.

    def __contains__(self, fingerprint: bytes) -> bool:
        if fingerprint in self._added:
            return True
        if self._index is not None:
            return fingerprint in self._index
        self._scans += 1
        if self._scans == _SCANS_BEFORE_INDEXING:
            starts = range(0, len(self._stored), FINGERPRINT_BYTES)
            self._index = {self._stored[start : start + FINGERPRINT_BYTES] for start in starts}
        return self._scan_for(fingerprint)

    def _scan_for(self, fingerprint: bytes) -> bool:
        position = self._stored.find(fingerprint)
        while position > 0 and position % FINGERPRINT_BYTES:  # the end of one fingerprint and the start of the next
            position = self._stored.find(fingerprint, position + 1)
        return position >= 0

    def add(self, fingerprint: bytes) -> bool:
        """Returns whether it is new."""
        if fingerprint in self:
            return False
        self._added[fingerprint] = None
        return True

    @property
    def added(self) -> bytes:
        return b"".join(self._added)
