"""Registered clients are removed once nobody has used them for long."""

import pytest

from kapacitor_server.db import migrate
from kapacitor_server.oauth.pruning import prune_clients
from tests.oauth.test_oauth import REQUEST, answer_of, redeem, token


def register(person):
    metadata = {"redirect_uris": [REQUEST["redirect_uri"]], "token_endpoint_auth_method": "none"}
    return person.http.post("/oauth/register", json=metadata).json()["client_id"]


def consent_page(person, client_id):
    return person.browser.get("/oauth/authorize", **REQUEST | {"client_id": client_id})


def log_in(person, client_id):
    answer = answer_of(person.browser.submit(consent_page(person, client_id), follow=False, decision="approve"))
    return redeem(person, answer["code"], client_id=client_id)


@pytest.fixture
def left_after(operator, team):
    def run(days, *ids):
        aged = "UPDATE oauth_clients SET kept_until = kept_until - make_interval(days => %s) WHERE id = ANY(%s)"
        team.sql(aged, [days, list(ids)])
        operator.call(prune_clients, operator.services)
        return {row[0] for row in team.sql("SELECT id FROM oauth_clients WHERE id = ANY(%s)", [list(ids)])}

    return run


def test_clients_go_when_unused_and_stay_while_any_tenant_uses_them(operator, ada, tmp_path, left_after):
    elsewhere = operator.team(tmp_path).member("eve")
    ids = never, once, active = [register(ada) for _ in range(3)]
    ada.browser.http.post("/oauth/revoke", data={"client_id": once, "token": log_in(ada, once)["refresh_token"]})
    tokens = log_in(elsewhere, active)
    assert left_after(29, *ids) == {never, once, active}
    assert left_after(2, *ids) == left_after(333, *ids) == {once, active}
    assert left_after(2, *ids) == left_after(1000, *ids) == {active}
    assert "access_token" in token(elsewhere, "refresh_token", client_id=active, refresh_token=tokens["refresh_token"])
    assert "remove the server and add it again" in consent_page(ada, once).text
    assert token(ada, "refresh_token", client_id=once, refresh_token="old")["error"] == "invalid_client"


def test_a_login_that_has_begun_keeps_its_client(ada, left_after):
    ids = in_browser, on_device = register(ada), register(ada)
    left_after(29, *ids)
    consent_page(ada, in_browser)
    ada.browser.http.post("/oauth/device", data={"client_id": on_device})
    assert left_after(2, *ids) == set(ids)


def test_clients_of_the_release_count_from_the_upgrade(stores):
    with migrate.transaction(stores.new_database()) as connection:
        migrate.upgrade(connection, "0001")
        connection.exec_driver_sql("INSERT INTO oauth_clients VALUES ('old', 'Old', '{}', NULL, '2001-01-01')")
        migrate.upgrade(connection)
        assert connection.exec_driver_sql("SELECT kept_until::date - current_date FROM oauth_clients").scalar() == 365
