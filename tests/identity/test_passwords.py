"""Passwords, on a server with no provider and on one that got a provider later."""

import itertools

import argon2
import pytest
from playwright.sync_api import expect

from kapacitor_server.context import Services
from kapacitor_server.identity import links, password_tries, passwords
from kapacitor_server.operations import departures
from kapacitor_server.problems import RateLimited, Unavailable
from tests.support.browsers import Visitor
from tests.support.people import Operator
from tests.support.servers import Server

PASSWORD = " tidal café ledger"
NEW_PASSWORD = "quiet harbour lantern"
_addresses = (f"2001:db8:{number:x}::1" for number in itertools.count(1))


@pytest.fixture(scope="module")
def plain(server, tmp_path_factory):
    """The shared server's data, without its providers."""
    stores = {name: server.settings[name] for name in ("database_url", "redis_url")}
    with Server(tmp_path_factory.mktemp("plain"), **stores) as running, Operator.of(running) as operator:
        operator.team(running.home)  # so that there are several
        yield operator


@pytest.fixture
def team(plain, tmp_path):
    return plain.team(tmp_path)


def stranger(url, address=None):
    """Each says that it comes through a proxy from an address of its own, so that it has its own limits."""
    visitor = Visitor(url)
    visitor.http.headers["X-Forwarded-For"] = address or next(_addresses)
    return visitor


def join(team, **fields):
    visitor = stranger(team.operator.server.url)
    return visitor, visitor.submit(visitor.get(team.do(links.create_invitation, "member")), **fields)


def sign_in(tenant, url=None, address=None, **fields):
    visitor = stranger(url or tenant.operator.server.url, address)
    typed = {"team": tenant.slug, "username": "eve", "password": PASSWORD} | fields
    return visitor, visitor.submit(visitor.get("/signin/password"), **typed)


@pytest.fixture
def eve(team):
    return join(team, username="eve", password=PASSWORD)[0]


def test_a_new_member_joins_signs_out_and_signs_in_again(chromium, team, ada):
    invitation = team.do(links.create_invitation, "member")
    with chromium.new_context() as context:
        page = context.new_page()
        page.goto(invitation)
        page.get_by_label("Username").fill("ada")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_label("Show it").check()
        expect(page.get_by_label("Password")).to_have_attribute("type", "text")
        page.get_by_role("button", name="Join").click()
        expect(page.get_by_role("alert")).to_contain_text("is taken")
        expect(page.get_by_label("Username")).to_have_attribute("aria-invalid", "true")
        page.get_by_label("Username").fill("eve")
        page.get_by_role("button", name="Join").dblclick()
        expect(page.locator(".prompt")).to_contain_text(f"sign in to the team {team.slug} as eve")

        page.get_by_role("button", name="Account menu").click()
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Team")).to_have_value(team.slug)
        page.goto(f"{ada.url}/settings")
        page.get_by_label("Username").fill("Eve")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Settings")
        expect(page.locator("#account")).to_contain_text(f"eve in {team.slug}")


def test_every_wrong_detail_gets_the_same_answer_and_no_password_is_kept(team, ada, eve):
    mistakes = [{"password": PASSWORD.strip()}, {"username": "nobody"}, {"username": "ada"}, {"team": "nowhere"}]
    pages = [sign_in(team, **mistake)[1] for mistake in mistakes]
    assert {(page.status_code, page.text) for page in pages} == {(400, pages[0].text)}
    assert "do not match" in pages[0].text
    assert sign_in(team, password=PASSWORD.replace("é", "e\u0301"))[0].signed_in_as == ("eve", team.slug)
    assert "has several" in sign_in(team, team="")[1].text
    stored, log = team.everything_stored(), team.operator.server.log.read_text()
    assert stored.count("$argon2id$") == 1 and "ledger" not in stored + log and "argon2id" not in log


@pytest.mark.parametrize("password", ["", "too short", "aaaaaaaaaaaa", "Evelyn.Smith", "long " * 201])
def test_a_poor_password_is_refused_and_the_invitation_stays_open(team, password):
    visitor, page = join(team, username="evelyn.smith", password=password)
    assert page.status_code == 400 and visitor.get(page.url).status_code == 200


def test_a_member_with_no_password_is_prompted_until_they_set_one(team):
    eve, home = join(team, username="eve")
    assert "no password yet" in home.text
    saved = eve.submit(eve.get("/settings/sign-in"), password=PASSWORD)
    assert "Saved." in saved.text and "no password yet" not in saved.text
    assert sign_in(team)[0].signed_in_as == ("eve", team.slug)


