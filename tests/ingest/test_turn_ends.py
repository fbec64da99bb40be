"""Cursor's overwritten last line makes no new generation, and a session with nothing in it is reported."""

from tests.support.formats import cursor_record, write_records
from tests.support.transcripts import as_lines

TURN_END = b'{"type":"turn_ended","status":"success"}'


def turn(number):
    return as_lines([cursor_record("user", f"question {number}"), cursor_record("assistant", f"answer {number}")])


def generations(person):
    return len(person.get("/sessions/cursor-1/generations"))


def test_a_session_that_was_stored_with_its_last_line_carries_on(ada):
    ada.send_lines("cursor-1", [*turn(1), TURN_END], provider="cursor")
    path = ada.home / ".cursor/projects/aviary/agent-transcripts/cursor-1/cursor-1.jsonl"
    write_records(path, [*turn(1), *turn(2), TURN_END])
    ada.cli("import", "--all", "--yes")
    assert ada.texts("cursor-1") == ["question 1", "answer 1", "question 2", "answer 2"]
    assert generations(ada) == 1


def test_a_client_that_always_sends_the_last_line_makes_one_generation(ada):
    lines = []
    for number in range(3):
        stored = ada.get("/uploads/cursor-1")["files"].get("", {"offset": 0})["offset"]
        lines += turn(number)
        sent = ada.send_lines("cursor-1", [*lines[stored:], TURN_END], after=lines[:stored], provider="cursor")
        assert sent.status_code == 200
    assert ada.send_lines("cursor-1", turn(3), after=[*lines, TURN_END], provider="cursor").status_code == 200
    assert (len(ada.texts("cursor-1")), generations(ada)) == (8, 1)


def test_a_last_line_that_says_something_is_never_forgotten(ada):
    question, _ = turn(1)
    ada.send_lines("cursor-1", turn(1), provider="cursor")
    assert ada.send_lines("cursor-1", turn(2), after=[question], provider="cursor").status_code == 409


def test_reading_again_without_the_last_line_is_not_taken_for_a_shorter_copy(ada):
    ada.send_lines("cursor-1", [*turn(1), TURN_END], provider="cursor")
    assert ada.send_lines("cursor-1", turn(1), provider="cursor", replaces=1).json()["cursor"]["generation"] == 2


def test_import_names_a_session_that_holds_no_conversation(ada):
    ada.write_transcript([{"type": "mode"}], session_id="quiet-1")
    write_records(ada.home / ".cursor/projects/aviary/agent-transcripts/cursor-1.jsonl", turn(1))
    report = ada.cli("import", "--all", "--yes").stdout
    assert "Found no conversation in 1 session: quiet-1." in report
