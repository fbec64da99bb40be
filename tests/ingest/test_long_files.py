"""A long file's hashes and fingerprints are sealed into parts, which changes nothing that a client sees."""

import uuid

import psycopg
import pytest

from kapacitor_server.transcripts.seen import Seen
from tests.support.transcripts import as_lines, claude_records


def filler(count):
    """Lines that give no events, but are fingerprinted."""
    return as_lines([{"type": "system", "uuid": str(uuid.uuid4())} for _ in range(count)])


@pytest.fixture
def long_file(ada):
    session = str(uuid.uuid4())
    lines = [*as_lines(claude_records("heron", "egret")), *filler(2300)]
    for start, end in [(0, 2000), (2000, 2100), (2100, 2110), (2110, len(lines))]:
        assert ada.send_lines(session, lines[start:end], after=lines[:start]).json()["cursor"]["offset"] == end
    return session, lines


def test_a_long_file_resumes_and_skips_what_it_has_had(team, ada, long_file):
    session, lines = long_file
    assert team.sql("SELECT count(*) FROM source_parts") == [(2,)]
    assert team.sql("SELECT length(line_hashes) + length(reader_state) < 500 FROM sources") == [(True,)]
    assert ada.get(f"/uploads/{session}")["files"][""]["offset"] == len(lines)

    repeated_then_new = [lines[0], *as_lines(claude_records("ibis"))]
    assert ada.send_lines(session, repeated_then_new, after=lines).json()["new_events"] == 1
    assert ada.send_lines(session, lines[5:50], after=lines[:5]).json()["new_events"] == 0
    assert ada.texts(session) == ["heron", "egret", "ibis"]


def test_a_change_in_a_sealed_part_is_a_rewrite_and_a_shorter_copy_is_not(team, ada, long_file):
    session, lines = long_file
    assert ada.send_lines(session, lines[:2200], replaces=1).json()["cursor"]["generation"] == 1
    changed = [lines[0].replace(b"heron", b"stork"), *lines[1:]]
    assert ada.send_lines(session, changed).json()["error"] == "diverged"
    ada.send_lines(session, changed[:2200], replaces=1, final=False)
    assert ada.send_lines(session, changed[2200:], after=changed[:2200], replaces=1).json()["cursor"]["generation"] == 2
    assert ada.texts(session) == ["stork", "egret"]

    ada.api("DELETE", f"/sessions/{session}")
    assert team.sql("SELECT count(*) FROM source_parts") == [(0,)]


def test_a_server_that_knows_no_parts_may_append_only_to_a_file_without_any(team, ada, long_file):
    ada.upload("a short one")
    append = "UPDATE sources SET line_hashes = line_hashes || '12345678' WHERE (sealed_lines > 0) = %s RETURNING 1"
    assert team.sql(append, [False]) == [(1,)]
    with pytest.raises(psycopg.errors.CheckViolation):
        team.sql(append, [True])


def test_a_fingerprint_is_not_found_across_two_others():
    seen = Seen(b"aaaabbbb" + b"ccccdddd" + b"bbbbcccc" + b"ddddeeee")
    for _ in range(30):  # before and after it makes its index
        assert b"aaaabbbb" in seen and b"bbbbcccc" in seen and b"ddddbbbb" not in seen
    assert [seen.add(each) for each in (b"ccccdddd", b"ddddbbbb", b"ddddbbbb")] == [False, True, False]
    assert seen.added == b"ddddbbbb"
