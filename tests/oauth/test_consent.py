"""What an answer on the consent page sends back, and what happens when it is given twice."""

import pytest

from kapacitor.errors import CliError
from kapacitor.remote.oauth import require_issuer
from tests.oauth.test_oauth import CLIENT, DEVICE_GRANT, REQUEST, answer_of, redeem, token, works


@pytest.mark.parametrize(("decision", "field"), [("approve", "code"), ("deny", "error")])
def test_every_answer_names_the_issuer(ada, decision, field):
    metadata = ada.http.get("/.well-known/oauth-authorization-server").json()
    page = ada.browser.get("/oauth/authorize", **REQUEST, state="s")
    answer = answer_of(ada.browser.submit(page, follow=False, decision=decision))
    assert metadata["authorization_response_iss_parameter_supported"] is True
    assert field in answer and (answer["iss"], answer["state"]) == (metadata["issuer"], "s")


def test_the_cli_takes_only_its_own_servers_answer(server):
    require_issuer(server.url, None)
    require_issuer(server.url, server.url)
    require_issuer("https://Team.example:443", "https://team.example")
    for server_url, issuer in [
        (server.url, "https://team.example"),
        ("https://team.example", ""),
        (server.url, "\x1b"),
    ]:
        with pytest.raises(CliError, match="was not used") as refusal:
            require_issuer(server_url, issuer)
        assert "\x1b" not in str(refusal.value)


def test_a_second_approval_spoils_nothing(team, ada):
    pages = [ada.browser.get("/oauth/authorize", **REQUEST) for _ in range(2)]
    tokens = redeem(ada, answer_of(ada.browser.submit(pages[0], follow=False, decision="approve"))["code"])
    assert "code" in answer_of(ada.browser.submit(pages[1], follow=False, decision="approve"))
    assert works(ada, tokens) and team.sql("SELECT count(*) FROM grants WHERE kind = 'oauth'") == [(1,)]


def new_device(person, pages):
    device = person.browser.http.post("/oauth/device", data=CLIENT).json()
    return device, [person.browser.get("/device", user_code=device["user_code"]) for _ in range(pages)]


def test_a_device_that_is_approved_again_gets_one_login(ada, bob):
    device, (first, second, third, fourth) = new_device(ada, pages=4)
    for page in (first, second):
        assert "Device connected" in ada.browser.submit(page, decision="approve").text
    tokens = token(ada, DEVICE_GRANT, device_code=device["device_code"])
    assert "Device connected" in ada.browser.submit(third, decision="approve").text
    assert "revoke it in Settings" in ada.browser.submit(fourth, decision="deny").text
    assert "Device connected" in ada.browser.get("/device", user_code=device["user_code"]).text
    assert bob.browser.get("/device", user_code=device["user_code"]).status_code == 410
    assert "error" in token(ada, DEVICE_GRANT, device_code=device["device_code"]) and works(ada, tokens)


def test_a_denial_stands(ada):
    device, (first, second) = new_device(ada, pages=2)
    assert "Request denied" in ada.browser.submit(first, decision="deny").text
    assert "Request denied" in ada.browser.submit(second, decision="approve").text
    assert token(ada, DEVICE_GRANT, device_code=device["device_code"])["error"] == "access_denied"
