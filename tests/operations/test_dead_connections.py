"""A dead database connection loses its locks, a busy one keeps them, and stuck uploads leave room for teammates."""

import asyncio
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from kapacitor.contract.uploads import id_key
from kapacitor_server.db import heartbeat, pool
from kapacitor_server.problems import Unavailable
from tests.support.daemons import PgBouncer, Postgres
from tests.support.links import Link
from tests.support.servers import scratch_dir, wait_for
from tests.support.transcripts import as_lines, claude_records

WAITING_FOR_A_LOCK = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'advisory' AND datname = current_database()"


@pytest.fixture(params=["direct", "PgBouncer"])
def database_url(request, server, monkeypatch):
    monkeypatch.setattr(heartbeat, "IDLE_SECONDS", 1)
    monkeypatch.setattr(pool, "_LOCK_WAIT_SECONDS", 0.1)
    url = server.settings["database_url"]
    if request.param == "direct":
        yield url
        return
    address = conninfo_to_dict(url)
    with scratch_dir() as folder, PgBouncer(folder / "bouncer", address["host"], address["port"]) as bouncer:
        yield bouncer.url(address["dbname"])


def test_a_busy_transaction_keeps_its_lock_and_a_silent_one_loses_it(database_url):
    async def take_lock(db):
        async with db.transaction(1, member_id=1) as tx:
            await tx.lock(name)

    async def scenario():
        async with pool.Database.open(database_url) as db:
            async with db.transaction(1, member_id=1) as busy:
                await busy.lock(name)
                await asyncio.sleep(1.2)
                with pytest.raises(Unavailable):
                    await take_lock(db)
            with pytest.raises(Unavailable):
                async with db.transaction(1, member_id=1) as silent:
                    await silent.lock(name)
                    time.sleep(1.3)
            await take_lock(db)

    name = uuid.uuid4().hex
    asyncio.run(scenario())


def test_a_connection_that_dies_in_the_middle_of_a_statement_loses_its_lock(monkeypatch):
    """PostgreSQL does not count it as idle, and the relay answers TCP's keepalives."""
    monkeypatch.setattr(heartbeat, "IDLE_SECONDS", 1)
    monkeypatch.setattr(pool, "_LOCK_WAIT_SECONDS", 0.2)

    async def lock_and_say(db, word):
        async with db.transaction(1, member_id=1) as tx:
            await tx.lock("a session")
            return await tx.value("SELECT :word::text", word=word)

    async def scenario(link, url):
        async with pool.Database.open(url) as db:
            link.dies_at = b"farewell"
            dead = asyncio.create_task(lock_and_say(db, "farewell"))
            assert await asyncio.to_thread(link.died.wait, 30)
            for _ in range(50):
                with suppress(Unavailable):
                    assert await lock_and_say(db, "hello") == "hello"
                    break
            else:
                pytest.fail("The lock was never freed.")
            link.closed.set()
            with pytest.raises(Unavailable):
                await dead

    with scratch_dir() as folder, Postgres(folder / "postgres") as postgres, Link(postgres.port) as link:
        asyncio.run(scenario(link, postgres.url.replace(str(postgres.port), str(link.port))))


def test_one_members_stuck_uploads_leave_room_for_a_teammate(server, team, ada, bob):
    session, lines = str(uuid.uuid4()), as_lines(claude_records("a stuck dunlin"))
    ((ada_id,),) = team.sql("SELECT id FROM members WHERE username = 'ada'")
    lock = [f"session {ada_id} {id_key(session)}", team.ctx.caller.tenant_id]

    def waiting():
        return team.sql(WAITING_FOR_A_LOCK)

    with ThreadPoolExecutor(8) as threads:
        with psycopg.connect(server.settings["database_url"]) as holder:
            holder.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, %s))", lock)
            stuck = [threads.submit(ada.send_lines, session, lines) for _ in range(8)]
            wait_for(lambda: len(waiting()) >= 3)
            assert bob.upload("a free knot") in bob.found("knot")
            assert len(waiting()) == 3
        assert {upload.result().status_code for upload in stuck} <= {200, 503}
    assert ada.texts(session) == ["a stuck dunlin"]
