"""Transactions that are scoped to one tenant, on a pool of connections."""

import asyncio
import functools
import logging
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, LiteralString, NamedTuple, TypeVar

import asyncpg

from kapacitor_server import database_urls, metrics
from kapacitor_server.db import citus_inserts, heartbeat
from kapacitor_server.problems import SetupError, Unavailable

log = logging.getLogger(__name__)

Row = asyncpg.Record
T = TypeVar("T")

_PARAMETER = re.compile(r"(?<![:\w']):([a-z_]+)")
_OUTAGES = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.TransactionRollbackError,
    asyncpg.PostgresSystemError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.LockNotAvailableError,
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.TargetServerAttributeNotMatched,
)
_LOST_WORKER = re.compile("could not (commit transaction|make changes to shard)|failure on connection")
"""Citus reports these as internal errors."""
_STATEMENT_SECONDS = 60
_LOCK_WAIT_SECONDS = 5
APPLICATION = "kapacitor-server"
# Between a statement's preparation and its values, a connection counts as active, and no timeout of PostgreSQL's runs.
_END_SILENT_CONNECTIONS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user AND application_name = $1
      AND state = 'active' AND wait_event = 'ClientRead' AND state_change < now() - make_interval(secs => $2)"""
_LOCK = "SELECT pg_advisory_xact_lock(hashtextextended(:name, :tenant))"
_TRY_LOCK = "SELECT pg_try_advisory_xact_lock(hashtextextended(:name, :tenant))"
TABLE_OWNER_IF_PRIVILEGED = """
    SELECT coalesce((SELECT relowner::regrole::text FROM pg_class WHERE oid = to_regclass('tenants')),
                    'pg_database_owner')
    FROM pg_roles WHERE rolname = current_user AND (rolsuper OR rolbypassrls)"""
"""A superuser bypasses row-level security, so it works as the tables' ordinary owner instead."""
HAS_CITUS = "SELECT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')"
IS_DISTRIBUTED = "SELECT EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = to_regclass('tenants'))"
# Later settings reach the worker. It is used through one connection, so that a read-only transaction has one snapshot.
_REACH_WORKERS = """
    SET LOCAL citus.max_adaptive_executor_pool_size = 1; SET LOCAL citus.node_connection_timeout = '3s';
    SET LOCAL citus.propagate_set_commands = 'local';"""
# A snapshot and row locks are one worker's. So this share lock keeps the tenant from moving until the transaction ends.
# A move can be long, and waiting for it would take up the connections that other tenants need.
_HOLD_TENANT_IN_PLACE = """
    SET LOCAL lock_timeout = '200ms';
    SELECT lock_shard_metadata(5, ARRAY[get_shard_id_for_distribution_column('members', {}::bigint)]);
    SET LOCAL lock_timeout TO DEFAULT;"""


@functools.lru_cache(maxsize=1024)
def for_driver(sql: str, is_distributed: bool) -> tuple[str, tuple[str, ...]]:
    """The statement with numbered parameters, and their names."""
    if is_distributed:
        sql = citus_inserts.reworded(sql)
    names = tuple(dict.fromkeys(_PARAMETER.findall(sql)))
    return _PARAMETER.sub(lambda match: f"${names.index(match[1]) + 1}", sql), names


