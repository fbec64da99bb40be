"""What holds for each transaction on Citus. The `stores` fixture also fails if a server's query went to every shard."""

import psycopg
import pytest

from kapacitor_server.problems import Unavailable
from kapacitor_server.search.keyword.indexing import merge_recent_entries
from tests.support.citus import database_of

_END_WRITERS = """
    SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
    WHERE datname = current_database() AND state = 'idle in transaction' AND query LIKE '%lost-group%'"""


@pytest.fixture
def url(server):
    return server.settings["database_url"]


def test_a_query_with_no_filter_sees_only_its_own_tenant(stores, operator, url, team, ada, tmp_path):
    ada.upload("heron")
    neighbour = operator.team(tmp_path)
    while stores.shard_of(url, neighbour) != stores.shard_of(url, team):
        neighbour = operator.team(tmp_path)
    neighbour.member("eve").upload("egret")

    async def all_texts(ctx):
        async with ctx.read() as tx:
            return await tx.column("SELECT text FROM events")

    assert team.do(all_texts) == ["heron"] and neighbour.do(all_texts) == ["egret"]
    with psycopg.connect(stores.worker_of(url, team).url, dbname=database_of(url)) as on_worker:
        shard = stores.shard_of(url, team, "events")
        assert on_worker.execute(f"SELECT text FROM events_{shard}").fetchall() == []
        on_worker.execute(team.entering)
        assert on_worker.execute(f"SELECT text FROM events_{shard}").fetchall() == [("heron",)]


def test_a_read_only_transaction_sees_one_snapshot_of_all_its_tables(team, ada):
    ada.upload("heron")

    async def count_around_a_write(ctx):
        async with ctx.read() as reading:
            await reading.value("SELECT count(*) FROM sessions WHERE tenant_id = :tenant")
            async with ctx.write() as writing:
                await writing.run("INSERT INTO groups (tenant_id, slug) VALUES (:tenant, 'late')")
            return await reading.value("SELECT count(*) FROM groups WHERE tenant_id = :tenant")

    assert team.do(count_around_a_write) == 0
    assert team.sql("SELECT slug FROM groups") == [("late",)]


def test_a_write_is_not_acknowledged_if_its_worker_is_lost_before_the_commit(stores, url, team):
    async def write_and_lose_the_worker(ctx):
        async with ctx.write() as tx:
            await tx.run("INSERT INTO groups (tenant_id, slug) VALUES (:tenant, 'lost-group')")
            assert stores.worker_of(url, team).run(database_of(url), _END_WRITERS) == [(True,)]

    with pytest.raises(Unavailable):
        team.do(write_and_lose_the_worker)
    assert team.sql("SELECT slug FROM groups") == []


def test_term_lookups_use_the_shards_index_whose_pending_list_is_merged(stores, operator, url, team, ada):
    ada.upload("heron")
    operator.call(merge_recent_entries, operator.services)
    shard = stores.shard_of(url, team, "passages")
    with psycopg.connect(stores.worker_of(url, team).url, dbname=database_of(url)) as on_worker:
        on_worker.execute(team.entering)
        for repo in ("NULL", "1"):
            on_worker.execute(f"SELECT shard_passages_matching({shard}, ARRAY['x'::tsquery], {repo})")
        relations = [f"passages_terms_{shard}", f"passages_{shard}"]
        scans = on_worker.execute("SELECT pg_stat_get_xact_numscans(unnest(%s::regclass[]))", [relations])
        assert scans.fetchall() == [(2,), (0,)]
        assert on_worker.execute("SELECT gin_clean_pending_list(%s)", relations[:1]).fetchone() == (0,)


def test_a_role_that_cannot_see_a_shards_rows_cannot_move_it(stores, url, team, ada):
    session = ada.upload("heron")
    source = stores.worker_of(url, team)
    target = next(worker for worker in stores.workers if worker is not source)
    move = "SELECT citus_move_shard_placement(%s, '127.0.0.1', %s, '127.0.0.1', %s, 'block_writes')"
    with psycopg.connect(url, autocommit=True) as owner, pytest.raises(psycopg.Error, match="as a superuser"):
        owner.execute(move, [stores.shard_of(url, team), source.port, target.port])
    assert ada.found("heron") == [session]


def test_ids_come_from_the_coordinator_so_that_passage_ids_can_shift_them(team, ada):
    ada.upload("heron")
    [(largest,)] = team.sql("SELECT max(greatest(id, session_id, source_id)) FROM streams")
    assert largest < 2**20


def test_triggers_log_a_change_once_on_the_shard(team, ada):
    ada.upload("heron")

    async def hide_and_read_the_log(ctx):
        async with ctx.write() as tx:
            await tx.run("UPDATE sessions SET hidden = true WHERE tenant_id = :tenant")
            return await tx.column(
                """SELECT session_id FROM session_changes
                   WHERE tenant_id = :tenant AND writer = pg_current_xact_id()::text::bigint"""
            )

    assert [tuple(team.do(hide_and_read_the_log))] == team.sql("SELECT id FROM sessions")
