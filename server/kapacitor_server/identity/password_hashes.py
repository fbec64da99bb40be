"""Argon2id, on threads of its own, so that a flood of sign-ins stalls no other request."""

import asyncio
import base64
import secrets
import threading
import unicodedata
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import argon2

from kapacitor_server.problems import Unavailable

T = TypeVar("T")

_HASHER = argon2.PasswordHasher()
# Each hash takes 64 MiB while it runs, so the number of threads bounds the memory too.
_THREADS = ThreadPoolExecutor(2, thread_name_prefix="argon2")
_PLACES_IN_QUEUE = threading.BoundedSemaphore(64)


def _random_base64(size: int) -> str:
    return base64.b64encode(secrets.token_bytes(size)).decode().rstrip("=")


# No password fits this, and finding that out takes as long as it does with a real hash.
_DECOY = (
    f"$argon2id$v=19$m={_HASHER.memory_cost},t={_HASHER.time_cost},p={_HASHER.parallelism}"
    f"${_random_base64(_HASHER.salt_len)}${_random_base64(_HASHER.hash_len)}"
)


def _as_bytes(password: str) -> bytes:
    """Keyboards differ in how they encode an accented letter, so the text is normalised first."""
    return unicodedata.normalize("NFKC", password).encode(errors="replace")


async def _on_thread(work: Callable[[], T]) -> T:
    if not _PLACES_IN_QUEUE.acquire(blocking=False):
        raise Unavailable("Many people are signing in just now. Try again in a few seconds.", retry_after=5)
    job = _THREADS.submit(work)
    job.add_done_callback(lambda _: _PLACES_IN_QUEUE.release())
    return await asyncio.wrap_future(job)


async def hash_password(password: str) -> str:
    return await _on_thread(lambda: _HASHER.hash(_as_bytes(password)))


async def password_fits(password: str, stored_hash: str | None) -> bool:
    """With no hash it does the same work, so the time taken does not tell whether an account exists."""

    def verify() -> bool:
        try:
            return _HASHER.verify(stored_hash or _DECOY, _as_bytes(password))
        except argon2.exceptions.VerifyMismatchError:
            return False

    return await _on_thread(verify)


def is_outdated(stored_hash: str) -> bool:
    """Whether it was made with other parameters than today's."""
    return _HASHER.check_needs_rehash(stored_hash)
