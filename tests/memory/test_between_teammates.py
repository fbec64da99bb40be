"""Handoffs to a teammate, archiving by an admin, and corrections that are shared."""

import json

import pytest

from tests.memory.test_memories import SHOP, recalled, remember
from tests.support.people import make_checkout

ON_FEATURE = SHOP | {"Kapacitor-Branch": "feature"}
# Whom release 0.1.0 shows a memory to, besides its author.
SHARED_UNDER_THE_RELEASE = (
    "SELECT content FROM memories WHERE NOT archived AND (audience = 'org' OR group_id IS NOT NULL)"
)


@pytest.fixture
def admin(team):
    return team.member("root", role="admin")


def brief(person, prompt="", headers=SHOP):
    return person.http.post("/api/brief", json={"prompt": prompt}, headers=headers).json()["text"]


def shown(person, memory):
    return person.get("/memories", id=memory)["memories"][0]


def govern(person, memory, **change):
    return person.http.patch(f"/api/memories/{memory}", json=change)


def test_a_handoff_reaches_only_its_teammate_on_any_branch(team, ada, bob, admin):
    handoff = ada.tool("memory_handoff", ON_FEATURE, done="the tapir parser", to="bob")["id"]
    bob.tool("memory_handoff", SHOP, done="my own later note")
    assert "Handed to you:\n- ada," in brief(bob) and "on feature" in brief(bob)
    assert brief(bob).count("tapir") == 1 and "Last handoff:\n- bob," in brief(bob)
    assert "tapir" not in brief(bob, headers={"Kapacitor-Repo": "acme/blog"})
    assert (shown(bob, handoff)["to"], shown(bob, handoff)["audience"]) == ("bob", "user:bob")
    assert bob.tool("memory_stats", SHOP)["by_audience"] == {"user": 1, "private": 1}
    assert brief(admin) == "" and recalled(admin) == [] and admin.tool("memory_stats", SHOP)["total"] == 0
    assert [govern(person, handoff, action="archive").status_code for person in (admin, bob)] == [404, 403]
    assert "tapir" not in str(bob.get("/export/memories")) and ada.get("/export/memories")[0]["to"] == "bob"
    assert team.sql(SHARED_UNDER_THE_RELEASE) == []
    team.sql("UPDATE memories SET updated_at = now() - interval '31 days'")
    assert "Handed to you" not in brief(bob) and "Done: the tapir parser" in recalled(bob)


def test_a_handoff_names_its_session_only_while_the_teammate_can_see_it(ada, bob):
    session = ada.upload("fix the parser", repo="acme/other")

    def hand_off(session_id=session):
        return ada.tool("memory_handoff", SHOP | {"Kapacitor-Session": session_id}, done="half", to="bob")["note"]

    assert "not uploaded yet" in hand_off("a-later-session")
    assert f"run: kapacitor share {session} --with bob" in hand_off() and session not in brief(bob)
    ada.api("PUT", f"/sessions/{session}/shares/users/bob")
    assert f"session {session}): Done: half" in brief(bob) and "They can see its session" in hand_off()
    ada.api("PUT", f"/sessions/{session}/hidden", {"hidden": True})
    assert session not in brief(bob) and "kapacitor unhide" in hand_off()


def test_a_later_handoff_replaces_only_that_senders_from_that_branch(ada, bob, admin):
    for kind in ("handoff", "decision", "risk", "preference") * 2:
        remember(bob, "長い文章 " * 500, kind=kind)
    ada.tool("memory_handoff", SHOP, done="first draft", to="bob")
    ada.tool("memory_handoff", ON_FEATURE, done="side work " + "<長> " * 900, to="bob")
    admin.tool("memory_handoff", SHOP, done="the rota " + "long " * 700, to="bob")
    ada.tool("memory_handoff", SHOP, done="second draft", to="bob")
    text = brief(bob)
    assert all(words in text for words in ("side work", "the rota", "second draft", "Key decisions"))
    assert "first draft" not in text and "<" not in text and len(text.encode()) <= 4500


def test_a_handoff_ends_with_its_audience_or_its_teammate(team, ada, bob, admin):
    ids = [ada.tool("memory_handoff", SHOP, done=text, to="bob")["id"] for text in ("a1", "b2", "c3", "d4")]
    govern(ada, ids[0], audience="private")
    govern(ada, ids[1], action="archive")
    team.sql(
        "UPDATE memories SET audience = 'private', group_id = NULL WHERE public_id = %s", [ids[2]]
    )  # as 0.1.0 does
    assert recalled(bob) == ["Done: d4"]
    admin.browser.post("/admin/members", username="bob", change="remove")
    assert shown(ada, ids[3])["audience"] == "private"
    assert ada.http.post("/api/memories/handoffs", json={"done": "x", "to": "bob"}, headers=SHOP).status_code == 404


