"""Rules that share a repo's new sessions."""

import uuid
from datetime import UTC, datetime, timedelta

import pytest

from kapacitor_server.identity import groups, members
from kapacitor_server.operations import departures
from tests.support.transcripts import as_lines, claude_records

RULES = "/me/sharing/rules"


def sees(person, session):
    return person.http.get(f"/api/sessions/{session}/summary").is_success


def begun_now(text="new work", minutes=1, **fields):
    return claude_records(text, "done", start=datetime.now(UTC) + timedelta(minutes=minutes), **fields)


@pytest.fixture
def rule(team, ada, bob):
    team.do(groups.create_group, "backend")
    team.do(lambda ctx: groups.set_group_member(ctx, "backend", "bob", belongs=True))
    return ada.api("POST", RULES, {"repo": "Acme/Shop", "group": "backend"})


def test_a_rule_shares_only_its_owners_new_sessions_in_its_repo(team, ada, bob, rule):
    outsider = team.member("eve")
    new = ada.upload(records=begun_now())
    assert sees(bob, new) and not sees(outsider, new)
    untouched = [
        ada.upload(records=begun_now(minutes=-5)),
        ada.upload(records=begun_now(), repo="acme/other"),
        ada.upload(records=begun_now(), repo_host="gitlab.example"),
        ada.upload(records=begun_now(), visibility="private"),
        outsider.upload(records=begun_now()),
    ]
    assert not any(sees(bob, session) for session in untouched)
    assert team.sql("SELECT target FROM audit_log WHERE action = 'session.share'") == [(new,)]
    ada.api("POST", RULES, {"repo": "acme/shop", "org": True})
    assert sees(outsider, ada.upload(records=begun_now())) and not sees(outsider, new)


@pytest.mark.parametrize(("setting", "value"), [("hidden", True), ("visibility", "private")])
def test_a_choice_before_the_first_upload_wins(ada, rule, setting, value):
    session = str(uuid.uuid4())
    ada.http.put(f"/api/sessions/{session}/{setting}", json={setting: value})
    ada.upload(records=begun_now(), session_id=session)
    assert ada.get(f"/sessions/{session}/shares")["groups"] == []


def test_a_rule_acts_once_when_the_first_events_arrive(ada, bob, rule):
    session, old = str(uuid.uuid4()), str(uuid.uuid4())
    repo = {"repo": "acme/shop", "repo_host": "github.com"}
    opening = as_lines([{"type": "file-history-snapshot"}])
    first_events = as_lines(begun_now())
    for session_id, events in ((session, first_events), (old, as_lines(begun_now(minutes=-5)))):
        ada.send_lines(session_id, opening, **repo).raise_for_status()
        ada.send_lines(session_id, events, after=opening, **repo).raise_for_status()
    assert sees(bob, session) and not sees(bob, old)
    ada.api("DELETE", f"/sessions/{session}/shares/groups/backend")
    ada.send_lines(session, as_lines(begun_now()), after=opening + first_events, **repo).raise_for_status()
    assert not sees(bob, session)


@pytest.mark.parametrize("parent_visibility", [None, "private"])
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_fork_is_shared_only_if_its_parent_is(ada, bob, rule, parent_visibility, order):
    parent, fork = str(uuid.uuid4()), str(uuid.uuid4())
    history = begun_now()
    forked = [record | {"requestSessionId": parent} for record in history + begun_now("more", minutes=2)]
    uploads = [(parent, history, parent_visibility), (fork, forked, None)]
    for session, records, visibility in (uploads[place] for place in order):
        ada.upload(records=records, session_id=session, visibility=visibility)
    assert sees(bob, parent) == sees(bob, fork) == (parent_visibility is None)


def test_a_rule_ends_with_its_group_or_member(team, ada, bob, rule):
    assert ada.api("POST", RULES, {"repo": "acme/shop", "group": "backend"}) == rule
    assert bob.get(RULES) == [] and bob.http.delete(f"/api{RULES}/{rule['id']}").status_code == 404
    team.do(departures.delete_group, "backend")
    assert ada.get(RULES) == [] and not sees(bob, ada.upload(records=begun_now()))
    ada.api("POST", RULES, {"repo": "acme/shop", "org": True})
    team.do(departures.remove_member, "ada")
    team.do(members.restore_member, "ada")
    assert team.sql("SELECT id FROM sharing_rules") == []


def test_a_bare_name_for_a_repo_on_another_host_is_refused(ada):
    ada.upload("work", repo_host="git.example")
    refused = ada.http.post(f"/api{RULES}", json={"repo": "acme/shop", "org": True})
    assert refused.status_code == 400 and "https://git.example/acme/shop" in refused.text
    assert ada.api("POST", RULES, {"repo": "https://git.example/acme/shop", "org": True})["repo_host"] == "git.example"


def test_the_command_and_the_page_manage_the_same_rules(ada, bob):
    assert "even if you import them later" in ada.cli("rules", "add", "--repo", "acme/shop", "--org").stdout
    assert "is in force" in ada.browser.post("/sharing/rules", repo="acme/docs", recipient="*").text
    docs, shop = ada.get(RULES)
    assert "acme/docs" in ada.cli("rules").stdout
    ada.cli("rules", "remove", docs["id"])
    assert "is removed" in ada.browser.post(f"/sharing/rules/{shop['id']}/remove").text
    assert "You have no rules" in ada.browser.post(f"/sharing/rules/{shop['id']}/remove").text
    assert not sees(bob, ada.upload(records=begun_now()))


def test_an_import_names_the_rule_that_will_share(ada, bob, rule):
    for person in (ada, bob):
        person.write_transcript(begun_now())
    preview = ("import", "--all", "--dry-run", "--assign-repo", "acme/shop")
    assert "are shared with the group backend" in ada.cli(*preview).stdout
    assert "rule" not in bob.cli(*preview).stdout


def test_the_command_warns_of_org_public_in_a_tenant_with_no_organisation(ada):
    done = ada.cli("config", "set", "default_visibility", "org_public")
    assert "no organisation" in done.stdout + done.stderr
