"""The benchmarks' fast loader stores what the server itself would."""

import numpy as np
import pytest

from kapacitor_server.operations.walking import for_each_session
from kapacitor_server.search.keyword.indexing import SessionIndex
from kapacitor_server.sessions.streams import live_streams
from kapacitor_server.sessions.texts import texts_of
from tests.bench.large.language import Language
from tests.bench.large.rows import Rows, Tenant
from tests.bench.large.sessions import MOST_STREAMS, generate

_INDEX = "SELECT id, part, session_id, repo_key, term_count, shape, tsv::text, triples FROM passages ORDER BY id, part"


async def _reindex(ctx):
    """Returns each session's term counts."""
    counts = {}

    async def rebuild(tx, session):
        index = SessionIndex(tx, ctx.services.workers, session)
        for stream in await live_streams(tx, session):
            await index.rebuild(stream.id)
        await index.set_header(await texts_of(tx, session.id))
        counts[session.id] = await index.term_counts()

    async for _ in for_each_session(ctx, rebuild):
        pass
    return counts


@pytest.mark.not_on_citus("the loader turns foreign keys off, which it cannot do on a worker")
def test_loaded_sessions_are_found_and_indexed_as_by_the_server(stores, server, team, ada):
    rng = np.random.default_rng(3)
    sessions = list(generate(Language(1), rng, dict(enumerate([20, 260, 70])), total=3))
    member_ids = [member_id for (member_id,) in team.sql("SELECT id FROM members")]
    rows = Rows(Tenant(team.ctx.caller.tenant_id, member_ids, 10**6, MOST_STREAMS), rng)
    for session in sessions:
        rows.add(session)
    rows.copy_into(stores.as_superuser(server.settings["database_url"]))
    loaded = team.sql(_INDEX)
    versions = team.sql("SELECT DISTINCT xmin::text FROM passages")

    prompt = sessions[1].streams[0].events[0].text
    (found,) = ada.found(f'"{" ".join(prompt.split()[:12])}"', repo="all")
    assert ada.texts(found)[0] == prompt

    assert team.do(_reindex) == dict(team.sql("SELECT id, term_counts FROM sessions"))
    assert not set(versions) & set(team.sql("SELECT DISTINCT xmin::text FROM passages"))
    assert team.sql(_INDEX) == loaded
    assert {passage[0] & 3 for passage in loaded} == {0, 1, 2}
