"""The folder that a released CLI left behind opens whole: logins, settings, the spool and what it knows of sessions."""

import shutil
from dataclasses import dataclass, field

import pytest

from tests.release.agent_files import (
    AGENTS_WITH_SAMPLES,
    claude_turn_end,
    copy_samples,
    delete_samples,
    sample_turn_end,
)
from tests.release.answers import about_session, ask
from tests.release.installations import Installation, Machine, add_tenant_with_member
from tests.release.losses import assert_nothing_lost
from tests.support.people import Person, make_checkout
from tests.support.transcripts import claude_records


@dataclass
class Client:
    machine: Machine
    ada: Person
    """Logged in with OAuth, in the default profile."""
    twin: Person
    """Logged in with a token, in a second profile. The release delivered the sample sessions to them."""
    sessions: dict = field(default_factory=dict)
    released: dict = field(default_factory=dict)
    upgraded: dict = field(default_factory=dict)

    def write_session(self, name, cwd):
        transcript = self.ada.write_transcript(claude_records(f"about {name}", cwd=str(cwd), gitBranch=""))
        self.sessions[name] = transcript.stem
        return transcript

    def end_turn(self, name, cwd):
        self.machine.cli("hook", stdin=claude_turn_end(self.write_session(name, cwd), cwd))

    def is_stored(self, name, person):
        return "refused" not in ask(person, f"/sessions/{self.sessions[name]}/summary")


def end_a_turn_of_each_sample(machine):
    copy_samples(machine.home)
    for agent in AGENTS_WITH_SAMPLES:
        _, payload = sample_turn_end(agent, machine.home)
        machine.cli("hook", "--agent", agent, stdin=payload)


def log_in_and_configure(client):
    machine = client.machine
    machine.log_in_with_oauth(client.ada)
    machine.cli("profile", "add", "second", "--server-url", client.twin.url)
    machine.cli("--profile", "second", "login", "--token", stdin=client.twin.token)
    machine.cli("use", "default")
    machine.cli("config", "set", "excluded_repos", "acme/secret")
    machine.cli("config", "set", "prompt_memories", "on")
    machine.cli("config", "set", "summary_agent", "codex")
    machine.cli("ignore", machine.home / "diary")


def work_while_the_server_is_down(client):
    machine = client.machine
    checkout = make_checkout(machine.home / "shop", branch="feat/terns")
    with machine.waiting_for_detached_processes():
        end_a_turn_of_each_sample(machine)
        client.end_turn("in a deleted checkout", checkout)
    shutil.rmtree(checkout)
    delete_samples(machine.home)
    machine.cli("disable", client.sessions["disabled"])
    machine.cli("integrations", "add", "claude")
    client.write_session("missed by the hooks", machine.home)


def local_state(machine):
    return {
        "settings": machine.cli_json("config", "show"),
        "profiles": machine.cli_json("profile", "list"),
        "ignored": machine.cli("ignore", "--list"),
        "waiting": machine.cli_json("status", expect=2)["waiting"],
    }


@pytest.fixture(scope="module")
def client(release, stores, tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("client"), release)
    # The access token lasts only a few seconds, so the upgraded CLI has to use the release's refresh token.
    server = installation.server(database_url=stores.new_database(), redis_url=stores.redis_url, access_token_seconds=5)
    with server:
        ada = add_tenant_with_member(server, "acme", "ada")
        twin = add_tenant_with_member(server, "twins", "ada")
        client = Client(Machine(installation.programs, ada.home), ada, twin)
        twins_machine = Machine.of(twin, installation.programs)
        with twins_machine.waiting_for_detached_processes():
            end_a_turn_of_each_sample(twins_machine)
            log_in_and_configure(client)
        client.sessions["disabled"] = ada.upload("regretted")
    work_while_the_server_is_down(client)
    client.released = local_state(client.machine)

    installation.upgrade()
    client.upgraded = local_state(client.machine)
    del server.settings["access_token_seconds"]
    with server:
        # With the other profile active, each session reaches ada only if it remembers whom it was captured for.
        # Some samples name a folder that was never here, which an excluded repo puts in doubt.
        client.machine.cli("--profile", "second", "sync", expect=2)
        client.machine.cli("--profile", "second", "sync", "--allow-unknown")
        yield client


def test_settings_profiles_and_the_backlog_read_the_same(client):
    assert client.released["waiting"] > len(AGENTS_WITH_SAMPLES)
    assert_nothing_lost(client.released, client.upgraded)


@pytest.mark.parametrize(("profile", "tenant"), [("default", "acme"), ("second", "twins")])
def test_each_profile_is_still_logged_in(client, profile, tenant):
    assert client.machine.cli_json("--profile", profile, "status")["tenant"] == tenant


def test_the_spool_empties(client):
    assert client.machine.cli_json("status")["waiting"] == 0


@pytest.mark.parametrize("agent", AGENTS_WITH_SAMPLES)
def test_a_waiting_session_arrives_as_the_release_would_have_sent_it(client, agent):
    session_id, _ = sample_turn_end(agent, client.machine.home)
    sent_by_release = about_session(client.twin, session_id)
    assert sent_by_release["transcript"]["subagents"]
    assert_nothing_lost(sent_by_release, about_session(client.ada, session_id))


def test_a_session_keeps_the_repo_and_branch_that_its_hook_saw(client):
    found = client.ada.found("deleted checkout", repo="acme/shop", branch="feat/terns")
    assert found == [client.sessions["in a deleted checkout"]]


def test_a_waiting_erasure_is_carried_out(client):
    assert not client.is_stored("disabled", client.ada)


def test_the_scan_for_missed_sessions_goes_on(client):
    assert client.is_stored("missed by the hooks", client.ada)


def test_the_privacy_controls_still_hold(client):
    home = client.machine.home
    client.write_session("ignored", home / "diary")
    client.write_session("excluded", make_checkout(home / "secret", "git@github.com:acme/secret.git"))
    client.write_session("allowed", home)
    client.ada.write_transcript(claude_records("still disabled"), client.sessions["disabled"])
    # The twin's tenant has never heard of the disabled session, so only the client's own note can withhold it.
    client.machine.cli("--profile", "second", "import", "--all", "--yes")
    stored = [name for name in ("ignored", "excluded", "allowed", "disabled") if client.is_stored(name, client.twin)]
    assert stored == ["allowed"]
