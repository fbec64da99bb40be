"""Finding every part of a session, in the files and databases that agents leave."""

import json
import sqlite3
import uuid
from contextlib import closing

import pytest
import zstandard

from kapacitor.agents import codex, cursor, gemini, opencode
from tests.support.formats import (
    codex_header,
    codex_turn,
    cursor_record,
    gemini_messages,
    read_streams,
    spoken,
    write_records,
)
from tests.support.servers import wait_for

THREAD, CHILD = str(uuid.UUID(int=1)), str(uuid.UUID(int=2))
LATER = "2026-04-02T08:00:00Z"


def texts_by_stream(session):
    return {
        file.agent_id: [text for _, text in spoken(session.provider, list(file.lines()), file.agent_id)]
        for file in session.files
    }


def write_rollout(home, name, records, day=1):
    return write_records(home / f"sessions/2026/04/0{day}/rollout-2026-04-0{day}T08-00-00-{name}.jsonl", records)


def test_a_codex_thread_that_resumes_into_another_file_grows_by_hook_and_import(ada):
    home = ada.home / ".codex"
    first = write_rollout(home, THREAD, [codex_header(THREAD), *codex_turn("Count terns", "Nine.")])
    ada.cli("import", "--all", "--yes")

    resumed = [codex_header(THREAD, LATER), *codex_turn("Ring avocets", "Done.")]
    second = write_rollout(home, f"{THREAD}_{uuid.UUID(int=9)}", resumed, day=2)
    payload = {"session_id": THREAD, "transcript_path": str(second), "cwd": str(ada.home), "hook_event_name": "Stop"}
    ada.cli("hook", stdin=json.dumps(payload))
    wait_for(lambda: ada.found("avocets"))

    first.with_suffix(".jsonl.zst").write_bytes(zstandard.compress(first.read_bytes()))
    first.unlink()
    third = [codex_header(THREAD, "2026-04-03T08:00:00Z"), *codex_turn("Weigh skuas", "Heavy.")]
    write_rollout(home, f"{THREAD}_{uuid.UUID(int=3)}", third, day=3)
    ada.cli("import", "--all", "--yes")
    assert ada.texts(THREAD) == ["Count terns", "Nine.", "Ring avocets", "Done.", "Weigh skuas", "Heavy."]
    assert len(ada.get(f"/sessions/{THREAD}/generations")) == 1


def test_a_rollout_belongs_to_the_thread_in_its_header_and_its_copy_counts_once(tmp_path):
    opening = [codex_header(THREAD), *codex_turn("Count", "Nine.")]
    write_rollout(tmp_path, THREAD, opening)
    resumed = write_rollout(tmp_path, CHILD, [*opening, *codex_turn("Ring", "Done.", at=LATER)], day=2)
    (session,) = codex.find_sessions(tmp_path)
    assert texts_by_stream(session) == {"": ["Count", "Nine.", "Ring", "Done."]}
    assert texts_by_stream(codex.session_at(tmp_path, resumed)) == texts_by_stream(session)


@pytest.mark.parametrize(
    ("link", "texts"),
    [("forked_from_id", ["Count", "Nine.", "Ring", "Done."]), ("parent_thread_id", ["Ring", "Done."])],
)
def test_an_unmarked_replay_is_found_by_comparing_with_the_parent(tmp_path, link, texts):
    parent = [codex_header(THREAD), *codex_turn("Count", "Nine.", 700, 700), *codex_turn("Weigh", "Light.", 9, 709)]
    write_rollout(tmp_path, THREAD, parent)
    replay = [codex_header(THREAD, LATER), *codex_turn("Count", "Nine.", 700, 700, LATER)]
    own = codex_turn("Ring", "Done.", 50, 750, LATER)
    path = write_rollout(tmp_path, CHILD, [codex_header(CHILD, LATER, **{link: THREAD}), *replay, *own], day=2)
    file = codex.session_at(tmp_path, path).files[-1]
    events = read_streams("codex", list(file.lines()), file.agent_id)[file.agent_id]
    assert [event.text for event in events] == texts
    assert sum(event.input_tokens for event in events) == 50


def test_cursors_lines_only_grow_although_it_writes_over_the_last(tmp_path):
    path = tmp_path / "projects/aviary/agent-transcripts/c1/c1.jsonl"
    records, sent = [], []
    for turn in range(3):
        records += [cursor_record("user", f"question {turn}"), cursor_record("assistant", 'It says "turn_ended"')]
        write_records(path, [*records, {"type": "turn_ended", "status": "error", "error": f"fault {turn}"}])
        lines = list(cursor.session_at(tmp_path, path).files[0].lines())
        assert lines[: len(sent)] == sent and len(lines) == len(records)
        sent = lines


