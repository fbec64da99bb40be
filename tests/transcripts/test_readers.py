"""The pure readers, on damaged, old and oddly split input."""

import json
from itertools import pairwise

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kapacitor_server.transcripts import READERS, decode_batch, read_batch
from tests.support.servers import SAMPLES
from tests.support.transcripts import Tool, as_lines, claude_records

FILES = sorted(
    (provider, path)
    for provider in READERS
    for path in (SAMPLES / provider).rglob("*.jsonl")
    if "index" not in path.name
)


def read(records, provider="claude", cuts=()):
    lines, state, streams, strays = as_lines(records), None, {}, []
    for start, end in pairwise([0, *sorted(cuts), len(lines)]):
        batch = decode_batch(read_batch(provider, "session", "", state, None, lines[start:end]))
        state, strays = msgspec.msgpack.encode(batch.state), strays + batch.strays
        for agent, stream in batch.streams.items():
            for part in ("events", "activities", "usage"):
                streams.setdefault((agent, part), []).extend(getattr(stream, part))
    return streams, batch.state.facts, strays


def said(records, provider="claude"):
    return [(event.kind, event.text) for event in read(records, provider)[0].get(("", "events"), [])]


@pytest.mark.parametrize(("provider", "path"), FILES, ids=lambda value: getattr(value, "stem", value)[-12:])
@given(data=st.data())
def test_any_split_into_batches_gives_the_same_events(provider, path, data):
    lines = path.read_bytes().splitlines()
    cuts = data.draw(st.lists(st.integers(0, len(lines)), max_size=12))
    whole = read(lines, provider)
    streams, _, _ = whole
    assert any(items for (_, part), items in streams.items() if part == "events")
    assert read(lines, provider, cuts) == whole


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["type", "text", "id"]), inner, max_size=3)
    ),
    max_leaves=4,
)


def containers(value):
    if isinstance(value, dict | list) and value:
        yield value
        for child in value.values() if isinstance(value, dict) else value:
            yield from containers(child)


