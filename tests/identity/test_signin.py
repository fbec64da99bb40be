"""Signing in to the dashboard."""

import itertools
import re
from dataclasses import replace

import pytest

from kapacitor_server.identity import links, tenants
from kapacitor_server.identity.github_checks import recheck_memberships
from kapacitor_server.settings import Settings
from tests.support.browsers import Visitor

_ids = itertools.count(10_000)


@pytest.fixture
def sign_in(server, providers):
    def attempt(provider, user, join=None, **query):
        providers.user, visitor = user, Visitor(server.url)
        page = visitor.get(f"/signin/{provider}/start", **query)
        return visitor, visitor.submit(page, tenant=join) if join else page

    yield attempt
    providers.down = False


def admit_organisation(team):
    team.do(tenants.add_organisation, tenants.parse_organisation(team.slug, "127.0.0.1"))


def octocat(*organisations, **fields):
    return {"id": next(_ids), "login": "Octo", "orgs": list(organisations)} | fields


def test_an_organisation_on_a_later_page_admits_and_the_numeric_id_is_the_key(team, sign_in):
    admit_organisation(team)
    user = octocat(*(f"other{number}" for number in range(230)), team.slug.upper())
    assert sign_in("github", user, join=team.slug)[0].signed_in_as == ("octo", team.slug)
    assert sign_in("github", user | {"login": "renamed"})[0].signed_in_as == ("octo", team.slug)
    assert sign_in("github", octocat(team.slug), join=team.slug)[0].signed_in_as == ("octo-2", team.slug)
    visitor, page = sign_in("github", octocat(invited=[team.slug]))
    assert page.status_code == 403 and "invitation" in page.text and not visitor.signed_in_as


def test_someone_in_several_tenants_picks_one_of_their_own(operator, team, sign_in, tmp_path):
    second, stranger, user = operator.team(tmp_path), operator.team(tmp_path), octocat()
    for each in (team, second):
        each.member("octo", github_id=user["id"])
    assert sign_in("github", user, join=second.slug)[0].signed_in_as == ("octo", second.slug)
    assert sign_in("github", user, join=stranger.slug)[1].status_code == 403


def test_membership_is_checked_again(team, providers, sign_in):
    admit_organisation(team)
    user = octocat(team.slug)
    visitor, _ = sign_in("github", user, join=team.slug)
    stored = team.everything_stored()
    assert not any(token in stored for token in providers.tokens)

    def recheck():
        team.sql("UPDATE identities SET checked_at = now() - interval '2 hours'")
        services = replace(team.ctx.services, settings=Settings(**providers.settings))
        team.operator.call(recheck_memberships, replace(team.ctx, services=services))
        return bool(visitor.signed_in_as)

    assert recheck()
    user["orgs"], providers.down = [], True
    assert recheck()
    providers.down = False
    assert not recheck() and sign_in("github", user)[1].status_code == 403
    user["orgs"] = [team.slug]
    assert sign_in("github", user)[0].signed_in_as


def test_a_removed_member_is_out_at_once_and_stays_out(team, sign_in):
    admit_organisation(team)
    user = octocat(team.slug)
    visitor, _ = sign_in("github", user, join=team.slug)
    assert visitor.signed_in_as == ("octo", team.slug)
    team.member("root", role="admin").browser.post("/admin/members", change="remove", username="octo")
    assert not visitor.signed_in_as and sign_in("github", user)[1].status_code == 403


def test_oidc_admits_a_verified_domain_and_never_by_name_to_an_existing_member(team, ada, sign_in):
    team.do(tenants.set_email_domain, f"{team.slug}.example")
    claims = {"sub": team.slug, "email": f"Ada@{team.slug}.example", "email_verified": False}
    assert sign_in("oidc", claims)[1].status_code == 403
    assert sign_in("oidc", claims | {"email_verified": True}, join=team.slug)[0].signed_in_as == ("ada-2", team.slug)
    assert sign_in("oidc", {"sub": team.slug, "email": "new@elsewhere.example"})[0].signed_in_as == ("ada-2", team.slug)
    for forged in ({"nonce": "other"}, {"aud": "other"}, {"iss": "https://other.example"}):
        assert sign_in("oidc", claims | forged)[1].status_code == 400


