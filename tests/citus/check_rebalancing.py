"""Adds a worker and rebalances while clients upload and search, and then kills that worker."""

import random
import time
import uuid
from collections import Counter

from tests.faults.cluster import numbered_texts, repeating
from tests.support.citus import SHARDS, database_of
from tests.support.people import Operator
from tests.support.servers import Server, wait_for
from tests.support.transcripts import as_lines, claude_records

_BATCH = 20
_REBALANCE = (
    "SELECT rebalance_table_shards(shard_transfer_mode => 'block_writes', rebalance_strategy => 'by_shard_count')"
)
_QUERIES = ("turn7", '"turn3"', "w12*", "turn1 w77 -turn39")


class Client:
    """One tenant's member, who uploads one batch after another and at once searches for it."""

    def __init__(self, team, seed):
        self.team, self.person, self.rng = team, team.member("ada"), random.Random(seed)
        self.acknowledged, self.statuses = {}, Counter()
        self.is_stopping = False

    def until_answered(self, request):
        """As the CLI does, it sends the same again after a 503."""
        while (response := request()).status_code == 503:
            self.statuses[503] += 1
            assert not self.is_stopping
            time.sleep(0.5)
        assert response.is_success, response.text
        self.statuses[200] += 1
        return response

    def work(self):
        session, texts = str(uuid.uuid4()), numbered_texts(self.rng, 2 * _BATCH)
        lines = as_lines(claude_records(*texts))
        for start in (0, _BATCH):
            batch, earlier = lines[start : start + _BATCH], lines[:start]
            self.until_answered(lambda batch=batch, earlier=earlier: self.person.send_lines(session, batch, earlier))
            phrase = f'"{texts[start].split()[0]} turn{start}"'
            assert self.found(phrase) == [session], "acknowledged, yet not found"
        if self.rng.random() < 0.25:
            self.until_answered(lambda: self.person.http.delete(f"/api/sessions/{session}"))
            assert self.found(phrase) == [], "deleted, yet found"
        else:
            self.acknowledged[session] = texts, lines
        time.sleep(1)

    def found(self, query):
        answer = self.until_answered(lambda: self.person.http.get("/api/sessions/search", params={"q": query}))
        return [hit["session_id"] for hit in answer.json()["hits"]]


def wait_for_progress(clients):
    before = [client.statuses[200] for client in clients]
    wait_for(lambda: all(c.statuses[200] >= count + 4 for c, count in zip(clients, before, strict=True)), 180)


def statuses_of(clients):
    return dict(sum((client.statuses for client in clients), Counter()))


def answers(person):
    searches = [person.search(query)["hits"] for query in _QUERIES]
    return [[(hit["session_id"], hit["hit_event_index"], hit["snippet"]) for hit in hits] for hits in searches]


def test_a_worker_is_added_and_then_killed_under_traffic(stores, tmp_path):
    url = stores.database_to_serve()
    database = database_of(url)
    settings = {"database_url": url, "redis_url": stores.redis_url, "packed_from_events": 0}
    with Server(tmp_path, **settings) as cluster, Operator.of(cluster) as cluster_operator:
        team_by_shard = {}
        while len(team_by_shard) < SHARDS:
            team = cluster_operator.team(tmp_path)
            team_by_shard[stores.shard_of(url, team)] = team
        clients = [Client(team, seed) for seed, team in enumerate(team_by_shard.values())]
        newcomer = stores.new_node("worker3")
        with repeating(*(client.work for client in clients)):
            try:
                wait_for_progress(clients)
                stores.add_worker(url, newcomer)
                stores.coordinator.run(database, _REBALANCE)
                moved = [client for client in clients if stores.worker_of(url, client.team) is newcomer]
                others = [client for client in clients if client not in moved]
                assert moved and others
                wait_for_progress(clients)
                print(f"\nUntil the rebalance had ended: moved {statuses_of(moved)}, others {statuses_of(others)}")

                refusals_before = [client.statuses[503] for client in others]
                newcomer.kill()
                assert moved[0].person.http.get("/api/sessions/search?q=turn1").status_code == 503
                wait_for_progress(others)
                assert [client.statuses[503] for client in others] == refusals_before
                assert cluster.is_ready()
                newcomer.start()
                wait_for_progress(clients)
            except BaseException:
                for client in clients:
                    client.is_stopping = True
                raise

        with (
            Server(tmp_path, database_url=stores.new_database(), redis_url=stores.redis_url) as single,
            Operator.of(single) as single_operator,
        ):
            for client in clients:
                twin = single_operator.team(tmp_path).member("ada")
                for session, (texts, lines) in client.acknowledged.items():
                    assert client.person.texts(session) == texts, "an acknowledged event is lost or doubled"
                    assert twin.send_lines(session, lines).is_success
                assert answers(client.person) == answers(twin)
        assert '"unexpected error"' not in cluster.log.read_text()
    sessions = sum(len(client.acknowledged) for client in clients)
    print(f"In all: {statuses_of(clients)}; {sessions * 2 * _BATCH} events kept")
