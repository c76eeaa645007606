"""An SQLite queue of transmissions and flight reports awaiting delivery, with the read position of each source."""

import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from atcsense.errors import InputError, OverloadedError
from atcsense.flights.pool import get_report_key, is_track_report
from atcsense.serving.telemetry import metrics
from atcsense.serving.telemetry.traces import Headers, get_trace_headers
from atcsense.v1.flight_pb2 import Flight
from atcsense.v1.reports_pb2 import FlightReports
from atcsense.v1.transmission_pb2 import Transmission

FORMAT_VERSION = 1

# The names of the tables, columns and indexes are part of the format. In `held`, the table of entries, `number` is the
# entry id, `channel` is NULL for flight reports, `refused` marks a rejected entry, and `worth` is the Priority.
# In `files`, `stamp` is the file's fingerprint.
_QUEUE_SQL = "(channel IS NULL) + 2 * refused"  # evaluates to a _Queue, or to 3 for rejected flight reports
_NOT_REMOVED_SQL = "NOT is_removed(number)"
_SCHEMA_SQL = f"""
    CREATE TABLE IF NOT EXISTS held (
        number INTEGER PRIMARY KEY AUTOINCREMENT, channel TEXT, trace TEXT, refused INTEGER DEFAULT 0, content BLOB
    );
    CREATE INDEX IF NOT EXISTS offered ON held ({_QUEUE_SQL}, number);
    CREATE TABLE IF NOT EXISTS files (channel TEXT, path BLOB, stamp TEXT, PRIMARY KEY (channel, path));
    CREATE TABLE IF NOT EXISTS tails (channel TEXT PRIMARY KEY, content BLOB);
    CREATE TABLE IF NOT EXISTS plans (feed TEXT, key TEXT, expires INTEGER, content BLOB, PRIMARY KEY (feed, key));
    CREATE INDEX IF NOT EXISTS expiring ON plans (expires);
"""
# An older spool lacks this column. A version that ignores the column can still use the spool, so the format is 1.
_ADD_PRIORITY_COLUMN_SQL = "ALTER TABLE held ADD COLUMN worth INTEGER DEFAULT 0"
_PRIORITY_INDEX_SQL = "CREATE INDEX IF NOT EXISTS droppable ON held (worth, number) WHERE channel IS NULL"
_TOTALS_SQL = """
    SELECT count(*), total(length(content)), total(length(content)) FILTER (WHERE channel IS NOT NULL) FROM held
"""
_JOURNAL_RESERVE_BYTES = 2**20  # a deletion journals only the few pages that list the entry and the free pages
_EXPIRED_PLAN_RETENTION_SECONDS = 86_400  # a late DLA message may still extend an expired plan


class Priority(IntEnum):
    """Stored in the column `worth`. A full spool evicts the lowest first."""

    TRACK_REPORT = 0  # superseded by the next report
    ONE_TIME_REPORT = 1  # never resent, such as a flight plan
    AUDIO = 2  # never evicted


class _Queue(IntEnum):
    TRANSMISSIONS = 0
    FLIGHT_REPORTS = 1
    REJECTED_TRANSMISSIONS = 2


class SpoolEntry(NamedTuple):
    """A spooled message. Entry ids increase in insertion order."""

    entry_id: int
    message: Transmission | FlightReports
    trace_headers: Headers


