import uuid

import psycopg
import pytest

from kapacitor_server.identity import tenants
from tests.support.transcripts import as_lines, claude_records

ID = "bbbbbbbb-0000-4000-8000-000000000001"


@pytest.fixture
def admin(team):
    return team.member("root", role="admin")


def sees(person, session):
    status = person.http.get(f"/api/sessions/{session}/summary").status_code
    assert status in (200, 404)
    readable = status == 200
    assert (session in person.found("heron", limit=50)) == readable
    return readable


def test_hiding_keeps_shares_and_private_drops_them(ada, bob):
    session = ada.upload("heron")
    path = f"/sessions/{session}"
    assert ada.api("PUT", f"{path}/shares/users/bob")["visibility"] == "shared" and sees(bob, session)
    ada.api("PUT", f"{path}/hidden", {"hidden": True})
    assert not sees(bob, session) and sees(ada, session)
    assert ada.http.put(f"/api{path}/shares/users/bob").status_code == 409
    ada.api("PUT", f"{path}/hidden", {"hidden": False})
    assert sees(bob, session)
    ada.api("PUT", f"{path}/visibility", {"visibility": "private"})
    ada.api("PUT", f"{path}/visibility", {"visibility": "shared"})
    assert not sees(bob, session)


def test_leaving_a_group_or_the_tenant_ends_access_at_once(ada, bob, admin):
    admin.api("PUT", "/groups/web")
    admin.api("PUT", "/groups/web/members/bob")
    session = ada.upload("heron")
    ada.api("PUT", f"/sessions/{session}/shares/groups/web")
    assert sees(bob, session)
    admin.api("DELETE", "/groups/web/members/bob")
    assert not sees(bob, session)
    admin.api("DELETE", "/members/bob")
    assert bob.http.get("/api/me").status_code == 401
    assert admin.http.delete("/api/members/root").status_code == 409


def test_an_admin_hides_but_cannot_unhide_and_clears_only_a_departed_member(team, ada, bob, admin):
    session, private = ada.upload("heron", visibility="org"), ada.upload("heron")
    admin.api("PUT", f"/sessions/{session}/hidden", {"hidden": True})
    assert admin.http.put(f"/api/sessions/{session}/hidden", json={"hidden": False}).status_code == 404
    assert admin.http.post("/api/members/ada/sessions", json={"action": "erase"}).status_code == 409
    admin.api("DELETE", "/members/ada")
    assert not sees(admin, private)
    admin.api("POST", "/members/ada/sessions", {"action": "erase"})
    assert "heron" not in team.everything_stored()
    assert team.sql("SELECT action FROM audit_log WHERE actor = 'root' ORDER BY id") == [
        ("session.hide",),
        ("member.remove",),
        ("member.erase_sessions",),
    ]


@pytest.mark.parametrize(
    ("default", "host", "repo", "visible"),
    [
        ("private", "github.com", "acme/shop", False),
        ("org_public", "github.com", "Acme/shop", True),
        ("org_public", "gitlab.com", "acme/shop", False),
        ("org_public", "github.com", "acme-fan/shop", False),
        ("org_public", None, None, False),
        ("public", None, None, True),
    ],
)
def test_defaults(team, ada, bob, default, host, repo, visible):
    team.do(tenants.add_organisation, tenants.parse_organisation("acme"))
    ada.api("PUT", "/me/default-visibility", {"default_visibility": default})
    assert sees(bob, ada.upload("heron", repo=repo, repo_host=host)) == visible


def test_uploading_again_narrows_but_never_widens(ada, bob):
    records = claude_records("heron", "egret")
    ada.upload(records=records[:1], session_id=ID, visibility="org")
    assert sees(bob, ID)
    ada.upload(records=records[:1], session_id=ID, visibility="private")
    assert not sees(bob, ID)
    ada.upload(records=records, session_id=ID, visibility="org")
    assert not sees(bob, ID)


@pytest.mark.parametrize("link", [{"requestSessionId": ID}, {"slug": "calm-otter"}])
@pytest.mark.parametrize(
    ("parent", "hidden", "explicit", "visible"),
    [
        ("org", False, None, True),
        ("org", True, None, False),
        ("private", False, None, False),
        ("private", False, "org", True),
    ],
)
def test_a_successor_is_no_more_visible_than_its_parent(ada, bob, link, parent, hidden, explicit, visible):
    ada.api("PUT", "/me/default-visibility", {"default_visibility": "public"})
    ada.upload(records=claude_records("first", slug="calm-otter"), session_id=ID, visibility=parent)
    ada.api("PUT", f"/sessions/{ID}/hidden", {"hidden": hidden})
    assert sees(bob, ada.upload(records=claude_records("heron", "ok", **link), visibility=explicit)) == visible