def test_a_handoff_that_cannot_be_delivered_says_why(ada, bob):
    for headers, arguments, message in [
        (SHOP, {"to": "nobody"}, "no member 'nobody'"),
        (SHOP, {"to": "ada"}, "your own username"),
        (SHOP, {"to": "bob", "audience": "org"}, "not both"),
        (SHOP, {"to": "bob", "risks": "x" * 4000}, "This handoff is 4,015 characters"),
        ({}, {"to": "bob"}, "personal"),
    ]:
        assert message in ada.http.post("/api/memories/handoffs", json={"done": "x"} | arguments, headers=headers).text
    assert "Only a handoff" in ada.http.post("/api/memories", json={"content": "x", "to": "bob"}, headers=SHOP).text
    assert recalled(ada, repo="all") == []


def test_the_cli_hands_off_and_archives(ada, bob, admin):
    shop = make_checkout(ada.home / "shop")
    handoff = json.loads(ada.cli("memory", "add", "the tapir parser", "--to", "bob", "--json", cwd=shop).stdout)["id"]
    assert "tapir" in brief(bob)
    govern(ada, handoff, audience="org")
    assert "archived" in admin.cli("memory", "archive", handoff).stdout
    assert "archived by root" in ada.cli("memory", "show", handoff).stdout


def test_an_admin_archives_an_org_wide_memory_and_does_nothing_else(team, ada, bob, admin):
    for path in ("/groups/ops", "/groups/ops/members/root"):
        admin.api("PUT", path)
    private, group, org = (remember(ada, f"quokka {each}", audience=each) for each in ("private", "group:ops", "org"))
    assert [govern(admin, memory, action="archive").status_code for memory in (private, group)] == [404, 403]
    for change in ({"action": "erase"}, {"action": "restore"}, {"action": "archive", "audience": "group:ops"}):
        assert govern(admin, org, **change).status_code == 403
    assert govern(bob, org, action="archive").status_code == 403 and recalled(bob) == ["quokka org"]

    assert admin.tool("memory_govern", id=org, action="archive")["outcome"] == "archived"
    govern(ada, org, action="archive")
    assert recalled(bob) == [] and shown(ada, org)["archived_by"] == "root"
    assert team.sql("SELECT target FROM audit_log WHERE actor = 'root' AND action = 'memory.archive'") == [(org,)]
    assert "quokka" not in str(team.sql("SELECT * FROM audit_log"))

    assert "private now" in govern(ada, org, action="restore").json()["note"]
    assert recalled(bob) == [] and "archived_by" not in shown(ada, org)
    govern(ada, org, audience="org")
    assert recalled(bob) == ["quokka org"]


def test_a_correction_outranks_the_original_for_those_who_see_it(ada, bob, admin):
    wrong, right, final = "The warehouse times out after two seconds", "It is nine now", "Make that ten"
    prompt = "why does the warehouse time out?"
    original = remember(ada, wrong, audience="org", kind="decision")
    before = brief(admin, prompt), brief(admin), admin.tool("memory_recall", SHOP, query="warehouse")
    correction = bob.tool("memory_correct", id=original, content=right)["id"]
    assert recalled(bob, query="warehouse") == [right]
    assert (brief(admin, prompt), brief(admin), admin.tool("memory_recall", SHOP, query="warehouse")) == before

    govern(bob, correction, audience="org")
    assert recalled(admin, query="warehouse") == [right, wrong] and recalled(admin, query="warehouse", limit=1) == [
        right
    ]
    assert all(text.index(right) < text.index(wrong) for text in (brief(admin, prompt), brief(admin)))
    govern(ada, ada.tool("memory_correct", id=correction, content=final)["id"], audience="org")
    assert recalled(admin, query="warehouse") == [final, right, wrong]
    ada.tool("memory_correct", id=original, content="The warehouse never times out")
    assert recalled(admin, query="warehouse") == ["The warehouse never times out"]


def test_a_second_correction_is_private_and_leaves_the_shared_one(ada, bob):
    original = remember(ada, "five attempts", audience="org")
    first = bob.tool("memory_correct", id=original, content="six attempts")["id"]
    govern(bob, first, audience="org")
    assert bob.tool("memory_correct", id=original, content="six attempts")["outcome"] == "unchanged"
    assert first in bob.tool("memory_correct", id=original, content="seven attempts")["note"]
    assert recalled(ada) == ["six attempts", "five attempts"]
    assert recalled(bob) == ["seven attempts", "six attempts"]
