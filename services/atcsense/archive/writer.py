"""Inserts rows idempotently."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, Row, bindparam, insert, update

from atcsense.archive import schema
from atcsense.archive.database import Database
from atcsense.archive.records import Record
from atcsense.archive.rows import RowValues, build_rows, compute_replacement_time
from atcsense.archive.tokens import compute_terms
from atcsense.flights.pool import is_track_report
from atcsense.v1.flight_pb2 import Flight

_flights = schema.flights.c
_EXPIRE_EARLIER_REPORTS = (
    update(schema.flights)
    .where(_flights.report_key == bindparam("new_report_key"))
    .where(_flights.expiry_time > bindparam("new_expiry_time"), _flights.row_id < bindparam("new_row_id"))
    .values(expiry_time=bindparam("new_expiry_time"))
)


class Writer:
    """Thread-safe."""

    def __init__(self, database: Database, store_audio: bool) -> None:
        self._database = database
        self._store_audio = store_audio
        returned_columns = {
            schema.events: [schema.events.c.time, schema.events.c.tokens],
            schema.flights: [_flights.report_key, _flights.arrival_time, _flights.message],
        }
        self._inserts = {
            table: database.build_insert(table)
            .on_conflict_do_nothing(index_elements=["key"])
            .returning(table.c.row_id, *returned_columns.get(table, []))
            for table in schema.metadata.tables.values()
            if "key" in table.c
        }
        property_insert = database.build_insert(schema.properties)
        self._upsert_property = property_insert.on_conflict_do_update(
            index_elements=["name"], set_={"value": property_insert.excluded.value}
        )

    def write(self, records: Iterable[Record], stored_time: float) -> int:
        """Store the new ones of `records` in one transaction, and return the number of new events."""
        rows_by_table = build_rows(records, stored_time, self._store_audio)
        if not rows_by_table:
            return 0
        event_count = 0
        with self._database.write() as connection:
            for table, rows in rows_by_table.items():
                if table is schema.properties:
                    connection.execute(self._upsert_property, rows)
                    continue
                new_rows = connection.execute(self._inserts[table], rows).all()
                if table is schema.events and new_rows:
                    connection.execute(insert(schema.terms), build_term_rows(new_rows))
                    event_count = len(new_rows)
                elif table is schema.flights:
                    _expire_replaced_reports(connection, new_rows)
        return event_count


def build_term_rows(event_rows: Iterable[Row[*tuple[Any, ...]]]) -> list[RowValues]:
    """Return the rows of the inverted index for `event_rows`, which have `row_id`, `time` and `tokens`."""
    return [
        {"term": term, "time": row.time, "event_row_id": row.row_id}
        for row in event_rows
        for term in compute_terms(row.tokens.split())
    ]


def _expire_replaced_reports(connection: Connection, new_rows: Sequence[Row[*tuple[Any, ...]]]) -> None:
    """Limit the validity of a flight's earlier reports to the arrival of a report that replaces or ends them."""
    parameters = []
    for row in new_rows:
        flight = Flight.FromString(row.message)
        if flight.ended or not is_track_report(flight):
            expiry_time = compute_replacement_time(flight, row.arrival_time)
            parameters.append(
                {"new_report_key": row.report_key, "new_row_id": row.row_id, "new_expiry_time": expiry_time}
            )
    if parameters:
        connection.execute(_EXPIRE_EARLIER_REPORTS, parameters)
