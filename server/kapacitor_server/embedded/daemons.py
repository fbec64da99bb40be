"""Starts, restarts and stops one PostgreSQL or Valkey. Both listen only on a socket in a private folder."""

import contextlib
import hashlib
import logging
import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import psutil
import psycopg
import redis

from kapacitor_server.embedded.account import Account
from kapacitor_server.embedded.programs import DEFAULT_POSTGRES, find_program
from kapacitor_server.problems import SetupError
from kapacitor_server.settings import Settings

_log = logging.getLogger(__name__)

_MAX_SOCKET_DIR_BYTES = 85
_START_SECONDS = 120
_IMPOSSIBLE_PID = 2**22 + 1
"""Linux gives no process an id above 2**22."""
_POSTGRES_OPTIONS = {
    "listen_addresses": "",
    "shared_buffers": "512MB",
    "max_wal_size": "2GB",
    "max_connections": "200",
    "random_page_cost": "1.1",
    # A failed statement's text and parameters may be a transcript's.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
    "log_checkpoints": "off",
}


def socket_dir(data_dir: Path) -> Path:
    beside_data = data_dir / "run"
    if len(bytes(beside_data)) <= _MAX_SOCKET_DIR_BYTES and "," not in str(beside_data):
        return beside_data
    return Path("/tmp") / f"kapacitor-{hashlib.sha256(bytes(data_dir)).hexdigest()[:16]}"


def database_url(data_dir: Path, user: str = "kapacitor", database: str = "kapacitor") -> str:
    return f"postgresql://{user}@/{database}?host={quote(str(socket_dir(data_dir)))}&port=5432"


def accepts_connections(url: str) -> bool:
    try:
        psycopg.connect(url, connect_timeout=2).close()
    except psycopg.OperationalError:
        return False
    return True


@contextmanager
def run_postgres(settings: Settings) -> Iterator[str]:
    """Yields the URL of a database that an ordinary role owns."""
    cluster = settings.data_dir / "postgres"
    version_file = cluster / "PG_VERSION"
    major = int(version_file.read_text()) if version_file.exists() else DEFAULT_POSTGRES
    postgres = find_program(settings, "postgres", postgres_major=major)
    account = Account.for_paths(cluster, postgres)
    sockets = socket_dir(settings.data_dir)
    account.make_private_dir(sockets)
    log = settings.data_dir / "postgres.log"
    if not version_file.exists():
        _create_cluster(account, find_program(settings, "initdb"), cluster, log)
    account.make_private_dir(cluster)
    _stop_orphan(cluster, sockets)
    options = [f"--{name}={value}" for name, value in _POSTGRES_OPTIONS.items()]
    admin_url = database_url(settings.data_dir, "postgres", "postgres")
    command: list[str | Path] = [postgres, "-D", cluster, "-k", sockets, *options]
    with _running(account, command, log, signal.SIGINT, lambda: accepts_connections(admin_url)):
        with psycopg.connect(admin_url, autocommit=True) as admin:
            with contextlib.suppress(psycopg.errors.DuplicateObject):
                admin.execute("CREATE ROLE kapacitor LOGIN")
            if not admin.execute("SELECT FROM pg_database WHERE datname = 'kapacitor'").rowcount:
                admin.execute("CREATE DATABASE kapacitor OWNER kapacitor")
        if settings.semantic is not False:
            # Only a superuser may create the extension. If pgvector is missing, the server reports that later.
            superuser_url = database_url(settings.data_dir, "postgres")
            with contextlib.suppress(psycopg.Error), psycopg.connect(superuser_url) as admin:
                admin.execute("CREATE EXTENSION IF NOT EXISTS vector")
        yield database_url(settings.data_dir)


