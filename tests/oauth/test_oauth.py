"""The authorization server, and the CLI and the MCP SDK as its clients."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl, urlsplit

import httpx2
import pytest
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata

from tests.support.browsers import Visitor
from tests.support.mcp_client import assert_recall_chain, connected
from tests.support.servers import BIN

VERIFIER = "v" * 50
CLIENT = {"client_id": "kapacitor-cli"}
REQUEST = CLIENT | {
    "response_type": "code",
    "redirect_uri": "http://127.0.0.1:9/callback",
    "code_challenge": create_s256_code_challenge(VERIFIER),
    "code_challenge_method": "S256",
}
DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"


def answer_of(redirect):
    return dict(parse_qsl(urlsplit(redirect.headers["location"]).query))


def new_code(person):
    page = person.browser.get("/oauth/authorize", **REQUEST)
    return answer_of(person.browser.submit(page, follow=False, decision="approve"))["code"]


def token(person, grant_type, **fields):
    return person.browser.http.post("/oauth/token", data=CLIENT | {"grant_type": grant_type} | fields).json()


def redeem(person, code, **fields):
    return token(
        person,
        "authorization_code",
        **{"code": code, "code_verifier": VERIFIER, "redirect_uri": REQUEST["redirect_uri"]} | fields,
    )


def works(person, tokens):
    status = person.http.get("/api/me", headers={"Authorization": f"Bearer {tokens['access_token']}"}).status_code
    assert status in (200, 401)
    return status == 200


@pytest.mark.parametrize(
    "fault",
    [
        {"code_challenge": "", "code_challenge_method": ""},
        {"code_challenge_method": "plain"},
        {"client_id": "nobody"},
        {"redirect_uri": "https://evil.example/callback"},
        {"redirect_uri": "http://127.0.0.1:9/other"},
        {"resource": "https://other.example/mcp"},
    ],
)
def test_a_faulty_request_gets_a_page_and_no_redirect(ada, fault):
    page = ada.browser.http.get("/oauth/authorize", params=REQUEST | fault)
    assert page.status_code == 400 and "Start again" in page.text


def test_a_code_needs_its_verifier_expires_and_revokes_when_replayed(team, ada):
    code = new_code(ada)
    assert redeem(ada, code, code_verifier="w" * 50)["error"] == "invalid_grant"
    tokens = redeem(ada, code)
    assert works(ada, tokens) and tokens["expires_in"] == 900
    assert redeem(ada, code)["error"] == "invalid_grant" and not works(ada, tokens)
    code = new_code(ada)
    team.sql("UPDATE oauth_codes SET expires_at = now()")
    assert redeem(ada, code)["error"] == "invalid_grant"


def test_refresh_rotates_and_reuse_revokes_the_family(ada):
    first = redeem(ada, new_code(ada))
    second = token(ada, "refresh_token", refresh_token=first["refresh_token"])
    assert works(ada, second) and not works(ada, {"access_token": second["refresh_token"]})
    assert token(ada, "refresh_token", refresh_token=first["refresh_token"])["error"] == "invalid_grant"
    assert not works(ada, second)
    assert token(ada, "refresh_token", refresh_token=second["refresh_token"])["error"] == "invalid_grant"


def test_one_of_racing_device_polls_wins(ada):
    device = ada.browser.http.post("/oauth/device", data=CLIENT).json()

    def poll(_=None):
        return token(ada, DEVICE_GRANT, device_code=device["device_code"])

    assert poll()["error"] == "authorization_pending"
    ada.browser.submit(ada.browser.get("/device", user_code=device["user_code"].lower()), decision="approve")
    with ThreadPoolExecutor(4) as pool:
        assert sum("access_token" in answer for answer in pool.map(poll, range(4))) == 1


def test_guessing_device_codes_is_limited(ada):
    assert [ada.browser.get("/device", user_code="BBBB-BBBB").status_code for _ in range(11)] == [410] * 10 + [429]


def log_in(person, server, *options, approve, **variables):
    """Runs `kapacitor login`, and hands the address that it prints to `approve`."""
    command = [BIN / "kapacitor", "login", "--server-url", server.url, *options]
    environment = person.environment(logged_in=False, **variables)
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        approve(next(line.strip() for line in process.stdout if line.strip().startswith("http")))
        return process.stdout.read()


@pytest.mark.parametrize("provider", ["github", "oidc"])
@pytest.mark.parametrize("browser", ["true", ""], ids=["browser", "device"])
def test_the_cli_logs_in_through_a_provider(server, providers, team, bob, provider, browser):
    providers.user = {"sub": team.slug, "id": int(team.slug[1:], 16), "login": "b", "orgs": []}
    bob.browser.post(f"/signin/{provider}/connect")

    def approve(url):
        assert ("/oauth/authorize" in url) == bool(browser)
        visitor = Visitor(server.url)
        start = re.search(f'href="(/signin/{provider}/start[^"]*)"', visitor.get(url).text)[1]
        assert visitor.submit(visitor.get(start), decision="approve").is_success

    assert "as bob" in log_in(bob, server, approve=approve, BROWSER=browser)
    assert bob.cli("whoami", logged_in=False).stdout.startswith("bob")


@pytest.mark.parametrize("options", [[], ["--device"]])
def test_a_denied_login_says_so(server, ada, options):
    said = log_in(
        ada,
        server,
        *options,
        approve=lambda url: ada.browser.submit(ada.browser.get(url), decision="deny"),
        BROWSER="true",
    )
    assert "denied" in said and "Not logged in" in ada.cli("whoami", logged_in=False, expect=2).stderr


def test_ten_processes_refresh_once_and_logout_revokes(server, team, ada):
    log_in(
        ada, server, approve=lambda url: ada.browser.submit(ada.browser.get(url), decision="approve"), BROWSER="true"
    )
    team.sql("UPDATE tokens SET expires_at = now() WHERE expires_at < now() + interval '1 hour'")
    with ThreadPoolExecutor(10) as pool:
        list(pool.map(lambda _: ada.cli("whoami", logged_in=False), range(10)))
    assert team.sql("SELECT count(*) FROM tokens WHERE spent_at IS NOT NULL") == [(1,)]
    tokens = json.loads((ada.home / ".config/kapacitor/tokens.json").read_text())["default"]
    assert works(ada, tokens)
    ada.cli("logout", logged_in=False)
    assert not works(ada, tokens)
    assert token(ada, "refresh_token", refresh_token=tokens["refresh_token"])["error"] == "invalid_grant"


def test_profiles_keep_two_servers_apart(ada, bob):
    def run(*arguments, **keywords):
        return ada.cli(*arguments, logged_in=False, **keywords).stdout

    second_url = ada.url.replace("127.0.0.1", "localhost")
    run("login", "--token", "--server-url", ada.url, stdin=ada.token)
    run("login", "--token", "--server-url", second_url, stdin=bob.token)
    assert run("whoami").startswith("bob") and run("--profile", "default", "whoami").startswith("ada")
    run("use", "default")
    assert f"* default  {ada.url}" in run("profile")
    run("config", "set", "server_url", second_url)
    assert "Not logged in" in ada.cli("whoami", logged_in=False, expect=2).stderr


@pytest.mark.parametrize(
    "uri", ["http://evil.example/cb", "javascript:alert(1)", "https://a.example/#x", "http://127.0.0.1@evil.example/"]
)
def test_registration_refuses_unsafe_redirects(ada, uri):
    assert ada.http.post("/oauth/register", json={"redirect_uris": [uri]}).json()["error"] == "invalid_redirect_uri"


class Memory:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


@pytest.mark.parametrize("method", ["none", None])
def test_the_sdk_client_needs_only_the_mcp_url_and_its_token_opens_only_that(ada, method):
    ada.upload("why a queue?", "Because outages must not block payment.")
    storage, answers = Memory(), []

    async def consent(url):
        page = ada.browser.get(url)
        assert "Allow Remote &lt;agent&gt;?" in page.text
        answers.append(answer_of(ada.browser.submit(page, follow=False, decision="approve")))

    async def callback():
        return AuthorizationCodeResult(**answers.pop())

    metadata = OAuthClientMetadata(
        client_name="Remote <agent>", redirect_uris=["http://localhost:9/cb"], token_endpoint_auth_method=method
    )
    auth = OAuthClientProvider(f"{ada.url}/mcp", metadata, storage, consent, callback)
    with connected(streamable_http_client(f"{ada.url}/mcp", http_client=httpx2.AsyncClient(auth=auth))) as agent:
        assert_recall_chain(agent, "outages", "block payment")
    assert not works(ada, {"access_token": storage.tokens.access_token})