class Tx:
    """Runs SQL with `:name` parameters. `:tenant` and `:member` are always the transaction's own.

    The SQL is a named constant, or is composed of such constants. Values only ever travel as parameters.
    """

    def __init__(
        self, connection: Any, turn: asyncio.Lock, tenant_id: int | None, member_id: int | None, is_distributed: bool
    ) -> None:
        self._connection = connection
        self.is_distributed = is_distributed
        self._turn = turn
        self.tenant_id = tenant_id or 0
        self.member_id = member_id
        self.announcements: set[str] = set()
        """Topics on which live viewers are woken, once this commits."""

    def _bind(self, sql: LiteralString, values: dict[str, Any]) -> list[Any]:
        numbered, names = for_driver(sql, self.is_distributed)
        values = {**values, "tenant": self.tenant_id, "member": self.member_id}
        return [numbered, *(values[name] for name in names)]

    async def all(self, kind: Callable[..., T], sql: LiteralString, /, **values: Any) -> list[T]:
        """Each row as a `kind`, whose fields are named like the columns."""
        return [kind(**row) for row in await self.rows(sql, **values)]

    async def first(self, kind: Callable[..., T], sql: LiteralString, /, **values: Any) -> T | None:
        row = await self.row(sql, **values)
        return None if row is None else kind(**row)

    async def only(self, kind: Callable[..., T], sql: LiteralString, /, **values: Any) -> T:
        """For a query that always gives exactly one row."""
        return kind(**await self.one(sql, **values))

    async def rows(self, sql: LiteralString, /, **values: Any) -> list[Row]:
        """For unpacking on the spot. What leaves a module is a typed value, from `all`, `first` or `only`."""
        async with self._turn:
            rows: list[Row] = await self._connection.fetch(*self._bind(sql, values))
        return rows

    async def row(self, sql: LiteralString, /, **values: Any) -> Row | None:
        async with self._turn:
            row: Row | None = await self._connection.fetchrow(*self._bind(sql, values))
        return row

    async def one(self, sql: LiteralString, /, **values: Any) -> Row:
        (row,) = await self.rows(sql, **values)
        return row

    async def value(self, sql: LiteralString, /, **values: Any) -> Any:
        async with self._turn:
            return await self._connection.fetchval(*self._bind(sql, values))

    async def column(self, sql: LiteralString, /, **values: Any) -> list[Any]:
        return [row[0] for row in await self.rows(sql, **values)]

    async def run(self, sql: LiteralString, /, **values: Any) -> None:
        async with self._turn:
            await self._connection.execute(*self._bind(sql, values))

    async def lock(self, name: str) -> None:
        """Waits for any other transaction of this tenant that took the same name."""
        await self.run(_LOCK, name=name)

    async def try_lock(self, name: str) -> bool:
        return bool(await self.value(_TRY_LOCK, name=name))


class _Setup(NamedTuple):
    role: str | None
    """The role to work as, if it is not the one that connects."""
    is_pooled: bool
    """A pooler stands between, which may not keep prepared statements."""
    is_distributed: bool