def test_geminis_files_with_one_id_are_all_kept(tmp_path):
    def write_chat(minute, messages, suffix=".json", **header):
        path = tmp_path / f"tmp/aviary/chats/session-2026-04-01T08-{minute}-{THREAD[:8]}{suffix}"
        header |= {"sessionId": THREAD}
        return write_records(path, [header | {"messages": messages}] if suffix == ".json" else [header, *messages])

    opening = gemini_messages("Count terns", "Nine.")
    write_chat("00", opening[:1])
    write_chat("00", opening, ".jsonl")
    task = write_chat("05", gemini_messages("Survey the cliff", "Rocks. " * 50 + "Done.", ids="task"))
    write_chat("10", gemini_messages("<session_context>Today</session_context>", ids="resumed"), ".jsonl", kind="main")
    write_chat("20", gemini_messages("Ring them", "Done.", ids="later"), kind="main")
    expected = {
        "": ["Count terns", "Nine.", "Ring them", "Done."],
        f"2026-04-01T08-05-{THREAD[:8]}": ["Survey the cliff", "Rocks. " * 50 + "Done."],
    }
    (session,) = gemini.find_sessions(tmp_path)
    assert texts_by_stream(session) == texts_by_stream(gemini.session_at(tmp_path, task)) == expected


SESSION_COLUMNS = "id, parent_id, directory, title, time_created, time_updated"
OPENCODE_1 = f"""
    CREATE TABLE session ({SESSION_COLUMNS});
    CREATE TABLE message (id, session_id, time_created, time_updated, data);
    CREATE TABLE part (id, message_id, data);
    INSERT INTO session VALUES ('ses_a', NULL, '/gone', 'Terns', 1, 1);
    INSERT INTO message VALUES ('m1', 'ses_a', 1, 1, '{{"role": "user"}}');
    INSERT INTO part VALUES ('p1', 'm1', '{{"type": "text", "text": "Count terns"}}');"""
OPENCODE_2 = f"""
    CREATE TABLE session_v2 ({SESSION_COLUMNS});
    CREATE TABLE session_message (id, session_id, type, seq, time_created, time_updated, data);
    INSERT INTO session_v2 VALUES ('ses_a', NULL, '/gone', NULL, 1, 9), ('ses_b', 'ses_a', '/gone', 'Survey', 5, 9);"""


def write_database(path, script, v2_messages=()):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(script)
        for seq, (session_id, kind, data) in enumerate(v2_messages, 1):
            row = (f"m{seq}", session_id, kind, seq, seq, seq, json.dumps(data))
            database.execute("INSERT INTO session_message VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def test_an_opencode_session_carries_on_in_the_tables_of_version_2(tmp_path):
    state = {"status": "completed", "input": {"command": "wc"}, "content": [{"type": "text", "text": "9"}]}
    content = [{"type": "tool", "name": "shell", "state": state}, {"type": "text", "text": "Nine."}]
    messages = [
        ("ses_a", "user", {"text": "Count terns"}),
        ("ses_a", "synthetic", {"text": "A reminder"}),
        ("ses_a", "assistant", {"time": {"completed": 3}, "content": content}),
        ("ses_a", "assistant", {"content": [{"type": "text", "text": "Half a rep"}]}),
        ("ses_b", "user", {"text": "Survey the cliff"}),
    ]
    write_database(tmp_path / "opencode.db", OPENCODE_1)
    write_database(tmp_path / "opencode-beta.db", OPENCODE_1 + OPENCODE_2, messages)
    (session,) = opencode.find_sessions(tmp_path)
    assert texts_by_stream(session) == {"": ["Count terns", "wc", "9", "Nine."], "ses_b": ["Survey the cliff"]}


def test_import_names_the_tables_that_it_cannot_read_and_stores_the_rest(ada):
    home = ada.home / ".local/share/opencode"
    unknown = "CREATE TABLE session_v3 (id); INSERT INTO session_v3 VALUES ('ses_c');"
    harmless = "CREATE TABLE message_v3 (id); CREATE TABLE session_share (id); INSERT INTO session_share VALUES (1);"
    write_database(home / "opencode-local.db", OPENCODE_1 + unknown + harmless)
    write_database(home / "opencode-next.db", "CREATE TABLE log (id); INSERT INTO log VALUES (1);")
    done = ada.cli("import", "--all", "--yes", expect=2)
    assert "cannot read (session_v3)" in done.stderr and "cannot read (log)" in done.stderr
    assert ada.found("terns") == ["ses_a"]