class Spool:
    """A thread-safe spool in `directory`, for at most `limit_bytes` of messages.

    The constructor raises InputError if the directory is unusable, locked by another process, or in a newer format.
    Methods that write raise OverloadedError if the disk is full or read-only.
    """

    def __init__(self, directory: Path, limit_bytes: int) -> None:
        self._directory = directory
        self._limit_bytes = limit_bytes
        self._changed = threading.Condition()
        try:
            directory.mkdir(0o700, parents=True, exist_ok=True)  # private, since it contains audio
            self._file_lock = FileLock(directory / "lock", thread_local=False)
            self._file_lock.acquire(timeout=0)
            self._database = sqlite3.connect(directory / "spool.db", check_same_thread=False, isolation_level=None)
            self._prepare_database()
            totals = self._database.execute(_TOTALS_SQL).fetchone()
        except Timeout:
            raise InputError(f"{directory}: another ingest is using this spool; give each its own --spool") from None
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"{directory}: cannot be used as the spool: {error}") from error
        self.entry_count, self._used_bytes, self._audio_bytes = map(int, totals)
        self.dropped_report_count = 0
        """The flight reports evicted since the spool was opened."""
        self._pending_deletions: set[int] = set()
        """The ids of removed entries whose rows are not yet deleted."""
        self._poison_entry_ids: set[int] = set()
        self._database.create_function("is_removed", 1, self._pending_deletions.__contains__)
        with suppress(OverloadedError):  # the forwarder repeats this periodically
            self.requeue_rejected()

    @property
    def is_half_full(self) -> bool:
        """Whether audio fills half of the limit. Sources that can wait then do so, to leave capacity for live ones."""
        return self._audio_bytes > self._limit_bytes / 2

    def put(self, message: Transmission | FlightReports) -> int:
        """Append `message`, and return its entry id.

        A full spool evicts flight reports of the same or a lower Priority. Raises OverloadedError if that fails.
        """
        content = message.SerializeToString()
        priority = _get_priority(message)
        channel = message.channel if isinstance(message, Transmission) else None
        with self._lock_for_write():
            excess_bytes = self._used_bytes + len(content) - self._limit_bytes
            if excess_bytes > 0:
                error_message = f"the spool is at its limit of {self._limit_bytes // 2**20} MB"
                self._evict_flight_reports(excess_bytes, priority, error_message)
            entry_id = self._insert_entry(channel, content, priority)
            self.entry_count += 1
            self._used_bytes += len(content)
            if channel is not None:
                self._audio_bytes += len(content)
            self._changed.notify_all()
        return entry_id

    def get_oldest(self, max_count: int, timeout: float, flights: bool = False) -> list[SpoolEntry]:
        """Return the oldest transmissions, or flight reports if `flights` is true. Wait up to `timeout` for any."""
        queue = _Queue.FLIGHT_REPORTS if flights else _Queue.TRANSMISSIONS
        message_type = FlightReports if flights else Transmission
        query = f"""
            SELECT number, trace, content FROM held WHERE {_QUEUE_SQL} = ? AND {_NOT_REMOVED_SQL}
            ORDER BY number LIMIT ?
        """

        def select_rows() -> list[Any]:
            return self._database.execute(query, [queue, max_count]).fetchall()

        with self._changed:
            self._delete_removed_rows()
            rows = self._changed.wait_for(select_rows, timeout)
        return [
            SpoolEntry(entry_id, message_type.FromString(content), json.loads(trace_json))
            for entry_id, trace_json, content in rows
        ]

    def remove(self, entry_id: int) -> None:
        """Remove an entry. If its row cannot be deleted now, the entry is hidden and later calls retry the deletion."""
        query = f"SELECT length(content), channel FROM held WHERE number = ? AND {_NOT_REMOVED_SQL}"
        with self._lock_for_write():
            for size, channel in self._database.execute(query, [entry_id]).fetchall():
                self._pending_deletions.add(entry_id)
                self._poison_entry_ids.discard(entry_id)
                self.entry_count -= 1
                self._used_bytes -= size
                if channel is not None:
                    self._audio_bytes -= size
            self._delete_removed_rows()

    def mark_rejected(self, entry_id: int, is_poison: bool = False) -> None:
        """Exclude an entry from `get_oldest` until `requeue_rejected` is called.

        `is_poison` means that the entry crashes its destination, so that no sender could deliver it.
        """
        with self._lock_for_write():
            if is_poison:
                self._poison_entry_ids.add(entry_id)
            self._database.execute("UPDATE held SET refused = 1 WHERE number = ?", [entry_id])

    def requeue_rejected(self) -> None:
        """Make all rejected entries available to `get_oldest` again."""
        with self._lock_for_write():
            self._database.execute("UPDATE held SET refused = 0 WHERE refused")

    def is_delivered_through(self, entry_id: int) -> bool:
        """Return whether every transmission up to and including `entry_id` is delivered or is poison."""
        query = f"SELECT number FROM held WHERE {_QUEUE_SQL} IN (?, ?) AND number <= ? AND {_NOT_REMOVED_SQL}"
        parameters = [_Queue.TRANSMISSIONS, _Queue.REJECTED_TRANSMISSIONS, entry_id]
        with self._changed, closing(self._database.execute(query, parameters)) as rows:
            return all(pending_id in self._poison_entry_ids for (pending_id,) in rows)

    def get_processed_files(self, channel: str) -> dict[Path, str]:
        """Return the fingerprint of each file that was processed for `channel`."""
        with self._changed:
            rows = self._database.execute("SELECT path, stamp FROM files WHERE channel = ?", [channel]).fetchall()
        return {Path(os.fsdecode(path)): fingerprint for path, fingerprint in rows}

    def record_file(self, channel: str, path: Path, fingerprint: str | None) -> None:
        """Record that `path` was processed for `channel`, or delete that record if `fingerprint` is None."""
        key = channel, os.fsencode(path)
        with self._lock_for_write():
            if fingerprint:
                self._database.execute("REPLACE INTO files VALUES (?, ?, ?)", [*key, fingerprint])
            else:
                self._database.execute("DELETE FROM files WHERE channel = ? AND path = ?", key)

    def get_stream_tail(self, channel: str) -> bytes:
        """Return the last saved bytes of the HTTP stream of `channel`."""
        with self._changed:
            row = self._database.execute("SELECT content FROM tails WHERE channel = ?", [channel]).fetchone()
        return bytes(row[0]) if row else b""

    def save_stream_tail(self, channel: str, content: bytes) -> None:
        """Save the last bytes received from the HTTP stream of `channel`."""
        with self._lock_for_write():
            self._database.execute("REPLACE INTO tails VALUES (?, ?)", [channel, content])

    def get_plans(self, feed: str) -> list[Flight]:
        """Return the last report of each open flight plan of `feed`, so that follow-up messages can be matched."""
        with self._changed:
            rows = self._database.execute("SELECT content FROM plans WHERE feed = ?", [feed]).fetchall()
        return [Flight.FromString(content) for (content,) in rows]

    def record_plans(self, reports: FlightReports) -> None:
        """Save the flight plans in `reports`, and delete those that have ended or expired."""
        plans = [flight for flight in reports.flights if flight.HasField("valid_until")]
        if not plans:
            return
        with self._lock_for_write(), self._database:
            self._database.execute("BEGIN")
            cutoff_time = time.time() - _EXPIRED_PLAN_RETENTION_SECONDS
            self._database.execute("DELETE FROM plans WHERE expires < ?", [cutoff_time])
            for plan in plans:
                key = reports.feed, get_report_key(plan)
                if plan.ended:
                    self._database.execute("DELETE FROM plans WHERE feed = ? AND key = ?", key)
                else:
                    row = *key, plan.valid_until.seconds, plan.SerializeToString()
                    self._database.execute("REPLACE INTO plans VALUES (?, ?, ?, ?)", row)

    def _prepare_database(self) -> None:
        (version,) = self._database.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise InputError(f"{self._directory}: spool format {version} is newer than this atcsense; upgrade it")
        self._configure_journal()
        if version < FORMAT_VERSION:
            self._database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        self._database.executescript(_SCHEMA_SQL)
        column_names = {name for _, name, *_ in self._database.execute("PRAGMA table_info(held)")}
        if "worth" not in column_names:
            self._database.execute(_ADD_PRIORITY_COLUMN_SQL)
        self._database.execute(_PRIORITY_INDEX_SQL)
        self._reserve_journal()

    def _configure_journal(self) -> None:
        """Use a persistent rollback journal, which is overwritten in place, so that a deletion needs no free space.

        A write-ahead log needs space for each deletion, and cannot be reused until the database file has grown.
        """
        self._database.execute("PRAGMA secure_delete = FAST")  # ON would journal every page of a deleted entry
        try:
            self._database.execute("PRAGMA journal_mode = PERSIST")
        except sqlite3.OperationalError as error:  # an existing write-ahead log, with no space to apply it
            if error.sqlite_errorcode != sqlite3.SQLITE_FULL:
                raise

    def _reserve_journal(self) -> None:
        """Pad the journal with zeros, which SQLite ignores. On a full disk, reserve as much as possible."""
        with suppress(OSError), (self._directory / "spool.db-journal").open("ab") as journal:
            journal.write(bytes(max(0, _JOURNAL_RESERVE_BYTES - journal.tell())))

    def _insert_entry(self, channel: str | None, content: bytes, priority: Priority) -> int:
        """Return the new entry's id. A full disk evicts flight reports, as the size limit does."""
        statement = "INSERT INTO held (channel, trace, content, worth) VALUES (?, ?, ?, ?)"
        row = channel, json.dumps(get_trace_headers()), content, priority
        while True:
            try:
                return self._database.execute(statement, row).lastrowid or 0
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_FULL or self._pending_deletions:
                    raise
                error_message = f"the disk of the spool in {self._directory} is full"
                self._evict_flight_reports(len(content) + 1, priority, error_message)

    def _delete_removed_rows(self) -> None:
        with suppress(sqlite3.OperationalError):
            while self._pending_deletions:
                entry_id = next(iter(self._pending_deletions))
                self._database.execute("DELETE FROM held WHERE number = ?", [entry_id])
                self._pending_deletions.remove(entry_id)

    def _evict_flight_reports(self, required_bytes: int, max_priority: Priority, error_message: str) -> None:
        """Free `required_bytes`, by lowest priority and then by age. If that is impossible, evict nothing and raise."""
        query = f"""
            SELECT number, content FROM held WHERE channel IS NULL AND worth <= ? AND {_NOT_REMOVED_SQL}
            ORDER BY worth, number
        """
        evicted_rows = []
        freed_bytes = 0
        with closing(self._database.execute(query, [max_priority])) as rows:
            for entry_id, content in rows:
                evicted_rows.append((entry_id, content))
                freed_bytes += len(content)
                if freed_bytes >= required_bytes:
                    break
        if freed_bytes < required_bytes:
            raise OverloadedError(error_message)
        for entry_id, content in evicted_rows:
            self.remove(entry_id)
            reports = FlightReports.FromString(content)
            self.dropped_report_count += len(reports.flights)
            metrics.lost_reports.add(len(reports.flights), {"feed": reports.feed})

    @contextmanager
    def _lock_for_write(self) -> Iterator[None]:
        """Hold the lock, and convert a failed write to OverloadedError."""
        with self._changed:
            try:
                yield
            except sqlite3.OperationalError as error:
                raise OverloadedError(f"the spool in {self._directory} cannot be written: {error}") from error


def _get_priority(message: Transmission | FlightReports) -> Priority:
    if isinstance(message, Transmission):
        return Priority.AUDIO
    if message.feed_ended or not all(map(is_track_report, message.flights)):
        return Priority.ONE_TIME_REPORT
    return Priority.TRACK_REPORT
