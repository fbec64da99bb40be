"""From the operator's settings and command to a member's Settings page, on a server that has the model."""

import pytest
from click.testing import CliRunner

from kapacitor_server.commands.main import cli
from kapacitor_server.problems import SetupError
from kapacitor_server.settings import load_settings
from tests.support.people import Operator
from tests.support.servers import Server, wait_for

NOTES = {"title": "Census", "summary": "Counted the terns on the walrus rock.", "topics": []}


def test_a_tenant_is_off_until_the_operator_turns_it_on_and_a_member_can_opt_out(stores, model, tmp_path):
    model.answer = NOTES
    url = model.url.replace("//", "//user:hunter2@")
    settings = {"llm_url": url, "llm_model": "tiny<b>", "llm_quiet_seconds": 0, "semantic": "off"}
    server = Server(tmp_path, database_url=stores.new_database(), redis_url=stores.redis_url, **settings)
    with server, Operator.of(server) as operator:
        team, other_team = operator.team(tmp_path), operator.team(tmp_path)
        ada, bob, cyd = team.member("ada"), team.member("bob"), other_team.member("cyd")
        for person in (bob, cyd, ada):
            person.upload(f"Count the terns, says {person.username}", "Counted them.")
        assert "sends none of your team’s text" in bob.browser.get("/settings").text
        bob.browser.post("/settings/model", opted_out="true")

        def tenant(*arguments):
            return CliRunner(env=server.environment).invoke(cli, ["tenant", *arguments, team.slug]).output

        assert "Model:       off" in tenant("show")
        assert "Model:       on, tiny<b> at 127.0.0.1" in tenant("set", "--model", "on", "--daily-notes", "7")
        wait_for(lambda: ada.found("walrus", exact=True))
        assert "1 of 7 calls today" in tenant("show")
        assert ["says ada" in prompt for prompt in model.prompts] == [True]

        host = f"127.0.0.1:{model.server_port}"
        page = ada.browser.get("/settings").text
        assert host in page and "tiny&lt;b&gt;" in page and "hunter2" not in page
        assert "You have opted out" in bob.browser.get("/settings").text and "You have opted out" not in page
        assert (ada.get("/me/model")["host"], cyd.get("/me/model")["host"]) == (host, None)


@pytest.mark.parametrize(
    ("variables", "complaint"),
    [
        ({"URL": "http://127.0.0.1/v1"}, "must be set together"),
        ({"URL": "127.0.0.1/v1", "MODEL": "tiny"}, "KAPACITOR_LLM_URL: must be a URL"),
        ({"KEY": "hunter2\n"}, "KAPACITOR_LLM_KEY"),
    ],
)
def test_bad_settings_are_named(monkeypatch, variables, complaint):
    for name, value in variables.items():
        monkeypatch.setenv(f"KAPACITOR_LLM_{name}", value)
    with pytest.raises(SetupError, match=complaint) as error:
        load_settings()
    assert "hunter2" not in str(error.value)
