"""A release and the working tree take turns on one growing file, as during a rolling upgrade."""

import uuid

import pytest

from tests.support.people import Operator, Person
from tests.support.servers import Server
from tests.support.transcripts import as_lines, claude_records


@pytest.fixture(scope="module")
def servers(release, stores, tmp_path_factory):
    folder = tmp_path_factory.mktemp("beside")
    settings = {"database_url": stores.new_database(), "redis_url": stores.redis_url}
    with (
        Server(folder, **settings) as new,
        Server(folder, program=release.programs / "kapacitor-server", **settings) as old,
        Operator.of(new) as operator,
    ):
        yield operator, old


@pytest.mark.parametrize(("filler_lines", "generations"), [(100, 1), (2100, 2)])
def test_nothing_is_lost_or_doubled(servers, tmp_path, filler_lines, generations):
    operator, old = servers
    at_new = operator.team(tmp_path).member("ada")
    at_old = Person(old.url, at_new.token, "ada", at_new.home)
    session = str(uuid.uuid4())
    first = as_lines(claude_records("turn 0"))
    lines = first + as_lines([{"type": "system", "uuid": str(uuid.uuid4())} for _ in range(filler_lines)])
    for number, person in enumerate([at_old, at_new, at_old, at_new], 1):
        lines += first + as_lines(claude_records(f"turn {number}"))  # A repeated record must be skipped.
        person.write_transcript(lines, session)
        person.cli("import", "--all", "--yes")
        assert person.texts(session) == [f"turn {each}" for each in range(number + 1)]
    assert len(at_new.get(f"/sessions/{session}/generations")) == generations
