"""A prompt or reply that matches near the best event is shown in its place."""

import tomllib
from dataclasses import replace
from pathlib import Path

from kapacitor_server.commands import demo
from kapacitor_server.identity import grants, groups
from tests.support.transcripts import Tool

GREP = Tool("Grep", {"pattern": "lockfile stale"})
REASON = "The lockfile went stale because the daemon was killed. " + "Nothing else had changed on that machine. " * 30


def looking(times):
    return [Tool("Read", {"file_path": "a.py"})] * times


def shown(person, query, **arguments):
    return [(hit["speaker"], hit["hit_event_index"]) for hit in person.search(query, **arguments)["hits"]]


def test_the_reply_is_the_hit_even_across_the_edge_of_a_window(ada):
    ada.upload("look into it", *looking(13), GREP, *looking(4), REASON)
    assert shown(ada, "stale lockfile") == shown(ada, '"lockfile"') == [("assistant", 37)]
    assert shown(ada, "stale lockfile", speaker="tool_call") == [("tool_call", 27)]
    assert shown(ada, '"lockfile stale"') == [("tool_call", 27)]


def test_speech_that_is_far_away_or_hardly_matches_is_not_the_hit(ada):
    ada.upload("look into it", GREP, *looking(20), REASON)
    assert shown(ada, "stale lockfile") == [("tool_call", 1)]
    ada.upload("see the file", *looking(3), Tool("Grep", {"pattern": "file wombat quokka numbat"}), "done")
    assert shown(ada, "file wombat quokka numbat")[0] == ("tool_call", 7)


def test_a_session_keeps_the_place_that_its_best_event_earned(ada):
    with_grep = ada.upload("look into it", GREP, *looking(4), REASON)
    without = ada.upload("look into it", Tool("Grep", {"pattern": "x"}), *looking(4), REASON[:600])
    assert ada.found("stale lockfile", speaker="assistant") == [without, with_grep]
    assert ada.found("stale lockfile") == [with_grep, without]
    assert shown(ada, "stale lockfile") == [("assistant", 11)] * 2


def test_the_search_boxs_example_opens_the_turn_that_says_why(team, ada):
    sample = tomllib.loads(Path(demo.__file__).with_suffix(".toml").read_text())
    team.do(groups.create_group, "payments")
    as_ada = replace(team.ctx, caller=team.operator.call(grants.authenticate, team.operator.services, ada.token))
    for session in sample["sessions"]:
        team.operator.call(demo._upload, as_ada, session)
    hit = ada.search("Why did we pick a queue here?")["hits"][0]
    assert hit["speaker"] == "assistant" and "because a warehouse outage" in hit["snippet"]