@contextmanager
def run_valkey(settings: Settings) -> Iterator[str]:
    valkey = find_program(settings, "valkey-server", "redis-server")
    account = Account.for_paths(settings.data_dir / "postgres", valkey)
    sockets = socket_dir(settings.data_dir)
    account.make_private_dir(sockets)
    url = f"unix://{quote(str(sockets / 'valkey.sock'))}"
    client = redis.Redis.from_url(url)

    def answers() -> bool:
        with contextlib.suppress(redis.RedisError):
            return bool(client.ping())
        return False

    if answers():  # This Valkey was left running by a server that was killed.
        with contextlib.suppress(redis.RedisError):
            client.shutdown(nosave=True)
    command: list[str | Path] = [valkey, "--port", "0", "--unixsocket", sockets / "valkey.sock"]
    command += ["--save", "", "--dir", sockets]
    with client, _running(account, command, settings.data_dir / "valkey.log", signal.SIGTERM, answers):
        yield url


def _create_cluster(account: Account, initdb: Path, cluster: Path, log: Path) -> None:
    """Built aside and renamed, so an interrupted first start leaves nothing half made."""
    draft = cluster.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    account.make_private_dir(draft)
    options = ["-U", "postgres", "-E", "UTF8", "--locale=C", "--auth-local=trust", "--auth-host=reject"]
    with log.open("ab") as output:
        if account.start([initdb, "-D", draft, *options], output, signal.SIGTERM).wait():
            raise SetupError(f"initdb failed:\n{_tail(log)}")
    draft.rename(cluster)


def _stop_orphan(cluster: Path, sockets: Path) -> None:
    """Stops a PostgreSQL that outlived a killed server, and clears lock files whose pid is stale."""
    pid_file = cluster / "postmaster.pid"
    with contextlib.suppress(FileNotFoundError, ValueError, IndexError, ProcessLookupError):
        pid = int(pid_file.read_text().split()[0])
        if _runs_on(pid, cluster):
            os.kill(pid, signal.SIGINT)
            if not _wait_until(lambda: not _runs_on(pid, cluster)):
                raise SetupError(f"PostgreSQL (process {pid}) still runs on {cluster}. Stop it first.")
        if pid_file.exists():
            # PostgreSQL will not start if some other program now has that id, so the id is replaced. The rest of
            # the file stays, as it lets PostgreSQL check that none of the old backends is left.
            _, rest = pid_file.read_text().split("\n", 1)
            pid_file.write_text(f"{_IMPOSSIBLE_PID}\n{rest}")
    (sockets / ".s.PGSQL.5432.lock").unlink(missing_ok=True)


def _runs_on(pid: int, cluster: Path) -> bool:
    """Whether this process is the cluster's server. After a crash, its id may belong to some other program."""
    try:
        command_line = " ".join(psutil.Process(pid).cmdline())
    except (psutil.Error, ValueError):  # PostgreSQL in single-user mode writes a negative id, which psutil refuses.
        return False
    return str(cluster) in command_line


@contextmanager
def _running(
    account: Account,
    command: Sequence[str | Path],
    log: Path,
    stop: signal.Signals,
    is_ready: Callable[[], bool],
) -> Iterator[None]:
    def start() -> subprocess.Popen[bytes]:
        with log.open("ab") as output:
            return account.start(command, output, stop)

    process = start()
    stopping = threading.Event()
    restarting = threading.Lock()

    def has_exited() -> bool:
        return process.poll() is not None

    def restart_when_it_dies() -> None:
        nonlocal process
        while not stopping.wait(1):
            # A start that fails, as it may on a full disk, is tried again a second later.
            with restarting, contextlib.suppress(OSError, SetupError):
                if has_exited() and not stopping.is_set():
                    _log.warning("%s stopped; starting it again. See %s", Path(command[0]).name, log)
                    process = start()

    try:
        settled = _wait_until(lambda: has_exited() or is_ready())
        if not settled or has_exited():
            raise SetupError(f"{Path(command[0]).name} did not start. The end of {log}:\n{_tail(log)}")
        threading.Thread(target=restart_when_it_dies, daemon=True).start()
        yield
    finally:
        with restarting:
            stopping.set()
            process.send_signal(stop)
        try:
            process.wait(60)
        except subprocess.TimeoutExpired:
            process.kill()


def _wait_until(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _START_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.03)
    return True


def _tail(log: Path) -> str:
    return "\n".join(log.read_text(errors="replace").splitlines()[-10:])