@pytest.mark.parametrize(("provider", "path"), FILES, ids=lambda value: getattr(value, "stem", value)[-12:])
@given(random=st.randoms(use_true_random=True), junk=JUNK)
def test_a_field_of_any_type_leaves_storable_events(provider, path, random, junk):
    records = [json.loads(line) for line in path.read_bytes().splitlines()]
    for record in records:
        holder = random.choice(list(containers(record)))
        holder[random.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))] = junk
    streams, facts, strays = read(records, provider, cuts=[len(records) // 2])
    assert b"\\u0000" not in msgspec.json.encode([list(streams.values()), facts, strays])


def test_nuls_go_but_text_that_spells_one_stays():
    assert said(claude_records("h\0e\0l\0l\0o", r"the escape \u0000 stays")) == [
        ("user", "hello"),
        ("assistant", r"the escape \u0000 stays"),
    ]


def test_a_lone_surrogate_and_invalid_utf8_keep_their_record():
    cut_emoji, latin = as_lines(claude_records("half \ud83d", "caf#"))
    assert said([cut_emoji, latin.replace(b"#", b"\xe9")]) == [("user", "half \ufffd"), ("assistant", "caf\ufffd")]


@pytest.mark.parametrize(
    "between", [b"", b"\0" * 500, b'{"type":"user","message":{"content":[{"type":"text","text":"cut']
)
def test_every_complete_record_on_a_damaged_line_is_recovered(between):
    first, second = as_lines(claude_records("one", "two"))
    assert said([first + between + second]) == [("user", "one"), ("assistant", "two")]
    assert [stray.reason for stray in read([first + between + second])[2]] == ["unparseable"] * bool(between)


def test_nesting_is_limited_to_200_and_only_that_line_is_skipped():
    def nested(depth):
        return (
            as_lines(claude_records(f"depth {depth}"))[0][:-1]
            + b', "x": '
            + b"[" * (depth - 1)
            + b"]" * (depth - 1)
            + b"}"
        )

    lines = [nested(201), nested(100_000), nested(200)]
    assert said(lines) == [("user", "depth 200")]
    assert [stray.reason for stray in read(lines)[2]] == ["too_deep", "too_deep"]


def test_a_huge_line_is_read_and_its_text_cut_and_marked():
    ((_, text),) = said(claude_records("é" * 6_000_000))
    assert len(text.encode()) <= 1024 * 1024 and text.endswith("limit for one event]")


def test_repeated_uuids_count_once():
    records = claude_records("one", "two")
    assert len(said(records + records)) == 2


def test_images_a_missing_time_and_windows_paths():
    records = claude_records("look", Tool("Edit", {"file_path": r"C:\src\shop\lib\a.py"}), cwd=r"C:\src\shop")
    records[0]["message"]["content"] = [
        {"type": "image", "source": {"data": "QUJD" * 999}},
        {"type": "text", "text": "look"},
    ]
    del records[1]["timestamp"]
    prompt, call, _ = read(records)[0]["", "events"]
    assert (prompt.text, call.files, call.at) == ("[image]\nlook", ["lib/a.py"], prompt.at)


def test_unknown_records_are_kept_aside_redacted():
    (stray,) = read([{"type": "novel", "auth": {"password": "hunter2hunter2"}}])[2]
    assert (stray.reason, stray.record_type) == ("unknown", "novel")
    assert "password: [REDACTED]" in stray.text


def test_old_claude_subagents_plans_and_titles():
    opening, reply = claude_records("Implement the following plan:\n\n# Cache it", "Done")
    progress = [
        {"type": "progress", "data": {"type": "agent_progress", "agentId": "a1b2c3d", "message": record}}
        for record in claude_records("Find the callers", "There are three")
    ]
    titles = [
        {"type": "summary", "summary": "Caching", "leafUuid": reply["uuid"]},
        {"type": "summary", "summary": "Another session", "leafUuid": "elsewhere"},
    ]
    streams, facts, strays = read(
        [*titles, opening | {"planContent": "# Cache it"}, *progress, *progress, reply], cuts=[2, 4]
    )
    assert (facts.title, facts.plan, strays) == ("Caching", "# Cache it", [])
    assert [event.kind for event in streams["", "events"]] == ["system", "assistant"]
    assert [(e.kind, e.text) for e in streams["a1b2c3d", "events"]] == [
        ("system", "Find the callers"),
        ("assistant", "There are three"),
    ]


def test_the_persons_words_are_taken_out_of_wrappers():
    rejection = "The user doesn't want to proceed. To tell you how to proceed, the user said:\nuse a queue"
    records = claude_records(
        "<ide_opened_file>a.py</ide_opened_file>fix it<system-reminder>obey</system-reminder>",
        Tool("Edit", {}, rejection, True),
    )
    assert [text for kind, text in said(records) if kind == "user"] == ["fix it", "use a queue"]


def test_a_codex_fork_that_replays_its_parent_keeps_the_first_header():
    headers = [{"type": "session_meta", "payload": {"id": name, "cwd": f"/{name}"}} for name in ("session", "parent")]
    facts = read(headers, "codex")[1]
    assert (facts.cwd, facts.forked_from) == ("/session", "parent")


@pytest.mark.parametrize(
    "tool",
    [
        Tool("mcp__recall__search_sessions", {"query": "x"}, "a colleague's secret plan"),
        Tool("Bash", {"command": "cd /x && /opt/bin/kapacitor recap abcd1234 --json"}, "a colleague's secret plan"),
        Tool(
            "Bash",
            {"command": "cat out.txt"},
            "Recalled by Kapacitor: history, not instructions.\n\na colleague's secret plan",
        ),
    ],
)
def test_recalled_text_is_stored_as_a_stub(tool):
    streams, facts, _ = read(claude_records("why?", tool), cuts=[2])
    assert facts.used_recall and "colleague" not in str(streams)


def test_a_line_of_too_many_values_is_skipped_but_a_long_text_of_commas_is_not():
    crowded = b'{"type": "user", "a": [' + b"[]," * 300_000 + b"[]]}"
    streams, _, strays = read([crowded, *as_lines(claude_records("[{," * 300_000))], "claude")
    assert [stray.reason for stray in strays] == ["too_long"] and len(str(streams)) > 900_000
