"""A refresh token may be repeated for a moment, by its own client."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.oauth.test_oauth import REQUEST, answer_of, new_code, redeem, token, works
from tests.support.people import Person


def refresh(person, tokens, **fields):
    return token(person, "refresh_token", refresh_token=tokens["refresh_token"], **fields)


def register_app(person):
    fields = {"redirect_uris": [REQUEST["redirect_uri"]], "token_endpoint_auth_method": "none"}
    return {"client_id": person.http.post("/oauth/register", json=fields).json()["client_id"]}


def test_a_repeat_after_a_lost_answer_works(ada):
    first = redeem(ada, new_code(ada))
    refresh(ada, first)
    repeated = refresh(ada, first)
    assert works(ada, repeated) and works(ada, refresh(ada, repeated))


def test_parallel_holders_of_one_token_all_stay_logged_in(ada):
    first = redeem(ada, new_code(ada))
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda _: works(ada, refresh(ada, first, shared="true")), range(6)))


def test_an_apps_second_window_may_refresh_after_the_first_has_gone_on(ada):
    app = register_app(ada)
    page = ada.browser.get("/oauth/authorize", **REQUEST | app)
    first = redeem(ada, answer_of(ada.browser.submit(page, follow=False, decision="approve"))["code"], **app)
    for _ in range(2):
        window = Person(ada.url, refresh(ada, first, **app)["access_token"], "ada", ada.home)
        assert window.tool("search_sessions", query="terns")["hits"] == []
    assert refresh(ada, first, **register_app(ada))["error"] == "invalid_grant"


@pytest.mark.parametrize("since", ["a minute has passed", "its successor was spent"])
def test_later_reuse_revokes(team, ada, since):
    first = redeem(ada, new_code(ada))
    latest = refresh(ada, first)
    if since == "a minute has passed":
        earlier = "({} AT TIME ZONE 'UTC' - interval '61 seconds') AT TIME ZONE 'UTC'"  # Citus needs the zone named.
        team.sql(f"UPDATE tokens SET spent_at = {earlier.format('spent_at')}")
        team.sql(f"UPDATE grants SET refreshed_at = {earlier.format('refreshed_at')}")
    else:
        latest = refresh(ada, latest)
    assert refresh(ada, first, shared="true")["error"] == "invalid_grant" and not works(ada, latest)
