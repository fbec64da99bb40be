"""A whole database as one zip file: a manifest, and each table in the text format of COPY.

pg_dump cannot read past forced row-level security without a privileged role, and has to match the server's version.
"""

import graphlib
import json
import zipfile
import zlib
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import psycopg
import sqlalchemy
from psycopg.sql import SQL, Composed, Identifier

from kapacitor.local.state import atomic_file
from kapacitor_server.db import migrate as schema
from kapacitor_server.problems import SetupError

FORMAT = 1

_MANIFEST = "manifest.json"
_CHUNK_BYTES = 1 << 20
_SEMANTIC_TABLES = ("embeddings", "embedding_progress")
_TABLES = """
    SELECT relname::text,
           ARRAY(SELECT attname::text FROM pg_attribute
                 WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum),
           ARRAY(SELECT confrelid::regclass::text FROM pg_constraint
                 WHERE conrelid = c.oid AND contype = 'f' AND confrelid <> c.oid)
    FROM pg_class c WHERE relkind = 'r' AND relname NOT IN ('alembic_version', 'oldest_compatible')
      AND (relnamespace, relowner) = (SELECT relnamespace, relowner FROM pg_class WHERE oid = 'tenants'::regclass)
    ORDER BY 1"""
_SEQUENCES = "SELECT sequencename, last_value FROM pg_sequences WHERE schemaname = current_schema() AND last_value > 0"
_PLAIN_SETTINGS = """SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0;
                     SET LOCAL DateStyle = ISO; SET LOCAL client_encoding = 'UTF8'"""


class Table(msgspec.Struct):
    name: str
    columns: list[str]
    rows: int = 0

    @property
    def entry(self) -> str:
        return f"tables/{self.name}.tsv"

    def statement(self, template: Any) -> Composed:
        return SQL(template).format(table=Identifier(self.name), columns=SQL(", ").join(map(Identifier, self.columns)))


class Manifest(msgspec.Struct):
    format: int
    schema: str
    created_at: datetime
    tables: list[Table]
    """Each after the tables that it refers to."""
    sequences: dict[str, int]

    def rows_of(self, name: str) -> int:
        return sum(table.rows for table in self.tables if table.name == name)


def _cursor(connection: sqlalchemy.Connection) -> psycopg.Cursor[Any]:
    driver = connection.connection.driver_connection
    assert isinstance(driver, psycopg.Connection)
    return driver.execute(_PLAIN_SETTINGS)


def back_up(url: str, path: Path) -> Manifest:
    """One snapshot, taken while servers run. The file appears only when it is whole."""
    try:
        if path.exists() and not path.is_file():
            raise SetupError(f"{path} is not an ordinary file. Name one.")
        with atomic_file(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            return _write_snapshot(url, archive)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


def _write_snapshot(url: str, archive: zipfile.ZipFile) -> Manifest:
    with schema.transaction(url) as connection:
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        if not (revision := schema.stored_revision(connection)):
            raise SetupError("The database holds no Kapacitor data. Check KAPACITOR_DATABASE_URL.")
        schema.act_as_owner(connection)
        cursor = _cursor(connection)
        found = cursor.execute(_TABLES).fetchall()
        columns = {name: columns for name, columns, _ in found}
        order = graphlib.TopologicalSorter({name: parents for name, _, parents in found}).static_order()
        tables = [Table(name, columns[name]) for name in order]
        tenants = [tenant for (tenant,) in cursor.execute("SELECT id FROM tenants ORDER BY id")]
        for table in tables:
            own = "WHERE tenant_id = current_tenant()" if "tenant_id" in table.columns else ""
            with archive.open(table.entry, "w", force_zip64=True) as entry:
                for tenant in tenants if own else [""]:
                    cursor.execute("SELECT set_config('kapacitor.tenant', %s, true)", [str(tenant)])
                    with cursor.copy(
                        table.statement(f"COPY (SELECT {{columns}} FROM {{table}} {own}) TO STDOUT")
                    ) as copy:
                        for row in copy:
                            entry.write(row)
                    table.rows += cursor.rowcount
        manifest = Manifest(FORMAT, revision, datetime.now(UTC), tables, dict(cursor.execute(_SEQUENCES).fetchall()))
    archive.writestr(_MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)))
    return manifest


def restore(url: str, path: Path, semantic: bool) -> Manifest:
    """Into a database with no tenant, in one transaction. An older backup is migrated after it is loaded."""
    try:
        with zipfile.ZipFile(path) as archive, schema.transaction(url) as connection:
            fields = json.loads(archive.read(_MANIFEST))
            if fields["format"] > FORMAT or not schema.is_known(fields["schema"]):
                raise SetupError(f"{path} was made by a newer release. Upgrade Kapacitor.")
            manifest = msgspec.convert(fields, Manifest)
            _prepare_empty(connection, manifest.schema, semantic)
            cursor = _cursor(connection)
            for table in manifest.tables:
                if semantic or table.name not in _SEMANTIC_TABLES:
                    _load(cursor, archive, table)
            cursor.executemany("SELECT setval(quote_ident(%s), %s)", manifest.sequences.items())
            schema.upgrade(connection)
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, TypeError) as error:
        raise SetupError(f"{path} is not a whole Kapacitor backup ({error}). Nothing was restored.") from None
    return manifest


def _prepare_empty(connection: sqlalchemy.Connection, revision: str, semantic: bool) -> None:
    schema.lock_schema(connection)
    stored = schema.stored_revision(connection)
    if stored and (stored != revision or connection.exec_driver_sql("SELECT count(*) FROM tenants").scalar()):
        raise SetupError(
            "A backup is restored only into an empty database. Point KAPACITOR_DATABASE_URL at a new one, "
            "or KAPACITOR_DATA_DIR at a new folder."
        )
    schema.upgrade(connection, revision)
    if semantic:
        schema.add_semantic_tables(connection)
    schema.act_as_owner(connection)


def _load(cursor: psycopg.Cursor[Any], archive: zipfile.ZipFile, table: Table) -> None:
    # COPY refuses to write under row-level security. No one else sees it lifted: this is one transaction.
    is_locked = "tenant_id" in table.columns
    if is_locked:
        cursor.execute(table.statement("ALTER TABLE {table} NO FORCE ROW LEVEL SECURITY"))
    with (
        archive.open(table.entry) as entry,
        cursor.copy(table.statement("COPY {table} ({columns}) FROM STDIN")) as copy,
    ):
        while chunk := entry.read(_CHUNK_BYTES):
            copy.write(chunk)
    if cursor.rowcount != table.rows:
        raise ValueError(f"{table.name} has {cursor.rowcount} rows of {table.rows}")
    cursor.execute(table.statement("ANALYZE {table}"))
    if is_locked:
        cursor.execute(table.statement("ALTER TABLE {table} FORCE ROW LEVEL SECURITY"))
