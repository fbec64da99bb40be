"""Search by meaning in a large scope, where signs choose what is measured. These searches treat any scope as large."""

from dataclasses import replace
from unittest.mock import AsyncMock

import numpy as np
import pytest

from kapacitor_server.operations.index_upkeep import keep_index_current
from kapacitor_server.search import cache, session_ranking
from kapacitor_server.search.arguments import SearchArguments
from kapacitor_server.search.best import best_of
from kapacitor_server.search.keyword import requirements
from kapacitor_server.search.meaning import engine, sign_cache
from kapacitor_server.search.meaning.availability import ready_embedder
from kapacitor_server.search.meaning.embeddings import embed_pending, forget_embeddings
from kapacitor_server.search.searches import TurnArguments, search_sessions, search_turns
from tests.support.servers import wait_for
from tests.support.transcripts import claude_records

pytestmark = pytest.mark.xdist_group("meaning")

BILLING = "Customers were billed twice, so each payment now carries an idempotency key made from the order number."
IMAGES = "The landing page now loads its hero image lazily, which took a second off the first paint on phones."
BACKUPS = "The nightly dump filled the disk, so old archives are now removed after a week."
QUESTION = "duplicate credit card charges"


@pytest.fixture
def team(operator_with_meaning, tmp_path):
    return operator_with_meaning.team(tmp_path)


class Worker:
    """Searches in this process, so that its cache can be looked into."""

    def __init__(self, team, username, **settings):
        ((member_id,),) = team.sql("SELECT id FROM members WHERE username = %s", [username])
        services = team.ctx.services
        changed = services.settings.model_copy(update={"semantic": True, "packed_from_events": 0} | settings)
        caller = replace(team.ctx.caller, member_id=member_id, username=username, role="member")
        self.ctx = replace(team.ctx, services=replace(services, settings=changed), caller=caller)
        self.call = team.operator.call

    def search(self, query=QUESTION, **arguments):
        return self.call(search_sessions, self.ctx, SearchArguments(query=query, **arguments))

    def turns(self, query=QUESTION, **arguments):
        return self.call(search_turns, self.ctx, TurnArguments(query=query, **arguments))

    def found(self, query=QUESTION, **arguments):
        return [hit.session_id for hit in self.search(query, **arguments).hits]

    def cached_sessions(self):
        key = (self.ctx.caller.tenant_id, self.ctx.services.settings.semantic_model)
        signs = cache.remembered(sign_cache._Remembered, key)
        return {int(each) for block in signs.blocks for each in block.session_ids[block.piece_counts > 0]}

    def settle(self, *people):
        """Embeds what waits, and batches the changes, so that no session is read again merely for being recent."""
        wait_for(
            lambda: (
                not self.call(embed_pending, self.ctx)
                and not any(person.get("/status")["embeddings_pending"] for person in people)
            )
        )
        wait_for(lambda: self.call(self._is_batched))

    async def _is_batched(self):
        await keep_index_current(self.ctx)
        async with self.ctx.read() as tx:
            return not await tx.value("SELECT count(*) FROM session_changes")


def test_signs_give_the_exact_answers_for_every_filter_whether_cached_stored_or_neither(team, monkeypatch):
    monkeypatch.setattr(sign_cache, "_SESSIONS_PER_READ", 2)
    monkeypatch.setattr(sign_cache, "_BLOCK_PIECES", 6)
    ada = team.member("ada")
    shared = claude_records("Why did shoppers complain?", BILLING)
    parent = ada.upload(records=shared)
    ada.upload(records=[record | {"requestSessionId": parent} for record in shared + claude_records("And?", IMAGES)])
    noted = ada.upload("Look at the disk", BACKUPS)
    ada.upload(
        "Look", "One credit card was charged twice for a basket.", session_id=noted, agent_id="a1", agent_type="Explore"
    )
    ada.api("PUT", f"/sessions/{noted}/summary", {"summary_text": "Disk freed.", "topics": ["Payment taken twice"]})
    ada.upload("hm")
    by_signs, exact = Worker(team, "ada"), Worker(team, "ada", packed_index=False)
    exact.settle(ada)
    filters = [{}, {"speaker": "user"}, {"speaker": "assistant"}, {"speaker": "tool_call"}, {"subagent": "explore"}]
    filters += [{"exclude": ["archives"]}, {"mode": "meaning"}]

    def answers(worker):
        return [ask(**each) for each in filters for ask in (worker.search, worker.turns)]

    expected = answers(exact)
    assert [bool(answer.hits) for answer in expected] == [True] * 6 + [False] * 2 + [True] * 6
    assert answers(by_signs) == expected and len(by_signs.cached_sessions()) == 4
    wait_for(lambda: by_signs.call(sign_cache.keep_signs_current, by_signs.ctx) or team.sql("TABLE session_signs"))
    cache._values.clear()
    assert answers(by_signs) == expected

    # The one turn that is measured must be one that the filter leaves, and not the fork's copy.
    monkeypatch.setattr(engine, "MEASURED_TURNS", 1)
    for each in filters:
        assert by_signs.turns(**each).hits == exact.turns(**each).hits[:1], each


