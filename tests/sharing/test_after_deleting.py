"""What is left when a session, a group or a member goes."""

import runpy
import uuid
from datetime import UTC, datetime

import pytest

from tests.support.servers import ROOT
from tests.support.transcripts import as_lines, claude_records


def predecessors(team):
    query = "SELECT s.public_id, p.public_id FROM sessions s LEFT JOIN sessions p ON p.id = s.predecessor_id"
    return dict(team.sql(query))


@pytest.mark.parametrize("link", ["slug", "named", "fork"])
def test_a_chain_closes_up_over_a_deleted_session(team, ada, link):
    first, middle, last = (str(uuid.uuid4()) for _ in range(3))
    records = []
    for day, (session, previous) in enumerate([(first, None), (middle, first), (last, middle)], 1):
        fields = {"slug": "quiet-heron"} if link == "slug" else {}
        added = claude_records(f"day {day}", "done", start=datetime(2026, 3, day, tzinfo=UTC), **fields)
        records = records + added if link == "fork" else added
        header = {} if link == "slug" else {"previous_session_id": previous}
        ada.upload(records=records, session_id=session, **header)
    ada.api("DELETE", f"/sessions/{middle}")
    assert predecessors(team) == {first: None, last: first}
    assert first in ada.browser.get(f"/sessions/{last}").text
    copied = team.sql("SELECT copied_events FROM sessions WHERE public_id = %s", [last])
    assert copied == [(2 if link == "fork" else 0,)]
    ada.send_lines(last, as_lines(claude_records("more")), after=as_lines(records), **header).raise_for_status()
    assert predecessors(team) == {first: None, last: first}


def test_a_session_whose_last_recipient_is_gone_is_private(team, ada, bob):
    admin = team.member("root", role="admin")
    admin.api("PUT", "/groups/backend")
    admin.api("PUT", "/groups/design")
    recipients = [["groups/backend"], ["groups/design"], ["groups/backend", "users/bob"]]
    sessions = [ada.upload(f"work {number}") for number in range(3)]
    for session, names in zip(sessions, recipients, strict=True):
        for name in names:
            ada.api("PUT", f"/sessions/{session}/shares/{name}")

    def states():
        return [ada.get(f"/sessions/{session}/shares")["visibility"] for session in sessions]

    admin.api("DELETE", "/groups/backend")
    assert states() == ["private", "shared", "shared"]
    admin.browser.post("/admin/groups", change="delete", slug="design")
    assert states() == ["private", "private", "shared"]
    admin.api("DELETE", "/members/bob")
    assert states() == ["private"] * 3


def test_the_migration_mends_what_an_earlier_version_left(team, ada, bob):
    first, middle, last = (
        ada.upload(records=claude_records(f"day {day}", start=datetime(2026, 3, day, tzinfo=UTC), slug="old-heron"))
        for day in (1, 2, 3)
    )
    shared, kept, imported = ada.upload("shared"), ada.upload("kept"), ada.upload("imported", visibility="private")
    ada.api("PUT", f"/sessions/{shared}/shares/users/bob")
    ada.api("PUT", f"/sessions/{kept}/visibility", {"visibility": "private"})
    team.sql("DELETE FROM sessions WHERE public_id = %s", [middle])
    team.sql("UPDATE sessions SET visibility = 'shared' WHERE public_id = %s", [first])
    team.sql("UPDATE sessions SET kept_private = false")

    migration = runpy.run_path(str(ROOT / "migrations" / "versions" / "0014_sharing_rules.py"))
    for name in ("_MARK_KEPT_PRIVATE", "_MAKE_UNSHARED_PRIVATE", "_RELINK_CONTINUATIONS"):
        team.sql(migration[name].text.replace(":tenant", "current_tenant()"))
    assert predecessors(team) == {first: None, last: first, shared: None, kept: None, imported: None}
    assert team.sql("SELECT public_id FROM sessions WHERE visibility = 'shared'") == [(shared,)]
    assert team.sql("SELECT public_id FROM sessions WHERE kept_private") == [(kept,)]
