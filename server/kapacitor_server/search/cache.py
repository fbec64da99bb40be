"""What this worker remembers between searches. It is bounded in bytes, however many tenants there are.

Nothing here is trusted as it is. A search checks each value against the database, in its own snapshot.
Use it only on the event loop, and never change a value that is in it.
"""

from collections.abc import Hashable
from typing import Protocol, TypeVar

from cachetools import LRUCache

MOST_BYTES = 128 * 2**20


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


T = TypeVar("T", bound=Sized)

_values: LRUCache[Hashable, Sized] = LRUCache(MOST_BYTES, getsizeof=lambda value: value.nbytes)


def remembered(kind: type[T], key: Hashable) -> T | None:
    value = _values.get((kind, key))
    return value if isinstance(value, kind) else None


def remember(key: Hashable, value: Sized) -> None:
    """The key must hold the tenant's id. A value too large for the cache is not kept."""
    if value.nbytes <= MOST_BYTES:
        _values[type(value), key] = value
