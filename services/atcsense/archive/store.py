"""The archive's public interface."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from math import inf
from pathlib import Path
from typing import Self

from sqlalchemy import select

from atcsense.archive import schema
from atcsense.archive.callsigns import parse_callsign
from atcsense.archive.clearance_history import read_clearance
from atcsense.archive.database import Database
from atcsense.archive.keys import MICROSECONDS_PER_SECOND, compute_key, to_microseconds
from atcsense.archive.limits import DEFAULT_RETENTION, MAX_JOURNAL_RECORDS
from atcsense.archive.query import parse_request
from atcsense.archive.records import AudioRecord, FlightsRecord, JournalRecord, PropertyRecord, Record
from atcsense.archive.retention import Deletion, RetentionPass, delete_orphaned_audio
from atcsense.archive.search import search_events
from atcsense.archive.writer import Writer
from atcsense.errors import InputError, NotFoundError
from atcsense.v1.archive_pb2 import SearchEventsRequest, SearchEventsResponse
from atcsense.v1.flight_pb2 import Flight
from atcsense.v1.follow_pb2 import Clearance
from atcsense.v1.operation_pb2 import AirfieldOperation

_events = schema.events.c
_flights = schema.flights.c
_journal = schema.journal.c
_operations = schema.operations.c
_AUDIO_SCAN_PROPERTY = "last_scanned_audio_row_id"
# A mistyped or JDBC URL, or libpq's keyword form. As a directory's name, its password would be logged.
_CONNECTION_STRING_PATTERN = re.compile(r"://|postgres(ql)?:|(^|[\s;])(host|dbname|password)\s*=", re.IGNORECASE)


class Archive:
    """A store of events, their audio, the follower's results and callers' flights. Thread-safe.

    Several processes can use one archive. Times are in seconds since 1970. Every method raises UnavailableError if the
    database is unreachable, and can be called again afterwards.
    """

    def __init__(
        self,
        database: Database,
        retention: timedelta,
        max_bytes: int | None,
        store_audio: bool,
        clock: Callable[[], float],
    ) -> None:
        self.database = database
        self._retention = retention
        self._max_bytes = max_bytes
        self._clock = clock
        self._writer = Writer(database, store_audio)

    @classmethod
    def open(
        cls,
        location: str | Path,
        *,
        retention: timedelta = DEFAULT_RETENTION,
        max_bytes: int | None = None,
        store_audio: bool = True,
        create: bool = True,
        exclusive: bool = False,
        clock: Callable[[], float] = time.time,
    ) -> Self:
        """Open the archive at `location`, a directory or a postgresql:// URL, and upgrade its schema.

        Only `apply_retention` applies `retention` and `max_bytes`. `exclusive` excludes only other exclusive users.
        Raise InputError if `location` is invalid, has another exclusive user, or has no archive and `create` is False.
        Raise AccessError if PostgreSQL refuses the credentials.
        """
        if retention <= timedelta(0) or (max_bytes is not None and max_bytes <= 0):
            raise InputError("the archive's retention and max_bytes must be positive")
        database = _create_database(location)
        try:
            database.migrate(create)
            if exclusive:
                database.acquire_owner_lock()
        except BaseException:
            database.close()
            raise
        return cls(database, retention, max_bytes, store_audio, clock)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections."""
        self.database.close()

    def write(self, records: Iterable[Record]) -> int:
        """Store `records` durably, in one transaction, and return the number of new events. Repeats are ignored.

        Raise OverloadedError if the disk is full. Nothing is then stored.
        """
        return self._writer.write(records, self._clock())

    def add_audio(self, event_id: str, audio: bytes) -> None:
        """Write one `AudioRecord`."""
        self.write([AudioRecord(event_id, audio)])

    def search(self, request: SearchEventsRequest) -> SearchEventsResponse:
        """Return one page of results. Raise InputError if `request` is invalid."""
        query = parse_request(request)
        with self.database.read() as connection:
            return search_events(connection, query)

    def get_audio(self, event_id: str) -> bytes:
        """Return an event's audio as an Ogg Opus file. Raise NotFoundError if there is none."""
        query = select(schema.audio.c.content).where(schema.audio.c.key == compute_key(event_id))
        with self.database.read() as connection:
            content: bytes | None = connection.scalar(query)
        if content is None:
            raise NotFoundError(f"the archive has no audio for the event {event_id[:80]!r}")
        return content

    def has_event(self, event_id: str) -> bool:
        """Return whether an event with `event_id` is stored."""
        with self.database.read() as connection:
            return connection.scalar(select(_events.row_id).where(_events.key == compute_key(event_id))) is not None

    def get_clearance(self, callsign: str, time: float) -> Clearance:
        """Return a flight's clearance after the transmissions that had started by `time`, without expired items.

        Raise NotFoundError if the flight was unknown or had expired, and InputError if `callsign` is malformed.
        """
        callsign = parse_callsign(callsign)
        with self.database.read() as connection:
            clearance = read_clearance(connection, callsign, time)
        if clearance is None:
            raise NotFoundError(f"no archived event shortly before that time has the callsign {callsign!r}")
        return clearance

    def get_property(self, name: str) -> str | None:
        """Return the value of the last `PropertyRecord` with `name`, or None if there is none."""
        query = select(schema.properties.c.value).where(schema.properties.c.name == name)
        with self.database.read() as connection:
            value: str | None = connection.scalar(query)
        return value

    def iter_journal(self, limit: int = MAX_JOURNAL_RECORDS) -> Iterator[JournalRecord]:
        """Yield the last `limit` journal records, by sequence number."""
        query = select(_journal.sequence_number, _journal.time, _journal.content)
        with self.database.read() as connection:
            rows = connection.execute(query.order_by(_journal.sequence_number.desc()).limit(limit)).all()
        for sequence_number, record_time, content in reversed(rows):
            yield JournalRecord(sequence_number, record_time / MICROSECONDS_PER_SECOND, content)

    def iter_flights(self, since: float) -> Iterator[FlightsRecord]:
        """Yield the reports that rebuild the flight pool for times from `since` on, one to a record, in order."""
        query = select(_flights.row_id, _flights.arrival_time, _flights.message)
        with self.database.read() as connection:
            rows = connection.execute(query.where(_flights.expiry_time >= to_microseconds(since))).all()
        for _, arrival_time, message in sorted(rows):
            yield FlightsRecord((Flight.FromString(message),), arrival_time / MICROSECONDS_PER_SECOND)

    def iter_operations(self, start_time: float = -inf, end_time: float = inf) -> Iterator[AirfieldOperation]:
        """Yield the operations from `start_time` (inclusive) to `end_time` (exclusive), in time order."""
        query = (
            select(_operations.message)
            .where(_operations.time >= to_microseconds(start_time), _operations.time < to_microseconds(end_time))
            .order_by(_operations.time, _operations.row_id)
        )
        with self.database.read() as connection:
            messages = connection.scalars(query).all()
        yield from map(AirfieldOperation.FromString, messages)

    def apply_retention(self) -> list[Deletion]:
        """Delete what has expired, and then the oldest audio and other rows beyond `max_bytes`. Log and return both."""
        return RetentionPass(self.database, self._clock()).run(self._retention.total_seconds(), self._max_bytes)

    def delete_orphaned_audio(self, min_age: timedelta) -> None:
        """Delete audio that was stored over `min_age` ago and has no event. Each call continues one bounded scan."""
        last_row_id = int(self.get_property(_AUDIO_SCAN_PROPERTY) or 0)
        new_last_row_id = delete_orphaned_audio(self.database, last_row_id, self._clock() - min_age.total_seconds())
        if new_last_row_id != last_row_id:
            self.write([PropertyRecord(_AUDIO_SCAN_PROPERTY, str(new_last_row_id))])


def _create_database(location: str | Path) -> Database:
    if isinstance(location, str):
        location = location.strip()  # a value from a secret's file often ends in a newline
    if isinstance(location, Path) or not _CONNECTION_STRING_PATTERN.search(location):
        from atcsense.archive.sqlite import SqliteDatabase

        return SqliteDatabase(Path(location).expanduser())
    if not location.startswith(("postgresql://", "postgres://")):
        raise InputError("the archive's location must be a directory or a postgresql:// URL")
    from atcsense.archive.postgres import PostgresDatabase

    return PostgresDatabase(location)
