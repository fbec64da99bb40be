"""Parsers give way to readers, and to nobody else."""

import asyncio
import os
import sys

import pytest

from kapacitor_server import workers

LARGE = 10**6


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux gives each thread a priority")
def test_the_priority_is_low_only_after_a_read_during_an_import(monkeypatch):
    async def niceness_of_jobs(parsers):
        parsers.give_way()  # no import is under way
        first = asyncio.create_task(parsers.run(LARGE, os.nice, 0))
        await asyncio.sleep(0)
        parsers.give_way()
        second = await parsers.run(LARGE, os.nice, 0)
        monkeypatch.setattr(parsers, "_give_way_until", 0)
        return [await first, second, await parsers.run(LARGE, os.nice, 0)]

    parsers = workers.Workers(1)
    try:
        usual = os.nice(0)
        assert asyncio.run(niceness_of_jobs(parsers)) == [usual, min(usual + 10, 19), usual]
    finally:
        parsers.close()
