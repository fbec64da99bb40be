"""Caps on concurrent searches, and cancelling. A lock on the index keeps searches running for as long as a test needs."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager

import psycopg
import pytest

from kapacitor_server.context import Context
from kapacitor_server.db import heartbeat
from kapacitor_server.identity.grants import authenticate
from kapacitor_server.search import running
from kapacitor_server.search.arguments import SearchArguments
from kapacitor_server.search.searches import search_sessions
from kapacitor_server.search_gate import RUNNING_PER_MEMBER, WAITING_PER_MEMBER
from tests.support.servers import wait_for

STUCK = """
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND wait_event_type = 'Lock' AND query LIKE '%passages_matching%'"""
ABANDONED = "SELECT count(*) FROM pg_stat_activity WHERE state = 'idle in transaction (aborted)'"


@contextmanager
def index_locked(server):
    """Yields a function that gives a count from the database, by default of the searches that wait for the lock."""
    url = server.settings["database_url"]
    with psycopg.connect(url) as holder, psycopg.connect(url, autocommit=True) as watcher:
        holder.execute("LOCK TABLE passages")
        yield lambda sql=STUCK: watcher.execute(sql).fetchone()[0]


def search(person):
    return person.http.get("/api/sessions/search", params={"q": "heron"})


@pytest.mark.not_on_citus("it watches the wait for a lock, which is on the worker")
def test_searches_queue_for_their_member_and_tenant_and_leave_room_for_others(server, operator, team, ada, tmp_path):
    teammates, stranger = [team.member(name) for name in ("bob", "eve")], operator.team(tmp_path).member("ada")
    for person in (ada, stranger):
        person.upload("heron", visibility="org")
    admitted = RUNNING_PER_MEMBER + WAITING_PER_MEMBER
    with ThreadPoolExecutor(admitted + 6) as threads:
        with index_locked(server) as count:
            calls = [threads.submit(search, ada) for _ in range(admitted + 1)]
            refused = next(as_completed(calls)).result()
            assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
            wait_for(lambda: count() == RUNNING_PER_MEMBER)

            calls += [threads.submit(search, person) for person in teammates * 2]
            wait_for(lambda: count() == 4)  # a third of the pool
            calls.append(threads.submit(search, stranger))
            wait_for(lambda: count() == 5)
            assert ada.get("/status") and count() == 5
        answers = [call.result() for call in calls if call.result() is not refused]
    assert [len(answer.json()["hits"]) for answer in answers] == [1] * (admitted + 5)


@pytest.mark.parametrize("door", ["/api/sessions/search", "/api/sessions/when", "/mcp", "/"])
@pytest.mark.not_on_citus("it watches the wait for a lock, which is on the worker")
def test_a_disconnection_cancels_the_statement_and_frees_the_place(server, ada, door):
    session = ada.upload("heron")
    start, body = f"GET {door}?q=heron", ""
    headers = {"Host": f"127.0.0.1:{server.port}", "Authorization": f"Bearer {ada.token}"}
    if door == "/":
        headers["Cookie"] = "; ".join(f"{name}={value}" for name, value in ada.browser.http.cookies.items())
    if door == "/mcp":
        call = {"name": "search_sessions", "arguments": {"query": "heron"}}
        start, body = "POST /mcp", json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
        headers |= {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
    lines = [f"{start} HTTP/1.1", *map(": ".join, headers.items()), f"Content-Length: {len(body)}", "", body]

    with index_locked(server) as count:
        for _ in range(RUNNING_PER_MEMBER + 1):
            with socket.create_connection(("127.0.0.1", server.port)) as client:
                client.sendall("\r\n".join(lines).encode())
                wait_for(lambda: count() == 1, 8, "the search to start")
            wait_for(lambda: count() == 0, 8, "the statement to be cancelled")
        wait_for(lambda: count(ABANDONED) == 0, 8, "the rollback")
    assert ada.found("heron") == [session]


def test_a_search_that_is_stuck_in_a_statement_is_cancelled_and_says_so(server, operator, ada, monkeypatch):
    ada.upload("heron")
    ctx = Context(operator.services, operator.call(authenticate, operator.services, ada.token))
    arguments = SearchArguments(query="heron")
    assert operator.call(search_sessions, ctx, arguments).hits
    with index_locked(server) as count, monkeypatch.context() as patch:
        patch.setattr(running, "CANCEL_AFTER_SECONDS", 0.5)
        patch.setattr(heartbeat, "IDLE_SECONDS", 1)  # so that a beat is waiting behind the statement
        answer = operator.call(search_sessions, ctx, arguments)
        assert (answer.hits, answer.coverage.cut_short, count()) == ([], "time", 0)
    assert operator.call(search_sessions, ctx, arguments).hits


def test_a_wait_before_the_search_begins_does_not_use_up_its_time(operator, ada, monkeypatch):
    ada.upload("heron")
    make_plan = running.make_plan

    async def after_a_long_wait(*arguments):
        plan = await make_plan(*arguments)
        plan.budget._deadline = 0
        return plan

    monkeypatch.setattr(running, "make_plan", after_a_long_wait)
    ctx = Context(operator.services, operator.call(authenticate, operator.services, ada.token))
    result = operator.call(search_sessions, ctx, SearchArguments(query="heron"))
    assert result.hits and not result.coverage.cut_short
