"""The packed index and the remembered corpus change no answer, whatever happens to the sessions."""

import random
import uuid

import msgspec
import pytest

from kapacitor_server.context import Context
from kapacitor_server.identity import groups
from kapacitor_server.identity.grants import authenticate
from kapacitor_server.operations.redacting import redact_sessions
from kapacitor_server.search import corpus
from kapacitor_server.search.arguments import SearchArguments
from kapacitor_server.search.changes import batch_changes, changes_since
from kapacitor_server.search.keyword import packing, reader
from kapacitor_server.search.keyword.packed_reader import PackedIndex
from kapacitor_server.search.searches import TurnArguments, search_sessions, search_turns
from tests.support.servers import wait_for
from tests.support.transcripts import Tool, as_lines, claude_records

COMMON = ["queue", "cache", "cached", "caching", "retry", "server", "the", "of", "naïve", "índice"]
RARE = [f"{first}{second}ix" for first in ("ba", "ko", "mu", "te") for second in ("lan", "ron", "sul", "vet")]
QUERIES = [
    {"query": text}
    for text in (
        *("queue", "balanix", "queue retry korongix", "quuee", "cach*", "ko*", "naïve índice", "queue -balanix"),
        *('"queue retry"', '"retry of the queue"', '"of the"', '"the"', 'server -"cache retry queue"', "zzzzzz"),
    )
] + [
    {"query": "queue cache", "all_terms": True},
    {"query": "cached retry", "exact": True},
    {"query": '"server queue"', "include": ["tool_output"]},
    {"query": "queue", "speaker": "user", "repo": "acme/other"},
]


def turns(seed, count=40):
    rng = random.Random(seed)

    def text():
        return " ".join(rng.choice(COMMON if rng.random() < 0.9 else RARE) for _ in range(rng.randint(1, 4)))

    return [Tool("Bash", {"command": text()}, text()) if rng.random() < 0.2 else text() for _ in range(count)]


def pack(team):
    """The server's own chore may hold the lock for a step, so this goes by what is left."""

    async def step(ctx):
        async with ctx.write() as tx:
            await batch_changes(tx)
            await packing.pack_next(tx, ctx.services.workers, from_events=0, least_changes=1)

    def is_packed():
        team.do(step)
        waiting = "SELECT 1 FROM passage_changes UNION ALL SELECT 1 FROM packed_erasures"
        return not team.sql(waiting) and set(team.sql("SELECT is_erased FROM packed_segments")) == {(False,)}

    wait_for(is_packed)


def context_of(team, person):
    return Context(team.operator.services, team.operator.call(authenticate, team.operator.services, person.token))


def answers(team, person, queries=QUERIES):
    ctx = context_of(team, person)
    found = [
        team.operator.call(search_sessions, ctx, SearchArguments.parse({"repo": "all"} | each)) for each in queries
    ]
    found.append(team.operator.call(search_turns, ctx, TurnArguments.parse(queries[0] | {"repo": "all"})))
    return msgspec.to_builtins(found)


@pytest.fixture
def assert_same_answers(team, monkeypatch):
    monkeypatch.setattr(corpus, "REMEMBERED_FROM_SESSIONS", 0)
    monkeypatch.setattr(reader, "_FEW_WINDOWS", 0)

    async def no_packed_index(tx):
        return None

    def check(person, queries=QUERIES):
        derived = answers(team, person, queries)
        with monkeypatch.context() as patch:
            patch.setattr(PackedIndex, "open", no_packed_index)
            patch.setattr(corpus.Selection, "is_of_logged_tables", False)
            assert derived == answers(team, person, queries)
        return derived

    return check


def is_in_use(team):
    async def has_frequent_terms(ctx):
        async with ctx.read() as tx:
            packed = await PackedIndex.open(tx)
        return bool(packed and len(packed.layout.frequent_terms))

    return team.do(has_frequent_terms)


def test_answers_stay_the_same_as_sessions_come_change_and_go(team, ada, bob, assert_same_answers):
    repos = ["acme/shop", "acme/other"]
    sessions = [ada.upload(*turns(seed), visibility="org", repo=repos[seed % 2]) for seed in range(10)]
    bob.upload(*turns(10))
    ada.api("PUT", f"/sessions/{sessions[0]}/summary", {"summary_text": "A queue with a retry"})
    growing, lines = str(uuid.uuid4()), as_lines(claude_records(*turns(11, 70)))
    ada.send_lines(growing, lines[:40], visibility="org")
    pack(team)
    assert is_in_use(team) and assert_same_answers(ada)[0]["hits"]

    ada.send_lines(growing, lines[40:], after=lines[:40])
    ada.upload(*turns(12), session_id=sessions[1], replaces=1)
    ada.api("PUT", f"/sessions/{sessions[2]}/title", {"title": "The retry queue"})
    ada.upload(*turns(13), visibility="org")
    assert is_in_use(team)
    assert_same_answers(bob)
    pack(team)
    assert len(team.sql("SELECT 1 FROM packed_segments")) == 2
    assert_same_answers(ada)

    ada.api("DELETE", f"/sessions/{sessions[3]}")
    assert_same_answers(ada, QUERIES[:3])
    pack(team)
    assert_same_answers(ada, QUERIES[:3])


