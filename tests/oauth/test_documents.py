"""Client ID metadata documents. The only host that is ever contacted is the test's own, on loopback."""

import json
import socket
from dataclasses import replace

import httpx2
import pytest
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata

from kapacitor_server.db.redis import RedisStore
from kapacitor_server.oauth import documents, fetching
from kapacitor_server.oauth.server import server_metadata
from kapacitor_server.problems import Invalid, RateLimited
from tests.oauth.test_oauth import REQUEST, Memory, answer_of, redeem, token
from tests.support.browsers import Visitor
from tests.support.document_host import NAME, REDIRECT_URI, running_document_host
from tests.support.mcp_client import connected

ADDRESS = "https://app.example/client.json"
DOCUMENT = {"client_id": ADDRESS, "client_name": "Desk", "redirect_uris": [REDIRECT_URI]}


def test_only_public_addresses_may_be_connected_to():
    public = ["93.184.215.14", "2606:4700::1111", "64:ff9b::5db8:d70e"]
    others = [
        "127.0.0.1",
        "0.0.0.0",
        "10.0.0.1",
        "172.16.0.1",
        "192.168.0.1",
        "169.254.0.1",
        "100.64.0.1",
        "192.0.0.100",
        "198.18.0.1",
        "224.0.0.1",
        "240.0.0.1",
        "255.255.255.255",
        "::",
        "::1",
        "fe80::1%eth0",
        "fc00::1",
        "fec0::1",
        "ff0e::1",
        "::ffff:10.0.0.1",
        "::10.0.0.1",
        "64:ff9b::a00:1",
        "64:ff9b:1::1",
        "2002:a00:1::",
        "2001::1",
        "2001:db8::1",
    ]
    assert [address for address in public + others if fetching.may_connect("a", [address], [])] == public
    assert not fetching.may_connect("a", [*public, "10.0.0.1"], []) and not fetching.may_connect("a", [], ["a"])
    assert fetching.may_connect("a", ["10.0.0.1"], ["a"]) and not fetching.may_connect("b.a", ["10.0.0.1"], ["a"])


def test_which_ids_are_addresses_of_documents():
    good = [ADDRESS, "https://app.example:8443/a/b?v=1"]
    bad = [
        "http://app.example/c",
        "https://app.example",
        "https://app.example/",
        "https://app.example/?c",
        "https://u@app.example/c",
        "https://app.example/c#x",
        "https://app.example/a/../c",
        "https://app.example/%2e/c",
        "https://app.example:0/c",
        "https://app.example:99999/c",
        "https://äpp.example/c",
        "https://app.example/a\\c",
        "https://[1.2]/c",
    ]
    assert list(filter(documents.is_document_address, good + bad)) == good


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"client_id": ADDRESS + "/"}, "differs"),
        ({"client_name": None}, "JSON object"),
        ({"redirect_uris": REDIRECT_URI}, "JSON object"),
        ({"redirect_uris": []}, "needs redirect_uris"),
        ({"redirect_uris": ["http://app.example/cb"]}, "needs redirect_uris"),
        ({"client_secret": "s"}, "secret"),
        ({"client_secret_expires_at": 0}, "secret"),
        ({"token_endpoint_auth_method": "client_secret_post"}, "must be none"),
    ],
)
def test_a_faulty_document_is_refused(fault, reason):
    assert documents.read_document(ADDRESS, json.dumps(DOCUMENT).encode()).name == "Desk (app.example)"
    with pytest.raises(Invalid, match=reason):
        documents.read_document(ADDRESS, json.dumps(DOCUMENT | fault).encode())


def test_caching_follows_the_host_within_bounds():
    headers = ["", "public, Max-Age=900", "max-age=0", "max-age=99999999", "no-store, max-age=900", "max-age=soon"]
    assert list(map(documents.cache_seconds, headers)) == [300, 900, 60, 3600, 60, 300]


@pytest.fixture
def host(tmp_path, monkeypatch):
    with running_document_host(tmp_path) as running:
        monkeypatch.setenv("SSL_CERT_FILE", str(running.certificate))
        yield running


@pytest.fixture
def look_up(operator, stores, team):
    """Acts as a second replica, whose operator has allowed the test's host. It shares Redis with the first."""

    async def described(address, settings):
        async with RedisStore.open(stores.redis_url) as redis:
            services = replace(operator.services, shared=redis, settings=settings)
            return await documents.described_client(replace(team.ctx, services=services), address)

    def run(address, **settings):
        allowed = {"client_document_private_hosts": f"127.0.0.1, {NAME}, other.test"}
        return operator.call(described, address, operator.services.settings.model_copy(update=allowed | settings))

    return run


def test_a_private_host_is_contacted_only_if_the_operator_names_it(ada, host, look_up):
    address = host.publish()
    page = ada.browser.get("/oauth/authorize", **REQUEST | {"client_id": address})
    assert page.status_code == 400 and "no public address" in page.text and host.connections == 0
    assert look_up(address).redirect_uris == look_up(address).redirect_uris == [REDIRECT_URI]
    assert host.connections == 1


