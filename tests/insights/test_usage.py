"""Usage through the route, the tool, the command and the page."""

import csv
import json
import re
import uuid
from datetime import date, timedelta

import pytest

from tests.support.formats import codex_event, codex_header, cursor_record
from tests.support.transcripts import as_lines

SONNET = "claude-sonnet-4-5-20250929"
NOON = "2026-03-01T12:00:00Z"
COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


def record(role, at=NOON, **message):
    message = {"role": role, "content": f"Words {uuid.uuid4()}"} | message
    return {"type": role, "uuid": str(uuid.uuid4()), "timestamp": at, "message": message}


def reply(fresh=0, output=0, reads=0, writes=0, hour=0, at=NOON, model=SONNET, reply_id=None):
    usage = {
        "input_tokens": fresh,
        "output_tokens": output,
        "cache_read_input_tokens": reads,
        "cache_creation_input_tokens": writes,
        "cache_creation": {"ephemeral_1h_input_tokens": hour},
    }
    return record("assistant", at, id=reply_id or f"msg_{uuid.uuid4().hex}", model=model, usage=usage)


def session(*replies):
    return [record("user"), *replies]


def counts(person, **query):
    total = person.get("/usage", **query)["total"]
    return tuple(total[name] for name in COUNTS)


def outputs(person, by, **query):
    return {row["key"]: row["output_tokens"] for row in person.get("/usage", by=by, **query)["rows"]}


def as_an_older_server_left_it(team):
    team.sql("DELETE FROM model_calls")
    team.sql("UPDATE streams SET metered_tokens = 0")


def test_a_reply_in_parts_counts_once_however_it_is_uploaded(ada):
    parts = [reply(10, output, 1000, 200, reply_id="msg_parts") for output in (1, 1, 50)]
    lines = as_lines(session(*parts, reply(1, 2, 3, 4)))
    for sent in range(len(lines)):
        assert ada.send_lines("by-line", lines[sent : sent + 1], after=lines[:sent]).status_code == 200
    assert counts(ada) == (11, 52, 1003, 204)
    assert ada.send_lines("by-line", lines, replaces=1).status_code == 200
    assert counts(ada) == (11, 52, 1003, 204)


def test_cost_follows_the_cache_and_the_size_of_each_request(ada):
    small = [reply(1000, 2000, 150_000, 3000, hour=1000) for _ in range(2)]
    at_the_limit, over_it = reply(200_000), reply(200_001, 1000)
    ada.upload(records=session(*small, at_the_limit, over_it))
    usage = ada.get("/usage")
    of_small = 1000 * 3 + 2000 * 15 + 150_000 * 0.3 + 2000 * 3.75 + 1000 * 6
    assert usage["total"]["cost"] == pytest.approx((2 * of_small + 200_000 * 3 + 200_001 * 6 + 1000 * 22.5) / 1e6)
    assert usage["cost_is_estimate"] and usage["notes"] == []


def test_an_unknown_model_is_unpriced_and_not_free(ada):
    ada.upload(records=session(reply(5, 7, model="house-model")))
    assert ada.get("/usage")["total"]["cost"] is None
    ada.upload(records=session(reply(1000)))
    usage = ada.get("/usage", by="model")
    assert [(row["key"], row["cost"]) for row in usage["rows"]] == [(SONNET, 0.003), ("house-model", None)]
    assert (usage["total"]["cost"], usage["total"]["unpriced_tokens"]) == (0.003, 12)
    assert usage["unpriced_models"] == ["house-model"] and "house-model" in usage["notes"][0]


def test_groupings_and_filters(ada, bob):
    evening, next_week = "2026-03-01T19:00:00Z", "2026-03-08T09:00:00Z"
    ada.upload(records=session(reply(output=1), reply(output=2, at=evening), reply(output=4, at=next_week)))
    bob.upload(records=session(reply(output=8)), repo="acme/site", visibility="org")
    assert outputs(ada, "day") == {"2026-03-01": 11, "2026-03-08": 4}
    for zone in ("Asia/Calcutta", "+05:30"):
        assert outputs(ada, "day", time_zone=zone) == {"2026-03-01": 9, "2026-03-02": 2, "2026-03-08": 4}
        assert outputs(ada, "day", time_zone=zone, since="2026-03-02", until="2026-03-02") == {"2026-03-02": 2}
    assert outputs(ada, "repo") == {"acme/shop": 7, "acme/site": 8}
    assert outputs(ada, "member", repo="ACME/site") == {"bob": 8}
    assert outputs(ada, "agent", until="2026-03-01") == {"claude": 11}
    assert ada.tool("get_usage", by="member") == ada.get("/usage", by="member")