def test_a_change_of_access_holds_on_the_next_search(team, ada, bob, assert_same_answers):
    session = ada.upload("the puffin queue")
    team.do(groups.create_group, "birds")
    pack(team)

    def is_found():
        return bool(assert_same_answers(bob, [{"query": "puffin"}])[0]["hits"])

    def join(belongs):
        team.do(lambda ctx: groups.set_group_member(ctx, "birds", "bob", belongs=belongs))

    assert not is_found()
    for change, found in [
        (lambda: ada.api("PUT", f"/sessions/{session}/shares/groups/birds"), False),
        (lambda: join(True), True),
        (lambda: ada.api("PUT", f"/sessions/{session}/hidden", {"hidden": True}), False),
        (lambda: (ada.api("PUT", f"/sessions/{session}/hidden", {"hidden": False}), pack(team)), True),
        (lambda: join(False), False),
        (lambda: ada.api("PUT", f"/sessions/{session}/shares/users/bob"), True),
        (lambda: team.sql("DELETE FROM shares"), False),
        (lambda: team.sql("UPDATE sessions SET visibility = 'org'"), True),
        (lambda: (ada.api("DELETE", f"/sessions/{session}"), pack(team)), False),
    ]:
        change()
        assert is_found() == found


def test_a_mark_of_a_later_snapshot_or_a_lost_history_is_not_trusted(team, ada):
    first = ada.upload("one")
    pack(team)
    ((first_id,),) = team.sql("SELECT id FROM sessions")

    async def since(ctx, mark):
        async with ctx.read() as tx:
            return await changes_since(tx, mark)

    async def in_an_earlier_snapshot(ctx):
        async with ctx.read() as tx:
            await changes_since(tx, None)
            ada.api("PUT", f"/sessions/{first}/hidden", {"hidden": True})
            return await changes_since(tx, (await since(ctx, None)).mark)

    mark = team.do(since, None).mark
    assert team.do(since, mark).session_ids == []
    assert team.do(in_an_earlier_snapshot).session_ids in ([first_id], None)
    pack(team)
    assert team.do(since, mark).session_ids == [first_id]
    assert team.do(since, mark._replace(token=uuid.uuid4())).session_ids is None


@pytest.mark.parametrize("how", ["delete", "redact", "rename, then redact"])
def test_erasing_takes_a_word_out_of_the_packed_index_at_once(team, ada, how):
    session = ada.upload("a plan" if "rename" in how else "the xylograph is secret")
    ada.api("PUT", f"/sessions/{session}/title", {"title": "xylograph"})
    ada.upload("the queue stays", *turns(1, 200))
    pack(team)
    if "rename" in how:
        ada.api("PUT", f"/sessions/{session}/title", {"title": "Another"})
        pack(team)

    async def redact(ctx):
        return [each async for each in redact_sessions(ctx, lambda text: text.replace("xylograph", "-"), False)]

    def is_packed(word):
        return bool(team.sql("SELECT 1 FROM packed_blocks WHERE position(%s IN data) > 0", [word.encode()]))

    assert is_packed("xylograph")
    team.do(redact) if "redact" in how else ada.api("DELETE", f"/sessions/{session}")
    assert not is_packed("xylograph") and ada.found("queue")
    pack(team)
    assert is_packed("queue") and not is_packed("xylograph")


def test_a_session_that_is_deleted_while_it_is_packed_is_erased_afterwards(team, ada, monkeypatch):
    ada.upload("the queue stays")
    pack(team)
    sessions = [ada.upload("the xylograph is secret")]
    pack_segment = packing.pack_segment

    def deleting_meanwhile(passages):
        if sessions:
            ada.api("DELETE", f"/sessions/{sessions.pop()}")
        return pack_segment(passages)

    monkeypatch.setattr(packing, "pack_segment", deleting_meanwhile)
    pack(team)
    assert not sessions and not team.sql("SELECT 1 FROM packed_blocks WHERE position('xylograph' IN data) > 0")


def test_passages_that_do_not_fit_in_one_segment_go_into_the_next(team, ada, monkeypatch, assert_same_answers):
    monkeypatch.setattr(packing, "_MOST_BYTES", 1)
    monkeypatch.setattr(packing, "_PASSAGES_PER_READ", 20)
    ada.upload(*turns(1, 900))
    pack(team)
    assert team.sql("SELECT is_full FROM packed_segments ORDER BY number") == [(True,), (False,)]
    assert is_in_use(team)
    assert_same_answers(ada, QUERIES[:1])
