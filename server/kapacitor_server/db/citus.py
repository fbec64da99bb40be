"""Lays the schema out on a Citus cluster. It finds the tables in the catalog, so a migration needs no lines for Citus.

A table with a `tenant_id` is distributed by it. `tenants`, to which those refer, is copied to every node. The few other
tables stay on the coordinator, where they can be written while a worker is down.
"""

import graphlib
from pathlib import Path

import sqlalchemy

from kapacitor_server.db.pool import APPLICATION, HAS_CITUS, IS_DISTRIBUTED
from kapacitor_server.problems import SetupError

_SETTINGS = (
    # Workers learn the tenant from `SET LOCAL`.
    "SET LOCAL citus.propagate_set_commands = 'local'",
    # Each of our triggers writes only rows of the tenant that fired it, which is safe on a shard.
    "SET LOCAL citus.enable_unsafe_triggers = on",
    # Or Citus would turn each table that refers to `tenants` into a local one, and could not distribute it afterwards.
    "SET LOCAL citus.enable_local_reference_table_foreign_keys = off",
    # One connection to each worker, as only that one sees what this transaction has made there.
    "SET LOCAL citus.multi_shard_modify_mode = 'sequential'",
)
_HAS_COORDINATOR = "SELECT citus_is_coordinator() AND EXISTS (SELECT FROM pg_dist_node WHERE groupid = 0)"
_COUNT_WORKERS = """
    SELECT count(*) FROM pg_dist_node WHERE groupid <> 0 AND isactive AND noderole = 'primary' AND shouldhaveshards"""
_OWNER = """
    SELECT rolname, rolcanlogin AND NOT rolsuper AND NOT rolbypassrls FROM pg_roles
    WHERE oid = (SELECT relowner FROM pg_class WHERE oid = 'tenants'::regclass)"""
_HAS_SERVERS = (
    "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name = %s)"
)
_TABLES_LEFT = """
    SELECT c.oid::regclass::text,
           EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = 'tenant_id'),
           ARRAY(SELECT confrelid::regclass::text FROM pg_constraint
                 WHERE conrelid = c.oid AND contype = 'f' AND confrelid <> c.oid)
    FROM pg_class c WHERE relkind = 'r' AND c.oid NOT IN (SELECT logicalrelid FROM pg_dist_partition)
      AND (relnamespace, relowner) = (SELECT relnamespace, relowner FROM pg_class WHERE oid = 'tenants'::regclass)
      AND NOT relation_is_a_known_shard(c.oid)
    ORDER BY 1"""
# Citus copies a trigger's function by itself, but cannot see which others that one calls.
_COPY_FUNCTIONS = """
    SELECT create_distributed_function(p.oid) FROM pg_proc p
    WHERE (pronamespace, proowner) = (SELECT relnamespace, relowner FROM pg_class WHERE oid = 'tenants'::regclass)
      AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')
      AND NOT EXISTS (SELECT FROM pg_dist_object WHERE classid = 'pg_proc'::regclass AND objid = p.oid)"""
_COPY_TENANTS = "SELECT create_reference_table('tenants')"
_DROP_LOCAL_ROWS = "SELECT truncate_local_data_after_distributing_table(logicalrelid) FROM pg_dist_partition"
_DISTRIBUTE = "CALL distribute_by_tenant(%s::regclass)"
_KEEP_ON_COORDINATOR = "SELECT citus_add_local_table_to_metadata(%s::regclass, cascade_via_foreign_keys => true)"
_PLACEMENTS = "SELECT shardid, groupid FROM pg_dist_placement"


def is_distributed(connection: sqlalchemy.Connection) -> bool:
    run = connection.exec_driver_sql
    return bool(run(HAS_CITUS).scalar() and run(IS_DISTRIBUTED).scalar())


def reach_workers(connection: sqlalchemy.Connection) -> None:
    """Until the transaction ends, `SET LOCAL` and changes of the schema are passed on to the workers."""
    for setting in _SETTINGS:
        connection.exec_driver_sql(setting)


def require_cluster(connection: sqlalchemy.Connection) -> None:
    """Raises unless this is the coordinator of a cluster that has workers."""
    run = connection.exec_driver_sql
    if not run(HAS_CITUS).scalar():
        raise SetupError(
            "The database at KAPACITOR_DATABASE_URL has no Citus. Install it on every node, and have a superuser run "
            "CREATE EXTENSION citus in this database on each. See docs/citus.md."
        )
    if not run(_HAS_COORDINATOR).scalar():
        raise SetupError(
            "KAPACITOR_DATABASE_URL must name the coordinator of the Citus cluster. If it does, have a superuser run "
            "SELECT citus_set_coordinator_host('HOST', PORT) in this database."
        )
    if not run(_COUNT_WORKERS).scalar():
        raise SetupError(
            "The Citus cluster has no workers. For each, have a superuser run SELECT citus_add_node('HOST', PORT) "
            "in this database."
        )


def require_ready_to_distribute(connection: sqlalchemy.Connection) -> None:
    owner, is_ordinary = connection.exec_driver_sql(_OWNER).one()
    if not is_ordinary:
        raise SetupError(
            f"The tables belong to {owner}, but Citus needs an ordinary role that can log in to the workers. "
            "Back them up, and restore them as such a role into a new database that it owns."
        )
    # A server notices Citus when it starts. One that runs already would find every table empty.
    if connection.exec_driver_sql(_HAS_SERVERS, (APPLICATION,)).scalar():
        raise SetupError("A server is using this database. Stop all servers, distribute, and start them again.")


def distribute(connection: sqlalchemy.Connection, migrations: Path, shards: int) -> None:
    run = connection.exec_driver_sql
    reach_workers(connection)
    run(f"SET LOCAL citus.shard_count = {int(shards)}")
    run(_COPY_TENANTS)
    distribute_the_rest(connection, migrations)
    # Citus leaves the coordinator's rows where no query sees them, and where erasing a session would miss them.
    run(_DROP_LOCAL_ROWS)


def distribute_the_rest(connection: sqlalchemy.Connection, migrations: Path) -> None:
    """Whatever is not laid out yet."""
    run = connection.exec_driver_sql
    run(_COPY_FUNCTIONS)
    run((migrations / "distributed.sql").read_text(), execution_options={"no_parameters": True})
    left = run(_TABLES_LEFT).all()
    parents_by_table = {table: parents for table, has_tenant_id, parents in left if has_tenant_id}
    # The others are placed beside `members`, so it comes first.
    in_order = sorted(graphlib.TopologicalSorter(parents_by_table).static_order(), key=lambda table: table != "members")
    for table in in_order:
        if table in parents_by_table:
            run(_DISTRIBUTE, (table,))
    for table, has_tenant_id, parents in left:
        if (
            not has_tenant_id and "tenants" in parents
        ):  # Citus keeps up a foreign key only between tables that it knows.
            run(_KEEP_ON_COORDINATOR, (table,))


def placements(connection: sqlalchemy.Connection) -> set[tuple[int, int]]:
    """Which node holds which shard. Empty without Citus."""
    if not is_distributed(connection):
        return set()
    return {(shard, node) for shard, node in connection.exec_driver_sql(_PLACEMENTS)}
