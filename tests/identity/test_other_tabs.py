"""What one tab does to the forms and sign-ins that are open in another."""

from tests.support.browsers import Visitor
from tests.support.signing_in import Tab, oidc_user


def test_signing_out_ends_the_sign_ins_that_other_tabs_began(team, providers):
    user = oidc_user(team, email_verified=True)
    first = Tab(team, providers, user)
    second = Tab(team, providers, user, browser=first.browser)
    first.load()
    second.load()
    first.choose(team)
    assert first.browser.signed_in_as == ("eve", team.slug)
    first.browser.post("/signout")
    assert second.load().status_code == 410 and not first.browser.signed_in_as


def test_a_form_after_signing_out_elsewhere_leads_to_the_sign_in(ada):
    token = ada.browser.csrf
    ada.browser.post("/signout")
    for path in ("/signout", "/settings/tokens"):
        assert ada.browser.post(path, _csrf_token=token, name="late").url.path == "/signin"


def test_only_the_password_form_outlasts_signing_in_elsewhere(server, ada):
    browser = Visitor(server.url)
    token = browser.csrf
    browser.get(ada.signin_link())
    typed = {"team": "none", "username": "ada", "password": "not her password"}
    assert "do not match" in browser.post("/signin/password", _csrf_token=token, **typed).text
    assert browser.post("/settings/tokens", _csrf_token=token, name="late").status_code == 403


def test_a_mistake_offers_the_way_back_to_its_form(server, ada):
    assert 'value="WRONG"' in ada.browser.get("/device", user_code="WRONG").text
    for referrer, is_offered in ((f"{server.url}/settings?a", True), ("https://elsewhere.example/", False)):
        ada.browser.http.headers["Referer"] = referrer
        assert (f'href="{referrer}"' in ada.browser.post("/settings/visibility").text) == is_offered