class Database:
    def __init__(self, pool: "asyncpg.Pool[Row]", setup: _Setup, timeout: float) -> None:
        self._pool = pool
        self._timeout = timeout
        self.is_distributed = setup.is_distributed
        # Nothing is set for longer than a transaction, so PgBouncer can share the connections.
        self._preamble = f"SET LOCAL idle_in_transaction_session_timeout = '{heartbeat.IDLE_SECONDS}s';"
        if setup.role:
            self._preamble += f"SET LOCAL ROLE {setup.role};"

    @classmethod
    @asynccontextmanager
    async def open(cls, url: str, size: int = 4, timeout: float = 10) -> AsyncIterator["Database"]:
        async def keep_as_is(connection: object) -> None:
            """There is no session state to reset."""

        setup = await _probe(url)
        pool = await asyncpg.create_pool(
            database_urls.for_both_drivers(url),
            min_size=1,
            max_size=size,
            reset=keep_as_is,
            timeout=database_urls.connect_seconds(url, timeout),
            command_timeout=_STATEMENT_SECONDS + 5,
            statement_cache_size=0 if setup.is_pooled else 200,
            server_settings={"application_name": APPLICATION},
        )
        try:
            yield cls(pool, setup, timeout)
        finally:
            try:
                await asyncio.wait_for(pool.close(), 5)
            except TimeoutError:
                pool.terminate()

    async def ping(self) -> None:
        async with self.transaction(None, read_only=True):
            pass

    @asynccontextmanager
    async def transaction(
        self, tenant_id: int | None, member_id: int | None = None, *, read_only: bool = False
    ) -> AsyncIterator[Tx]:
        """Commits when the block ends. A read-only one sees a single snapshot. With no tenant, no tenant's rows."""
        metrics.TRANSACTIONS.inc()
        try:
            async with self._pool.acquire(timeout=self._timeout) as connection:
                try:
                    for statements in self._opening(tenant_id, member_id, read_only):
                        # This timeout catches a database that hangs, and a pooler with no connection to spare.
                        await connection.execute(statements, timeout=self._timeout)
                    async with heartbeat.heartbeat(connection) as turn:
                        yield Tx(connection, turn, tenant_id, member_id, self.is_distributed)
                except BaseException as error:
                    await _roll_back(connection, has_answered=not isinstance(error, TimeoutError))
                    raise
                await connection.execute("COMMIT")
        except Exception as error:
            if not _is_outage(error):
                raise
            log.warning("database unavailable: %s", type(error).__name__)
            metrics.OUTAGES.labels("database").inc()
            if isinstance(error, asyncpg.ReadOnlySQLTransactionError):
                await (
                    self._pool.expire_connections()
                )  # after a failover, they are still connected to the former primary
            if isinstance(error, asyncpg.LockNotAvailableError):
                await self._end_silent_connections()
            reason = "is out of disk space" if isinstance(error, asyncpg.DiskFullError) else "is down or busy"
            raise Unavailable(f"The server's database {reason}. Try again shortly.", retry_after=1) from error
        finally:
            metrics.TRANSACTIONS.dec()

    def _opening(self, tenant_id: int | None, member_id: int | None, read_only: bool) -> list[str]:
        """The messages that begin a transaction."""
        begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;" if read_only else "BEGIN;"
        settings = f"SET LOCAL jit = off; SET LOCAL statement_timeout = '{_STATEMENT_SECONDS}s';"
        settings += f"SET LOCAL kapacitor.tenant = '{int(tenant_id) if tenant_id else ''}';"
        if member_id and not read_only:
            # A request that waits for a lock holds a connection, and its client will try again. The operator's
            # commands wait, because they have to visit even a session that a long upload holds.
            settings += f"SET LOCAL lock_timeout = '{_LOCK_WAIT_SECONDS}s';"
        if not self.is_distributed:
            return [begin + self._preamble + settings]
        hold = _HOLD_TENANT_IN_PLACE.format(int(tenant_id)) if tenant_id else ""
        # Citus sends a worker the whole message that a setting came in. The preamble must not be in that one, as no
        # heartbeat reaches a worker.
        return [begin + self._preamble + hold + _REACH_WORKERS, settings]

    async def _end_silent_connections(self) -> None:
        """One of them may hold the lock that a request has just given up on."""
        with suppress(*_OUTAGES, asyncpg.PostgresError):
            # The transaction keeps the statement's two steps on one of a pooler's connections.
            async with asyncio.timeout(self._timeout), self._pool.acquire() as connection, connection.transaction():
                await connection.execute(_END_SILENT_CONNECTIONS, APPLICATION, heartbeat.IDLE_SECONDS)


def _is_outage(error: Exception) -> bool:
    if isinstance(error, asyncpg.InternalServerError):
        return bool(_LOST_WORKER.search(str(error)))
    return isinstance(error, _OUTAGES)


async def _probe(url: str) -> _Setup:
    try:
        connection = await asyncpg.connect(
            database_urls.for_both_drivers(url), timeout=database_urls.connect_seconds(url), statement_cache_size=0
        )
    except (*_OUTAGES, asyncpg.PostgresError, ValueError) as error:
        raise SetupError(f"Cannot use the database at KAPACITOR_DATABASE_URL: {type(error).__name__}.") from None
    try:
        async with connection.transaction():
            # A pooler makes up the process id that it announces, so it differs from the real one.
            is_pooled = await connection.fetchval("SELECT pg_backend_pid()") != connection.get_server_pid()
            role = await connection.fetchval(TABLE_OWNER_IF_PRIVILEGED)
            if await connection.fetchval(
                "SELECT rolsuper OR rolbypassrls FROM pg_roles WHERE oid = to_regrole($1)", role
            ):
                raise SetupError(
                    f"The tables at KAPACITOR_DATABASE_URL belong to {role}, which bypasses row-level security. "
                    "Give them to an ordinary role, or back them up and restore them into a new database."
                )
            is_distributed = await connection.fetchval(HAS_CITUS) and await connection.fetchval(IS_DISTRIBUTED)
            return _Setup(role, is_pooled, is_distributed)
    finally:
        await connection.close()


async def _roll_back(connection: Any, has_answered: bool) -> None:
    """If the database does not answer, the connection is dropped instead, which rolls back too."""
    if has_answered:
        with suppress(*_OUTAGES, asyncpg.PostgresError):
            async with asyncio.timeout(5):
                await connection.execute("ROLLBACK")
            return
    with suppress(asyncpg.InterfaceError):  # the pool has dropped it already
        connection.terminate()