def test_oidc_admits_by_an_invitations_address_or_its_link(team, sign_in):
    team.do(links.create_invitation, "member", f"eve@{team.slug}.example")
    invited = {"sub": f"1{team.slug}", "email": f"eve@{team.slug}.example", "email_verified": True}
    assert sign_in("oidc", invited, join=team.slug)[0].signed_in_as == ("eve", team.slug)
    assert sign_in("oidc", invited | {"sub": f"2{team.slug}"})[1].status_code == 403
    secret = team.do(links.create_invitation, "admin").rpartition("/")[2]
    visitor, _ = sign_in("oidc", {"sub": f"3{team.slug}", "nickname": "max"}, join=team.slug, invitation=secret)
    assert visitor.get("/admin").status_code == 200


def test_a_member_connects_a_provider(team, ada, providers, sign_in):
    providers.user = {"sub": team.slug}
    ada.browser.post("/signin/oidc/connect")
    assert sign_in("oidc", {"sub": team.slug})[0].signed_in_as == ("ada", team.slug)


def test_failures_get_a_page_that_says_what_to_do(server, providers, sign_in):
    assert "start again and allow it" in sign_in("github", None)[1].text
    providers.user, victim = octocat(), Visitor(server.url)
    victim.http.get("/signin/github/start")
    others_callback = victim.http.get(Visitor(server.url).http.get("/signin/github/start").headers["location"]).headers[
        "location"
    ]
    assert "Start again" in victim.get(others_callback).text
    providers.down = True
    page = sign_in("oidc", {"sub": "x"})[1]
    assert page.status_code == 503 and "Try again" in page.text


def test_links_work_once_and_an_invitation_cannot_take_a_name(server, team, ada):
    link = server.command("signin-link", team.slug, "ada").stdout.strip().replace("http://127.0.0.1:5108", server.url)
    first, second = Visitor(server.url), Visitor(server.url)
    assert first.get(link).url.path == "/" and second.get(link).status_code == 410
    shown = team.member("root", role="admin").browser.post("/admin/invitations", role="member")
    invitation = re.search(r'class="secret">([^<]+)', shown.text)[1]
    assert second.get(invitation.replace("/invite/", "/signin/link/")).status_code == 410
    assert second.submit(second.get(invitation), username="ada").status_code == 409
    second.submit(second.get(invitation), username="eve")
    assert second.signed_in_as == ("eve", team.slug) and first.get(invitation).status_code == 410
    late = ada.signin_link()
    team.sql("UPDATE links SET expires_at = now()")
    assert "expired" in first.get(late).text


def test_the_cookie_is_new_at_sign_in_and_dead_after_sign_out(server, ada):
    planted = ada.browser.http.cookies["kapacitor_session"]
    response = ada.browser.http.get(ada.signin_link())
    cookie = response.cookies["kapacitor_session"]
    assert cookie != planted and "HttpOnly" in response.headers["set-cookie"]
    assert ada.http.get("/api/me", headers={"Authorization": f"Bearer {cookie}"}).status_code == 401

    def status_with_the_cookie():
        return Visitor(server.url).http.get("/settings", headers={"Cookie": f"kapacitor_session={cookie}"}).status_code

    assert status_with_the_cookie() == 200
    ada.browser.post("/signout")
    assert status_with_the_cookie() == 303


@pytest.mark.parametrize(
    "target", ["https://evil.example", "//evil.example", "/\\evil.example", "/\t/evil.example", "/settings"]
)
def test_no_open_redirect(ada, target):
    response = ada.browser.http.get(ada.signin_link(), params={"next": target})
    assert response.headers["location"] == (target if target == "/settings" else "/")


def test_an_invitation_dies_with_its_authors_role(server, team):
    leaving, staying = team.member("root", role="admin"), team.member("next", role="admin")
    invitation = re.search(r'class="secret">([^<]+)', leaving.browser.post("/admin/invitations", role="admin").text)[1]
    assert Visitor(server.url).get(invitation).status_code == 200
    staying.api("PUT", "/members/root/role", {"role": "member"})
    assert Visitor(server.url).post(invitation, username="back").status_code == 410


def test_a_link_opened_by_another_site_asks_first(server, ada):
    visitor, link = Visitor(server.url), ada.signin_link()
    assert "Sign in with this link?" in visitor.http.get(link, headers={"Sec-Fetch-Site": "cross-site"}).text
    assert not visitor.signed_in_as and visitor.get(link).url.path == "/"
