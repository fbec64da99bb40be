"""Import and search on a corpus of real Claude Code sessions."""

import json
import random
import re
import subprocess
import time
from collections import Counter

import numpy as np
import psutil
import psycopg

from kapacitor_server.text.tokens import STOP_WORDS
from tests.bench.harness import fresh_server, milliseconds, p95, quality, searcher, spread, table, wait_until_embedded
from tests.bench.peers import Fts5, agentsview, any_word
from tests.support.servers import BIN

REPO = "bench/corpus"
_QUERIES_OF_A_KIND = 20


def timed_import(person, corpus, programs=BIN):
    """Seconds, and the CLI's peak memory in MB."""
    command = [programs / "kapacitor", "import", "--all", "--yes", "--assign-repo", REPO]
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(
        command, env=person.environment(CLAUDE_CONFIG_DIR=corpus.resolve()), stdout=subprocess.DEVNULL
    )
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    assert process.returncode == 0
    return time.perf_counter() - started, peak / 1e6


def searched_events(team):
    """The session, text and kind of each event that a search reads by default."""
    return team.sql(
        """SELECT s.public_id, e.text, e.kind FROM events e JOIN streams st ON st.id = e.stream_id
           JOIN sessions s ON s.id = st.session_id
           WHERE e.kind NOT IN ('thinking', 'tool_result') ORDER BY 1, st.agent_id, e.index"""
    )


def cpu_seconds(operator):
    """So far, of the server with its parsing processes, and of PostgreSQL."""
    with psycopg.connect(operator.stores.admin_url) as admin:
        postgres = psutil.Process(admin.info.backend_pid).parent()
    families = ([parent, *parent.children()] for parent in (psutil.Process(operator.server.process.pid), postgres))
    return np.array([sum(map(_cpu_of, family)) for family in families])


def _cpu_of(process):
    try:
        return sum(process.cpu_times()[:4])
    except psutil.NoSuchProcess:
        return 0


def print_cost(team, cpu):
    """What docs/sizing.md starts from."""
    ((events, text, *sizes),) = team.sql(
        """SELECT count(*), sum(octet_length(text)), pg_total_relation_size('events'), pg_total_relation_size('passages'),
                  (SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables) FROM events"""
    )
    costs = [f"{size / events:,.0f} B" for size in (text, *sizes)] + [
        f"{seconds / events * 1e6:.0f} µs" for seconds in cpu
    ]
    header = ["Text", "Events table", "Index", "All tables", "Server CPU", "PostgreSQL CPU"]
    table(f"For each of {events:,} events", header, [costs])


def query_mix(replies, questions, rng):
    """Equally many of each kind, drawn from the corpus's own words."""
    sentences = [words for reply in replies for words in re.findall(r"\b[a-z]+ [a-z]+ [a-z]{4,}\b", reply)]
    counts = Counter(
        word for reply in replies for word in set(re.findall(r"\b[a-z]{4,}\b", reply)) if word not in STOP_WORDS
    )
    ranked = sorted(counts, key=lambda word: (-counts[word], word))
    draws = {
        "rare": lambda: rng.choice(ranked[len(ranked) // 2 :]),
        "common": lambda: rng.choice(ranked[:30]),
        "three words": lambda: " ".join(rng.sample(ranked[: len(ranked) // 4], 3)),
        "question": lambda: rng.choice(questions),
        "phrase": lambda: f'"{rng.choice(sentences)}"',
        "no match": lambda: "".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=9)),
    }
    return {kind: [draw() for _ in range(_QUERIES_OF_A_KIND)] for kind, draw in draws.items()}


def latency_rows(times_by_system):
    """p50 / p95 for each kind of query, and for the mix."""
    columns = [times | {"**the mix**": [time for some in times.values() for time in some]} for times in times_by_system]
    return [[kind, *(spread(column[kind]) for column in columns)] for kind in columns[0]], [
        p95(c["**the mix**"]) for c in columns
    ]


def _answers(search, questions, mode):
    return [
        [hit["session_id"] for hit in search(q=question["q"], repo=REPO, mode=mode)["hits"]] for question in questions
    ]


def run(options):
    megabytes = sum(path.stat().st_size for path in options.corpus.rglob("*.jsonl")) / 1e6
    questions = json.loads(options.questions.read_text()) if options.questions else []
    asked = [question["q"] for question in questions] or ["why did the tests fail after the change?"]
    with fresh_server() as (operator, folder):
        team = operator.team(folder)
        person = team.member("bench")
        cpu = cpu_seconds(operator)
        seconds, memory = timed_import(person, options.corpus)
        print_cost(team, cpu_seconds(operator) - cpu)
        imports = [["Kapacitor", f"{seconds:.1f} s", f"{megabytes / seconds:.1f} MB/s", f"{memory:.0f} MB"]]
        events = searched_events(team)
        mix = query_mix([text for _, text, kind in events if kind == "assistant"], asked, random.Random(options.seed))
        search, fts5 = searcher(person), Fts5(event[:2] for event in events)
        times = {
            "Kapacitor": {
                kind: milliseconds(lambda q: search(q=q, repo=REPO), queries) for kind, queries in mix.items()
            }
        }
        found = {
            "SQLite FTS5": [fts5(question["q"]) for question in questions],
            "Kapacitor, keyword": _answers(search, questions, "keyword"),
        }
    if options.agentsview:
        as_or = mix | {kind: list(map(any_word, mix[kind])) for kind in ("three words", "question")}
        peer = agentsview(options.agentsview, options.corpus, asked, as_or)
        imports.append(["agentsview", f"{peer['seconds']:.1f} s", f"{megabytes / peer['seconds']:.1f} MB/s", ""])
        times["agentsview"], found = peer["times"], {"agentsview, OR": peer["found"]} | found
    if questions and not options.no_meaning:
        with fresh_server(meaning=True) as (operator, folder):
            person = operator.team(folder).member("bench")
            timed_import(person, options.corpus)
            print(f"\nEmbedding the corpus took {wait_until_embedded(person):.0f} s after the import.")
            search = searcher(person)
            found["Kapacitor, both"] = _answers(search, questions, "both")
            times["Kapacitor with meaning"] = {
                kind: milliseconds(lambda q: search(q=q, repo=REPO), some, 1) for kind, some in mix.items()
            }
    table(f"Import of {megabytes:.0f} MB", ["", "Time", "Speed", "Client's memory"], imports)
    table("Search over HTTP, p50 / p95 ms", ["", *times], latency_rows(times.values())[0])
    styles = sorted({question["style"] for question in questions})

    def hit_at_5(answers, style):
        return quality(
            *zip(*((q, a) for q, a in zip(questions, answers, strict=True) if q["style"] == style), strict=True)
        )[1]

    if questions:
        rows = [
            [
                name,
                *(
                    f"{figure:.2f}"
                    for figure in [*quality(questions, answers), *(hit_at_5(answers, style) for style in styles)]
                ),
            ]
            for name, answers in found.items()
        ]
        table(
            f"{len(questions)} questions",
            ["", "hit@1", "hit@5", "MRR@10", *(f"hit@5, {style}" for style in styles)],
            rows,
        )
