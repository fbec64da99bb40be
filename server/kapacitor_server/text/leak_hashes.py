"""Finds a leaked value again from its keyed hash, so that the value itself need not be kept."""

import hmac
import json
import re
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import quote, quote_plus

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.text.leaks import SHORTEST_VALUE, TELLING_LINE

_ANCHOR_BITS = 16
_SCRAMBLER = np.uint64(0x9E3779B97F4A7C15)
_CHUNK_BYTES = 1 << 20


class LeakHash(NamedTuple):
    digest: bytes
    """The HMAC-SHA-256 of the value under `key`."""
    key: bytes
    length: int
    anchor: int
    """16 bits that derive from the value's first bytes. They spare hashing the text at every position."""

    def matches(self, candidate: bytes) -> bool:
        return hmac.compare_digest(hmac.digest(self.key, candidate, "sha256"), self.digest)


def hash_of(spelling: bytes) -> LeakHash:
    key = secrets.token_bytes(32)
    return LeakHash(hmac.digest(key, spelling, "sha256"), key, len(spelling), int(_anchors(spelling)[0]))


def spellings_of(value: str) -> set[bytes]:
    """A hash finds only exact text, so each likely way to write the value gets its own."""
    lines = value.splitlines()
    plain = {value, " ".join(value.split()), "\n".join(lines), "\r\n".join(lines), *TELLING_LINE.findall(value)}
    in_json = {json.dumps(value, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)}
    in_json |= {spelling.replace("/", "\\/") for spelling in in_json}
    in_url = {quote(value), quote(value, safe=""), quote(value, safe="!'()*"), quote_plus(value)}
    in_url |= {re.sub("%..", lambda escape: escape[0].lower(), spelling) for spelling in in_url}
    in_shell = re.sub(r"([^\w./:=@%+,-])", r"\\\1", value)
    encoded = {spelling.encode() for spelling in (*plain, *in_json, *in_url, in_shell)}
    return {spelling for spelling in encoded if len(spelling) >= SHORTEST_VALUE}


def _anchors(data: bytes) -> NDArray[np.uint64]:
    """The anchor of the text that starts at each position."""
    positions = len(data) - SHORTEST_VALUE + 1
    eight_bytes = np.ndarray((positions,), "<u8", data + bytes(8), strides=(1,))
    first_bytes = eight_bytes & np.uint64((1 << 8 * SHORTEST_VALUE) - 1)
    anchors: NDArray[np.uint64] = (first_bytes * _SCRAMBLER) >> np.uint64(64 - _ANCHOR_BITS)
    return anchors


class LeakFinder:
    """Reads a text once, however many values there are."""

    def __init__(self, hashes: Iterable[LeakHash]) -> None:
        self._by_anchor: defaultdict[int, list[LeakHash]] = defaultdict(list)
        self._is_anchor = np.zeros(1 << _ANCHOR_BITS, bool)
        for leak in hashes:
            self._by_anchor[leak.anchor].append(leak)
            self._is_anchor[leak.anchor] = True

    def __call__(self, data: bytes) -> Iterator[tuple[int, int]]:
        for chunk_start in range(0, len(data) - SHORTEST_VALUE + 1, _CHUNK_BYTES):
            anchors = _anchors(data[chunk_start : chunk_start + _CHUNK_BYTES + SHORTEST_VALUE - 1])
            for position in np.flatnonzero(self._is_anchor[anchors]).tolist():
                start = chunk_start + position
                for leak in self._by_anchor[int(anchors[position])]:
                    if leak.matches(data[start : start + leak.length]):
                        yield start, start + leak.length
