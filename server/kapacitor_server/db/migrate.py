"""Brings a database up to this release's schema."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg
import sqlalchemy
from alembic import command, op
from alembic.config import Config
from alembic.script import ScriptDirectory

from kapacitor_server import database_urls
from kapacitor_server.db import citus
from kapacitor_server.db.pool import TABLE_OWNER_IF_PRIVILEGED
from kapacitor_server.db.scripts import statements_of
from kapacitor_server.problems import SetupError

_MIGRATION_LOCK = 0x6B6170
_OLDEST_POSTGRES = 15
_FIRST_REVISION_FOR_CITUS = "0017"

# The files in `migrations/` that need pgvector, each with the tables that it creates. A database may lack them all.
_SEMANTIC_FILES = {
    "semantic.sql": ("embeddings", "embedding_progress"),
    "semantic_sessions.sql": ("session_vectors", "session_vector_progress"),
    "semantic_memories.sql": ("memory_vectors",),
    "semantic_signs.sql": ("session_signs",),
}
SEMANTIC_TABLES = tuple(table for tables in _SEMANTIC_FILES.values() for table in tables)


def _config() -> Config:
    package = Path(__file__).parents[1]
    in_wheel = package / "migrations"
    location = in_wheel if in_wheel.exists() else package.parents[1] / "migrations"
    config = Config()
    config.set_main_option("script_location", str(location).replace("%", "%%"))
    return config


def _scripts() -> ScriptDirectory:
    return ScriptDirectory.from_config(_config())


def run_sql_beside(migration_file: str) -> None:
    _run_file(op.get_bind(), Path(migration_file).with_suffix(".sql"))


def for_each_tenant() -> Iterator[int]:
    """For a migration that changes rows. Row-level security shows it those of the tenant that was last yielded."""
    run = op.get_bind().exec_driver_sql
    for tenant in run("SELECT id FROM tenants").scalars().all():
        run(f"SET LOCAL kapacitor.tenant = {int(tenant)}")  # Citus would not pass set_config() on.
        yield tenant


def _run_file(connection: sqlalchemy.Connection, path: Path) -> None:
    script = path.read_text()
    for sql in statements_of(script) if citus.is_distributed(connection) else [script]:
        connection.exec_driver_sql(sql, execution_options={"no_parameters": True})


@contextmanager
def transaction(url: str) -> Iterator[sqlalchemy.Connection]:
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://",
        creator=lambda: psycopg.connect(
            database_urls.for_both_drivers(url),
            connect_timeout=int(database_urls.connect_seconds(url)),
            prepare_threshold=None,
        ),
        poolclass=sqlalchemy.NullPool,
        use_native_hstore=False,
    )
    try:
        with engine.begin() as connection:
            yield connection
    except (sqlalchemy.exc.DBAPIError, psycopg.Error) as error:
        cause = getattr(error, "orig", error)
        if isinstance(cause, psycopg.errors.LockNotAvailable):
            raise SetupError("A table is busy, so the schema was left as it is. Try again shortly.") from None
        raise SetupError(f"Cannot use the database at KAPACITOR_DATABASE_URL: {cause}") from None


def is_known(revision: str) -> bool:
    return revision in {script.revision for script in _scripts().walk_revisions()}


def stored_revision(connection: sqlalchemy.Connection) -> str | None:
    """Raises for a later release's schema, unless that release says this one can still serve it."""
    if connection.exec_driver_sql("SELECT to_regclass('alembic_version')").scalar() is None:
        return None
    stored: str | None = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
    if stored and not is_known(connection.exec_driver_sql("SELECT revision FROM oldest_compatible").scalar_one()):
        raise SetupError(f"The database has schema {stored}, which is newer than this server. Upgrade Kapacitor.")
    return stored


def _needs_upgrade(connection: sqlalchemy.Connection) -> bool:
    stored = stored_revision(connection)
    return stored is None or (is_known(stored) and stored != _scripts().get_current_head())


def require_current_schema(url: str) -> None:
    with transaction(url) as connection:
        if _needs_upgrade(connection):
            raise SetupError("The database's schema is missing or out of date. Run: kapacitor-server migrate")


def act_as_owner(connection: sqlalchemy.Connection) -> None:
    if owner := connection.exec_driver_sql(TABLE_OWNER_IF_PRIVILEGED).scalar():
        connection.exec_driver_sql(f"SET LOCAL ROLE {owner}")


