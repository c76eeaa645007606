"""The archive's database on a PostgreSQL server."""

import threading
from contextlib import suppress

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Connection, Table, create_engine, exc, func, select
from sqlalchemy.dialects import postgresql

from atcsense.archive.database import LOCK_TIMEOUT_SECONDS, OWNER_LOCK_TIMEOUT_SECONDS, Database, DiskFullError
from atcsense.archive.keys import compute_integer_key
from atcsense.archive.schema import metadata
from atcsense.errors import AccessError, AtcsenseError, InputError, UnavailableError

# Advisory locks apply to a whole database, whose schemas can contain separate archives.
_SCHEMA_ID = "to_regnamespace(quote_ident(current_schema()))::bigint"
_WRITE_LOCK_ID = f"{compute_integer_key('atcsense archive writer')} # {_SCHEMA_ID}"
_OWNER_LOCK_ID = f"{compute_integer_key('atcsense archive owner')} # {_SCHEMA_ID}"
# Without these, a call to a server that has disappeared blocks for many minutes. The URL can override each of them.
_DEFAULT_PARAMETERS = {
    "application_name": "atcsense",
    "client_encoding": "UTF8",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "20000",
}
# The idle timeout releases the write lock of a client that has frozen.
_BEGIN_WRITE = f"""
    SET LOCAL lock_timeout = '{LOCK_TIMEOUT_SECONDS}s';
    SET LOCAL idle_in_transaction_session_timeout = '{LOCK_TIMEOUT_SECONDS}s';
    SELECT pg_advisory_xact_lock({_WRITE_LOCK_ID})
"""
# The keepalives release the lock of an owner whose machine has failed.
_ACQUIRE_OWNER_LOCK = f"""
    SET tcp_keepalives_idle = 10;
    SET tcp_keepalives_interval = 2;
    SET LOCAL lock_timeout = '{OWNER_LOCK_TIMEOUT_SECONDS}s';
    SELECT pg_advisory_lock({_OWNER_LOCK_ID})
"""
# Every read has an index that returns its rows in order. The planner underestimates the matches of LIKE and of common
# terms, and would otherwise read and sort all of them instead of stopping at the end of the page.
_BEGIN_READ = """
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY;
    SET LOCAL statement_timeout = '60s';
    SET LOCAL enable_bitmapscan = off;
    SET LOCAL enable_seqscan = off;
    SET LOCAL jit = off;
    SET LOCAL max_parallel_workers_per_gather = 0
"""


class PostgresDatabase(Database):
    """`url` is a libpq connection URI. libpq's environment variables, such as PGPASSWORD, also apply."""

    def __init__(self, url: str) -> None:
        try:
            parameters = conninfo_to_dict(url)
        except psycopg.Error:  # its message can quote the password
            raise InputError("the archive's URL is malformed; use postgresql://USER:PASSWORD@HOST/DATABASE") from None
        host = str(parameters.get("host", ""))
        if "@" in host or not set(str(parameters.get("port", ""))) <= set("0123456789,"):
            raise InputError("the archive's URL has an invalid host or port; percent-encode '@' and '/' in a password")
        # Prepared statements would get generic plans, and do not work through every connection pooler.
        arguments = _DEFAULT_PARAMETERS | parameters | {"prepare_threshold": None}
        engine = create_engine(
            "postgresql+psycopg://", connect_args=arguments, pool_pre_ping=True, hide_parameters=True
        )
        super().__init__(engine, f"postgresql://{host}/{parameters.get('dbname', '')}")
        self._is_owner = False
        self._owner_connection: Connection | None = None
        self._owner_connection_lock = threading.Lock()
        self._has_disk_been_full = False

    def acquire_owner_lock(self) -> None:
        """As in `Database`. The lock ends with its session, so each write acquires it again if necessary."""
        with self._owner_connection_lock, self._translate_errors():
            if self._owner_connection is not None:
                try:
                    self._owner_connection.exec_driver_sql("SELECT 1")
                    self._owner_connection.commit()
                    return
                except exc.DBAPIError:
                    self._close_owner_connection()
            self._owner_connection = self.engine.connect()
            try:
                self._owner_connection.exec_driver_sql(_ACQUIRE_OWNER_LOCK)
                self._owner_connection.commit()
            except exc.DBAPIError as error:
                self._close_owner_connection()
                if isinstance(error.orig, psycopg.errors.LockNotAvailable):
                    raise self._build_in_use_error() from None
                raise
            self._is_owner = True

    def reclaim_space(self) -> None:
        """Vacuum the tables if the disk has been full. Otherwise autovacuum is soon enough."""
        if not self._has_disk_been_full:
            return
        self._has_disk_been_full = False
        for name in metadata.tables:
            # A table's first VACUUM needs space for its maps. Another table may free that for the next call.
            with suppress(DiskFullError), self._translate_errors(), self.engine.connect() as connection:
                connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql(f"VACUUM {name}")

    def close(self) -> None:
        """As in `Database`."""
        with self._owner_connection_lock:
            self._close_owner_connection()
        super().close()

    def build_insert(self, table: Table) -> postgresql.Insert:
        """Return an INSERT statement that supports ON CONFLICT."""
        return postgresql.insert(table)

    def get_disk_bytes(self) -> int:
        """Return the disk space of the tables and indexes, including space that they can reuse."""
        with self.read() as connection:
            sizes = select(*(func.pg_total_relation_size(func.to_regclass(name)) for name in metadata.tables))
            return sum(connection.execute(sizes).one())

    def _begin_read(self, connection: Connection) -> None:
        connection.exec_driver_sql(_BEGIN_READ)

    def _begin_write(self, connection: Connection) -> None:
        if self._is_owner:
            try:
                self.acquire_owner_lock()
            except InputError as error:  # the caller's records are valid, and must be retried
                raise UnavailableError(str(error)) from None
        connection.exec_driver_sql(_BEGIN_WRITE)

    def _close_owner_connection(self) -> None:
        if self._owner_connection is not None:
            self._owner_connection.invalidate()  # in the pool, its session would keep the lock
            self._owner_connection.close()
            self._owner_connection = None

    def _convert_error(self, error: BaseException) -> AtcsenseError | None:
        reason = str(error).partition("\n")[0]
        if isinstance(error, psycopg.errors.DiskFull):
            self._has_disk_been_full = True
            return self._build_disk_full_error()
        # libpq reports no SQLSTATE for a failed connection.
        is_login_refused = "authentication failed" in reason or "no password supplied" in reason
        if is_login_refused or isinstance(error, psycopg.errors.InsufficientPrivilege):
            return AccessError(f"the archive {self.name} refused access: {reason}")
        if isinstance(error, psycopg.OperationalError | psycopg.InternalError | psycopg.InterfaceError):
            return UnavailableError(f"the archive {self.name} is unavailable: {reason}")
        return None