def test_a_change_needs_the_current_password_and_ends_the_other_ways_in(team, eve):
    other_browser = sign_in(team)[0]
    unused_link = team.do(links.create_signin_link, "eve")
    for current in ("", "not the right one"):
        assert eve.post("/settings/password", password=NEW_PASSWORD, current_password=current).status_code == 400
    assert other_browser.signed_in_as
    eve.post("/settings/password", password=NEW_PASSWORD, current_password=PASSWORD)
    assert eve.signed_in_as and not other_browser.signed_in_as
    assert other_browser.get(unused_link).status_code == 410
    assert sign_in(team)[1].status_code == 400 and sign_in(team, password=NEW_PASSWORD)[0].signed_in_as
    assert team.sql("SELECT actor, detail FROM audit_log WHERE action = 'member.password'") == [("eve", "changed")]


def test_a_sign_in_link_allows_one_reset_for_a_short_time(team, eve):
    late, prompt = Visitor(eve.http.base_url), Visitor(eve.http.base_url)
    late.get(team.do(links.create_signin_link, "eve"))
    team.sql("UPDATE grants SET created_at = now() - interval '16 minutes'")
    assert "Reset your password" in prompt.get(team.do(links.create_signin_link, "eve")).text
    assert late.post("/settings/password", password=NEW_PASSWORD).status_code == 400
    assert prompt.post("/settings/password", password=NEW_PASSWORD).status_code == 200
    assert prompt.post("/settings/password", password=PASSWORD).status_code == 400
    assert sign_in(team, password=NEW_PASSWORD)[0].signed_in_as


def test_a_password_works_only_while_its_member_is_active(team, eve):
    admin = team.member("root", role="admin")
    team.do(departures.remove_member, "eve")
    assert sign_in(team)[1].status_code == 403
    admin.api("POST", "/members/eve/restore")
    assert sign_in(team)[0].signed_in_as
    team.sql("UPDATE members SET suspended_at = now() WHERE username = 'eve'")
    assert sign_in(team)[1].status_code == 403


def test_a_guesser_is_stopped_without_locking_the_member_out(team, ada):
    weak_hash = argon2.PasswordHasher(time_cost=1, memory_cost=8, parallelism=1).hash(NEW_PASSWORD)
    team.sql("INSERT INTO passwords SELECT tenant_id, id, %s FROM members", [weak_hash])
    network = next(_addresses).removesuffix("1")
    guesser, statuses = stranger(ada.url), []
    for number in range(1, password_tries.TRIES_OF_ACCOUNT + 2):
        guesser.http.headers["X-Forwarded-For"] = f"{network}{number}"
        statuses.append(guesser.post("/signin/password", team=team.slug, username="ada", password="x").status_code)
    assert statuses == [400] * 10 + [429] * 21
    assert sign_in(team, address=f"{network}1", username="ada", password=NEW_PASSWORD)[1].status_code == 429
    assert sign_in(team, username="ada", password=NEW_PASSWORD)[0].signed_in_as
    ((renewed_hash,),) = team.sql("SELECT hash FROM passwords")
    assert not argon2.PasswordHasher().check_needs_rehash(renewed_hash)


def test_tries_are_also_limited_for_each_account_and_each_address(team, server):
    async def tries_allowed(attempts):
        settings = team.ctx.services.settings.model_copy(update={"redis_url": server.settings["redis_url"]})
        async with Services.open(settings) as services:
            for allowed, (username, address) in enumerate(attempts):
                try:
                    await password_tries.count_sign_in(services, team.slug, username, address)
                except RateLimited:
                    return allowed
        return len(attempts)

    address = next(_addresses)
    assert team.operator.call(tries_allowed, [("ada", next(_addresses)) for _ in range(200)]) == 30
    assert team.operator.call(tries_allowed, [(f"m{number}", address) for number in range(200)]) == 100


def test_no_password_is_checked_without_redis(team, eve):
    typed = passwords.PasswordSignIn(team=team.slug, username="eve", password=PASSWORD)
    with pytest.raises(Unavailable, match="Redis is down"):  # The operator's services have no Redis.
        team.operator.call(passwords.sign_in, team.ctx.services, typed, next(_addresses), "")


def test_signing_in_goes_on_to_an_apps_consent_page(team, eve):
    device = eve.http.post("/oauth/device", data={"client_id": "kapacitor-cli"}).json()
    visitor = stranger(eve.http.base_url)
    form = visitor.get(device["verification_uri_complete"])
    consent = visitor.submit(form, team=team.slug, username="eve", password=PASSWORD)
    assert "Device connected" in visitor.submit(consent, decision="approve").text


def test_a_password_lasts_until_its_member_connects_a_provider_that_came_later(team, eve, server, providers):
    assert 'href="/signin/password' in Visitor(server.url).get("/signin").text
    visitor, home = sign_in(team, server.url)
    assert "Connect it now" in home.text
    assert visitor.post("/settings/password", password=NEW_PASSWORD, current_password=PASSWORD).status_code == 409
    providers.user = {"sub": team.slug}
    assert "Connect it now" not in visitor.post("/signin/oidc/connect").text
    assert sign_in(team, server.url)[1].status_code == 403
