"""One tenant's ordinary searches, on an idle server and beside another tenant's costliest legal queries."""

import http.client
import random
import re
import socket
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from itertools import cycle, pairwise
from urllib.parse import urlencode, urlsplit

from kapacitor_server.search.query import MAX_CONDITIONS, MAX_TERMS
from kapacitor_server.text.tokens import STOP_WORDS
from tests.bench.harness import fresh_server, p95, spread, table
from tests.bench.team import query_mix, searched_events, timed_import

_MEMBERS = 4
_CALLS_PER_MEMBER = 3
_ROUNDS = 3
_SECONDS_IDLE = 4
_SECONDS_BESIDE = 12
_PAUSE_SECONDS = 0.02


def costliest_queries(replies):
    """Each kind at its limits, made of the corpus's commonest words: the route, and its parameters."""
    words = [word for reply in replies for word in re.findall(r"\b[a-z]{2,}\b", reply)]
    common = [word for word, _ in Counter(words).most_common(300) if word not in STOP_WORDS][:MAX_TERMS]
    pairs = Counter(pair for pair in pairwise(words) if STOP_WORDS.issuperset(pair))
    phrases = [f'"{first} {second}"' for (first, second), _ in pairs.most_common(MAX_CONDITIONS)]
    wide = {"include": ["thinking", "tool_output"], "limit": 50}
    deep = wide | {"offset": 500}
    alternatives = [" ".join(common[start:])[:500] for start in range(1, 6)]
    return [
        ("turns", deep | {"q": " ".join(common), "exact": True}),
        ("turns", wide | {"q": " ".join(common), "exact": True, "all_terms": True}),
        ("when", {"q": '"a"'}),
        ("search", wide | {"q": " ".join(phrases)}),
        ("search", wide | {"q": f"{common[0]} -{' -'.join(phrases)}"}),
        ("turns", wide | {"q": '"the the of"'}),
        ("search", wide | {"q": " ".join(common), "alternatives": alternatives, "hits_per_session": 10}),
        ("turns", deep | {"q": " ".join(f"{word[:2]}*" for word in common)}),
        ("search", wide | {"q": " ".join(f"{word}zq" for word in common[:4])}),
        ("turns", deep | {"q": " ".join(common), "speaker": "system"}),
    ]


class Caller:
    """Keeps one connection, and counts the statuses of its answers."""

    def __init__(self, person):
        self.connection = http.client.HTTPConnection(urlsplit(person.url).netloc)
        self.headers = {"Authorization": f"Bearer {person.token}"}
        self.statuses = Counter()

    def ask(self, route, parameters):
        path = f"/api/sessions/{route}?{urlencode(parameters | {'repo': 'all'}, doseq=True)}"
        self.connection.request("GET", path, headers=self.headers)
        response = self.connection.getresponse()
        response.read()
        self.statuses[response.status] += 1


@contextmanager
def asking_in_the_background(callers, queries, first_query):
    """Each caller goes round the queries from another one. At the end they all hang up."""
    stopping = threading.Event()

    def keep_asking(caller, start):
        try:
            for route, parameters in cycle(queries[start:] + queries[:start]):
                if stopping.is_set():
                    return
                caller.ask(route, parameters)
        except (OSError, http.client.HTTPException):
            if not stopping.is_set():
                caller.statuses["dropped"] += 1

    threads = []
    for number, caller in enumerate(callers):
        caller.connection.connect()
        threads.append(threading.Thread(target=keep_asking, args=(caller, (first_query + number) % len(queries))))
    sockets = [caller.connection.sock for caller in callers]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopping.set()
        for each in sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        for thread, caller in zip(threads, callers, strict=True):
            thread.join()
            caller.connection.close()


def timed_searches(caller, queries, seconds):
    times, deadline = [], time.monotonic() + seconds
    while time.monotonic() < deadline:
        started = time.perf_counter()
        caller.ask("search", {"q": next(queries)})
        times.append((time.perf_counter() - started) * 1000)
        time.sleep(_PAUSE_SECONDS)
    return times


def run(options):
    with fresh_server() as (operator, folder):
        noisy, quiet = operator.team(folder), operator.team(folder)
        members = [noisy.member(f"noisy{number}") for number in range(_MEMBERS)]
        neighbour = quiet.member("quiet")
        for person in (members[0], neighbour):
            timed_import(person, options.corpus)
        noisy.sql("UPDATE sessions SET visibility = 'org'")
        replies = [text for _, text, kind in searched_events(quiet) if kind == "assistant"]
        rng = random.Random(options.seed)
        mix = query_mix(replies, ["why did the tests fail after the change?"], rng)
        ordinary = [query for queries in mix.values() for query in queries]
        rng.shuffle(ordinary)
        costliest = costliest_queries(replies)

        when_idle, when_beside = Caller(neighbour), Caller(neighbour)
        heavy = [Caller(member) for member in members for _ in range(_CALLS_PER_MEMBER)]
        queries, idle, beside = cycle(ordinary), [], []
        timed_searches(Caller(neighbour), queries, _SECONDS_IDLE)  # to warm the caches
        # The two take turns, so that a machine whose speed drifts favours neither.
        for number in range(_ROUNDS):
            idle += timed_searches(when_idle, queries, _SECONDS_IDLE)
            with asking_in_the_background(heavy, costliest, first_query=3 * number):
                beside += timed_searches(when_beside, queries, _SECONDS_BESIDE)
            for caller in (when_idle, when_beside):
                caller.connection.close()  # or else the server would, while it is idle
            time.sleep(0.5)

    ratio = p95(beside) / p95(idle)
    rows = [
        ["Idle", len(idle), spread(idle), "", when_idle.statuses[503], _other_failures(when_idle)],
        [
            f"Beside {len(heavy)} callers of {_MEMBERS} members",
            len(beside),
            spread(beside),
            f"{ratio:.1f} (target: 3)",
            when_beside.statuses[503],
            _other_failures(when_beside),
        ],
    ]
    table("A neighbour's searches", ["", "Searches", "p50 / p95 ms", "p95, times idle", "503s", "Other failures"], rows)
    statuses = sum((caller.statuses for caller in heavy), Counter())
    print(f"\nThe costly queries' answers, by status: {dict(statuses)}.")


def _other_failures(caller):
    return sum(count for status, count in caller.statuses.items() if status not in (200, 503))
