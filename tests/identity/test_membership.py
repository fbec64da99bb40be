"""Invitations, restoring and suspension, as an admin and a newcomer meet them."""

import re

import pytest

from kapacitor_server.identity import links, members, tenants
from tests.support.browsers import Visitor


@pytest.fixture
def root(team):
    return team.member("root", role="admin")


def invite(admin, **fields):
    page = admin.browser.post("/admin/invitations", **fields).text
    return re.search(r'class="secret">([^<]+)', page)[1], re.search(r'name="revoke" value="(\d+)"', page)[1]


def actions_logged(admin, action):
    return [(entry["actor"], entry["target"]) for entry in admin.get("/audit", action=action)["entries"]]


def test_an_invitation_offers_only_the_provider_and_its_joiner_may_reopen_it(server, providers, team, root):
    invitation, _ = invite(root)
    joiner = Visitor(server.url)
    page = joiner.get(invitation)
    assert 'name="username"' not in page.text
    assert joiner.post(invitation, username="eve", password="four unrelated words").status_code == 409
    providers.user = {"sub": team.slug, "nickname": "eve"}
    joiner.submit(joiner.get(re.search(r'href="(/signin/oidc/start[^"]*)"', page.text)[1]), tenant=team.slug)
    assert joiner.signed_in_as == ("eve", team.slug)
    assert joiner.get(invitation).url.path == joiner.post(invitation, username="eve").url.path == "/"
    assert root.browser.get(invitation).status_code == Visitor(server.url).get(invitation).status_code == 410


def test_joining_by_username_leads_on_to_connecting_the_provider(server, providers, team, root):
    joiner, later = Visitor(server.url), Visitor(server.url)
    page = joiner.submit(joiner.get(invite(root)[0]), username="eve")
    assert 'action="/signin/oidc/connect"' in page.text
    providers.user = {"sub": team.slug}
    joiner.post("/signin/oidc/connect")
    later.get("/signin/oidc/start")
    assert later.signed_in_as == ("eve", team.slug)


@pytest.mark.parametrize("change", ["role = 'member'", "removed_at = now()", "suspended_at = now()"])
def test_a_former_admins_invitation_is_open_nowhere(server, providers, team, root, change):
    invitation, _ = invite(team.member("leaving", role="admin"), email=f"eve@{team.slug}.example")

    def admits_her_address():
        providers.user = {"sub": team.slug, "email": f"eve@{team.slug}.example", "email_verified": True}
        return Visitor(server.url).get("/signin/oidc/start").is_success

    def looks_open():
        listed = f"eve@{team.slug}" in root.browser.get("/admin").text
        return {listed, Visitor(server.url).get(invitation).is_success, admits_her_address()}

    assert looks_open() == {True}
    team.sql(f"UPDATE members SET {change} WHERE username = 'leaving'")
    assert looks_open() == {False}


def test_revoking_says_only_what_happened(server, root):
    (used, used_id), (_, open_id) = invite(root), invite(root)
    Visitor(server.url).post(used, username="eve")
    refusal = root.browser.post("/admin/invitations", revoke=used_id)
    assert refusal.status_code == 410 and "eve has already used" in refusal.text
    assert [root.browser.post("/admin/invitations", revoke=open_id).status_code for _ in range(2)] == [200, 410]
    assert actions_logged(root, "invitation.revoke") == [("root", open_id)]


def test_an_admin_restores_a_member_but_not_their_credentials(server, team, root, bob):
    ada = team.member("ada", role="admin")
    session, (invitation, _) = ada.upload("the heron notes"), invite(ada)
    root.api("DELETE", "/members/ada")
    assert bob.http.post("/api/members/ada/restore").status_code == 403
    assert "ada is a member again" in root.browser.post("/admin/members", change="restore", username="ada").text
    root.api("POST", "/members/ada/restore")
    assert actions_logged(root, "member.restore") == [("root", "ada")]
    assert ada.http.get("/api/me").status_code == 401 and not ada.browser.signed_in_as
    assert Visitor(server.url).get(invitation).status_code == 410
    ada.browser.get(team.do(links.create_signin_link, "ada"))
    assert ada.browser.get(f"/sessions/{session}").status_code == 200
    assert root.browser.get(f"/sessions/{session}").status_code == 404


def test_admins_see_a_suspension_and_only_the_operator_lifts_it(team, root, ada, bob):
    team.sql("UPDATE members SET suspended_at = now() - interval '3 hours' WHERE username = 'ada'")
    page = root.browser.get("/admin").text
    assert page.count("Suspended") == 1 and "3 h ago" in page
    assert root.get("/members")[0]["suspended_at"] and not bob.get("/members")[0]["suspended_at"]
    assert root.http.post("/api/members/ada/restore").status_code == 409
    root.api("DELETE", "/members/ada")
    root.api("POST", "/members/ada/restore")
    assert "Suspended" in root.browser.get("/admin").text
    assert team.do(members.restore_member, "ada") and not team.do(members.restore_member, "ada")
    assert "Suspended" not in root.browser.get("/admin").text


def test_the_audit_filter_offers_every_kind_in_the_log(team, root):
    team.do(tenants.set_email_domain, f"{team.slug}.example")
    team.sql("INSERT INTO audit_log (tenant_id, action, target) VALUES (current_tenant(), 'novelty.add', 'x')")
    offered = re.findall(r'<option value="(\w+)"', root.browser.get("/admin/audit").text)
    assert {"domain", "organisation", "novelty"} <= set(offered)
    assert f"{team.slug}.example" in root.browser.get("/admin/audit", action="domain").text


def test_org_public_warns_until_the_tenant_has_an_organisation(team, ada):
    def warnings(choice):
        answer = ada.api("PUT", "/me/default-visibility", {"default_visibility": choice})
        return bool(answer["warning"]), "has no organisation" in ada.browser.get("/settings").text

    assert warnings("public") == (False, False)
    assert warnings("org_public") == (True, True)
    team.do(tenants.add_organisation, tenants.parse_organisation(team.slug))
    assert warnings("org_public") == (False, False)


def test_a_promotion_does_not_reopen_old_invitations(server, team, root):
    invitation, _ = invite(team.member("deputy", role="admin"))
    assert Visitor(server.url).get(invitation).status_code == 200
    for role in ("member", "admin"):
        root.api("PUT", "/members/deputy/role", {"role": role})
    assert Visitor(server.url).get(invitation).status_code == 410


def test_a_suspended_admin_does_not_count_as_another_admin(team, root):
    team.member("deputy", role="admin")
    team.sql("UPDATE members SET suspended_at = now() WHERE username = 'deputy'")
    assert root.http.put("/api/members/root/role", json={"role": "member"}).status_code == 409
    team.sql("UPDATE members SET suspended_at = NULL")
    assert root.http.put("/api/members/root/role", json={"role": "member"}).status_code == 204
