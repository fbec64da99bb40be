"""Recording goes on behind bad links and proxies, and with damaged state, a wrong clock or a full folder."""

import errno
import json
import os
import random
import time

import pytest
from click.testing import CliRunner

from kapacitor.agents.registry import RECORDED
from kapacitor.capture import failures, sending, spool
from kapacitor.capture.destinations import current_destination
from kapacitor.capture.failure_notice import take_failure_notice
from kapacitor.capture.session_state import editing_session_state
from kapacitor.capture.uploader import CUT_SHORT, Uploader, UploadOptions
from kapacitor.capture.watching import scan_for_missed
from kapacitor.commands.main import cli
from kapacitor.errors import CliError, Interrupted
from kapacitor.local import state
from kapacitor.remote import credentials
from kapacitor.remote.client import Client
from tests.cli.test_capture import fire
from tests.oauth.test_oauth import new_code, redeem
from tests.support.links import Link, Proxy
from tests.support.servers import free_port, wait_for
from tests.support.transcripts import claude_records

DAY = 24 * 3600


@pytest.fixture
def proxy(server):
    with Proxy(server.port) as running:
        yield running


@pytest.fixture
def folder(ada, proxy, monkeypatch):
    """Makes this process Ada's machine, behind the proxy. Returns her state folder."""
    monkeypatch.setattr(os, "environ", ada.environment(KAPACITOR_URL=proxy.url))
    monkeypatch.chdir(ada.home)
    return state.state_dir()


def run(*arguments):
    result = CliRunner().invoke(cli, arguments)
    assert isinstance(result.exception, CliError | SystemExit | None), result.exc_info
    return result


def findings(result):
    return " ".join(
        finding["detail"] for finding in json.loads(run("doctor", "--json").stdout) if finding["result"] == result
    )


