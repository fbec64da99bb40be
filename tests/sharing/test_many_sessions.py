"""Sharing, unsharing and hiding many sessions at once."""

import json
import os
import subprocess
import uuid
from datetime import UTC, datetime

import pytest

from tests.support.servers import BIN
from tests.support.transcripts import Tool, claude_records


def sees(person, session):
    return person.http.get(f"/api/sessions/{session}/summary").is_success


def preview(person, action, **arguments):
    return person.api("POST", "/me/sharing/preview", {"action": action, **arguments})


def apply(person, previewed, action, **audience):
    stamps = {session["session_id"]: session["stamp"] for session in previewed["changing"]}
    return person.api("POST", "/me/sharing/apply", {"action": action, "sessions": stamps, **audience})


def change(person, action, **audience):
    return apply(person, preview(person, action, **audience), action, **audience)


def reasons(answer):
    return {session: group["reason"] for group in answer["left_alone"] for session in group["session_ids"]}


def test_sharing_leaves_alone_what_its_owner_withheld(ada, bob):
    history = claude_records("the salary review", "noted")
    kept = ada.upload(records=history)
    fork = ada.upload(records=history + claude_records("go on", "done"))
    hidden, imported = ada.upload("hidden"), ada.upload("imported", visibility="private")
    recalling = ada.upload("look it up", Tool("mcp__kapacitor__search_sessions", {}))
    ada.api("PUT", f"/sessions/{kept}/visibility", {"visibility": "private"})
    ada.api("PUT", f"/sessions/{hidden}/hidden", {"hidden": True})

    previewed = preview(ada, "share", org=True)
    assert reasons(previewed) == {kept: "kept_private", fork: "copies_withheld", hidden: "hidden"}
    assert "imported or set 1" in previewed["cautions"][0] and "used recall" in previewed["cautions"][1]
    assert not sees(bob, imported)
    apply(ada, previewed, "share", org=True)
    everything = (kept, fork, hidden, imported, recalling)
    assert {session for session in everything if sees(bob, session)} == {imported, recalling}
    assert set(change(ada, "share", org=True, include_private=True)["changed"]) == {kept, fork}


def test_only_what_was_previewed_changes_and_is_audited(team, ada, bob):
    steady, narrowed, deleted, recalling = (ada.upload(text) for text in ("one", "two", "three", "four"))
    previewed = preview(ada, "share", users=["bob"])
    late = ada.upload("five")
    ada.api("PUT", f"/sessions/{narrowed}/visibility", {"visibility": "private"})
    ada.api("DELETE", f"/sessions/{deleted}")
    ada.upload("look", Tool("mcp__kapacitor__search_sessions", {}), session_id=recalling, agent_id="a1")

    outcome = apply(ada, previewed, "share", users=["bob"])
    assert outcome["changed"] == [steady] and sees(bob, steady) and not sees(bob, late)
    assert reasons(outcome) == {narrowed: "kept_private", deleted: "gone", recalling: "changed"}
    assert reasons(apply(ada, previewed, "share", users=["bob"]))[steady] == "already"
    assert team.sql("SELECT actor, target, detail FROM audit_log WHERE action = 'session.share'") == [
        ("ada", steady, "user bob")
    ]


def test_an_admin_reaches_only_their_own_sessions(team, ada, bob):
    admin = team.member("root", role="admin")
    theirs, own = ada.upload("ada's", visibility="org"), admin.upload("root's", visibility="org")
    assert change(admin, "hide")["changed"] == [own]
    assert reasons(apply(admin, preview(ada, "hide"), "hide")) == {theirs: "gone"}
    assert sees(bob, theirs) and not sees(bob, own)


def test_unsharing_takes_back_only_what_is_named(ada, bob):
    named, open_to_all = ada.upload("one"), ada.upload("two", visibility="org")
    change(ada, "share", users=["bob"])
    assert "organisation will still see 1" in preview(ada, "unshare", users=["bob"])["cautions"][0]
    assert change(ada, "unshare", org=True)["changed"] == [open_to_all] and sees(bob, open_to_all)
    change(ada, "hide")
    assert not sees(bob, named)
    change(ada, "unhide")
    assert sees(bob, named)
    change(ada, "unshare", users=["bob"])
    assert ada.get(f"/sessions/{named}/shares")["visibility"] == "private" and not sees(bob, open_to_all)
    assert len(change(ada, "share", org=True)["changed"]) == 2


def test_bad_changes_are_refused(ada):
    for body, message in (
        ({"action": "share"}, "whom to share with"),
        ({"action": "share", "users": ["ada"]}, "Name someone else"),
        ({"action": "share", "groups": ["nobody"]}, "no group"),
        ({"action": "hide", "org": True}, "takes no members"),
        ({"action": "hide", "since": "soon"}, "since: must be"),
    ):
        response = ada.http.post("/api/me/sharing/preview", json=body)
        assert response.status_code == 400 and message in response.text


def test_the_command_filters_previews_and_asks(ada, bob):
    now = datetime.now(UTC)
    recent = ada.upload(records=claude_records("recent", start=now))
    old = ada.upload(records=claude_records("old", start=now.replace(year=2020, day=1)))
    elsewhere = ada.upload(records=claude_records("elsewhere", start=now), repo="acme/other")
    arguments = ["share", "--repo", "acme/shop", "--since", "1w", "--with", "bob"]

    refused = ada.cli(*arguments, stdin="y\n", expect=2)
    assert "acme/shop: 1 session (now 1 Private)" in refused.stdout and "--yes" in refused.stderr
    assert not sees(bob, recent)
    terminal, child = os.openpty()
    with open(terminal, "wb", buffering=0) as keyboard, open(child, "rb") as stdin:
        keyboard.write(b"y\n")
        done = subprocess.run([BIN / "kapacitor", *arguments], stdin=stdin, env=ada.environment(), capture_output=True)
    assert b"Shared 1 session." in done.stdout
    assert [sees(bob, session) for session in (recent, old, elsewhere)] == [True, False, False]
    assert json.loads(ada.cli("unshare", "--all", "--yes", "--json").stdout)["changed"] == [recent]


@pytest.mark.parametrize("arguments", [["--repo", ""], ["--since", ""], [uuid.UUID(int=1), "--all"]])
def test_an_unclear_choice_never_means_all(ada, arguments):
    session = ada.upload("one")
    ada.cli("hide", *arguments, "--yes", expect=2)
    assert not ada.get(f"/sessions/{session}/shares")["hidden"]


def test_a_dry_run_as_json_holds_no_title_for_an_agent_to_record(ada):
    session = ada.upload("the zebra plan")
    printed = ada.cli("share", "--all", "--org", "--dry-run", "--json").stdout
    assert session in printed and "zebra" not in printed.lower()


def test_an_unknown_recipient_is_named_and_not_taken_for_an_old_server(ada):
    ada.upload("work")
    assert "no group" in ada.cli("share", "--all", "--group", "nobody", "--yes", expect=2).stderr
