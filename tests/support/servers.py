"""Real PostgreSQL, Valkey and server processes for tests and benchmarks."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import psycopg
from psycopg.conninfo import conninfo_to_dict

from kapacitor_server.embedded import daemons
from kapacitor_server.settings import Settings
from tests.support.preloaded import PreloadedProcess

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "tests" / "samples"
_PROGRAM = BIN / "kapacitor-server"
_PASSED_ON = ("KAPACITOR_CACHE_DIR", "KAPACITOR_PROGRAMS_DIR", "SSL_CERT_FILE", "SSL_CERT_DIR", "TMPDIR")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, seconds=60, what="the condition"):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.05)
    return result


def clean_environment(home, **variables):
    """Nothing of the developer's own agents or logins gets in."""
    kept = {name: value for name, value in os.environ.items() if name in _PASSED_ON or name.startswith("HF_")}
    base = {"PATH": f"{BIN}:{os.environ['PATH']}", "HOME": str(home), "LANG": "C.UTF-8"}
    base["KAPACITOR_CACHE_DIR"] = str(Settings().cache_dir)
    base["KAPACITOR_SEMANTIC"] = "off"  # Loading the model takes seconds, so a test that needs it says so.
    return base | kept | {name: str(value) for name, value in variables.items()}


@contextmanager
def scratch_dir():
    """Short enough for a socket, and open to the account that PostgreSQL runs as."""
    path = Path(tempfile.mkdtemp(prefix="kap-", dir="/tmp"))
    path.chmod(0o755)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


@dataclass
class Stores:
    admin_url: str
    redis_url: str

    def url(self, database, user="kapacitor"):
        admin = conninfo_to_dict(self.admin_url)
        password = admin.get("password", "") if user == admin["user"] else "test"
        return f"postgresql://{user}:{password}@/{database}?host={admin['host']}&port={admin['port']}"

    def new_database(self, with_pgvector=False):
        """Owned by a role that is no superuser."""
        name = f"test_{uuid.uuid4().hex[:12]}"
        with psycopg.connect(self.admin_url, autocommit=True) as admin:
            if not admin.execute("SELECT FROM pg_roles WHERE rolname = 'kapacitor'").rowcount:
                admin.execute("CREATE ROLE kapacitor LOGIN PASSWORD 'test'")
            admin.execute(f"CREATE DATABASE {name} OWNER kapacitor")
        if with_pgvector:
            with psycopg.connect(self.as_superuser(self.url(name))) as admin:
                admin.execute("CREATE EXTENSION vector")
        return self.url(name)

    def database_to_serve(self, with_pgvector=False):
        """For the servers that most tests share."""
        return self.new_database(with_pgvector)

    def as_superuser(self, url):
        return self.url(conninfo_to_dict(url)["dbname"], conninfo_to_dict(self.admin_url)["user"])


@contextmanager
def running_stores(containers=False):
    with ExitStack() as stack:
        if containers:
            from testcontainers.postgres import PostgresContainer
            from testcontainers.redis import RedisContainer

            postgres = stack.enter_context(PostgresContainer("pgvector/pgvector:pg18", driver=None))
            valkey = stack.enter_context(RedisContainer("valkey/valkey:9"))
            redis_url = f"redis://{valkey.get_container_host_ip()}:{valkey.get_exposed_port(6379)}"
            yield Stores(postgres.get_connection_url(), redis_url)
        else:
            settings = Settings(data_dir=stack.enter_context(scratch_dir()))
            stack.enter_context(daemons.run_postgres(settings))
            redis_url = stack.enter_context(daemons.run_valkey(settings))
            yield Stores(daemons.database_url(settings.data_dir, "postgres", "postgres"), redis_url)


class Server:
    """`kapacitor-server serve` in a process of its own. Keywords are settings, without their prefix."""

    may_preload = False
    """Tests turn this on. Benchmarks measure a process that started as a real one does."""

    def __init__(self, home, *options, program=_PROGRAM, **settings):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.home, self.options, self.program, self.settings = Path(home), options, program, settings
        self.log = self.home / f"server-{self.port}.log"
        self.process = None

    @property
    def environment(self):
        return clean_environment(
            self.home, **{f"KAPACITOR_{name.upper()}": value for name, value in self.settings.items()}
        )

    def start(self):
        self.process = self._launch(["serve", "--port", self.port, *self.options], (os.devnull, self.log, self.log))
        wait_for(self.is_ready, 180, "the server")
        return self

    def _launch(self, arguments, streams):
        arguments = list(map(str, arguments))
        # A server that runs its own databases is how the real script is tested.
        if self.may_preload and self.program == _PROGRAM and "database_url" in self.settings:
            return PreloadedProcess(arguments, self.environment, self.home, streams)
        with open(streams[0], "rb") as typed, open(streams[1], "ab") as output, open(streams[2], "ab") as errors:
            files = {"stdin": typed, "stdout": output, "stderr": errors}
            return subprocess.Popen([self.program, *arguments], env=self.environment, cwd=self.home, **files)

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            socket.create_connection(("127.0.0.1", self.port)).close()
            return httpx.get(f"{self.url}/readyz", verify=False).is_success
        except (OSError, httpx.TransportError):
            return False

    def command(self, *arguments, stdin=""):
        with tempfile.TemporaryDirectory() as folder:
            typed, output, errors = streams = [Path(folder, name) for name in ("in", "out", "err")]
            typed.write_text(stdin)
            status = self._launch(arguments, streams).wait()
            done = subprocess.CompletedProcess(arguments, status, output.read_text(), errors.read_text())
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.stop()
