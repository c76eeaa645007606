"""The archive's tables. A change here needs a migration in `migrations/versions`, and a new `REVISION`.

Times are microseconds since 1970. `message` is a serialised protobuf message. `key` identifies a record, so that a
repeated write has no effect. `row_id` increases in the order of storage.
"""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, LargeBinary, MetaData, Table, Text

REVISION = "0001"
VERSION_TABLE_NAME = "archive_version"

metadata = MetaData()


def _define_record_table(name: str, *items: Column[Any] | Index) -> Table:
    """Return a table with the columns that idempotent writes and retention need, and with `items`."""
    return Table(
        name,
        metadata,
        # SQLite generates values only for a primary key of type INTEGER, which has 64 bits there.
        Column("row_id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("key", LargeBinary, nullable=False),
        Column("stored_time", BigInteger, nullable=False),
        Column("size_bytes", Integer, nullable=False),
        *items,
        Index(f"{name}_by_key", "key", unique=True),
        Index(f"{name}_by_stored_time", "stored_time", "row_id", "size_bytes"),
        sqlite_autoincrement=True,
    )


events = _define_record_table(
    "archive_events",
    Column("time", BigInteger, nullable=False),
    # From `frequency_key` to `is_first_call`: the inputs of `callsigns.iter_matches`.
    Column("frequency_key", BigInteger, nullable=False),  # equal for coupled channels, unlike `channel_key`
    Column("channel_key", BigInteger, nullable=False),
    Column("producer_start_time", BigInteger, nullable=False),
    Column("producer_end_time", BigInteger, nullable=False),
    Column("role", Integer, nullable=False),
    Column("callsigns", Text, nullable=False),
    Column("is_in_pool", Boolean, nullable=False),
    Column("is_first_call", Boolean, nullable=False),
    Column("tokens", Text, nullable=False),
    Column("message", LargeBinary, nullable=False),
    Index("archive_events_by_time", "time", "row_id"),
    Index("archive_events_by_frequency", "frequency_key", "time", "row_id"),
)

terms = Table(
    "archive_terms",
    metadata,
    Column("term", BigInteger, primary_key=True),
    Column("time", BigInteger, primary_key=True),
    Column("event_row_id", BigInteger, primary_key=True),
    sqlite_with_rowid=False,
)
"""The inverted index of `events.tokens`."""

audio = _define_record_table("archive_audio", Column("content", LargeBinary, nullable=False))
"""`key` is the event's key."""

alerts = _define_record_table(
    "archive_alerts",
    Column("event_key", LargeBinary, nullable=False),
    Column("kind", Integer, nullable=False),
    Column("message", LargeBinary, nullable=False),
    Index("archive_alerts_by_event", "event_key", "kind"),
)
"""An alert has one row for its instruction's event, and one for its readback's."""

clearances = _define_record_table(
    "archive_clearances",
    Column("callsign_key", BigInteger, nullable=False),
    Column("time", BigInteger, nullable=False),
    Column("message", LargeBinary, nullable=False),
    Index("archive_clearances_by_callsign", "callsign_key", "time"),
)

operations = _define_record_table(
    "archive_operations",
    Column("time", BigInteger, nullable=False),
    Column("message", LargeBinary, nullable=False),
    Index("archive_operations_by_time", "time", "row_id"),
)

flights = _define_record_table(
    "archive_flights",
    Column("report_key", BigInteger, nullable=False),
    Column("arrival_time", BigInteger, nullable=False),
    Column("expiry_time", BigInteger, nullable=False),
    Column("message", LargeBinary, nullable=False),
    Index("archive_flights_by_report", "report_key", "expiry_time"),
    Index("archive_flights_by_expiry_time", "expiry_time"),
)

journal = _define_record_table(
    "archive_journal",
    Column("sequence_number", BigInteger, nullable=False),
    Column("time", BigInteger, nullable=False),
    Column("content", LargeBinary, nullable=False),
    Index("archive_journal_by_sequence_number", "sequence_number"),
)

properties = Table(
    "archive_properties",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)
