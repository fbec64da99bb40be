"""Forks repeat their parents' text, so they are narrowed with them, and people are told of them."""

import itertools
import uuid
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.support.servers import wait_for
from tests.support.transcripts import as_lines, claude_records


def family(names_parents=True, size=3):
    """Ids and records of a session, its fork, that one's fork, and so on."""
    ids = [str(uuid.uuid4()) for _ in range(size)]
    history = claude_records(f"heron {ids[0]}", "noted")
    members = [(ids[0], history)]
    for parent, fork in itertools.pairwise(ids):
        history = history + claude_records(f"egret {fork}", "noted")
        link = {"requestSessionId": parent} if names_parents else {}
        members.append((fork, [record | link for record in history]))
    return members


def sees(person, session):
    return person.http.get(f"/api/sessions/{session}/summary").is_success


@pytest.fixture
def ada(ada):
    ada.api("PUT", "/me/default-visibility", {"default_visibility": "public"})
    return ada


@pytest.mark.parametrize("parent_visibility", ["private", "org"])
def test_narrowing_reaches_forks_of_forks_in_any_order(ada, bob, parent_visibility):
    for order in itertools.permutations(range(3)):
        members = family()
        for place in order:
            session, records = members[place]
            ada.upload(records=records, session_id=session, visibility=None if place else parent_visibility)
        assert [sees(bob, session) for session, _ in members] == [parent_visibility == "org"] * 3, order


def test_narrowing_stops_at_a_fork_that_its_owner_shared(ada, bob):
    members = family()
    for (session, records), visibility in zip(reversed(members), (None, "org", "private"), strict=True):
        ada.upload(records=records, session_id=session, visibility=visibility)
    assert [sees(bob, session) for session, _ in members] == [False, True, True]


def test_rereading_a_parent_narrows_a_fork_that_was_left_open(team, ada, bob):
    members = family()
    for place, (session, records) in enumerate(members):
        ada.upload(records=records, session_id=session, visibility=None if place else "private")
    (parent, records), _, (last, _) = members
    team.sql("UPDATE sessions SET visibility = 'org' WHERE public_id = %s", [last])
    assert sees(bob, last)
    ada.upload(records=records, session_id=parent, replaces=1)
    assert not sees(bob, last)


@pytest.mark.parametrize("names_parents", [True, False])
def test_copies_are_listed_only_to_those_who_see_them(ada, bob, names_parents):
    parent, fork, last = (ada.upload(records=records, session_id=session) for session, records in family(names_parents))
    ada.api("PUT", f"/sessions/{last}/hidden", {"hidden": True})
    assert [copy["session_id"] for copy in ada.get(f"/sessions/{parent}/copies")["forks"]] == [fork, last]
    assert [copy["session_id"] for copy in ada.get(f"/sessions/{fork}/copies")["forks"]] == [last]
    assert [copy["session_id"] for copy in bob.get(f"/sessions/{parent}/copies")["forks"]] == [fork]
    ada.api("PUT", f"/sessions/{parent}/hidden", {"hidden": True})
    assert ada.get(f"/sessions/{fork}/copies")["parent"]["session_id"] == parent
    assert bob.get(f"/sessions/{fork}/copies") == {"is_fork": False, "parent": None, "forks": []}


def test_commands_say_that_a_fork_holds_the_text(ada):
    parent, fork = (ada.upload(records=records, session_id=session) for session, records in family(size=2))
    assert f"{fork} (visible to everyone" in ada.cli("hide", parent).stdout
    assert f"copy of the text of {parent} (hidden)" in ada.cli("share", fork, "--org").stdout
    assert fork in ada.cli("delete", parent, "--yes").stdout
    assert "copy of the text" in ada.cli("share", fork).stdout


def test_the_dashboard_says_that_a_fork_holds_the_text(team, ada):
    parent, fork = (ada.upload(records=records, session_id=session) for session, records in family(size=2))
    admin = team.member("root", role="admin")
    assert "holds a copy of the text of" in ada.browser.get(f"/sessions/{fork}").text
    assert "1 fork of it keeps a copy" in admin.browser.get(f"/sessions/{parent}").text
    ada.api("PUT", f"/sessions/{fork}/hidden", {"hidden": True})
    assert "1 fork of it keeps a copy" in ada.browser.get(f"/sessions/{parent}").text
    assert "fork" not in admin.browser.get(f"/sessions/{parent}").text


CHANGES_TO_A_FORK = {
    "upload": lambda ada, fork, lines: ada.send_lines(fork, as_lines(claude_records("more")), after=lines),
    "private upload": lambda ada, fork, lines: ada.send_lines(
        fork, as_lines(claude_records("more")), after=lines, visibility="private"
    ),
    "rename": lambda ada, fork, lines: ada.http.put(f"/api/sessions/{fork}/title", json={"title": "New"}),
    "share": lambda ada, fork, lines: ada.http.put(f"/api/sessions/{fork}/visibility", json={"visibility": "org"}),
    "delete": lambda ada, fork, lines: ada.http.delete(f"/api/sessions/{fork}"),
}


@pytest.mark.parametrize("change", CHANGES_TO_A_FORK)
@pytest.mark.not_on_citus("it watches row locks, which are on the worker")
def test_a_parents_upload_and_a_change_to_its_fork_do_not_deadlock(server, team, ada, bob, change):
    (parent, parent_records), (fork, fork_records) = family(size=2)
    ada.upload(records=fork_records, session_id=fork)
    url = server.settings["database_url"]

    def waiting():
        with psycopg.connect(url) as connection:
            blocked = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
            return connection.execute(blocked).rowcount

    # Holding the fork's row lines both requests up behind it, so that they are sure to meet.
    with ThreadPoolExecutor() as pool, psycopg.connect(url) as holder:
        holder.execute(team.entering)
        holder.execute("SELECT FROM sessions WHERE public_id = %s FOR NO KEY UPDATE", [fork])
        changed = pool.submit(CHANGES_TO_A_FORK[change], ada, fork, as_lines(fork_records))
        wait_for(lambda: waiting() >= 1)
        uploaded = pool.submit(ada.send_lines, parent, as_lines(parent_records), visibility="private")
        wait_for(lambda: waiting() >= 2)
        holder.rollback()
    assert changed.result().is_success and uploaded.result().is_success
    assert sees(bob, fork) == (change == "share")
