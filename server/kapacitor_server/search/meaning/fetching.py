"""Gets the model into the cache folder. A server does that in a process of its own.

A thread could not be stopped when a download hangs. The process also loads the model once, so that a model which crashes
its runtime does not end the server.
"""

import asyncio
import multiprocessing
import os
import signal
import sys
from contextlib import ExitStack, suppress
from enum import IntEnum
from pathlib import Path

from filelock import FileLock

from kapacitor_server.text.embedding import load_embedder
from kapacitor_server.workers import exit_with_parent

LOCK_FILE = "model.lock"


class Fetched(IntEnum):
    """The process's exit status."""

    DONE = 0
    FAILED = 1
    NO_EXTRA = 3
    NO_CACHE = 4


def load_in_turn(model: str, cache_dir: Path) -> None:
    """Of the processes that share a cache folder, one downloads the model, and the others then find it there."""
    with ExitStack() as stack:
        with suppress(OSError):  # A read-only folder may hold the model already.
            stack.enter_context(FileLock(cache_dir / LOCK_FILE))
        load_embedder(model, cache_dir)


async def fetch_model(model: str, cache_dir: Path, seconds: float) -> Fetched:
    """Gives up after `seconds`."""
    process = multiprocessing.get_context("spawn").Process(target=_fetch_and_exit, args=(model, cache_dir), daemon=True)
    process.start()
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while process.is_alive():
                    await asyncio.sleep(0.1)
    finally:
        process.kill()
        process.join()
    return next((outcome for outcome in Fetched if outcome == process.exitcode), Fetched.FAILED)


def _fetch_and_exit(model: str, cache_dir: Path) -> None:
    exit_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(10)  # Requests come first.
    # The libraries' progress bars and warnings would break up the server's JSON log.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    try:
        load_in_turn(model, cache_dir)
    except ImportError:
        sys.exit(Fetched.NO_EXTRA)
    except Exception:
        needs_cache = not os.path.isdir(model)
        sys.exit(Fetched.NO_CACHE if needs_cache and not os.access(cache_dir, os.W_OK) else Fetched.FAILED)