def lock_schema(connection: sqlalchemy.Connection) -> None:
    """Until the transaction ends, so any number of servers may start at once."""
    run = connection.exec_driver_sql
    if int(run("SHOW server_version_num").scalar_one()) // 10_000 < _OLDEST_POSTGRES:
        raise SetupError(f"KAPACITOR_DATABASE_URL must name PostgreSQL {_OLDEST_POSTGRES} or later.")
    if run("SHOW server_encoding").scalar() != "UTF8":
        raise SetupError("The database at KAPACITOR_DATABASE_URL must be created with ENCODING 'UTF8'.")
    run("SET LOCAL statement_timeout = '10min'")
    run(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
    # Queries queue behind a migration that waits for a table, so it gives up soon.
    run("SET LOCAL lock_timeout = '5s'")


@contextmanager
def as_owner(connection: sqlalchemy.Connection) -> Iterator[None]:
    act_as_owner(connection)
    yield
    connection.exec_driver_sql("SET LOCAL ROLE NONE")


@contextmanager
def _changing_schema(connection: sqlalchemy.Connection) -> Iterator[None]:
    with as_owner(connection):
        if not citus.is_distributed(connection):
            yield
            return
        citus.reach_workers(connection)
        yield
        citus.distribute_the_rest(connection, Path(_scripts().dir))


def _create_extension(connection: sqlalchemy.Connection, name: str) -> None:
    """Citus passes even IF NOT EXISTS on to workers, where we may lack the right. It copies what a table needs."""
    if not connection.exec_driver_sql("SELECT 1 FROM pg_extension WHERE extname = %s", (name,)).scalar():
        connection.exec_driver_sql(f"CREATE EXTENSION {name}")


def upgrade(connection: sqlalchemy.Connection, revision: str = "head") -> None:
    if not _needs_upgrade(connection):
        return
    _create_extension(connection, "btree_gin")
    config = _config()
    config.attributes["connection"] = connection
    with _changing_schema(connection):
        command.upgrade(config, revision)


def enable_pgvector(connection: sqlalchemy.Connection, semantic: bool | None) -> bool:
    """Whether vectors can be stored. `semantic` is the setting: with True a failure raises, and with None it does not."""
    if semantic is False:
        return False
    try:
        with connection.begin_nested():
            _create_extension(connection, "vector")
            connection.exec_driver_sql("SELECT 'halfvec'::regtype")
    except sqlalchemy.exc.DBAPIError:
        if semantic is None:
            return False
        raise SetupError(
            "KAPACITOR_SEMANTIC=on needs pgvector 0.7 or later. Install it, and have a superuser run "
            "CREATE EXTENSION vector in this database."
        ) from None
    return True


def add_semantic_tables(connection: sqlalchemy.Connection) -> None:
    """Applies each file whose tables are missing. It needs pgvector, and this release's schema."""
    run = connection.exec_driver_sql
    for file, (first_table, *_) in _SEMANTIC_FILES.items():
        if run("SELECT to_regclass(%s)", (first_table,)).scalar() is None:
            with _changing_schema(connection):
                _run_file(connection, Path(_scripts().dir) / file)


def migrate(url: str, semantic: bool | None = False) -> bool:
    """Returns whether the database is ready for search by meaning. With None, it is made so if it can be."""
    with transaction(url) as connection:
        lock_schema(connection)
        upgrade(connection)
        if not enable_pgvector(connection, semantic):
            return False
        try:
            with connection.begin_nested():
                add_semantic_tables(connection)
        except sqlalchemy.exc.DBAPIError:  # A busy table or a missing right stops only a server that insists.
            if semantic:
                raise
            return False
    return True


def distribute(url: str, shards: int) -> bool:
    """Spreads the tenants over the workers of a Citus cluster, in one transaction. False if they are spread already."""
    with transaction(url) as connection:
        citus.require_cluster(connection)
        lock_schema(connection)
        if citus.is_distributed(connection):
            return False
        upgrade(connection)
        citus.require_ready_to_distribute(connection)
        run = connection.exec_driver_sql
        run("SET LOCAL statement_timeout = 0")
        with as_owner(connection):
            citus.distribute(connection, Path(_scripts().dir), shards)
            # Earlier releases do not tell the workers which tenant they serve.
            run("UPDATE oldest_compatible SET revision = greatest(revision, %s)", (_FIRST_REVISION_FOR_CITUS,))
    return True
