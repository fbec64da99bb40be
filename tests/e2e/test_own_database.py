"""The server with no database configured, as `make run` starts it."""

import contextlib
import subprocess

import psutil
import pytest

from tests.support.browsers import Visitor
from tests.support.mcp_client import assert_recall_chain, proxy
from tests.support.people import Person, make_checkout
from tests.support.servers import ROOT, SAMPLES, Server, clean_environment, scratch_dir, wait_for


def all_ended(processes):
    def is_running(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    return not any(map(is_running, processes))


def assert_a_password_needs_no_team(server):
    """The server has only one."""
    linked, returning = Visitor(server.url), Visitor(server.url)
    linked.get(server.command("signin-link", "local", "bob").stdout.strip())
    linked.post("/settings/password", password="four unrelated words")
    form = returning.get("/signin")
    assert 'name="team"' not in form.text
    returning.submit(form, username="bob", password="four unrelated words")
    assert returning.signed_in_as == ("bob", "local")


def test_first_start_kill_9_and_stop(tmp_path):
    with scratch_dir() as data:
        server = Server(tmp_path, data_dir=data / ("long" * 30)).start()
        try:
            me = Person(server.url, None, "me", tmp_path)
            wait_for(lambda: "kapacitor import" in server.log.read_text())
            me.cli("import", "--all", "--yes", logged_in=False, CLAUDE_CONFIG_DIR=SAMPLES / "claude")
            assert me.http.get("/api/sessions/search?q=kafka").status_code == 401
            assert server.command("serve", "--port", server.port + 1).returncode == 2
            assert server.command("member", "add", "local", "bob").returncode == 0
            assert_a_password_needs_no_team(server)
            login = (tmp_path / ".config/kapacitor/tokens.json").read_text()

            children = psutil.Process(server.process.pid).children(recursive=True)
            server.kill()
            server.start()
            wait_for(lambda: all_ended(children))
            assert "Kafka" in me.cli("find", "kafka", logged_in=False).stdout
            assert (tmp_path / ".config/kapacitor/tokens.json").read_text() == login
            for child in psutil.Process(server.process.pid).children():
                if child.name() in ("postgres", "valkey-server"):
                    child.kill()
            wait_for(lambda: "postgres stopped" in server.log.read_text())
            wait_for(lambda: me.http.get("/readyz").json().get("redis") == "ok")
            assert "Kafka" in me.cli("find", "kafka", logged_in=False).stdout
            children = psutil.Process(server.process.pid).children(recursive=True)
        finally:
            server.stop()
        wait_for(lambda: all_ended(children))
        token = server.command("token", "create", "local", "bob").stdout
        assert token.startswith("kap_") and token.count("\n") == 1
        refused = server.command("token", "create", "nowhere", "bob")
        assert refused.returncode == 2 and "tenant create nowhere" in refused.stderr


@pytest.fixture
def installed(tmp_path):
    """The wheel, built through the sdist, in an environment outside the checkout."""
    uv, venv = ROOT / "scripts" / "uv", tmp_path / "venv"
    subprocess.run([uv, "build", "--quiet", "--out-dir", tmp_path, ROOT], check=True)
    subprocess.run([uv, "venv", "--quiet", venv], check=True)

    def install(extra=""):
        wheel = next(tmp_path.glob("*.whl"))
        subprocess.run([uv, "pip", "install", "--quiet", "--python", venv, f"{wheel}{extra}"], check=True, cwd=tmp_path)
        return venv / "bin"

    return install


def test_the_wheel_runs_the_server_and_the_chain(installed, tmp_path):
    thin = subprocess.run([installed() / "kapacitor-server", "serve"], capture_output=True, text=True)
    assert thin.returncode and "[server]" in thin.stderr
    programs = installed("[server]")
    environment = clean_environment(tmp_path, CODEX_HOME=SAMPLES / "codex")
    with scratch_dir() as data, Server(tmp_path, program=programs / "kapacitor-server", data_dir=data):
        subprocess.run([programs / "kapacitor", "import", "--all", "--yes"], env=environment, check=True, cwd=tmp_path)
        checkout = make_checkout(tmp_path / "work", "https://github.com/acme/checkout-svc")
        with proxy(environment, checkout, program=programs / "kapacitor") as agent:
            assert_recall_chain(agent, "why not a Redis lock?", "can expire mid-payment")
