"""Signing in through a provider: its claims and errors, tabs and reloads, and members who have an account already."""

import html
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest
from click.testing import CliRunner

from kapacitor_server.commands.main import cli
from kapacitor_server.identity import links
from kapacitor_server.identity.providers import Provider
from kapacitor_server.operations import departures, identity_changes
from kapacitor_server.problems import Conflict, Forbidden, Invalid, NotFound
from kapacitor_server.settings import Settings
from tests.support.browsers import Visitor
from tests.support.signing_in import Tab, github_user, oidc_user, sign_in


def usernames(team):
    return [name for (name,) in team.sql("SELECT username FROM members ORDER BY username")]


def test_which_claims_verify_an_address(team, providers):
    user = oidc_user(team)
    verified = {"email": user["email"], "email_verified": True}
    for claims, status in [
        ({"userinfo": verified}, 200),
        ({"userinfo": verified, "email": None}, 200),
        ({"userinfo": verified | {"email_verified": False}}, 403),
        ({"userinfo": verified | {"email": "eve@elsewhere.example"}}, 403),
        ({"userinfo": verified | {"sub": "someone else"}}, 400),
        ({"userinfo": verified, "email_verified": False}, 403),
        ({"xms_edov": True}, 200),
        ({"xms_edov": "1"}, 200),
        ({"xms_edov": "0"}, 403),
        ({"xms_edov": True, "email_verified": False}, 403),
    ]:
        assert Tab(team, providers, user | claims).load().status_code == status, claims
    assert f"did not confirm that {user['email']}" in Tab(team, providers, user).load().text


def test_a_member_gets_in_while_userinfo_is_down(team, providers):
    sign_in(team, providers, oidc_user(team, email_verified=True))
    assert sign_in(team, providers, oidc_user(team, userinfo=500)).signed_in_as == ("eve", team.slug)


def test_the_secret_is_sent_as_discovery_or_the_setting_says(operator, providers, monkeypatch):
    def exchange(listed, **settings):
        monkeypatch.setattr(providers, "discovery", {"token_endpoint_auth_methods_supported": listed})
        providers.user = {"sub": "posting", "auth_method": "client_secret_post"}
        provider = Provider(Settings(**providers.settings, **settings, public_url=operator.server.url), "oidc")
        kept = operator.call(provider.start)
        answer = dict(parse_qsl(urlsplit(httpx.get(kept["url"], verify=False).headers["location"]).query))
        return operator.call(provider.finish, answer["code"], kept).subject

    both = ["client_secret_post", "client_secret_basic"]
    assert exchange(["client_secret_post", "private_key_jwt"]) == "posting"
    assert exchange(both, oidc_token_auth_method="client_secret_post") == "posting"
    with pytest.raises(Invalid, match="KAPACITOR_OIDC_TOKEN_AUTH_METHOD"):
        exchange(both)


def test_an_error_is_named_and_its_description_stays_text(team, providers):
    for error, status in [
        ("access_denied", 403),
        ("invalid_scope", 400),
        ("login_required", 400),
        ("server_error", 503),
    ]:
        user = {"sub": "x", "error": {"error": error, "error_description": "<b>Not assigned</b>"}}
        page = Tab(team, providers, user).load()
        assert page.status_code == status and f"{error}: &lt;b&gt;Not assigned" in page.text
        assert ("declined" in page.text) == (error == "access_denied")


def test_two_tabs_join_once_with_one_invitation(team, providers):
    secret = team.do(links.create_invitation, "member").rpartition("/")[2]
    user = {"sub": team.slug, "nickname": "max"}
    first = Tab(team, providers, user, invitation=secret, next="/memories")
    second = Tab(team, providers, user, first.browser, invitation=secret, next="/settings")
    for tab in (first, second, first):
        assert f"Join {team.slug}" in tab.load().text
    assert first.choose(team).url.path == "/memories"
    assert second.choose(team).url.path == "/settings"
    assert first.load().url.path == "/memories"
    assert first.browser.signed_in_as == ("max", team.slug) and usernames(team) == ["max"]
    assert Tab(team, providers, user | {"sub": f"2{team.slug}"}, invitation=secret).load().status_code == 410


def test_each_tab_keeps_its_own_identity(team, providers):
    first = Tab(team, providers, oidc_user(team, "eve", email_verified=True))
    second = Tab(team, providers, github_user(team), first.browser)
    first.load(), second.load()
    first.choose(team)
    assert usernames(team) == ["eve"]


def test_a_choice_that_names_no_attempt_is_for_the_latest(team, providers):
    tab = Tab(team, providers, github_user(team))
    tab.load()
    tab.browser.post("/signin/tenant", tenant=team.slug)
    assert tab.browser.signed_in_as == ("octo", team.slug)


def test_a_reload_during_a_slow_callback_signs_in(team, providers):
    user = github_user(team)
    sign_in(team, providers, user)
    exchanging, may_answer = threading.Event(), threading.Event()

    def hold_the_answer():
        exchanging.set()
        may_answer.wait(30)

    tab = Tab(team, providers, user | {"on_grant": hold_the_answer})
    abandoned = Visitor(team.operator.server.url)
    abandoned.http.cookies.update(tab.browser.http.cookies)
    with ThreadPoolExecutor() as pool:
        pool.submit(abandoned.http.get, tab.callback)
        assert exchanging.wait(30)
        reload = pool.submit(tab.load)
        threading.Timer(0.1, may_answer.set).start()
        assert reload.result().url.path == "/"
    assert tab.browser.signed_in_as == ("octo", team.slug)


