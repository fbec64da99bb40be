"""Signing in ends the login that it replaces."""

import json

from authlib.oauth2.rfc7636 import create_s256_code_challenge

from tests.access.walk import AUTHORIZATION, REDEMPTION
from tests.support.browsers import Visitor

VERIFIER = "v" * 50


def kinds_of_logins(person):
    return sorted(grant["kind"] for grant in person.get("/tokens"))


def test_in_a_browser_even_if_it_was_another_teams(operator, ada, tmp_path):
    elsewhere = operator.team(tmp_path).member("bob")
    other_browser = Visitor(ada.url)
    other_browser.get(ada.signin_link())
    ada.browser.get(ada.signin_link())
    assert kinds_of_logins(ada) == ["api", "browser", "browser"]
    assert ada.browser.get("/signin/link/spent").status_code == 410 and ada.browser.signed_in_as
    ada.browser.get(elsewhere.signin_link())
    assert kinds_of_logins(ada) == ["api", "browser"] and other_browser.signed_in_as


def test_in_the_cli_but_for_an_api_token(ada, bob):
    consent = ada.browser.get(
        "/oauth/authorize", **AUTHORIZATION | {"code_challenge": create_s256_code_challenge(VERIFIER)}
    )
    code = ada.browser.submit(consent, follow=False, decision="approve").next_request.url.params["code"]
    tokens = ada.http.post("/oauth/token", data=REDEMPTION | {"code": code, "code_verifier": VERIFIER}).json()
    stored = ada.home / ".config" / "kapacitor" / "tokens.json"
    stored.parent.mkdir(parents=True)
    stored.write_text(json.dumps({"default": {**tokens, "server_url": ada.url}}))

    def log_in(token):
        return ada.cli("login", "--token", "--server-url", ada.url, stdin=token, logged_in=False).stderr

    assert "oauth" in kinds_of_logins(ada)
    assert log_in(ada.token) == ""
    assert "oauth" not in kinds_of_logins(ada)
    assert "is not revoked" in log_in(bob.token)
    assert "api" in kinds_of_logins(ada)
