"""Runs CPU-heavy pure functions off the event loop."""

import asyncio
import functools
import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from kapacitor_server.problems import Unavailable

T = TypeVar("T")

_SMALL_INPUT_BYTES = 32 * 1024
_GIVE_WAY_SECONDS = 5


def exit_with_parent() -> None:
    """Ends this child process when its parent dies, even by `kill -9`."""
    if parent := multiprocessing.parent_process():

        def watch() -> None:
            parent.join()
            os._exit(1)

        threading.Thread(target=watch, daemon=True).start()


def _prepare_worker() -> None:
    exit_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(100_000)  # parsing makes millions of short-lived objects, and no cycles


@functools.cache
def _low_priority_thread() -> ThreadPoolExecutor:
    """A priority that was lowered cannot be raised again. But on Linux each thread has its own."""
    return ThreadPoolExecutor(1, initializer=os.nice, initargs=(10,))


def _at_low_priority(function: Callable[..., T], *arguments: Any) -> T:
    if sys.platform != "linux":
        return function(*arguments)
    return _low_priority_thread().submit(function, *arguments).result()


class Workers:
    """Large inputs go to other processes, as a thread would hold the GIL against every search."""

    def __init__(self, processes: int) -> None:
        self._processes = processes
        self._pool = self._new_pool()
        self._running_jobs = 0
        self._give_way_until = 0.0

    def give_way(self) -> None:
        """Someone is reading. If an import is under way, its next few seconds run at a low priority.

        A low priority at all times would also give way to every other program on the machine.
        """
        if self._running_jobs:
            self._give_way_until = time.monotonic() + _GIVE_WAY_SECONDS

    def _new_pool(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(self._processes, multiprocessing.get_context("spawn"), _prepare_worker)

    async def run(self, input_bytes: int, function: Callable[..., T], *arguments: Any) -> T:
        if input_bytes < _SMALL_INPUT_BYTES:
            return await asyncio.to_thread(function, *arguments)
        if time.monotonic() < self._give_way_until:
            function = functools.partial(_at_low_priority, function)
        pool = self._pool
        self._running_jobs += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(pool, function, *arguments)
        except BrokenProcessPool:
            if self._pool is pool:
                self._pool = self._new_pool()
            raise Unavailable(
                "The server's parser stopped, and nothing was stored. Try again.", retry_after=1
            ) from None
        finally:
            self._running_jobs -= 1

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