def noise(size):
    return " ".join(random.randbytes(4).hex() for _ in range(size // 9))


def session_of(person, *turns):
    path = person.write_transcript(claude_records(*turns))
    return RECORDED["claude"].locate(path.stem, path)


def queued(person, *turns):
    session = session_of(person, *turns)
    sending.capture(session, current_destination())
    return session


def move_clock(patch, seconds):
    now, now_ns = time.time, time.time_ns
    patch.setattr(time, "time", lambda: now() + seconds)
    patch.setattr(time, "time_ns", lambda: now_ns() + seconds * 10**9)


@pytest.mark.parametrize("refusal", ["html", "json", "hang up", "stall", 504])
def test_batches_shrink_until_they_pass(ada, folder, proxy, refusal):
    proxy.limit, proxy.refusal = 30_000, refusal
    session = session_of(ada, *(noise(9000) for _ in range(10)))
    client = Client(timeout=1.5 if refusal == "stall" else 30, patience=20)
    outcome = Uploader(client, session, UploadOptions()).run()
    assert proxy.refusals and not outcome.set_aside and len(ada.texts(session.id)) == 10


def test_a_line_that_outlasts_the_timeout_gets_more_time(server, ada, folder):
    session = session_of(ada, noise(200_000))
    with Link(server.port, bytes_per_second=50_000) as link:
        outcome = Uploader(Client(link.url, timeout=1.5), session, UploadOptions()).run()
    assert not outcome.set_aside and len(ada.texts(session.id)) == 1


def test_a_line_over_the_proxys_limit_is_cut_and_reported(ada, folder, proxy):
    proxy.limit = 30_000
    session = queued(ada, "before", noise(120_000), "after")
    assert run("sync").exit_code == 0
    assert ada.texts(session.id)[::2] == ["before", "after"] and CUT_SHORT in findings("note")
    assert not Uploader(Client(), session, UploadOptions()).run().rewritten


def test_a_dropped_connection_costs_a_modest_line_no_text(ada, folder, proxy):
    proxy.limit, proxy.refusal = 30_000, "hang up"
    session = session_of(ada, noise(90_000))
    with pytest.raises(Interrupted):
        Uploader(Client(), session, UploadOptions()).run()
    assert proxy.refusals == 3 and ada.get(f"/uploads/{session.id}")["files"] == {}


def test_the_queue_passes_a_stuck_session(ada, folder, proxy):
    stuck, behind = queued(ada, "terns"), queued(ada, "terns")
    proxy.blocked, proxy.refusal = stuck.id, 500
    assert "1 session still waiting" in str(run("sync").exception) and ada.found("terns") == [behind.id]
    proxy.blocked = ()
    assert run("sync").exit_code == 0 and len(ada.found("terns")) == 2


def test_a_session_whose_privacy_cannot_be_told_waits_alone(ada, folder):
    unknown = queued(ada, "terns")
    (choices,) = folder.glob("sessions/*.json")
    choices.write_bytes(b"")
    behind = queued(ada, "terns")
    assert str(choices) in str(run("sync").exception) and ada.found("terns") == [behind.id]
    assert f"{choices} is damaged" in findings("fail") and spool.waiting_jobs(unknown.id)


@pytest.mark.parametrize("damage", [b"[]", b'{"ignored_paths": ["/go'])
def test_damaged_settings_stop_recording(ada, folder, damage):
    session = queued(ada, "terns")
    (folder / "config.json").write_bytes(damage)
    assert run("sync").exit_code and "config.json is damaged" in findings("fail")
    assert ada.found("terns") == [] and spool.waiting_jobs(session.id)


def test_a_damaged_job_keeps_its_copy_blocks_nothing_and_is_repaired(ada, folder):
    session = queued(ada, "terns")
    (description,) = folder.glob("spool/*/job.json")
    whole, original = description.read_text(), session.files[0].path
    away = original.rename(ada.home / "away")
    without_session = json.dumps(json.loads(whole) | {"session": {}})
    behind = queued(ada, "terns")
    for damage in ("", "[]", "{}", whole[:40], '{"session_id": 1, "destination": [1, 2]}', without_session):
        description.write_text(damage)
        assert str(description) in str(run("sync").exception) and ada.found("terns") == [behind.id]
        assert description.with_name("0.jsonl").read_bytes() == away.read_bytes()
    assert str(description) in findings("fail") and str(description) in run("status").stdout
    away.rename(original)
    assert run("sync").exit_code == 0 and ada.texts(session.id) == ["terns"] and not description.parent.exists()


def test_an_erasure_removes_a_damaged_jobs_copy(ada, folder):
    session = queued(ada, "terns")
    next(folder.glob("spool/*/job.json")).write_text("")
    spool.queue_erasure(session.id, current_destination())
    assert not list(folder.glob("spool/*/0.jsonl"))


@pytest.mark.parametrize("damage", ["", "[1]", '{"claude": {"at": ', '{"claude": 5, "failures": [3], "session_id": 2}'])
def test_damaged_notes_are_named_and_stop_nothing(ada, folder, damage):
    old = session_of(ada, "terns before setup")
    os.utime(old.files[0].path, (1e9, 1e9))
    run("integrations", "add", "claude")
    missed = session_of(ada, "terns")
    names = ["watched.json", "failures.json", "accounts.json", "processes/1.json"]
    for name in names:
        state.state_path(name).write_text(damage)
    notes = findings("note")
    assert all(f"{name} is damaged" in notes for name in names)
    assert run("status").exit_code == 0 and run("sync").exit_code == 0
    assert ada.found("terns") == [missed.id] and "watched.json" not in findings("note")


@pytest.mark.parametrize("days", [365, -365])
def test_one_scan_under_a_wrong_clock_neither_stops_catch_up_nor_reaches_before_setup(ada, folder, days):
    old = session_of(ada, "terns before setup")
    os.utime(old.files[0].path, (time.time() - DAY,) * 2)
    run("integrations", "add", "claude")
    with pytest.MonkeyPatch.context() as patch:
        move_clock(patch, days * DAY)
        scan_for_missed()
        failures.note_failure(CliError("at the wrong time"))
    missed = session_of(ada, "terns")
    assert ("clock" in findings("note")) == (days > 0) and failures.recent_failures() == []
    run("sync")
    assert ada.found("terns") == [missed.id]


def test_versions_keep_their_order_when_the_clock_goes_back(ada, folder):
    with pytest.MonkeyPatch.context() as patch:
        move_clock(patch, 365 * DAY)
        session = queued(ada, "the first version")
    session.files[0].path.unlink()
    ada.write_transcript(claude_records("the second version"), session.id)
    sending.capture(session, current_destination())
    run("sync")
    assert ada.texts(session.id) == ["the second version"]


def fill_disk(patch):
    def no_space(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    patch.setattr(state, "atomic_file", no_space)


def test_with_a_full_folder_sessions_are_sent_directly_unless_withheld(ada, folder, monkeypatch):
    run("integrations", "add", "claude")
    allowed, disabled = session_of(ada, "terns"), session_of(ada, "terns")
    with editing_session_state(disabled.id) as choices:
        choices.disabled = True
    assert "Cannot write" not in findings("fail")
    fill_disk(monkeypatch)
    run("sync")
    assert ada.found("terns") == [allowed.id] and "No space left" in findings("fail")
    with pytest.raises(OSError), editing_session_state(allowed.id) as choices:
        choices.disabled = True  # a choice that cannot be saved must not seem to be


def test_a_hook_sends_its_turn_although_nothing_can_be_spooled_locked_or_noted(ada):
    folder = ada.home / ".config/kapacitor"
    folder.mkdir(parents=True)
    for name in ("spool", "locks", "processes"):
        (folder / name).touch()  # unlike permissions, this binds root too
    fire(ada, ada.write_transcript(claude_records("terns")), ada.home)
    wait_for(lambda: ada.found("terns"))
    assert "Cannot write" in ada.cli("doctor", expect=2).stdout


@pytest.mark.parametrize("fault", ["lost answer", "full disk"])
def test_a_login_outlasts_a_bad_refresh(ada, folder, proxy, monkeypatch, fault):
    del os.environ["KAPACITOR_TOKEN"]
    first = redeem(ada, new_code(ada))
    credentials.save_login(proxy.url, first | {"refresh_at": 0})
    if fault == "full disk":
        fill_disk(monkeypatch)
    else:
        proxy.loses_answer_to = "/oauth/token"
    assert Client().get("/api/me")["username"] == "ada" and proxy.loses_answer_to is None
    assert first["refresh_token"] not in (folder / "tokens.json").read_text()


def test_a_day_of_failing_is_announced_once_for_each_spell(ada, folder, proxy):
    proxy.refusal = 500
    for _ in range(2):
        proxy.blocked = queued(ada, "terns").id
        run("sync")
        assert take_failure_notice() == ""
        with pytest.MonkeyPatch.context() as patch:
            move_clock(patch, DAY + 60)
            assert "kapacitor doctor" in take_failure_notice() and take_failure_notice() == ""
        proxy.blocked = ()
        run("sync")


def test_one_old_failure_is_not_announced(folder, monkeypatch):
    failures.note_failure(CliError("an odd payload"))
    move_clock(monkeypatch, 3 * DAY)
    assert take_failure_notice() == ""


def test_the_notice_opens_a_session_with_the_server_down_and_memories_off(ada, folder):
    os.environ["KAPACITOR_URL"] = down = f"http://127.0.0.1:{free_port()}"
    state.write_state("config.json", {"memories": False})
    with pytest.MonkeyPatch.context() as patch:
        move_clock(patch, -2 * DAY)
        path = queued(ada, "terns").files[0].path
        run("sync")
    answers = [fire(ada, path, ada.home, "SessionStart", KAPACITOR_URL=down) for _ in range(2)]
    assert "kapacitor doctor" in answers[0] and answers[1] == ""
