"""The CLI's login checks which server answered."""

import httpx
import pytest

from kapacitor.errors import CliError
from kapacitor.remote.signin import login_in_browser
from tests.oauth.test_oauth import works


def test_the_cli_redeems_a_code_only_from_its_own_server(ada, monkeypatch):
    monkeypatch.setenv("BROWSER", "true")
    shown = []

    def log_in(change):
        def approve(message):
            answer = ada.browser.submit(ada.browser.get(message.split()[-1]), follow=False, decision="approve")
            shown.append(ada.browser.get(change(httpx.URL(answer.headers["location"]))).text)

        return login_in_browser(ada.url, approve)

    assert works(ada, log_in(lambda url: url))
    assert works(ada, log_in(lambda url: url.copy_remove_param("iss")))
    with pytest.raises(CliError, match="was not used"):
        log_in(lambda url: url.copy_set_param("iss", "https://other.example"))
    assert ["Not logged in" in page for page in shown] == [False, False, True]
