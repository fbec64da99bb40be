"""A session that a release began to upload goes on after the upgrade, from the reader's state that the release saved."""

import sqlite3
from contextlib import closing

import pytest

from tests.release.agent_files import AGENTS_WITH_SAMPLES, copy_samples, import_everything
from tests.release.answers import about_session, visible_session_ids
from tests.release.installations import Installation, Machine, add_tenant_with_member
from tests.release.losses import assert_nothing_lost

# Between them, these cuts fall where a reader waits for a tool's result, or relies on its notes or the ids it has seen.
PERCENTAGES = (35, 55, 90)


def cut_samples(home, percentage):
    for path in home.rglob("*.jsonl"):
        lines = path.read_bytes().splitlines(keepends=True)
        path.write_bytes(b"".join(lines[: len(lines) * percentage // 100]))
    with closing(sqlite3.connect(home / ".local/share/opencode/opencode.db")) as database, database:
        database.execute(
            """DELETE FROM message WHERE id IN (
                   SELECT id FROM (SELECT id, cume_dist() OVER (PARTITION BY session_id ORDER BY time_created) AS share
                                   FROM message)
                   WHERE share * 100 > ?)""",
            [percentage],
        )


def stored_sessions(person):
    """Each agent's sessions. A rewrite would hide a lost state, but it shows as a second generation."""
    by_agent = {agent: {} for agent in AGENTS_WITH_SAMPLES}
    for session_id in visible_session_ids(person, "ada"):
        session = about_session(person, session_id)
        session["generations"] = len(person.get(f"/sessions/{session_id}/generations"))
        by_agent[session["origin"]["provider"]][session_id] = session
    return by_agent


@pytest.fixture(scope="module")
def uploads(release, stores, tmp_path_factory):
    """The samples as the release stores them whole, and for each cut as they are before and after the upgrade."""
    installation = Installation(tmp_path_factory.mktemp("halves"), release)
    server = installation.server(database_url=stores.new_database(), redis_url=stores.redis_url)

    def import_samples(person, percentage=None):
        copy_samples(person.home)
        if percentage:
            cut_samples(person.home, percentage)
        import_everything(Machine.of(person, installation.programs))
        return stored_sessions(person)

    with server:
        whole = import_samples(add_tenant_with_member(server, "whole", "ada"))
        people = {cut: add_tenant_with_member(server, f"cut-{cut}", "ada") for cut in PERCENTAGES}
        begun = {cut: import_samples(person, cut) for cut, person in people.items()}
    installation.upgrade()
    with server:
        finished = {cut: import_samples(person) for cut, person in people.items()}
    return whole, begun, finished


def count_events(sessions):
    return sum(len(events) for session in sessions.values() for events in session["events"].values())


@pytest.mark.parametrize("percentage", PERCENTAGES)
@pytest.mark.parametrize("agent", AGENTS_WITH_SAMPLES)
def test_it_ends_as_if_the_release_had_uploaded_it_whole(uploads, agent, percentage):
    whole, begun, finished = uploads
    assert 0 < count_events(begun[percentage][agent]) < count_events(whole[agent])
    assert_nothing_lost(whole[agent], finished[percentage][agent])
