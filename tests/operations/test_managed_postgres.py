"""What a managed PostgreSQL gives you: an admin who is no superuser, and a URL with options."""

import asyncio
import subprocess

import psycopg
import pytest

from kapacitor_server.database_urls import connect_seconds, for_both_drivers
from kapacitor_server.db.migrate import migrate, require_current_schema
from kapacitor_server.db.pool import Database
from kapacitor_server.problems import SetupError
from kapacitor_server.settings import load_settings
from tests.support.daemons import Postgres
from tests.support.servers import ROOT, Server, scratch_dir


async def ping(url):
    async with Database.open(url) as database:
        await database.ping()


def test_an_admin_who_is_no_superuser_creates_the_database():
    with scratch_dir() as folder, Postgres(folder / "postgres") as postgres:
        postgres.admin("DROP DATABASE kapacitor")
        postgres.admin("DROP ROLE kapacitor")
        postgres.admin("CREATE ROLE admin LOGIN CREATEROLE CREATEDB")
        as_admin = f"postgresql://admin@127.0.0.1:{postgres.port}/postgres"
        done = subprocess.run(
            [postgres.program.with_name("psql"), as_admin, "--file", ROOT / "deploy" / "create-database.sql"],
            env={"HOME": str(folder), "KAPACITOR_DB_PASSWORD": "it's secret"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        migrate(postgres.url)
        with psycopg.connect(postgres.url) as connection:
            owner = connection.execute("SELECT tableowner FROM pg_tables WHERE tablename = 'sessions'").fetchone()
        assert owner == ("kapacitor",)


def test_usual_options_work_with_both_drivers(server):
    options = "connect_timeout=7&channel_binding=prefer&gssencmode=disable&sslmode=prefer&options=-c%20work_mem%3D8MB"
    url = f"{server.settings['database_url']}&{options}"
    require_current_schema(url)
    asyncio.run(ping(url))
    assert connect_seconds(url) == 7


def test_the_systems_certificates_imply_full_verification():
    url = for_both_drivers("postgresql://db.example.com/kapacitor?sslrootcert=system")
    assert "sslrootcert=/" in url and url.endswith("&sslmode=verify-full")


@pytest.mark.parametrize(
    ("option", "advice"),
    [
        ("channel_binding=require", "channel_binding.*sslmode=verify-full"),
        ("gssencmode=require", "gssencmode.*only as prefer or disable"),
        ("require_auth=scram-sha-256", "require_auth.*does not support"),
        ("keepalives_idle=30", "keepalives_idle.*Remove it"),
        ("connect_timeout=soon", "whole number of seconds"),
        ("sslrootcert=system&sslmode=require", "needs sslmode=verify-full"),
    ],
)
def test_an_option_that_the_server_cannot_honour_is_refused(monkeypatch, option, advice):
    monkeypatch.setenv("KAPACITOR_DATABASE_URL", f"postgresql://kapacitor:hunter2@db.example.com/kapacitor?{option}")
    with pytest.raises(SetupError, match=advice) as refusal:
        load_settings()
    assert "hunter2" not in str(refusal.value)


def test_a_demand_in_libpqs_variables_is_refused_too(monkeypatch):
    monkeypatch.setenv("KAPACITOR_DATABASE_URL", "postgresql://db.example.com/kapacitor")
    monkeypatch.setenv("PGCHANNELBINDING", "prefer")
    assert load_settings().database_url
    monkeypatch.setenv("PGCHANNELBINDING", "require")
    with pytest.raises(SetupError, match="PGCHANNELBINDING"):
        load_settings()


def test_migrate_refuses_what_serve_would(server, tmp_path):
    demanding = Server(tmp_path, database_url=f"{server.settings['database_url']}&channel_binding=require")
    done = demanding.command("migrate")
    assert done.returncode == 2 and "channel_binding" in done.stderr
