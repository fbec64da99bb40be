"""A released CLI still works against the working tree's server."""

import json

import pytest

from tests.release.agent_files import SAMPLE_REPO, claude_turn_end, copy_samples, import_everything
from tests.release.answers import about_sessions, visible_session_ids
from tests.release.installations import Machine
from tests.release.losses import assert_nothing_lost
from tests.support.mcp_client import assert_recall_chain, proxy
from tests.support.people import make_checkout
from tests.support.servers import BIN, wait_for
from tests.support.transcripts import as_lines, claude_records

OUTBOX_SESSION = "11111111-1111-4111-8111-111111111111"


@pytest.fixture(scope="module")
def importer(operator, tmp_path_factory):
    return operator.team(tmp_path_factory.mktemp("importer")).member("dev")


@pytest.fixture(scope="module")
def imported(release, importer):
    """A machine on which the released CLI has imported the samples. Its home is a checkout of their repo."""
    machine = Machine.of(importer, release.programs)
    copy_samples(machine.home)
    import_everything(machine)
    make_checkout(machine.home, f"git@github.com:{SAMPLE_REPO}.git")
    return machine


@pytest.fixture
def machine(release, ada):
    return Machine.of(ada, release.programs)


def test_it_imports_every_event_that_the_current_cli_does(imported, importer, team):
    def events_of(person):
        sessions = about_sessions(person, visible_session_ids(person, "dev"))
        return {session_id: session["events"] for session_id, session in sessions.items()}

    up_to_date = team.member("dev")
    copy_samples(up_to_date.home)
    import_everything(Machine.of(up_to_date, BIN))
    by_release = events_of(importer)
    assert OUTBOX_SESSION in by_release
    assert_nothing_lost(by_release, events_of(up_to_date))


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["find", "why was Kafka rejected?"], "too heavy"),
        (["find", "kafak"], "too heavy"),
        (["find", "outbox", "--all", "--ids"], OUTBOX_SESSION),
        (["turns", "marmalade"], "pallets"),
        (["when", "outbox"], "2026-12"),
        (["show", OUTBOX_SESSION[:8], "Kafka"], "too heavy"),
        (["recap", OUTBOX_SESSION], "outbox.py"),
        (["recap", OUTBOX_SESSION, "--full"], "too heavy"),
        (["recap", "--repo"], "Refund ledger design"),
        (["errors", OUTBOX_SESSION], "warehouse API did not answer"),
        (["resume", OUTBOX_SESSION], f"claude --resume {OUTBOX_SESSION}"),
        (["history", "outbox.py"], OUTBOX_SESSION[:8]),
        (["context", "--session", OUTBOX_SESSION], "Checkout times out"),
        (["status"], "sessions of yours"),
        (["export"], "Exported"),
    ],
    ids=lambda value: " ".join(value)[:20] if isinstance(value, list) else "",
)
def test_its_commands_read_the_answers(imported, command, expected):
    assert expected in imported.cli(*command)


def test_it_still_turns_the_servers_advice_into_its_own_flags(imported):
    """The release finds the names of arguments in the server's notes, so their wording is part of the protocol."""
    command = ["sh", "-c", "kapacitor find checkout --limit 1 2>&1"]
    assert "--offset 1" in imported.run(command)


def test_its_proxy_recalls(imported):
    with proxy(imported.environment, imported.home, program=imported.programs / "kapacitor") as agent:
        assert_recall_chain(agent, "why was Kafka rejected?", "too heavy")


def test_its_hook_records_a_turn_a_later_turn_and_a_rewrite(machine, ada):
    checkout = make_checkout(ada.home / "shop")
    transcript = ada.write_transcript(claude_records("about terns", cwd=str(checkout)))

    def end_turn_and_wait_for(word):
        machine.cli("hook", "--agent", "claude", stdin=claude_turn_end(transcript, checkout))
        wait_for(lambda: ada.found(word, repo="acme/shop"), 30, word)

    end_turn_and_wait_for("terns")
    with transcript.open("ab") as file:
        file.write(as_lines(claude_records("and avocets"))[0] + b"\n")
    end_turn_and_wait_for("avocets")
    assert ada.texts(transcript.stem) == ["about terns", "and avocets"]

    transcript.unlink()
    ada.write_transcript(claude_records("only skuas", cwd=str(checkout)), transcript.stem)
    end_turn_and_wait_for("skuas")
    assert ada.texts(transcript.stem) == ["only skuas"]


def test_it_remembers_and_briefs(machine, ada):
    checkout = make_checkout(ada.home / "shop")
    memory = machine.cli_json("memory", "add", "Kafka is too heavy", "--kind", "decision", cwd=checkout)["id"]
    with proxy(machine.environment, checkout, "memory", machine.programs / "kapacitor") as agent:
        agent.call("memory_correct", id=memory, content="Kafka is fine")
    assert "Kafka is fine" in machine.cli("memory", "search", "kafka", cwd=checkout)
    start = json.dumps({"session_id": "new-session", "cwd": str(checkout), "hook_event_name": "SessionStart"})
    # A hook prints nothing rather than keep the agent waiting, which a busy machine can cause.
    assert "Kafka is fine" in wait_for(lambda: machine.cli("hook", stdin=start), 30, "the brief")


def test_it_shares_hides_and_deletes(machine, ada, bob):
    session = ada.upload("terns")
    machine.cli("share", session, "--with", "bob")
    assert bob.found("terns") == [session]
    machine.cli("hide", session)
    assert bob.found("terns") == []
    machine.cli("delete", session, "--yes")
    assert ada.found("terns") == []


def test_it_logs_in_with_oauth_and_out_again(release, ada):
    machine = Machine(release.programs, ada.home)
    machine.log_in_with_oauth(ada)
    assert machine.cli("whoami").startswith("ada")
    logins = len(ada.get("/tokens"))
    machine.cli("logout")
    assert len(ada.get("/tokens")) == logins - 1