def test_bad_arguments_are_explained(ada):
    for query, advice in [
        ({"by": "colour"}, "'member'"),
        ({"since": "soon"}, "a date such as"),
        ({"time_zone": "../etc"}, "Europe/Berlin"),
        ({"time_zone": "Europe"}, "Europe/Berlin"),
        ({"since": "0001-01-01", "time_zone": "+05:00"}, "a date such as"),
        ({"since": "2026-03-02", "until": "2026-03-01"}, "ends before it starts"),
    ]:
        response = ada.http.get("/api/usage", params=query)
        assert response.status_code == 400 and advice in response.text, response.text


def test_a_session_counts_only_for_those_who_can_see_it(team, ada, operator, tmp_path):
    admin = team.member("root", role="admin")
    stranger = operator.team(tmp_path).member("ada")

    def seen_by(person):
        pages = [person.browser.get(path, by="repo").text for path in ("/insights/usage", "/insights/usage.csv")]
        return person.get("/usage", by="model"), person.tool("get_usage"), pages

    nothing, elsewhere = seen_by(admin), stranger.get("/usage")
    secret = ada.upload(records=session(reply(5, 7, model="house-model")), visibility="private")
    ada.upload("A session with no counts", visibility="private")
    assert counts(ada) == (5, 7, 0, 0)
    assert seen_by(admin) == nothing
    ada.api("PUT", f"/sessions/{secret}/shares/users/root")
    assert counts(admin) == (5, 7, 0, 0) and stranger.get("/usage") == elsewhere
    ada.api("PUT", f"/sessions/{secret}/hidden", {"hidden": True})
    assert seen_by(admin) == nothing


@pytest.mark.parametrize("stored_by_older_server", [False, True])
def test_copied_history_counts_once_whatever_becomes_of_the_parent(team, ada, bob, stored_by_older_server):
    history = session(reply(100, 10))
    parent = ada.upload(records=[*history, reply(200, 20)], visibility="private")
    if stored_by_older_server:
        as_an_older_server_left_it(team)
    for own_output in (1, 2):
        fork = ada.upload(records=[*history, reply(0, own_output, at=f"2026-03-02T0{own_output}:00:00Z")])
        ada.api("PUT", f"/sessions/{fork}/visibility", {"visibility": "org"})
    assert counts(ada) == (300, 33, 0, 0)
    seen_by_bob = bob.get("/usage")
    assert counts(bob) == (100, 13, 0, 0)
    ada.api("DELETE", f"/sessions/{parent}")
    assert ada.get("/usage") == bob.get("/usage") == seen_by_bob


def test_a_subagent_counts_once_in_any_number_of_files(ada):
    work = reply(30, 3)
    data = {"type": "agent_progress", "agentId": "a1", "message": work}
    progress = {"type": "progress", "uuid": str(uuid.uuid4()), "timestamp": "2026-03-01T12:00:05Z", "data": data}
    first = ada.upload(records=session(reply(1, 1), progress))
    ada.upload(records=session(progress))
    assert counts(ada) == (31, 4, 0, 0)
    ada.upload(records=[work, reply(5, 5)], session_id=first, agent_id="a1")
    assert counts(ada) == (36, 9, 0, 0)


def test_what_an_older_server_stored_is_counted_and_flagged_until_it_is_reread(team, ada):
    thinking = reply(10, 1, 1000, 200)
    thinking["message"]["content"] = []  # Its tokens are charged to the prompt, which names no model.
    lines = as_lines(session(thinking, reply(1, 2, 1, 4), reply(0, 8)))
    ada.send_lines("old", lines[:3])
    as_an_older_server_left_it(team)
    ada.send_lines("old", lines[3:], after=lines[:3])
    usage = ada.get("/usage", by="model")
    assert counts(ada) == (215, 11, 1001, 0) and [row["key"] for row in usage["rows"]] == [SONNET]
    assert usage["incomplete_sessions"] == 1 and "--reread" in usage["notes"][0]
    ada.send_lines("old", lines, replaces=1)
    assert counts(ada) == (11, 11, 1001, 204) and ada.get("/usage")["notes"] == []


def opencode_session(**tokens):
    said = {"type": "message", "created": 1772366400000, "parts": [{"type": "text", "text": "Go on"}]}
    tokens |= {"input": 10, "cache": {"read": 100, "write": 7}}
    return [said | {"role": "user"}, said | {"role": "assistant", "id": str(uuid.uuid4()), "tokens": tokens}]


def copilot_run(output):
    sums = {"inputTokens": 117, "outputTokens": 25, "cacheReadTokens": 100, "cacheWriteTokens": 7}
    return [
        {"type": "assistant.message", "data": {"content": "Done", "outputTokens": output}},
        {"type": "session.shutdown", "data": {"modelMetrics": {"gpt-5": {"usage": sums}}}},
    ]


