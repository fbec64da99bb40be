"""What the benchmarks share: a fresh server, timing and tables."""

import http.client
import json
import os
import platform
import statistics
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import psutil

from tests.support.people import Operator
from tests.support.servers import Server, running_stores, scratch_dir


def hardware():
    cpuinfo = Path("/proc/cpuinfo").read_text().splitlines() if Path("/proc/cpuinfo").exists() else []
    model = next((line.partition(": ")[2] for line in cpuinfo if line.startswith("model name")), platform.processor())
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"{os.cpu_count()} cores of {model}, {memory:.0f} GiB, {platform.system()}, Python {platform.python_version()}"
    )


@contextmanager
def fresh_server(meaning=False, **settings):
    """Yields an operator of an empty server, and a scratch folder."""
    with running_stores() as stores, scratch_dir() as folder:
        settings |= {
            "database_url": stores.new_database(meaning),
            "semantic": "" if meaning else "off",  # An empty setting is the default install.
            "redis_url": stores.redis_url,
            "rate_limit": 10**9,
        }
        with Server(folder, **settings) as server, Operator.of(server) as operator:
            operator.stores = stores
            yield operator, folder


class Endpoint:
    """GET over one kept-alive connection, with as little client time as Python allows."""

    def __init__(self, url, token=None):
        self._path = urlsplit(url).path
        self._connection = http.client.HTTPConnection(urlsplit(url).netloc)
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    def __call__(self, **query):
        for last_try in (False, True):  # the server closes a connection that has been idle
            try:
                self._connection.request("GET", f"{self._path}?{urlencode(query, doseq=True)}", headers=self._headers)
                response = self._connection.getresponse()
                break
            except ConnectionError:
                self._connection.close()
                if last_try:
                    raise
        body = response.read()
        assert response.status == 200, body
        return json.loads(body)


def searcher(person):
    return Endpoint(f"{person.url}/api/sessions/search", person.token)


def wait_until_embedded(person):
    started = time.perf_counter()
    while True:
        status = person.get("/status")
        assert status["meaning"] in ("off", "loading", "ready"), status["why_no_meaning"]
        if status["meaning"] != "loading" and not status["embeddings_pending"]:
            return time.perf_counter() - started
        time.sleep(1)


def quality(questions, answers):
    """hit@1, hit@5 and MRR@10."""
    ranks = [
        next((rank for rank, session in enumerate(found[:10], 1) if session in question["sessions"]), float("inf"))
        for question, found in zip(questions, answers, strict=True)
    ]
    return [
        statistics.mean(scores) for scores in zip(*((rank <= 1, rank <= 5, 1 / rank) for rank in ranks), strict=True)
    ]


def milliseconds(action, inputs, rounds=3):
    """The time of each call, after one round to warm caches."""
    times = []
    for item in list(inputs) * (rounds + 1):
        started = time.perf_counter()
        action(item)
        times.append((time.perf_counter() - started) * 1000)
    return times[len(times) // (rounds + 1) :]


def in_turn(actions, inputs):
    """Each action's times in ms. They take turns on every input, so that a machine whose speed drifts favours none."""
    times = {name: [] for name in actions}
    for item in inputs:
        for name, action in actions.items():
            started = time.perf_counter()
            action(item)
            times[name].append((time.perf_counter() - started) * 1000)
    return times


def p95(times):
    return statistics.quantiles(times, n=20, method="inclusive")[-1]


def spread(times):
    return f"{statistics.median(times):.1f} / {p95(times):.1f}"


def table(title, header, rows):
    lines = [header, ["---"] * len(header), *rows]
    print(f"\n### {title}\n", *(f"| {' | '.join(map(str, line))} |" for line in lines), sep="\n", flush=True)
