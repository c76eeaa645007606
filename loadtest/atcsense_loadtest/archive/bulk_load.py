"""Fills an archive quickly: it writes one period of events, and the database copies their rows to later periods.

A copy has its own key and time, and shares the original's message. Audio rows have one byte of content.
"""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any

from sqlalchemy import BigInteger, Column, ColumnElement, LargeBinary, Table, cast, column, insert, select, true, values

from atcsense.archive import schema
from atcsense.archive.keys import to_microseconds
from atcsense.archive.limits import MAX_JOURNAL_RECORDS
from atcsense.archive.records import EventRecord, FlightsRecord, JournalRecord, OpusRecord, Record
from atcsense.archive.store import Archive
from atcsense.v1.event_pb2 import Event
from atcsense.v1.flight_pb2 import Flight
from atcsense.v1.follow_pb2 import ALERT_KIND_WRONG_VALUE, Alert
from atcsense_loadtest.archive.traffic import EVENT_INTERVAL_SECONDS, START_TIME

_BATCH_SIZE = 1000
_EVENTS_PER_ALERT = 200
_TIME_COLUMN_NAMES = {"time", "producer_start_time", "producer_end_time"}


def write_first_period(archive: Archive, events: Sequence[Event]) -> None:
    """Write `events` to the empty `archive`, with their audio rows, alerts, flights and a journal of twice as many."""
    for batch in batched(_generate_records(events), _BATCH_SIZE, strict=False):
        archive.write(batch)


def copy_first_period(archive: Archive, event_count: int, periods: range) -> None:
    """Copy the first period, which has `event_count` events, to each of `periods`. The first has the index 0."""
    period_length = to_microseconds(event_count * EVENT_INTERVAL_SECONDS)
    offsets = values(
        column("row_offset", BigInteger), column("time_offset", BigInteger), column("key_suffix", LargeBinary)
    )
    offset_rows = [(index * event_count, index * period_length, index.to_bytes(4)) for index in periods]
    copies = offsets.data(offset_rows).cte("copies")

    def shift_column(original: Column[Any]) -> ColumnElement[Any]:
        if original.name.endswith("row_id"):
            return original + copies.c.row_offset
        if original.name in _TIME_COLUMN_NAMES:
            return original + copies.c.time_offset
        if original.name in {"key", "event_key"}:
            return cast(original.concat(copies.c.key_suffix), LargeBinary)
        return original

    for table in (schema.events, schema.terms, schema.audio, schema.alerts):
        rows = select(*map(shift_column, table.c)).join_from(table, copies, true())
        rows = rows.where(_get_row_id_column(table) <= event_count)
        # Rows are stored in time order, as in a real archive. SQLite stores terms in the order of their primary key.
        is_clustered = table is schema.terms and archive.database.engine.name == "sqlite"
        order = table.primary_key if is_clustered else [_get_row_id_column(table)]
        with archive.database.write() as connection:
            connection.execute(insert(table).from_select(list(table.c), rows.order_by(*map(shift_column, order))))
    if archive.database.engine.name == "postgresql":
        with archive.database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql(f"VACUUM ANALYZE {', '.join(schema.metadata.tables)}")  # as autovacuum would


def _get_row_id_column(table: Table) -> Column[Any]:
    return table.c.event_row_id if table is schema.terms else table.c.row_id


def _generate_records(events: Sequence[Event]) -> Iterator[Record]:
    for index, event in enumerate(events):
        yield EventRecord(event, START_TIME)
        yield OpusRecord(event.id, b"\0")
        if index % _EVENTS_PER_ALERT == 0:
            yield Alert(id=event.id, kind=ALERT_KIND_WRONG_VALUE, instruction_event_id=event.id)
    for index in range(min(MAX_JOURNAL_RECORDS, 2 * len(events))):
        yield JournalRecord(index, START_TIME, events[index % len(events)].SerializeToString())
    callsigns = sorted({event.callsign.icao for event in events} - {""})
    yield FlightsRecord(tuple(Flight(callsign=callsign) for callsign in callsigns), START_TIME)
