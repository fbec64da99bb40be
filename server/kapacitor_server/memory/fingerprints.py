"""Numbers that two memories are likely to share if they have most of their terms in common. Pure.

This is MinHash. A fingerprint joins the lowest values of three hash functions over a memory's terms. Two memories that
have the share `s` of their terms in common agree on it with the chance `s ** 3`. On at least one of 24 they agree with
the chance 99.7% at `s` = 0.6, 99.996% at 0.7, and 2% at 0.1.

Fingerprints are stored, so a change here needs a migration that sets `memories.fingerprinted_at` to null.
"""

import hashlib
from collections.abc import Iterable

import numpy as np

_FINGERPRINTS = 24
_HASHES_IN_EACH = 3
_HASH = np.dtype("<u4")


def fingerprints_of(terms: Iterable[str]) -> list[int]:
    # One long digest of a term serves as its value under every hash function.
    digest_size = _FINGERPRINTS * _HASHES_IN_EACH * _HASH.itemsize
    digests = b"".join(hashlib.shake_128(term.encode()).digest(digest_size) for term in set(terms))
    if not digests:
        return []
    hashes = np.frombuffer(digests, _HASH).reshape(-1, _FINGERPRINTS, _HASHES_IN_EACH)
    lowest = hashes.min(axis=0).astype(_HASH)
    return [int.from_bytes(hashlib.shake_128(group.tobytes()).digest(8), signed=True) for group in lowest]
