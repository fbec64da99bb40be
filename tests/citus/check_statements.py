"""Has Citus plan each of the server's named statements, also those that no other test runs there."""

import importlib
import pkgutil
import re

import psycopg

import kapacitor_server
from kapacitor_server.db.pool import for_driver

_STATEMENT = re.compile(r"\s*(SELECT|INSERT|UPDATE|DELETE|WITH)\b")
# These use libpq's placeholders, or the catalog.
_OTHER_MODULES = ("kapacitor_server.db.", "kapacitor_server.operations.backups", "kapacitor_server.__main__")
_FRAGMENT = (psycopg.errors.UndefinedTable, psycopg.errors.UndefinedColumn, psycopg.errors.SyntaxError)
_SAMPLES = {
    "timestamp with time zone": "2026-01-01",
    "date": "2026-01-01",
    "uuid": "0" * 32,
    "tid": "(0,1)",
    "bigint[]": "{1}",
    "real[]": "{1}",
    "text": "[1]",  # Some are cast to vectors.
}
# Sign-in looks across tenants, and the other is only the start of two statements.
_ACROSS_TENANTS = {"identity.admission._CANDIDATE_TENANTS", "language_model.usage._RESUME"}
_IN_THE_BACKGROUND = {"search.meaning.session_vectors._SAVE", "search.meaning.turn_vectors._SAVE_STEP"}


def named_statements():
    names_by_statement = {}
    for module in pkgutil.walk_packages(kapacitor_server.__path__, "kapacitor_server."):
        if not module.name.startswith(_OTHER_MODULES):
            for name, value in vars(importlib.import_module(module.name)).items():
                if name.isupper() and isinstance(value, str) and _STATEMENT.match(value):
                    names_by_statement.setdefault(value, f"{module.name.partition('.')[2]}.{name}")
    return {name: statement for statement, name in names_by_statement.items()}


def plan_of(connection, statement):
    """None for a constant that is only part of a statement."""
    connection.execute("DEALLOCATE ALL")
    try:
        connection.execute(f"PREPARE named AS {for_driver(statement, is_distributed=False)[0]}")
    except _FRAGMENT:
        return None
    sql, _ = for_driver(statement, is_distributed=True)
    connection.execute(f"DEALLOCATE ALL; PREPARE named AS {sql}")
    (types,) = connection.execute("SELECT parameter_types::text[] FROM pg_prepared_statements").fetchone()
    samples = [f"('{sample_of(kind)}'::{kind})" for kind in types]
    plan = connection.execute("EXPLAIN " + re.sub(r"\$(\d+)", lambda number: samples[int(number[1]) - 1], sql))
    return "\n".join(line for (line,) in plan)


def sample_of(kind):
    return _SAMPLES.get(kind, "{}" if kind.endswith("[]") else "1")


def unroutable(url):
    problems, planned = {}, 0
    with psycopg.connect(url, autocommit=True, prepare_threshold=None) as connection:
        for name, statement in named_statements().items():
            try:
                plan = plan_of(connection, statement)
            except psycopg.Error as error:
                problems[name] = error.diag.message_primary
                continue
            if plan is None:
                continue
            planned += 1
            shard_counts = re.findall(r"Task Count: (\d+)", plan)
            if any(int(count) > 1 for count in shard_counts) and name not in _ACROSS_TENANTS:
                problems[name] = "goes to every shard"
            if "pull to coordinator" in plan and name not in _IN_THE_BACKGROUND:
                problems[name] = "waits for every shard that is being moved"
    assert planned > 300
    return problems


def test_every_named_statement_is_routed_to_one_shard(operator_with_meaning):
    assert unroutable(operator_with_meaning.server.settings["database_url"]) == {}
