"""The quota is checked against a running count, and no upload waits for another."""

import uuid

import pytest

from kapacitor_server.identity.storage_limits import recount_stored_bytes, require_within_quota, set_limits
from tests.support.transcripts import as_lines, claude_records


def is_taken(person, size):
    answer = person.send_lines(uuid.uuid4(), as_lines(claude_records("x" * size))).json()
    assert answer.get("error") in (None, "quota_exceeded")
    return "error" not in answer


@pytest.fixture(autouse=True)
def quota(team):
    team.do(set_limits, {"quota_bytes": 1000})


def test_it_is_exact_for_one_upload_after_another_and_a_deletion_frees_room_at_once(ada):
    first = ada.upload("x" * 400)
    assert [is_taken(ada, size) for size in (400, 201, 200, 1)] == [True, False, True, False]
    ada.api("DELETE", f"/sessions/{first}")
    assert [is_taken(ada, size) for size in (401, 400, 1)] == [False, True, False]


def test_what_was_stored_while_it_was_off_counts(team, ada):
    assert is_taken(ada, 100)
    team.do(set_limits, {"quota_bytes": None})
    assert is_taken(ada, 800)
    team.do(set_limits, {"quota_bytes": 1000})
    assert [is_taken(ada, size) for size in (101, 100)] == [False, True]


def test_a_recount_takes_in_what_an_earlier_release_stored(team, ada):
    assert is_taken(ada, 100) and is_taken(ada, 100)
    team.sql("UPDATE sources SET text_bytes = 450")
    team.do(recount_stored_bytes)
    assert team.sql("SELECT text_bytes FROM quota_entries") == [(900,)]
    assert [is_taken(ada, size) for size in (101, 100)] == [False, True]


def test_an_upload_does_not_wait_for_one_that_has_not_committed(team, ada):
    async def beside_an_open_check(ctx):
        async with ctx.write() as tx:
            await require_within_quota(tx, 0)
            return is_taken(ada, 100)

    assert team.do(beside_an_open_check)
