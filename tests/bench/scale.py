"""A generated tenant of up to a million events, with a small one beside it."""

import statistics
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import psutil
import psycopg

from kapacitor_server.text.tokens import STOP_WORDS
from tests.bench.harness import fresh_server, in_turn, searcher, spread, table
from tests.bench.team import latency_rows
from tests.support.transcripts import Tool

EVENTS_PER_SESSION = 200
REPOS = 20
_VOCABULARY = 200_000
_BASELINE = """
    SELECT session_id, max(ts_rank(tsv, query)) AS rank FROM baseline, websearch_to_tsquery('english', %s) query
    WHERE tsv @@ query GROUP BY session_id ORDER BY rank DESC LIMIT 10"""


class Writer:
    """Words follow Zipf's law with stop words at the top, and each session dwells on some of its own."""

    def __init__(self, seed):
        self.seed, rng = seed, np.random.default_rng(seed)
        syllables = np.array([consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aiou"])
        invented = dict.fromkeys("".join(parts) for parts in rng.choice(syllables, (_VOCABULARY, 4)))
        self.words = np.array([*sorted(STOP_WORDS)[::3], *invented], dtype=object)
        self.first_content_word = len(sorted(STOP_WORDS)[::3])
        weights = 1 / (np.arange(len(self.words)) + 2.7) ** 1.1
        self._cumulative = np.cumsum(weights / weights.sum())

    def draw(self, rng, count):
        return self.words[np.minimum(np.searchsorted(self._cumulative, rng.random(count)), len(self.words) - 1)]

    def turns(self, number):
        rng = np.random.default_rng([self.seed, number])
        lengths = np.clip(rng.lognormal(3.3, 0.9, EVENTS_PER_SESSION), 3, 600).astype(int)
        words, topical = self.draw(rng, lengths.sum()), rng.random(lengths.sum()) < 0.25
        words[topical] = rng.choice(self.draw(rng, 150), topical.sum())
        texts = iter(" ".join(part) for part in np.split(words, np.cumsum(lengths)[:-1]))
        for _ in range(EVENTS_PER_SESSION // 8):
            yield next(texts)
            yield from (Tool("Bash", {"command": next(texts)}, next(texts)) for _ in range(3))
            yield next(texts)

    def queries(self, sessions):
        rng, content = np.random.default_rng(self.seed), self.words[self.first_content_word :]

        def quoted(length):
            text = max((turn for turn in self.turns(int(rng.integers(sessions))) if isinstance(turn, str)), key=len)
            return " ".join(text.split()[5 : 5 + length])

        draws = {
            "rare": lambda: rng.choice(content[20_000:60_000]),
            "common": lambda: rng.choice(content[:30]),
            "three words": lambda: " ".join(rng.choice(content[:2000], 3)),
            "question": lambda: f"why {quoted(10)}",
            "phrase": lambda: f'"{quoted(3)}"',
            "no match": lambda: "".join(rng.choice(list("abcdefghijklmnopqrstuvwxyz"), 9)),
        }
        return {kind: [draw() for _ in range(20)] for kind, draw in draws.items()}


def _upload(person, writer, numbers):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: person.upload(*writer.turns(number), repo=f"bench/r{number % REPOS}"), numbers))


def _search(person, repo="all"):
    search = searcher(person)
    return lambda query: search(q=query, repo=repo)


def _baseline(admin, tenant_id):
    """One tsvector for each event of the default tier, straight in SQL: no HTTP, access check or snippets."""
    admin.execute("SET maintenance_work_mem = '1GB'; SET work_mem = '64MB'")
    admin.execute(
        f"""CREATE UNLOGGED TABLE baseline AS SELECT st.session_id, to_tsvector('english', e.text) AS tsv
            FROM events e JOIN streams st ON (st.tenant_id, st.id) = (e.tenant_id, e.stream_id)
            WHERE e.tenant_id = {tenant_id} AND e.kind <> 'tool_result'; CREATE INDEX ON baseline USING gin (tsv)"""
    )
    admin.execute("VACUUM ANALYZE baseline")
    return lambda query: admin.execute(
        _BASELINE, [query if '"' in query else " or ".join(query.split())], prepare=False
    ).fetchall()


class Installation:
    """A server and database of its own, with one tenant of `sessions` and a small one."""

    def __init__(self, stack, writer, sessions):
        operator, folder = stack.enter_context(fresh_server())
        self.server, self.team, self.events = operator.server, operator.team(folder), sessions * EVENTS_PER_SESSION
        self.large, self.small = self.team.member("large"), operator.team(folder).member("small")
        url = operator.stores.as_superuser(operator.server.settings["database_url"])
        self.admin = stack.enter_context(psycopg.connect(url, autocommit=True))
        _upload(self.small, writer, range(50))
        _upload(self.large, writer, range(sessions))
        self.admin.execute("VACUUM ANALYZE")
        self.admin.execute("CHECKPOINT")


def run(options):
    writer, sessions = Writer(options.seed), options.events // EVENTS_PER_SESSION
    with ExitStack() as stack:
        tenth, full = both = [Installation(stack, writer, size) for size in (sessions // 10, sessions)]
        searches = {
            "all": _search(full.large),
            "one": _search(full.large, "bench/r3"),
            "baseline": _baseline(full.admin, full.team.ctx.caller.tenant_id),
            "tenth": _search(tenth.large),
            **{each: _search(each.small) for each in both},
        }
        full.admin.execute("CHECKPOINT")
        times = {name: {} for name in searches}
        for kind, queries in writer.queries(sessions // 10).items():
            in_turn(searches, queries)  # warms the caches
            for name, taken in in_turn(searches, queries * 2).items():
                times[name][kind] = taken
        server = psutil.Process(full.server.process.pid)
        memory = [process.memory_info().rss / 1e6 for process in [server, *server.children()]]
        sizes = full.admin.execute(
            "SELECT pg_total_relation_size('events') / 1e6, pg_total_relation_size('passages') / 1e6"
        ).fetchone()
        uploads = in_turn(
            {each: lambda turns, each=each: each.large.upload(*turns) for each in both},
            [list(writer.turns(sessions + number)) for number in range(50)],
        )
    rows, (ours, _, theirs) = latency_rows([times["all"], times["one"], times["baseline"]])
    table(
        f"{options.events:,} events, p50 / p95 ms",
        ["", "All repos", "One repo", "Per-event `ts_rank`, all repos"],
        rows,
    )
    print(
        f"\nThe mix's p95 is {theirs / ours:.1f} times faster. Events take {sizes[0]:.0f} MB and the index {sizes[1]:.0f} MB."
    )
    print(f"The worker holds {memory[0]:.0f} MB, and its parsing processes {sum(memory[1:]):.0f} MB together.")
    growth = [
        [
            f"{each.events:,}",
            f"{statistics.mean(uploads[each]) * 1000 / EVENTS_PER_SESSION:.0f}",
            f"{statistics.median(times[name]['rare']):.1f}",
            spread([taken for some in times[each].values() for taken in some]),
        ]
        for each, name in ((tenth, "tenth"), (full, "all"))
    ]
    header = ["Events", "Upload, µs an event", "Rare word, p50 ms", "A 10,000-event tenant beside it, p50 / p95 ms"]
    table("Growth", header, growth)
