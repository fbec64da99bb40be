"""Reading only some speakers or the end of a transcript, and what a budget cuts first."""

import json

from tests.support.transcripts import Thinking, Tool

CAUSE = "The cause is a stale lock. " * 200 + "\n## The Fix\nRemove it at start."
DUMPS = [Tool("Read", {"file_path": f"{number}.py"}, "x = 1\n" * 900) for number in range(7)]


def read(person, session, **arguments):
    return person.tool("get_session_transcript", session_id=session, **arguments)


def indexes(page):
    return [event["index"] for event in page["events"]]


def test_a_window_counts_only_the_speakers_asked_for(ada):
    session = ada.upload("why?", *DUMPS[:2], Thinking("hm"), "because", "and?", *DUMPS[:1], "so")
    window = read(ada, session, around_event=3, speakers=["user", "assistant"], before=1, after=2)
    assert (indexes(window), window["next_offset"]) == ([0, 3, 6, 7], 10)
    assert indexes(ada.get(f"/sessions/{session}/transcript", speakers="thinking,user")) == [0, 5, 7]
    refused = ada.call_tool("get_session_transcript", session_id=session, speakers=["robot"])
    assert "'assistant'" in refused.json()["result"]["content"][0]["text"]


def test_latest_reads_the_end_and_a_small_budget_keeps_it(ada):
    session = ada.upload(*(f"turn {number}" for number in range(60)))
    assert indexes(read(ada, session, latest=True, limit=2)) == indexes(read(ada, session, latest=2)) == [58, 59]
    tight = read(ada, session, latest=True, budget=300)
    assert indexes(tight)[-1] == 59 and len(tight["events"]) < 50 and tight["next_offset"] is None
    assert ada.cli("show", session, "--latest", "--limit", 2, "--speakers", "user", "--ids").stdout == "56\n58\n"
    refused = ada.http.get(f"/api/sessions/{session}/transcript?latest=true&around_event=3")
    assert refused.status_code == 400 and "Leave out around_event" in refused.json()["message"]


def test_the_budget_cuts_tool_output_before_speech(ada):
    report = "The subagent found the lock. " * 30
    session = ada.upload("why?", Tool("Task", {"prompt": "look"}, report), *DUMPS, CAUSE)

    def texts(**arguments):
        window = read(ada, session, around_event=5, after=20, **arguments)
        size = len(json.dumps(window, separators=(",", ":"), ensure_ascii=False).encode())
        assert size <= 4 * arguments.get("budget", 4000) and len(window["events"]) == 18
        return [event["text"] for event in window["events"]]

    unasked, filled, small = texts(), texts(budget=4000), texts(budget=2500)
    assert unasked[-1] == filled[-1] == small[-1] == CAUSE
    assert unasked[2].strip() == filled[2].strip() == report.strip()
    assert len(unasked[4]) < 200 < len(filled[4])


def test_a_long_tool_event_at_the_centre_leaves_room_for_the_reply(ada):
    session = ada.upload("why?", Tool("Read", {"file_path": "a.py"}, "x = 1\n" * 5000), CAUSE)
    _, _, dump, reply = read(ada, session, around_event=2)["events"]
    assert reply["text"] == CAUSE and dump["next_offset_chars"] > 4000


def test_many_topics_do_not_break_the_budget(ada):
    session = ada.upload("Tidy up", "Done.")
    topics = [f"Topic {number} " + "is long " * 30 for number in range(20)]
    ada.api("PUT", f"/sessions/{session}/summary", {"summary_text": "Tidied.", "topics": topics})
    answer = ada.tool("get_session_summary", session_id=session, budget=300)
    assert 0 < len(answer["topics"]) < 5 and "budget" in answer["note"]
