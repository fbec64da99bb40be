"""Naming an agent's process, so that its hooks and its MCP proxy agree on the session."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from kapacitor.local.processes import calling_agent, note_session_of_process
from tests.support.servers import BIN, wait_for

on_linux = pytest.mark.skipif(not psutil.LINUX, reason="reads /proc")


def pid_that_has_exited():
    with subprocess.Popen(["true"]) as process:
        return process.pid


def test_a_child_gives_us_the_same_name_directly_and_through_shells():
    ask = [sys.executable, "-c", "from kapacitor.local.processes import calling_agent; print(calling_agent())"]
    shell = ["sh", "-c", '"$@"; exit', "sh"]  # the `exit` stops the shell from replacing itself with the command
    names = {subprocess.check_output(command, text=True).strip() for command in (ask, [*shell, *shell, *ask])}
    assert names == {calling_agent(os.getpid())}


def test_a_parent_that_has_exited_has_no_name():
    assert calling_agent(pid_that_has_exited()) is None


@on_linux
def test_the_name_holds_the_start_tick_and_survives_setting_the_clock(tmp_path, monkeypatch):
    pid = os.getpid()
    start_tick = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[19]
    assert calling_agent(pid) == f"{pid}-{start_tick}"

    # Setting the clock moves the boot time that the kernel reports, and nothing in the process's own folder.
    created = psutil.Process(pid).create_time()
    (tmp_path / str(pid)).symlink_to(f"/proc/{pid}")
    an_hour_later = f"btime {psutil.boot_time() + 3600:.0f}"
    (tmp_path / "stat").write_text(re.sub(r"btime \d+", an_hour_later, Path("/proc/stat").read_text()))
    monkeypatch.setattr(psutil, "PROCFS_PATH", str(tmp_path))
    assert psutil.Process(pid).create_time() == pytest.approx(created + 3600, abs=2)
    assert calling_agent(pid) == f"{pid}-{start_tick}"


def test_an_old_note_is_forgotten_only_once_its_process_has_exited(tmp_path, monkeypatch):
    monkeypatch.setenv("KAPACITOR_CONFIG_DIR", str(tmp_path))
    running, exited = f"{os.getpid()}-1", f"{pid_that_has_exited()}-1"
    for process in (running, exited):
        note_session_of_process(process, "old")
        os.utime(tmp_path / f"processes/{process}.json", (0, 0))
    note_session_of_process("1-1", "new")
    assert {path.stem for path in tmp_path.glob("processes/*.json")} == {running, "1-1"}


def test_the_proxy_follows_a_start_hook_that_ran_in_a_shell_rather_than_its_own_environment(ada):
    before_clear, after_clear = ada.upload("terns"), ada.upload("terns")
    payload = json.dumps({"session_id": after_clear, "hook_event_name": "SessionStart"})
    subprocess.run(
        ["sh", "-c", '"$0" hook; exit', BIN / "kapacitor"], input=payload.encode(), env=ada.environment(), check=True
    )
    wait_for(lambda: list(ada.home.glob(".config/kapacitor/processes/*.json")))
    search = {"name": "search_sessions", "arguments": {"query": "terns"}}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": search})
    answer = json.loads(ada.cli("mcp", "sessions", stdin=request, CLAUDE_CODE_SESSION_ID=before_clear).stdout)
    # A search leaves out the session that makes it.
    assert [hit["session_id"] for hit in answer["result"]["structuredContent"]["hits"]] == [before_clear]
