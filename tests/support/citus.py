"""A Citus coordinator and its workers on loopback ports, from the programs in KAPACITOR_PROGRAMS_DIR."""

import json
import subprocess
from contextlib import ExitStack, contextmanager

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from kapacitor_server.db import migrate
from kapacitor_server.embedded.programs import find_program
from kapacitor_server.settings import Settings
from tests.support.daemons import Postgres, Valkey
from tests.support.servers import Stores, scratch_dir

SHARDS = 4
_OPTIONS = {
    "shared_preload_libraries": "citus",
    "shared_buffers": "64MB",
    "max_locks_per_transaction": 256,
    "fsync": "off",  # Tests kill processes, never the machine.
    "logging_collector": "on",
    "log_destination": "jsonlog",
    "log_filename": "postgres",
    "citus.local_hostname": "127.0.0.1",
    "citus.multi_task_query_log_level": "log",
}
_ACROSS_TENANTS = "AS admits_newcomer"
"""Marks sign-in's search for a person's tenants."""
_SHARD_OF_TENANT = "SELECT get_shard_id_for_distribution_column(%s::regclass, %s::bigint)"
_PORT_OF_SHARD = "SELECT nodeport FROM pg_dist_shard_placement WHERE shardid = %s"


class Node(Postgres):
    def arguments(self):
        return [*super().arguments(), *(f"--{name}={value}" for name, value in _OPTIONS.items())]

    def run(self, database, statement, parameters=None):
        """As a superuser."""
        with psycopg.connect(self.admin_url, dbname=database, autocommit=True) as connection:
            cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else None


class CitusStores(Stores):
    """`new_database` gives an ordinary one, on the coordinator alone."""

    def __init__(self, stack, folder):
        self._stack, self._folder, self._nodes_by_port = stack, folder, {}
        self.coordinator = self.new_node("coordinator")
        self.workers = [self.new_node("worker1"), self.new_node("worker2")]
        super().__init__(self.coordinator.admin_url, stack.enter_context(Valkey(folder / "valkey")).url)

    def new_node(self, name):
        node = self._stack.enter_context(Node(self._folder / name))
        self._nodes_by_port[node.port] = node
        return node

    def add_citus(self, url):
        """Does the superuser's part of docs/citus.md."""
        database = database_of(url)
        self.coordinator.run(database, "CREATE EXTENSION citus")
        self.coordinator.run(database, "SELECT citus_set_coordinator_host('127.0.0.1', %s)", [self.coordinator.port])
        for worker in self.workers:
            self.add_worker(url, worker)

    def add_worker(self, url, worker):
        database = database_of(url)
        worker.admin(f"CREATE DATABASE {database} OWNER kapacitor")
        worker.run(database, "CREATE EXTENSION citus")
        self.coordinator.run(database, "SELECT citus_add_node('127.0.0.1', %s)", [worker.port])

    def database_to_serve(self, with_pgvector=False):
        """The server adds the tables for vectors afterwards, as it would on a cluster that gains pgvector."""
        url = self.new_database(with_pgvector)
        self.add_citus(url)
        migrate.distribute(url, SHARDS)
        return url

    def shard_of(self, url, team, table="members"):
        [(shard,)] = self.coordinator.run(database_of(url), _SHARD_OF_TENANT, [table, team.ctx.caller.tenant_id])
        return shard

    def worker_of(self, url, team):
        [(port,)] = self.coordinator.run(database_of(url), _PORT_OF_SHARD, [self.shard_of(url, team)])
        return self._nodes_by_port[port]

    def unrouted_statements(self):
        """Those that a server has sent to more than one shard."""
        lines = (self.coordinator.folder / "log" / "postgres.json").read_text().splitlines()
        statements = {
            " ".join(entry["statement"].split())
            for entry in map(json.loads, lines)
            if entry["message"].startswith("multi-task query") and entry.get("application_name") == "kapacitor-server"
        }
        # Citus also logs a generic plan for an UPDATE or DELETE, which it never runs. check_statements.py covers those.
        queries = [statement for statement in statements if not statement.startswith(("UPDATE", "DELETE"))]
        # A query with no parameter is a test's own.
        return sorted(query for query in queries if "$1" in query and _ACROSS_TENANTS not in query)


def database_of(url):
    return conninfo_to_dict(url)["dbname"]


@contextmanager
def running_citus():
    pg_config = find_program(Settings(), "postgres").with_name("pg_config")
    libraries = subprocess.run([pg_config, "--pkglibdir"], env={}, capture_output=True, text=True).stdout.strip()
    if not list(pg_config.parent.joinpath(libraries).glob("citus.*")):
        pytest.exit("Set KAPACITOR_PROGRAMS_DIR to the folders of a PostgreSQL that has Citus, and of Valkey.", 2)
    with scratch_dir() as folder, ExitStack() as stack:
        yield CitusStores(stack, folder)
