"""The working tree against the latest release: the same corpus and queries, with the two taking turns."""

import json
import random
import statistics
from contextlib import ExitStack

import psycopg

from tests.bench.harness import fresh_server, in_turn, searcher, table
from tests.bench.team import REPO, cpu_seconds, latency_rows, query_mix, timed_import
from tests.release.releases import RELEASES, build_release
from tests.support.servers import BIN

_IMPORTS = 5
_SEARCH_ROUNDS = 6


class Contender:
    def __init__(self, stack, programs):
        self.programs = programs
        self.operator, self.folder = stack.enter_context(fresh_server(program=programs / "kapacitor-server"))
        self.seconds, self.cpu_seconds = [], []

    def import_into_new_tenant(self, corpus):
        self.team = self.operator.team(self.folder)
        self.person = self.team.member("bench")
        cpu_before = cpu_seconds(self.operator).sum()
        self.seconds.append(timed_import(self.person, corpus, self.programs)[0])
        self.cpu_seconds.append(cpu_seconds(self.operator).sum() - cpu_before)

    def settle(self):
        """Otherwise autovacuum would still be at work for the one that imported last."""
        url = self.operator.stores.as_superuser(self.operator.server.settings["database_url"])
        with psycopg.connect(url, autocommit=True) as admin:
            admin.execute("VACUUM ANALYZE")
            admin.execute("CHECKPOINT")

    def search(self):
        endpoint = searcher(self.person)
        return lambda query: endpoint(q=query, repo=REPO)


def run(options):
    version, commit = list(RELEASES.items())[-1]
    questions = json.loads(options.questions.read_text()) if options.questions else [{"q": "why did the tests fail?"}]
    with ExitStack() as stack:
        contenders = {version: Contender(stack, build_release(commit).programs), "Working tree": Contender(stack, BIN)}
        for _ in range(_IMPORTS):
            for contender in contenders.values():
                contender.import_into_new_tenant(options.corpus)
        for contender in contenders.values():
            contender.settle()
        replies = contenders[version].team.sql("SELECT text FROM events WHERE kind = 'assistant' ORDER BY text")
        mix = query_mix([text for (text,) in replies], [each["q"] for each in questions], random.Random(options.seed))
        searches = {name: contender.search() for name, contender in contenders.items()}
        times = {name: {} for name in contenders}
        for kind, queries in mix.items():
            in_turn(searches, queries)  # warms the caches
            for _ in range(_SEARCH_ROUNDS):
                searches = dict(reversed(searches.items()))  # each goes first equally often
                for name, taken in in_turn(searches, queries).items():
                    times[name].setdefault(kind, []).extend(taken)
    imports = [
        [name, f"{statistics.median(each.seconds):.2f} s", f"{statistics.median(each.cpu_seconds):.2f} s"]
        for name, each in contenders.items()
    ]
    table(f"Import, median of {_IMPORTS}", ["", "Time", "CPU of the server and PostgreSQL"], imports)
    table("Search over HTTP, p50 / p95 ms", ["", *times], latency_rows(times.values())[0])
