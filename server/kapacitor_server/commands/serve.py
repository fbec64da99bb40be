"""`serve`, `migrate` and `distribute`."""

import os
import signal
import socket
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import click

from kapacitor_server.commands.demo import load_demo
from kapacitor_server.commands.first_run import welcome
from kapacitor_server.commands.operator import remember_public_url, with_services
from kapacitor_server.context import Services
from kapacitor_server.db import migrate as schema
from kapacitor_server.embedded.stores import database_for_command, stores_for_server
from kapacitor_server.logs import configure_logs
from kapacitor_server.metrics import SHARED_FOLDER_VARIABLE
from kapacitor_server.problems import SetupError
from kapacitor_server.search.meaning.availability import why_no_meaning
from kapacitor_server.search.meaning.fetching import load_in_turn
from kapacitor_server.search.meaning.loading import check_meaning
from kapacitor_server.settings import Settings, load_settings


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", default=5108, type=click.IntRange(1, 65535), show_default=True)
@click.option("--workers", default=1, type=click.IntRange(1), metavar="N", show_default=True)
@click.option("--demo", is_flag=True, help="Serve sample data from a throwaway database.")
def serve(host: str, port: int, workers: int, demo: bool) -> None:
    """Serve the API, MCP and the dashboard.

    Without KAPACITOR_DATABASE_URL it runs its own PostgreSQL and Valkey, and on the first start creates a local
    tenant and logs this machine's CLI in.
    """
    configured = load_settings()
    configure_logs(configured.log_level)
    _require_free_port(host, port)
    # Exiting by an exception closes the stack below, which stops the databases in order.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda *_: sys.exit(0))
    configured.public_url = configured.public_url or _local_url(host, port)
    with ExitStack() as stack:
        if demo:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kapacitor-demo-")))
            scratch.chmod(0o711)
            configured.database_url = configured.redis_url = None
            configured.data_dir = scratch
            os.environ["KAPACITOR_DEMO"] = "on"
        settings = stack.enter_context(stores_for_server(configured))
        if not settings.auto_migrate and configured.database_url:
            schema.require_current_schema(configured.database_url)
        schema.migrate(str(settings.database_url), settings.semantic)
        if settings.semantic:
            _require_model(settings)
        if workers > 1:
            os.environ[SHARED_FOLDER_VARIABLE] = stack.enter_context(tempfile.TemporaryDirectory(prefix="kapacitor-"))
        greeting = f"Kapacitor is running at {settings.public_url}"
        if settings.semantic is None:
            greeting += "\n" + with_services(settings, _outlook_for_meaning)
        if configured.database_url:
            # A database that cannot be used is reported here, as a worker could only write that to its log.
            with_services(settings, lambda services: services.db.ping())
        else:
            remember_public_url(settings)
            greeting += with_services(settings, load_demo if demo else welcome)
        _run_workers(settings, host, port, workers, greeting)


def _local_url(host: str, port: int) -> str:
    """The URL at which this machine reaches a server that listens on `host`."""
    loopback_for_wildcard = {"0.0.0.0": "127.0.0.1", "::": "::1"}
    host = loopback_for_wildcard.get(host, host)
    is_ipv6 = ":" in host
    return f"http://[{host}]:{port}" if is_ipv6 else f"http://{host}:{port}"


async def _outlook_for_meaning(services: Services) -> str:
    await check_meaning(services)
    return f"{why_no_meaning(services)} Until then, searches are by keyword."


def _require_model(settings: Settings) -> None:
    try:
        load_in_turn(settings.semantic_model, settings.cache_dir)
    except ImportError:
        raise SetupError(
            "KAPACITOR_SEMANTIC=on needs its extra. In a clone, run: pip install '.[server,semantic]'"
        ) from None
    except Exception as error:
        raise SetupError(f"Cannot load KAPACITOR_SEMANTIC_MODEL: {error}") from None


def _require_free_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise SetupError(
            f"Cannot listen on {host}:{port} ({error.strerror}). Choose another --port or --host."
        ) from None


def _run_workers(settings: Settings, host: str, port: int, workers: int, greeting: str) -> None:
    import uvicorn

    for name in ("database_url", "redis_url", "public_url"):
        os.environ[f"KAPACITOR_{name.upper()}"] = getattr(settings, name)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the arrays are small, and idle threads spin
    threading.Thread(target=_greet_when_listening, args=(host, port, greeting), daemon=True).start()
    uvicorn.run(
        "kapacitor_server.app:worker_app",
        factory=True,
        host=host,
        port=port,
        workers=workers,
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        forwarded_allow_ips=settings.trusted_proxies,
        timeout_keep_alive=130,  # longer than proxies keep a connection, or they would reuse one as it closes
        timeout_graceful_shutdown=25,
        timeout_worker_healthcheck=30,
    )


def _greet_when_listening(host: str, port: int, greeting: str) -> None:
    while True:
        try:
            socket.create_connection((host, port), timeout=1).close()
        except OSError:
            time.sleep(0.05)
        else:
            click.echo(greeting)
            return


@click.command()
def migrate() -> None:
    """Bring the database's schema up to date. `serve` does this too."""
    settings = load_settings()
    with database_for_command(settings) as url:
        has_vector_tables = schema.migrate(url, settings.semantic)
    click.echo("The schema is up to date.", err=True)
    if settings.semantic is None and not has_vector_tables:
        click.echo(
            "Searches will be by keyword alone. For search by meaning, install pgvector 0.7 or later, have a superuser "
            "run CREATE EXTENSION vector in this database, and migrate again.",
            err=True,
        )


@click.command()
@click.option(
    "--shards",
    default=32,
    type=click.IntRange(1, 1024),
    metavar="N",
    show_default=True,
    help="Into how many parts the tenants are divided. No more workers than this can share them.",
)
def distribute(shards: int) -> None:
    """Spread the tenants over the workers of a Citus cluster: all of them, or none.

    KAPACITOR_DATABASE_URL names the coordinator. Stop all servers first. It is safe to repeat.
    """
    url = load_settings().database_url
    if not url:
        raise SetupError("Set KAPACITOR_DATABASE_URL to the coordinator of a Citus cluster. See docs/citus.md.")
    has_changed = schema.distribute(url, shards)
    click.echo(f"The database is {'now' if has_changed else 'already'} distributed by tenant.", err=True)


COMMANDS = [serve, migrate, distribute]