def test_a_name_is_resolved_once_and_must_be_the_certificates(host, look_up, monkeypatch):
    resolve, names = socket.getaddrinfo, []

    def to_loopback(name, *arguments, **options):
        names.append(name)
        return resolve("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", to_loopback)
    with pytest.raises(Invalid, match="no public address"):
        look_up(host.publish(NAME), client_document_private_hosts="")
    names.clear()
    assert look_up(host.publish(NAME)).document_host == host.requests[0][0] == f"{NAME}:{host.server_port}"
    assert [name for name in names if name in (NAME, NAME.encode())] == [NAME]
    with pytest.raises(Invalid, match="no valid certificate"):
        look_up(host.publish("other.test"))
    assert len(host.requests) == 1


def test_redirects_and_large_or_endless_answers_are_refused_and_not_cached(host, look_up, monkeypatch):
    moved = host.publish(status=302, headers={"Location": host.publish()})
    faulty = {moved: "answered 302", host.publish(logo="x" * 17_000): "larger", host.publish(body=b"<p>"): "JSON"}
    for address, reason in [*faulty.items()] * 2:
        with pytest.raises(Invalid, match=reason):
            look_up(address)
    assert len(host.requests) == 6
    monkeypatch.setattr(fetching, "TIME_LIMIT_SECONDS", 0.2)
    with pytest.raises(Invalid, match="too long"):
        look_up(host.publish(body=b""))


def test_fetches_are_limited_but_the_cache_is_not(host, look_up):
    *allowed, one_more = [host.publish() for _ in range(documents.FETCHES_PER_MINUTE + 1)]
    for address in allowed:
        look_up(address)
    with pytest.raises(RateLimited):
        look_up(one_more)
    assert look_up(allowed[0]).id == allowed[0] and host.connections == len(allowed)


def test_the_operator_can_turn_documents_off(operator, host, look_up):
    with pytest.raises(Invalid, match="has to register"):
        look_up(host.publish(), client_documents=False)
    settings = operator.services.settings.model_copy(update={"client_documents": False})
    assert not server_metadata(settings)["client_id_metadata_document_supported"] and host.connections == 0


def test_the_sdk_client_logs_in_with_a_document(ada, team, host, look_up):
    address, storage, answers = host.publish(), Memory(), []
    look_up(address)

    async def consent(url):
        page = ada.browser.get(url)
        assert "Desk &lt;agent&gt;" in page.text and f"<strong>127.0.0.1:{host.server_port}</strong>" in page.text
        assert "any program there can claim" in page.text
        answers.append(answer_of(ada.browser.submit(page, follow=False, decision="approve")))

    async def callback():
        return AuthorizationCodeResult(**answers.pop())

    metadata = OAuthClientMetadata(redirect_uris=[REQUEST["redirect_uri"]], token_endpoint_auth_method="none")
    auth = OAuthClientProvider(f"{ada.url}/mcp", metadata, storage, consent, callback, client_metadata_url=address)
    with connected(streamable_http_client(f"{ada.url}/mcp", http_client=httpx2.AsyncClient(auth=auth))) as agent:
        assert agent.call("search_sessions", query="x")["hits"] == []
    assert team.sql("SELECT client_id, scope FROM grants WHERE kind = 'oauth'") == [(address, "mcp")]
    refresh = {"grant_type": "refresh_token", "refresh_token": storage.tokens.refresh_token}
    assert token(ada, client_id=host.publish(), **refresh)["error"] == "invalid_grant"
    assert token(ada, client_id=address, client_secret="s", **refresh)["error"] == "invalid_client"
    assert "access_token" in token(ada, client_id=address, **refresh) and host.connections == 1


def test_a_document_binds_the_redirect_and_the_code(ada, server, host, look_up):
    back = "https://app.example/back"
    address = host.publish(redirect_uris=[back])
    look_up(address)
    request = REQUEST | {"client_id": address, "redirect_uri": back}
    for other in (f"{back}/", f"{back}?x", "https://app.example:444/back", REDIRECT_URI):
        assert ada.browser.get("/oauth/authorize", **request | {"redirect_uri": other}).status_code == 400
    assert Visitor(server.url).get("/oauth/authorize", **request).url.path == "/signin"
    page = ada.browser.get("/oauth/authorize", **request)
    assert "<code>https://app.example</code>" in page.text and "any program there" not in page.text
    code = answer_of(ada.browser.submit(page, follow=False, decision="approve"))["code"]
    assert redeem(ada, code, client_id=host.publish(), redirect_uri=back)["error"] == "invalid_grant"
    assert "access_token" in redeem(ada, code, client_id=address, redirect_uri=back)
    assert ada.browser.http.post("/oauth/device", data={"client_id": address}).json()["error"] == "unauthorized_client"
