"""Search of a real corpus, and of sixteen times as much: the corpus and fifteen varied copies of it."""

import functools
import json
import random
from collections import Counter
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import groupby

import numpy as np
from msgspec.structs import replace

from kapacitor_server.search.texts import Tier, indexed_texts
from kapacitor_server.sessions.events import EVENT_COLUMNS
from kapacitor_server.text.tokens import STOP_WORDS
from kapacitor_server.transcripts.model import Event
from tests.bench.harness import fresh_server, p95, table
from tests.bench.large.language import TOPIC_WORDS
from tests.bench.large.loading import in_processes, loading
from tests.bench.large.rows import Rows
from tests.bench.large.serving import (
    Asker,
    all_of,
    installation,
    print_cut_short,
    print_sameness,
    times_by_kind,
    verdict,
)
from tests.bench.large.sessions import Session, Stream
from tests.bench.large.vectors import WordVectors
from tests.bench.team import REPO, latency_rows, query_mix, timed_import
from tests.support.servers import scratch_dir

TIMES = 16
_OUTPUT_CHARS = 200
_UNCHANGED_WORDS = 200
_NO_TIME = datetime(2026, 1, 1, tzinfo=UTC)
_EVENTS = f"""
    SELECT session_id, stream_id, {EVENT_COLUMNS} FROM events
    JOIN (SELECT id AS stream_id, session_id, agent_key FROM streams WHERE live) st USING (stream_id)
    ORDER BY session_id, agent_key, index"""


def run(options):
    sessions = _imported(options.corpus)
    events = [event for streams in sessions for stream in streams for event in stream]
    questions = json.loads(options.questions.read_text()) if options.questions else [{"q": "why did the tests fail?"}]
    replies = sorted(event.text for event in events if event.kind == "assistant")
    draw_mix = functools.partial(query_mix, replies, [question["q"] for question in questions])
    mix, warm_up = draw_mix(random.Random(options.seed)), draw_mix(random.Random(options.seed + 1))
    with ExitStack() as stack:
        folder = stack.enter_context(scratch_dir())
        (_, small_token), (large, large_token) = _load(folder, sessions, _words_by_use(events), options)
        stores = stack.enter_context(installation(folder))
        # The larger tenant is packed however small the corpus is. The corpus itself is treated as by default.
        settings = {
            "semantic": "off" if options.no_meaning else "on",
            "packed_from_events": min(2 * len(events), 100_000),
        }
        server = stack.enter_context(stores.server(**settings))
        print(f"\nPacking {TIMES * len(events):,} events took {stores.wait_until_packed(large.id):.0f} s.")
        modes = ["keyword"] if options.no_meaning else ["keyword", "both"]
        if "both" in modes:
            stores.wait_for_meaning(server, large_token, large.id)
        askers = {
            (mode, size): Asker(server, token, mode=mode)
            for mode in modes
            for size, token in ((1, small_token), (TIMES, large_token))
        }
        with stores.server(packed_index="off") as other:
            unpacked = Asker(other, large_token)
            times_by_kind({"unpacked": unpacked}, mix)
        times_by_kind(askers, warm_up)
        times = times_by_kind(askers, mix)
    header = ["", *(f"Mode `{mode}`, {size * len(events):,} events" for mode, size in times)]
    table(f"The corpus and {TIMES} times as much, p50 / p95 ms", header, latency_rows(times.values())[0])
    print_cut_short(askers, all_of(mix))
    for mode in modes:
        growth = p95(all_of(times[mode, TIMES])) / p95(all_of(times[mode, 1]))
        print(f"\nIn mode `{mode}`, p95 grows {growth:.2f} times. The target is at most 2: {verdict(growth <= 2)}.")
    print_sameness(askers["keyword", TIMES], unpacked)


def _imported(corpus):
    """Each session's streams of events, the main one first."""
    with fresh_server() as (operator, folder):
        team = operator.team(folder)
        timed_import(team.member("bench"), corpus)
        rows = team.sql(_EVENTS)
    return [
        [[_event(*row[2:]) for row in stream] for _, stream in groupby(session, lambda row: row[1])]
        for _, session in groupby(rows, lambda row: row[0])
    ]


def _event(*values):
    """Tool output is cut short. It is most of the text, and the mix does not search it."""
    event = Event(*values)
    text = event.text[:_OUTPUT_CHARS] if event.kind == "tool_result" and not _is_searched(event) else event.text
    return replace(event, text=text, at=event.at or _NO_TIME)


def _is_searched(event):
    return any(tier == Tier.DEFAULT for tier, _ in indexed_texts(event))


def _words_by_use(events):
    counts = Counter(word for event in events for word in event.text.split(" "))
    return [word for word, _ in counts.most_common() if word.isalpha() and word.lower() not in STOP_WORDS]


def _load(folder, sessions, words, options):
    word_vectors = None if options.no_meaning else WordVectors.embed(words)
    with loading(folder, with_meaning=not options.no_meaning) as loader:
        most_streams = max(map(len, sessions))
        (small, _), (large, _) = tenants = [
            loader.new_tenant(size * len(sessions), members=1, most_streams=most_streams) for size in (1, TIMES)
        ]
        store = functools.partial(_store_copy, loader.admin_url, sessions, words, word_vectors, options.seed)
        list(in_processes(store, [(small, 0), *((large, copy) for copy in range(TIMES))]))
    return tenants


def _store_copy(admin_url, sessions, words, word_vectors, seed, tenant_and_copy):
    tenant, copy = tenant_and_copy
    rng = np.random.default_rng([seed, copy])
    swaps = _swaps(rng, words) if copy else {}
    ranks = {word: rank for rank, word in enumerate(words[: TOPIC_WORDS.stop])}
    rows = Rows(tenant, rng, word_vectors)
    for number, streams in enumerate(sessions, copy * len(sessions)):
        rows.add(Session(number, 0, REPO, "private", None, [_varied(events, swaps, ranks) for events in streams]))
    rows.copy_into(admin_url)


def _swaps(rng, words):
    """Half of the words change places with others that are about as frequent, but the commonest stay."""
    chosen = [word for word in words[_UNCHANGED_WORDS:] if rng.random() < 0.5]
    places = np.argsort(np.arange(len(chosen)) + rng.uniform(0, 20, len(chosen)))
    return dict(zip(chosen, (chosen[place] for place in places), strict=True))


def _varied(events, swaps, ranks):
    stream = Stream([], [])
    for event in events:
        words = event.text.split(" ")
        words = list(map(swaps.get, words, words))
        spoken = words[:200] if event.kind in ("user", "assistant") else []
        stream.events.append(replace(event, text=" ".join(words)))
        stream.units.append(np.array([ranks[word] for word in spoken if word in ranks], int))
    return stream
