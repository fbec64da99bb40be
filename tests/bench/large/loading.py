"""Fills a PostgreSQL data folder with the large tenant and a small neighbour."""

import functools
import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import psycopg

from kapacitor_server.embedded import daemons
from kapacitor_server.settings import Settings
from tests.bench.large.language import Language
from tests.bench.large.rows import Rows, Tenant
from tests.bench.large.sessions import MEMBERS, MOST_STREAMS, event_counts, generate
from tests.bench.large.vectors import WordVectors
from tests.support.people import Operator
from tests.support.servers import Server, scratch_dir

SHARED_BUFFERS = "4GB"
MANIFEST = "large.json"
"""Written last, so a folder that has it is complete."""

_NEIGHBOURS_EVENTS = 10_000
_SESSIONS_IN_A_BATCH = 100
_WHILE_LOADING = {
    "shared_buffers": "512MB",
    "fsync": "off",
    "full_page_writes": "off",
    "synchronous_commit": "off",
    "autovacuum": "off",
    "wal_level": "minimal",
    "max_wal_senders": "0",
    "maintenance_work_mem": "3GB",
    "max_parallel_maintenance_workers": "1",
}
_NEXT_IDS = "SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table}"

_language = functools.cache(Language)


@contextmanager
def running_postgres(folder, **options):
    """The embedded server's PostgreSQL, with other options. Yields the application's URL and a superuser's."""
    with (
        patch.dict(daemons._POSTGRES_OPTIONS, {"shared_buffers": SHARED_BUFFERS} | options),
        daemons.run_postgres(Settings(data_dir=folder)) as url,
    ):
        yield url, daemons.database_url(folder, "postgres")


class Loader:
    def __init__(self, operator, home, admin_url):
        self._operator, self._home, self.admin_url = operator, home, admin_url
        self._next_session_id = 1

    def new_tenant(self, most_sessions, members=MEMBERS, most_streams=MOST_STREAMS):
        """An empty tenant, and a token of its first member."""
        team = self._operator.team(self._home)
        people = [team.member(f"member{number}") for number in range(members)]
        member_ids = [member_id for (member_id,) in team.sql("SELECT id FROM members ORDER BY id")]
        tenant = Tenant(team.ctx.caller.tenant_id, member_ids, self._next_session_id, most_streams)
        self._next_session_id += most_sessions
        return tenant, people[0].token


@contextmanager
def loading(folder, with_meaning):
    """Makes a database that is quick to write and not safe from a crash. Afterwards it is indexed and vacuumed."""
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o755)
    with (
        running_postgres(folder, **_WHILE_LOADING) as (url, admin_url),
        psycopg.connect(admin_url, autocommit=True) as admin,
        scratch_dir() as home,
    ):
        server = Server(home, database_url=url, semantic="on" if with_meaning else "off")
        migrated = server.command("migrate")
        assert migrated.returncode == 0, migrated.stderr
        # The other indexes get their keys nearly in order, so they cost little to keep up.
        (term_index,) = admin.execute("SELECT pg_get_indexdef('passages_terms'::regclass)").fetchone()
        admin.execute("DROP INDEX passages_terms")
        with Operator.of(server) as operator:
            yield Loader(operator, home, admin_url)
        admin.execute(term_index)
        for table in ("sessions", "sources", "streams"):
            admin.execute(_NEXT_IDS.format(table=table))
        admin.execute("VACUUM (FREEZE, ANALYZE)")
        admin.execute("CHECKPOINT")
    os.sync()


def load(folder, events, seed, with_meaning):
    cpu_before = sum(os.times()[:4])
    word_vectors = WordVectors.embed(_language(seed).words) if with_meaning else None
    with loading(folder, with_meaning) as loader:
        large, token = loader.new_tenant(events)
        small, neighbours_token = loader.new_tenant(_NEIGHBOURS_EVENTS)
        batches = planned_batches(small, min(events, _NEIGHBOURS_EVENTS), seed) + planned_batches(large, events, seed)
        copy = functools.partial(copy_batch, loader.admin_url, seed, word_vectors)
        for done, _ in enumerate(in_processes(copy, batches), 1):
            if done % 20 == 0 or done == len(batches):
                print(f"Copied {done / len(batches):.0%} of the sessions.", file=sys.stderr)
    manifest = {
        "events": events,
        "seed": seed,
        "with_meaning": with_meaning,
        "tenant_id": large.id,
        "token": token,
        "neighbours_token": neighbours_token,
        "load_cpu_seconds": round(sum(os.times()[:4]) - cpu_before),
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1))


class Batch(NamedTuple):
    tenant: Tenant
    sessions_of_tenant: int
    lengths: dict[int, int]
    """Each session's events, by its number."""


def planned_batches(tenant, events, seed):
    lengths = list(enumerate(event_counts(np.random.default_rng([seed, tenant.id]), events)))
    starts = range(0, len(lengths), _SESSIONS_IN_A_BATCH)
    return [Batch(tenant, len(lengths), dict(lengths[start : start + _SESSIONS_IN_A_BATCH])) for start in starts]


def copy_batch(admin_url, seed, word_vectors, batch):
    rng = np.random.default_rng([seed, batch.tenant.id, min(batch.lengths)])
    rows = Rows(batch.tenant, rng.spawn(1)[0], word_vectors)
    for session in generate(_language(seed), rng, batch.lengths, batch.sessions_of_tenant):
        rows.add(session)
    rows.copy_into(admin_url)


def in_processes(work, items):
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(work, items)
