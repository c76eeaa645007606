"""The interface to a database: transactions, and the translation of its errors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, Engine, Table, exc
from sqlalchemy.dialects import postgresql, sqlite

from atcsense.archive.migrations.upgrade import get_revision, upgrade_schema
from atcsense.archive.schema import REVISION
from atcsense.errors import AtcsenseError, InputError, OverloadedError

LOCK_TIMEOUT_SECONDS = 30
OWNER_LOCK_TIMEOUT_SECONDS = 3
"""How long to wait for the lock of an owner that is exiting."""


class DiskFullError(OverloadedError):
    """The archive's disk has no free space."""


class Database(ABC):
    """A connection pool. Subclasses contain everything that differs between SQLite and PostgreSQL. Thread-safe."""

    def __init__(self, engine: Engine, name: str) -> None:
        self.engine = engine
        self.name = name
        """The location for messages. It contains no password."""

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Yield a connection that reads one snapshot."""
        with self._translate_errors(), self.engine.connect() as connection:
            self._begin_read(connection)
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Yield a connection in a transaction, and commit it durably. Write transactions run one at a time."""
        with self._translate_errors(), self.engine.begin() as connection:
            self._begin_write(connection)
            yield connection

    def run_deletion(self, delete_rows: Callable[[Connection], None]) -> None:
        """Call `delete_rows` in a write transaction, if possible even on a full disk. It may be called twice."""
        with self.write() as connection:
            delete_rows(connection)

    def close(self) -> None:
        """Close the connections, and release the owner lock."""
        self.engine.dispose()

    def migrate(self, create: bool) -> None:
        """Upgrade the schema. Raise InputError if it is from a later release, or is absent and `create` is False."""
        with self.read() as connection:
            revision = get_revision(connection)
        if revision is None and not create:
            raise InputError(f"there is no archive in {self.name}")
        if revision != REVISION:
            with self.write() as connection:
                upgrade_schema(connection)

    @abstractmethod
    def acquire_owner_lock(self) -> None:
        """Hold the owner lock until `close` or the end of the process. Raise InputError if another owner holds it."""

    @abstractmethod
    def reclaim_space(self) -> None:
        """Make the space of deleted rows available."""

    @abstractmethod
    def build_insert(self, table: Table) -> sqlite.Insert | postgresql.Insert:
        """Return an INSERT statement that supports ON CONFLICT."""

    @abstractmethod
    def get_disk_bytes(self) -> int:
        """Return the disk space of the tables and indexes, including space that they can reuse."""

    @abstractmethod
    def _begin_read(self, connection: Connection) -> None: ...

    @abstractmethod
    def _begin_write(self, connection: Connection) -> None: ...

    @abstractmethod
    def _convert_error(self, error: BaseException) -> AtcsenseError | None:
        """Return the error to raise for the driver's `error`, or None if it indicates a bug."""

    def _build_disk_full_error(self) -> DiskFullError:
        return DiskFullError(f"the disk of the archive {self.name} is full; free space, or lower the archive's limits")

    def _build_in_use_error(self) -> InputError:
        return InputError(f"another server is using the archive {self.name}; give each server its own")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except exc.TimeoutError:
            raise OverloadedError(f"all connections to the archive {self.name} are in use") from None
        except (exc.DBAPIError, OSError) as error:
            converted = self._convert_error(getattr(error, "orig", error))
            if converted is None:
                raise
            raise converted from error