CODEX_TOKENS = {"input_tokens": 117, "cached_input_tokens": 100, "cache_write_input_tokens": 7, "output_tokens": 25}
CODEX_COUNT = codex_event("token_count", info={"last_token_usage": CODEX_TOKENS | {"reasoning_output_tokens": 5}})
GEMINI_TOKENS = {"input": 108, "tool": 2, "cached": 100, "output": 20, "thoughts": 5}
GEMINI_REPLY = {"id": "m1", "type": "gemini", "content": "Done", "tokens": GEMINI_TOKENS}


def test_each_agent_gives_what_it_has(ada):
    for provider, records, expected in [
        ("codex", [codex_header("t"), codex_event("agent_message", message="Hi"), CODEX_COUNT], (10, 25, 100, 7)),
        ("gemini", [GEMINI_REPLY, GEMINI_REPLY], (10, 25, 100, 0)),
        ("opencode", opencode_session(output=20, reasoning=5, total=142), (10, 25, 100, 7)),
        ("opencode", opencode_session(output=25, reasoning=5, total=142), (10, 25, 100, 7)),
        ("copilot", copilot_run(25) + copilot_run(None), (20, 50, 200, 14)),
        ("cursor", [cursor_record("assistant", "Done")], (0, 0, 0, 0)),
    ]:
        repo = f"acme/{uuid.uuid4().hex}"
        ada.upload(records=records, provider=provider, repo=repo)
        assert counts(ada, repo=repo) == expected, provider
    assert "No token counts were recorded in 1 session" in ada.get("/usage")["notes"][-1]


def test_an_opencode_fork_counts_once_although_its_ids_are_new(ada):
    for _ in range(2):
        ada.upload(records=opencode_session(output=20), provider="opencode")
    assert counts(ada) == (10, 20, 100, 7)


def test_the_tool_keeps_the_latest_days_and_the_whole_total(ada):
    days = [date(2026, 3, 1) + timedelta(number) for number in range(100)]
    ada.upload(records=session(*(reply(output=1, at=f"{day}T12:00:00Z") for day in days)))
    usage = ada.tool("get_usage")
    assert usage["total"]["output_tokens"] == 100 and usage["rows"][-1]["key"] == str(days[-1])
    assert "of 100 rows" in usage["notes"][0]
    assert "Estimated cost per week" in ada.browser.get("/insights/usage").text


def test_the_command_prints_local_days_and_a_csv_that_stays_text(ada):
    formula = '=SUM(1,"<b>");+2'
    ada.upload(records=session(reply(1_000_000, at="2026-03-01T23:00:00Z"), reply(output=5, model=formula)))
    printed = ada.cli("usage", TZ="Asia/Tokyo").stdout
    assert re.search(r"2026-03-02 +1,000,000 +0 +0 +0 +\$6\.00\n", printed)
    assert "$6.00 + unpriced" in printed and "estimate" in printed
    assert json.loads(ada.cli("usage", "--json", TZ="UTC").stdout) == ada.get("/usage")
    done = ada.cli("usage", "--by", "model", "--csv")
    assert list(csv.reader(done.stdout.splitlines()))[1:] == [
        [SONNET, "1000000", "0", "0", "0", "6.000000", "0"],
        ["'=SUM(1,\"<b>\");'+2", "0", "5", "0", "0", "unpriced", "5"],
    ]
    assert "Unpriced" in done.stderr
    assert ada.browser.get("/insights/usage.csv", by="model").text == done.stdout
    assert "<b>" not in ada.browser.get("/insights/usage", by="model").text


def test_the_chart_adds_up_to_the_total_in_the_chosen_period(ada):
    times = ("2026-03-01T12:00:00Z", "2026-03-01T23:00:00Z", "2026-03-02T12:00:00Z", "2026-03-04T12:00:00Z")
    ada.upload(records=session(*(reply(100_000, at=at) for at in times)))
    ada.browser.http.cookies.set("kapacitor_zone", "Asia/Tokyo")
    page = ada.browser.get("/insights/usage", since="2026-03-02", until="2026-03-10").text
    bars = re.findall(rf'height="([\d.]+)%"><title>{SONNET}: (\S+) of \S+, ([^<]+)', page)
    assert [bar[1:] for bar in bars] == [("$0.60", "2 Mar 2026"), ("$0.30", "4 Mar 2026")]
    assert float(bars[0][0]) == 2 * float(bars[1][0])
    assert "<dd>$0.90" in page and "Bars from 2 Mar 2026 to 10 Mar 2026" in page
