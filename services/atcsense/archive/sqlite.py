"""The archive's database as a SQLite file in a directory."""

import errno
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import Connection, QueuePool, Table, create_engine
from sqlalchemy.dialects import sqlite

from atcsense.archive.database import LOCK_TIMEOUT_SECONDS, OWNER_LOCK_TIMEOUT_SECONDS, Database, DiskFullError
from atcsense.errors import AtcsenseError, InputError, UnavailableError

DATABASE_FILE_NAME = "archive.sqlite"
RESERVE_BYTES = 16 * 2**20
"""The size of a file that is deleted on a full disk, because a DELETE needs space for the write-ahead log."""

_PRIVATE_FILE_MODE = 0o600
_PRIVATE_DIRECTORY_MODE = 0o700
_MAX_IDLE_LOG_BYTES = 8 * 2**20
_VACUUM_STEP_PAGES = 256
_PRIMARY_RESULT_CODE_MASK = 0xFF
_INVALID_FILE_CODES = {sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT}


class SqliteDatabase(Database):
    """Several processes on one machine can use the same directory."""

    def __init__(self, directory: Path) -> None:
        self._path = directory.absolute() / DATABASE_FILE_NAME
        self._reserve_path = self._path.with_suffix(".reserve")
        self._owner_lock = FileLock(self._path.with_suffix(".owner"), mode=_PRIVATE_FILE_MODE, thread_local=False)
        self._write_lock = threading.RLock()  # SQLite's own lock is polled, which adds latency
        engine = create_engine("sqlite://", creator=self._connect, poolclass=QueuePool, hide_parameters=True)
        super().__init__(engine, str(directory))

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """As in `Database`. Raise DiskFullError if there is no space for the reserve file."""
        with self._write_lock, self._translate_errors():
            self._allocate_reserve()
            with super().write() as connection:
                yield connection

    def run_deletion(self, delete_rows: Callable[[Connection], None]) -> None:
        """As in `Database`. On a full disk, the transaction uses the space of the reserve file."""
        with self._write_lock:
            try:
                with super().write() as connection:
                    delete_rows(connection)
            except DiskFullError:
                self._release_reserve()
                with super().write() as connection:
                    delete_rows(connection)

    def reclaim_space(self) -> None:
        """Return free pages to the file system, in steps that let writers proceed."""
        free_page_count = self._query_integer("PRAGMA freelist_count")
        for _ in range(0, free_page_count, _VACUUM_STEP_PAGES):
            self.run_deletion(_vacuum_pages)
        if free_page_count or not self._reserve_path.exists():
            # TRUNCATE waits for readers, so it is used only if the reserve needs the log's space.
            mode = "PASSIVE" if self._reserve_path.exists() else "TRUNCATE"
            with self._write_lock, suppress(DiskFullError):  # `write` reports a full disk
                self._query_integer(f"PRAGMA wal_checkpoint({mode})")

    def acquire_owner_lock(self) -> None:
        """As in `Database`."""
        with self._translate_errors():
            try:
                self._owner_lock.acquire(OWNER_LOCK_TIMEOUT_SECONDS)
            except Timeout:
                raise self._build_in_use_error() from None

    def close(self) -> None:
        """As in `Database`."""
        super().close()
        self._owner_lock.release()

    def migrate(self, create: bool) -> None:
        """As in `Database`. Create the directory and the file, with access for their owner only."""
        with self._translate_errors():
            if not create and not self._path.exists():
                raise InputError(f"there is no archive in {self.name}")
            self._path.parent.mkdir(_PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
            # SQLite does not wait for its lock while another process enables the write-ahead log.
            with FileLock(self._path.with_suffix(".lock"), mode=_PRIVATE_FILE_MODE):
                # Closing a descriptor of an open database would release this process's POSIX locks on it.
                if not self._path.exists():
                    self._path.touch(_PRIVATE_FILE_MODE)  # SQLite gives its other files the same mode
                try:
                    super().migrate(create)
                except DiskFullError:  # even a reader creates the log's index file
                    self._release_reserve()
                    super().migrate(create)

    def build_insert(self, table: Table) -> sqlite.Insert:
        """Return an INSERT statement that supports ON CONFLICT."""
        return sqlite.insert(table)

    def get_disk_bytes(self) -> int:
        """Return the size of the database file, once the write-ahead log has been applied to it."""
        return self._query_integer("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path, timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            if connection.execute("PRAGMA page_count").fetchone() == (0,):
                connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA fullfsync = ON")  # on macOS, fsync does not flush the drive's cache
            connection.execute("PRAGMA temp_store = MEMORY")
            connection.execute(f"PRAGMA journal_size_limit = {_MAX_IDLE_LOG_BYTES}")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _begin_read(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    def _begin_write(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def _query_integer(self, query: str) -> int:
        with self._translate_errors(), self.engine.connect() as connection:
            return int(connection.exec_driver_sql(query).scalar_one())

    def _allocate_reserve(self) -> None:
        with suppress(FileNotFoundError):
            if self._reserve_path.stat().st_size == RESERVE_BYTES:
                return
        try:
            with os.fdopen(os.open(self._reserve_path, os.O_WRONLY | os.O_CREAT, _PRIVATE_FILE_MODE), "wb") as file:
                if hasattr(os, "posix_fallocate"):
                    os.posix_fallocate(file.fileno(), 0, RESERVE_BYTES)
                else:
                    file.write(bytes(RESERVE_BYTES))
        except OSError:
            self._release_reserve()
            raise

    def _release_reserve(self) -> None:
        self._reserve_path.unlink(missing_ok=True)

    def _convert_error(self, error: BaseException) -> AtcsenseError | None:
        if isinstance(error, OSError):
            if error.errno in {errno.ENOSPC, errno.EDQUOT}:
                return self._build_disk_full_error()
            return InputError(f"the archive {self.name} cannot be used: {error.strerror}")
        code = getattr(error, "sqlite_errorcode", 0)
        if code in {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE}:
            return self._build_disk_full_error()
        if code & _PRIMARY_RESULT_CODE_MASK in _INVALID_FILE_CODES:
            return InputError(f"{self._path} is corrupt or is not an archive: {error}; restore it from a backup")
        if isinstance(error, sqlite3.OperationalError) and code != sqlite3.SQLITE_ERROR:
            return UnavailableError(f"the archive {self.name} is unavailable: {error}")
        return None


def _vacuum_pages(connection: Connection) -> None:
    # The statement frees one page at each step, and the sqlite3 module steps a statement without columns only once.
    for _ in range(_VACUUM_STEP_PAGES):
        connection.exec_driver_sql("PRAGMA incremental_vacuum(1)").close()