def test_hiding_before_the_first_upload_holds_for_the_owner_alone(ada, bob):
    other = str(uuid.uuid4())
    ada.http.put(f"/api/sessions/{ID}/hidden", json={"hidden": True})
    bob.http.put(f"/api/sessions/{other}/hidden", json={"hidden": True})
    assert not sees(bob, ada.upload("heron", session_id=ID, visibility="org"))
    assert sees(bob, ada.upload("heron", session_id=other, visibility="org"))


def test_a_deleted_session_leaves_nothing_and_stays_deleted(team, ada):
    ada.upload(records=[*claude_records("heron"), b"heron stray"], session_id=ID)
    ada.upload("heron again", session_id=ID, replaces=1)
    assert "heron stray" in team.everything_stored()
    ada.api("DELETE", f"/sessions/{ID}")
    assert ada.send_lines(ID, as_lines(claude_records("heron"))).status_code == 410
    assert "heron" not in team.everything_stored().lower()


def test_a_chain_shows_no_invisible_link(ada, bob):
    first, second, third = (
        ada.upload(records=claude_records("heron", slug="one", timestamp=f"2026-03-0{day}T09:00:00Z"), visibility="org")
        for day in (1, 2, 3)
    )
    assert len(bob.get(f"/sessions/{third}/transcript", chain=True)["chained_sessions"]) == 3
    ada.api("PUT", f"/sessions/{second}/hidden", {"hidden": True})
    for session in (first, third):
        assert bob.get(f"/sessions/{session}/transcript", chain=True)["chained_sessions"] == []
        assert second not in str(bob.get(f"/sessions/{session}/recap", chain=True))


def test_tokens_are_prefixed_hashed_and_revocable(team, ada, bob):
    created = ada.api("POST", "/tokens", {"name": "laptop"})
    headers = {"Authorization": f"Bearer {created['token']}"}
    assert created["token"].startswith("kap_") and created["token"][-20:] not in team.everything_stored()
    assert bob.http.delete(f"/api/tokens/{created['id']}").status_code == 404
    assert ada.http.get("/api/me", headers=headers).status_code == 200
    ada.api("DELETE", f"/tokens/{created['id']}")
    assert ada.http.get("/api/me", headers=headers).status_code == 401


def test_row_level_security_is_a_second_lock(operator, server, team, ada, tmp_path):
    ada.upload("heron")
    neighbour = operator.team(tmp_path)
    assert "heron" in team.everything_stored() and neighbour.everything_stored() == "[]"
    probe = f"SELECT passages_matching(ARRAY['{team.ctx.caller.tenant_id:x}/heron'::tsquery], NULL)"
    assert team.sql(probe) != neighbour.sql(probe) == [([b""],)]
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        neighbour.sql("INSERT INTO groups (tenant_id, slug) VALUES (%s, 'x')", [team.ctx.caller.tenant_id])
    with psycopg.connect(server.settings["database_url"]) as connection:
        connection.execute(probe)
        assert connection.execute("SELECT count(*) FROM passages").fetchone() == (0,)


@pytest.mark.not_on_citus("the worker counts the scans")
def test_term_lookups_use_the_index_under_row_level_security(server, team, ada):
    ada.upload("heron")
    with psycopg.connect(server.settings["database_url"]) as connection:
        connection.execute(team.entering)
        connection.execute(
            "SELECT passages_matching(ARRAY['x'::tsquery], NULL), passages_matching(ARRAY['x'::tsquery], 1)"
        )
        scans = connection.execute(
            "SELECT pg_stat_get_xact_numscans(name::regclass) FROM unnest(ARRAY['passages_terms', 'passages']) name"
        )
        assert scans.fetchall() == [(2,), (0,)]


def test_a_fork_that_names_no_parent_starts_private_if_any_candidate_is(ada, bob):
    ada.api("PUT", "/me/default-visibility", {"default_visibility": "public"})
    opening, secret = claude_records("start"), claude_records("heron")
    ada.upload(records=opening)
    private = ada.upload(records=opening + secret, visibility="private")
    second = ada.upload(records=opening + secret)
    assert not sees(bob, second)
    for session in (private, second):
        ada.api("DELETE", f"/sessions/{session}")
    assert not sees(bob, ada.upload(records=opening + secret))