def test_only_visible_and_current_signs_choose_the_sessions(team, monkeypatch):
    monkeypatch.setattr(engine, "MEASURED_SESSIONS", 1)
    monkeypatch.setattr(session_ranking, "MEASURED_BY_BLEND", 1)
    ada, bob = team.member("ada"), team.member("bob")
    own, _ = ada.upload("hm", BILLING), ada.upload("hm", IMAGES)
    closer = bob.upload(QUESTION, "Duplicate credit card charges are refunded.", visibility="org")
    as_ada, as_bob = Worker(team, "ada"), Worker(team, "bob")
    as_ada.settle(ada, bob)
    assert as_ada.found(mode="meaning") == [closer]
    bob.api("PUT", f"/sessions/{closer}/hidden", {"hidden": True})
    assert as_bob.found(mode="meaning") == [closer] and as_ada.found(mode="meaning") == [own]

    wait_for(lambda: as_ada.call(sign_cache.keep_signs_current, as_ada.ctx) or team.sql("TABLE session_signs"))
    ada.upload("hm", BACKUPS, session_id=own, replaces=1)
    assert as_ada.found(mode="meaning") == []
    as_ada.settle(ada)
    assert as_ada.found("storage ran out of space", mode="meaning") == [own]


def test_deleting_or_forgetting_vectors_erases_their_signs(team):
    ada = team.member("ada")
    deleted, _, _ = (ada.upload("hm", reply) for reply in (BILLING, IMAGES, BACKUPS))
    _, redacted, kept = (session_id for (session_id,) in team.sql("SELECT id FROM sessions ORDER BY id"))
    worker = Worker(team, "ada")
    worker.settle(ada)
    wait_for(lambda: worker.call(sign_cache.keep_signs_current, worker.ctx) or team.sql("TABLE session_signs"))
    assert worker.found() == [deleted] and len(worker.cached_sessions()) == 3

    async def forget():
        async with worker.ctx.write() as tx:
            await forget_embeddings(tx, redacted)

    ada.api("DELETE", f"/sessions/{deleted}")
    worker.call(forget)
    assert team.sql("SELECT session_id FROM session_signs") == [(kept,)]
    assert Worker(team, "ada", packed_from_events=1000).found() == [] and worker.cached_sessions() == {kept}


def test_a_search_that_began_before_a_change_neither_sees_it_nor_reads_everything_again(team, monkeypatch):
    ada = team.member("ada")
    ada.upload("hm", IMAGES)
    deleted = ada.upload("hm", BILLING)
    session_ids = [session_id for (session_id,) in team.sql("SELECT id FROM sessions ORDER BY id")]
    worker = Worker(team, "ada")
    worker.settle(ada)
    assert worker.found() == [deleted]
    with team.operator.call.__self__.wrap_async_context_manager(worker.ctx.read()) as earlier:
        worker.call(earlier.value, "SELECT 1")  # This fixes its snapshot.
        ada.api("DELETE", f"/sessions/{deleted}")
        worker.settle(ada)
        assert worker.found() == []
        monkeypatch.setattr(sign_cache, "read_signs", read_signs := AsyncMock(wraps=sign_cache.read_signs))
        worker.call(sign_cache.current_signs, earlier, ready_embedder(worker.ctx.services), np.array(session_ids))
    assert [call.args[2] for call in read_signs.call_args_list] == [session_ids[1:]]
    assert worker.found() == [] and worker.cached_sessions() == {session_ids[0]}


def test_a_member_is_told_only_of_their_own_waiting_events(team):
    ada, bob = team.member("ada"), team.member("bob")
    ada.upload("hm", BILLING)
    Worker(team, "ada").settle(ada)

    async def pending_while_embedding_waits():
        async with team.ctx.write() as tx:
            await tx.lock("embedding")
            bob.upload("hm", IMAGES, visibility="private")
            return [person.get("/status")["embeddings_pending"] for person in (ada, bob)]

    assert team.operator.call(pending_while_embedding_waits) == [0, 2]


def test_the_best_scores_come_first_and_of_equal_ones_the_last():
    scores = np.array([0.5, np.nan, 0.9, 0.5, 0.1, 0.5])
    assert best_of(scores, 3).tolist() == [2, 5, 3] and best_of(scores, 9).tolist() == [2, 5, 3, 0, 4]


def test_sessions_with_an_excluded_phrase_take_no_place_among_those_measured(team, monkeypatch):
    monkeypatch.setattr(engine, "MEASURED_SESSIONS", 1)
    monkeypatch.setattr(engine, "MEASURED_TURNS", 1)
    monkeypatch.setattr(session_ranking, "MEASURED_BY_BLEND", 1)
    monkeypatch.setattr(requirements, "CHECKED_AHEAD", 0)
    ada = team.member("ada")
    ada.upload("A flaky test shows duplicate credit card charges", "There are duplicate credit card charges.")
    paraphrase = ada.upload("Why did shoppers complain?", BILLING)
    worker = Worker(team, "ada")
    worker.settle(ada)
    for ask in (worker.search, worker.turns):
        assert [hit.session_id for hit in ask(f'{QUESTION} -"flaky test"', mode="meaning").hits] == [paraphrase]
