"""Creates the tables."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Integer, LargeBinary, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    """Create the tables and their indexes."""
    _create_record_table(
        "archive_events",
        Column("time", BigInteger, nullable=False),
        Column("frequency_key", BigInteger, nullable=False),
        Column("channel_key", BigInteger, nullable=False),
        Column("producer_start_time", BigInteger, nullable=False),
        Column("producer_end_time", BigInteger, nullable=False),
        Column("role", Integer, nullable=False),
        Column("callsigns", Text, nullable=False),
        Column("is_in_pool", Boolean, nullable=False),
        Column("is_first_call", Boolean, nullable=False),
        Column("tokens", Text, nullable=False),
        Column("message", LargeBinary, nullable=False),
    )
    op.create_index("archive_events_by_time", "archive_events", ["time", "row_id"])
    op.create_index("archive_events_by_frequency", "archive_events", ["frequency_key", "time", "row_id"])
    op.create_table(
        "archive_terms",
        Column("term", BigInteger, primary_key=True),
        Column("time", BigInteger, primary_key=True),
        Column("event_row_id", BigInteger, primary_key=True),
        sqlite_with_rowid=False,
    )
    _create_record_table("archive_audio", Column("content", LargeBinary, nullable=False))
    _create_record_table(
        "archive_alerts",
        Column("event_key", LargeBinary, nullable=False),
        Column("kind", Integer, nullable=False),
        Column("message", LargeBinary, nullable=False),
    )
    op.create_index("archive_alerts_by_event", "archive_alerts", ["event_key", "kind"])
    _create_record_table(
        "archive_clearances",
        Column("callsign_key", BigInteger, nullable=False),
        Column("time", BigInteger, nullable=False),
        Column("message", LargeBinary, nullable=False),
    )
    op.create_index("archive_clearances_by_callsign", "archive_clearances", ["callsign_key", "time"])
    _create_record_table(
        "archive_operations",
        Column("time", BigInteger, nullable=False),
        Column("message", LargeBinary, nullable=False),
    )
    op.create_index("archive_operations_by_time", "archive_operations", ["time", "row_id"])
    _create_record_table(
        "archive_flights",
        Column("report_key", BigInteger, nullable=False),
        Column("arrival_time", BigInteger, nullable=False),
        Column("expiry_time", BigInteger, nullable=False),
        Column("message", LargeBinary, nullable=False),
    )
    op.create_index("archive_flights_by_report", "archive_flights", ["report_key", "expiry_time"])
    op.create_index("archive_flights_by_expiry_time", "archive_flights", ["expiry_time"])
    _create_record_table(
        "archive_journal",
        Column("sequence_number", BigInteger, nullable=False),
        Column("time", BigInteger, nullable=False),
        Column("content", LargeBinary, nullable=False),
    )
    op.create_index("archive_journal_by_sequence_number", "archive_journal", ["sequence_number"])
    op.create_table("archive_properties", Column("name", Text, primary_key=True), Column("value", Text, nullable=False))


def _create_record_table(name: str, *columns: Column[Any]) -> None:
    op.create_table(
        name,
        Column("row_id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("key", LargeBinary, nullable=False),
        Column("stored_time", BigInteger, nullable=False),
        Column("size_bytes", Integer, nullable=False),
        *columns,
        sqlite_autoincrement=True,
    )
    op.create_index(f"{name}_by_key", name, ["key"], unique=True)
    op.create_index(f"{name}_by_stored_time", name, ["stored_time", "row_id", "size_bytes"])
