"""Servers on a loaded data folder, and asking them in turn."""

import time
from contextlib import ExitStack, contextmanager

import psutil
import psycopg

from kapacitor_server.embedded import daemons
from kapacitor_server.settings import Settings
from tests.bench.harness import Endpoint, in_turn, wait_until_embedded
from tests.bench.large.loading import running_postgres
from tests.support.people import Person
from tests.support.servers import Server, scratch_dir

_IS_PACKED = """
    SELECT EXISTS (SELECT FROM packed_segments WHERE tenant_id = %(tenant)s)
           AND (SELECT count(*) FROM (SELECT FROM passage_changes WHERE tenant_id = %(tenant)s LIMIT 200) logged) < 200"""
_HAS_SIGNS = """
    SELECT (SELECT count(*) FROM session_signs WHERE tenant_id = %(tenant)s) = count(*)
    FROM sessions WHERE tenant_id = %(tenant)s"""
_LONGEST_WAIT_SECONDS = 3600


class Installation:
    def __init__(self, stack, folder):
        self._url, admin_url = stack.enter_context(running_postgres(folder))
        self._home = stack.enter_context(scratch_dir())
        self._redis_url = stack.enter_context(daemons.run_valkey(Settings(data_dir=self._home)))
        self.admin = stack.enter_context(psycopg.connect(admin_url, autocommit=True))

    def server(self, **settings):
        """Search by meaning is off unless `semantic` says otherwise."""
        return Server(self._home, database_url=self._url, redis_url=self._redis_url, rate_limit=10**9, **settings)

    def wait_until_packed(self, tenant_id):
        """The seconds that it took."""
        return self._wait_until(_IS_PACKED, tenant_id)

    def wait_for_meaning(self, server, token, tenant_id):
        person = Person(server.url, token, "bench", self._home)
        wait_until_embedded(person)
        assert person.get("/status")["meaning"] == "ready"
        if self.admin.execute("SELECT to_regclass('session_signs')").fetchone()[0]:
            print(f"\nThe wait for the vectors' signs took {self._wait_until(_HAS_SIGNS, tenant_id):.0f} s.")

    def _wait_until(self, condition, tenant_id):
        started = time.perf_counter()
        while not self.admin.execute(condition, {"tenant": tenant_id}).fetchone()[0]:
            assert time.perf_counter() - started < _LONGEST_WAIT_SECONDS, f"timed out waiting for: {condition}"
            time.sleep(1)
        return time.perf_counter() - started


@contextmanager
def installation(folder):
    with ExitStack() as stack:
        yield Installation(stack, folder)


class Asker:
    """Puts queries to one route of one server, and keeps the answers."""

    def __init__(self, server, token, route="search", **arguments):
        self._endpoint = Endpoint(f"{server.url}/api/sessions/{route}", token)
        self._arguments = {"repo": "all"} | arguments
        self.answers = {}

    def __call__(self, query):
        self.answers[query] = self._endpoint(q=query, **self._arguments)


def times_by_kind(askers, queries_by_kind):
    """Each asker's times in ms. The order turns with each query, as the first to ask may have to read the disk."""
    times = {name: {kind: [] for kind in queries_by_kind} for name in askers}
    order = list(askers)
    for kind, queries in queries_by_kind.items():
        for query in queries:
            order = [*order[1:], order[0]]
            for name, taken in in_turn({name: askers[name] for name in order}, [query]).items():
                times[name][kind] += taken
    return times


def all_of(by_kind):
    return [item for items in by_kind.values() for item in items]


def print_sameness(packed, unpacked):
    differing = [query for query, answer in unpacked.answers.items() if packed.answers[query]["hits"] != answer["hits"]]
    asked = len(unpacked.answers)
    print(f"\nWith and without the packed index, {asked - len(differing)} of {asked} queries have the same hits.")
    for query in differing:
        print(f"- `{query}` differs. Without it, the notes are: {unpacked.answers[query]['coverage']['notes']}")


def print_cut_short(askers, queries):
    """A search that stops at its budget is quick for the wrong reason."""
    for name, asker in askers.items():
        if stopped := [query for query in queries if asker.answers[query]["coverage"].get("cut_short")]:
            print(
                f"\n{name}: {len(stopped)} of {len(queries)} searches stopped at their budget, such as `{stopped[0]}`."
            )


def megabytes(server):
    """The resident memory of the worker, and of its helper processes together."""
    worker = psutil.Process(server.process.pid)
    return worker.memory_info().rss / 1e6, sum(child.memory_info().rss for child in worker.children()) / 1e6


def verdict(is_met):
    return "met" if is_met else "**missed**"