def test_a_callback_serves_no_other_browser_and_does_not_undo_signing_out(team, providers):
    tab = Tab(team, providers, github_user(team))
    tab.load()
    assert Visitor(team.operator.server.url).get(tab.callback).status_code == 410
    tab.choose(team)
    assert tab.browser.signed_in_as
    tab.browser.post("/signout")
    assert tab.load().status_code == 410
    tab.browser.post("/signin/tenant", tenant=team.slug)
    assert not tab.browser.signed_in_as


@pytest.mark.parametrize("way", ["organisation", "domain", "invitation", "none"])
def test_a_signed_in_member_connects_instead_of_joining(team, bob, providers, way):
    user, query = {"sub": team.slug}, {}
    if way == "organisation":
        user = github_user(team)
    elif way == "domain":
        user = oidc_user(team, email_verified=True)
    elif way == "invitation":
        query = {"invitation": team.do(links.create_invitation, "admin").rpartition("/")[2]}
    tab = Tab(team, providers, user, bob.browser, **query)
    assert "Connect to bob" in tab.load().text and not team.do(identity_changes.list_identities)
    assert tab.choose(team).url.path == "/" and tab.load().url.path == "/"
    assert sign_in(team, providers, user).signed_in_as == ("bob", team.slug)
    assert team.sql("SELECT username, role FROM members") == [("bob", "member")]


def test_someone_else_at_a_signed_in_browser_can_join_as_themselves(team, bob, providers):
    tab = Tab(team, providers, github_user(team), bob.browser)
    assert "I am not bob" in tab.load().text
    tab.choose(team, as_new_member="true")
    assert tab.browser.signed_in_as == ("octo", team.slug)


def test_a_namesake_is_warned_and_connects_only_by_signing_in(team, bob, providers):
    user = oidc_user(team, "bob", email_verified=True)
    tab = Tab(team, providers, user)
    assert "already has a member named <strong>bob" in tab.load().text and not tab.browser.signed_in_as
    way_back = html.unescape(re.search(r'href="/signin\?([^"]+)">Sign in as bob', tab.page.text)[1])
    assert "Connect to bob" in tab.browser.get(f"{bob.signin_link()}?{way_back}").text
    tab.page = tab.choose(team)  # The page from before signing in asks again.
    assert "Connect to bob" in tab.page.text
    tab.choose(team)
    assert sign_in(team, providers, user).signed_in_as == ("bob", team.slug) and usernames(team) == ["bob"]


def test_the_operator_mends_a_duplicate_account_and_disconnects_an_identity(server, team, bob, providers):
    def run(*arguments):
        done = CliRunner().invoke(cli, ["identity", arguments[0], team.slug, *arguments[1:]], env=server.environment)
        assert done.exit_code == 0, done.exception
        return done.output

    user = github_user(team, login="bob")
    duplicate = sign_in(team, providers, user)
    assert duplicate.signed_in_as == ("bob-2", team.slug)
    assert f"identity move {team.slug} bob-2 bob" in bob.browser.post("/signin/github/connect").text
    assert "Ended 1 login of bob-2" in run("move", "bob-2", "bob")
    assert not duplicate.signed_in_as and bob.browser.signed_in_as
    assert run("list") == f"bob\tgithub\t{user['id']}\tchecked\n"
    assert team.sql("SELECT username FROM members WHERE github_id IS NOT NULL") == [("bob",)]
    through_github = sign_in(team, providers, user)
    assert through_github.signed_in_as == ("bob", team.slug)

    assert "Left 1 API token" in run("disconnect", "bob")
    assert not through_github.signed_in_as and bob.get("/me")["username"] == "bob"
    assert sign_in(team, providers, user).signed_in_as == ("bob-3", team.slug)
    assert team.sql("SELECT action, target, detail FROM audit_log WHERE detail LIKE 'github %' ORDER BY id") == [
        ("member.move_identity", "bob", f"github {user['id']}, from bob-2"),
        ("member.disconnect", "bob", f"github {user['id']}"),
    ]


def test_a_move_is_refused_if_it_is_unclear_or_not_the_operators(team, ada, bob, providers):
    move = identity_changes.move_identity
    browser = sign_in(team, providers, github_user(team))
    providers.user = {"sub": team.slug}
    browser.post("/signin/oidc/connect")
    team.do(departures.remove_member, "octo")
    for problem, arguments in [
        (Invalid, ("octo", "bob")),
        (Invalid, ("ada", "ada")),
        (Conflict, ("octo", "ada", "github")),
        (NotFound, ("bob", "ada")),
        (NotFound, ("ada", "octo")),
    ]:
        with pytest.raises(problem):
            team.do(move, *arguments)
    [(member_id,)] = team.sql("SELECT id FROM members WHERE username = 'bob'")
    admin = replace(team.ctx, caller=replace(team.ctx.caller, member_id=member_id, username="bob"))
    with pytest.raises(Forbidden):
        team.operator.call(move, admin, "octo", "bob", "oidc")
    team.do(move, "octo", "bob", "oidc")
    assert sign_in(team, providers, {"sub": team.slug}).signed_in_as == ("bob", team.slug)
