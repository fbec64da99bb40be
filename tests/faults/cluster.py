"""Two servers on one PostgreSQL and Valkey, and the clients that keep them busy."""

import random
import threading
import time
import uuid
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress

import httpx
import psutil

from kapacitor_server.operations.reindexing import reindex_tenant
from tests.support.daemons import Postgres, Valkey
from tests.support.people import Operator, Person
from tests.support.servers import Server, scratch_dir
from tests.support.transcripts import as_lines, claude_records

_INDEX = "SELECT id, part, session_id, repo_key, md5(tsv::text), shape FROM passages ORDER BY 1, 2"


class Cluster:
    def __init__(self, stack, folder, postgres, database_url, settings):
        self.folder, self.postgres = folder, postgres
        self.valkey = stack.enter_context(Valkey(folder / "valkey"))
        settings = {"database_url": database_url, "redis_url": self.valkey.url, "rate_limit": 10**9} | settings
        self.servers = [stack.enter_context(Server(folder, **settings)) for _ in range(2)]
        self.operator = stack.enter_context(Operator.of(self.servers[0]))
        self.team = self.operator.team(folder)

    def member(self, name, team=None):
        """The same person at each server."""
        first = (team or self.team).member(name)
        return [first, Person(self.servers[1].url, first.token, name, first.home)]

    def processes(self, server):
        parent = psutil.Process(server.process.pid)
        return [parent, *parent.children(recursive=True)]

    def assert_index_agrees(self):
        """With one built afresh from the events, and with the counts."""
        stored = self.team.sql(_INDEX)
        self.team.do(reindex_tenant)
        assert stored and stored == self.team.sql(_INDEX), "the index differs from the events"
        assert not self.team.sql(
            """SELECT id FROM streams st WHERE (event_count, event_count) <> (
                   SELECT count(*), coalesce(max(index) + 1, 0) FROM events WHERE stream_id = st.id)"""
        )

    def assert_no_500(self):
        for server in self.servers:
            errors = [line for line in server.log.read_text().splitlines() if '"unexpected error"' in line]
            assert not errors, errors[:3]


@contextmanager
def cluster(database=None, **settings):
    """`database` takes the exit stack and a folder, and returns a running PostgreSQL and the URL to use."""
    with scratch_dir() as folder, ExitStack() as stack:
        if database:
            postgres, url = database(stack, folder)
        else:
            url = (postgres := stack.enter_context(Postgres(folder / "postgres"))).url
        running = Cluster(stack, folder, postgres, url, settings)
        yield running
        running.assert_no_500()


@contextmanager
def repeating(*actions):
    """Runs each over and over in a thread of its own. A failure in one is raised when the block ends."""
    stop, failures = threading.Event(), []

    def repeat(action):
        try:
            while not stop.is_set():
                action()
        except BaseException as error:
            failures.append(error)

    threads = [threading.Thread(target=repeat, args=[action], daemon=True) for action in actions]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    if failures:
        raise failures[0]


def numbered_texts(rng, count):
    name = f"s{rng.getrandbits(48):x}"
    return [f"{name} turn{number} " + " ".join(f"w{rng.randrange(5000)}" for _ in range(40)) for number in range(count)]


def stored_texts(team):
    rows = team.sql(
        """SELECT s.public_id, array_agg(e.text ORDER BY e.index) FROM sessions s
           JOIN events e ON e.stream_id = s.main_stream_id GROUP BY 1"""
    )
    return dict(rows)


class Traffic:
    """Uploads in batches and searches, at either server, keeping account of every answer."""

    def __init__(self, running, seed):
        self.running, self.people, self.rng = running, running.member("traffic"), random.Random(seed)
        self.sent, self.acknowledged, self.statuses, self.slowest_refusal = {}, Counter(), Counter(), 0

    @property
    def clients(self):
        return [self.upload] * 3 + [self.search] * 2

    def _ask(self, request):
        started = time.monotonic()
        with suppress(httpx.TransportError):
            response = request(self.rng.choice(self.people))
            self.statuses[response.status_code] += 1
            assert response.status_code in (200, 429, 503), response.text  # A search may wait too long for its turn.
            if response.is_success:
                return response.json()
            self.slowest_refusal = max(self.slowest_refusal, time.monotonic() - started)
        time.sleep(0.1)
        return None

    def upload(self):
        """Leaves a session unfinished at the first refusal, so that no retry can hide a loss."""
        session, texts = str(uuid.uuid4()), numbered_texts(self.rng, 120)
        lines = as_lines(claude_records(*texts))
        self.sent[session] = texts, lines
        for start in range(0, len(lines), 40):
            if not self._ask(lambda who, at=start: who.send_lines(session, lines[at : at + 40], after=lines[:at])):
                return
            self.acknowledged[session] = start + 40
        time.sleep(0.2)

    def search(self):
        if self.acknowledged:
            session = self.rng.choice(list(self.acknowledged))
            name = self.sent[session][0][0].split()[0]
            answer = self._ask(lambda who: who.http.get("/api/sessions/search", params={"q": f'"{name}"'}))
            is_complete = answer and not answer["coverage"].get("cut_short")
            assert not is_complete or [hit["session_id"] for hit in answer["hits"]] == [session], (
                "acknowledged, yet not found"
            )
        time.sleep(0.05)

    def verify(self):
        stored = stored_texts(self.running.team)
        for session, (texts, lines) in self.sent.items():
            found = stored.get(session, [])
            assert len(found) >= self.acknowledged[session], "an acknowledged batch is lost"
            assert found == texts[: len(found)] and len(found) % 40 == 0, "a batch is doubled or half stored"
            if len(found) < len(texts):
                assert self.people[0].send_lines(session, lines).is_success
        stored = stored_texts(self.running.team)
        assert all(stored[session] == texts for session, (texts, _) in self.sent.items()), "the rerun did not complete"
        self.running.assert_index_agrees()
        return f"{sum(self.acknowledged.values()):,} acknowledged events, none lost or doubled"

    def seconds_until_served(self):
        """Until each server takes an upload and finds it."""
        started = time.monotonic()
        for person in self.people:
            while not person.send_lines(uuid.uuid4(), as_lines(claude_records("back again"))).is_success:
                assert time.monotonic() - started < 60, "the server did not recover"
                time.sleep(0.05)
            assert person.found("back")
        return time.monotonic() - started
