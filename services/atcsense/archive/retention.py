"""Deletes expired rows, and the oldest rows of an archive that exceeds its size limit.

Age is the time since a row was stored, so that the events of an old recording are retained for the whole period.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import batched, takewhile
from math import inf
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Row, Table, bindparam, delete, exists, func, select

from atcsense.archive import schema
from atcsense.archive.database import Database
from atcsense.archive.keys import MAX_TIME, MICROSECONDS_PER_SECOND, to_microseconds
from atcsense.archive.limits import MAX_JOURNAL_RECORDS
from atcsense.archive.writer import build_term_rows

type Reason = Literal["age", "size"]

_log = logging.getLogger(__name__)
# A batch must fit in SQLite's reserve file, and must not delay writers noticeably.
_BATCH_SIZE = 50
_MAX_SCANNED_AUDIO_ROWS = 5000
_TEXT_TABLES = (schema.events, schema.alerts, schema.clearances, schema.operations, schema.flights)
_ALL_TABLES = (schema.audio, *_TEXT_TABLES, schema.journal)
_DELETE_TERM = delete(schema.terms).where(*(column == bindparam(column.name) for column in schema.terms.c))


@dataclass
class Deletion:
    """The rows of one table that were deleted for one reason."""

    content: str
    """One of "audio", "events", "alerts", "clearances", "operations", "flights" and "journal"."""
    reason: Reason
    first_stored_time: datetime
    last_stored_time: datetime
    row_count: int = 0
    size_bytes: int = 0

    def __str__(self) -> str:
        cause = "the retention period ended" if self.reason == "age" else "the archive exceeded its size limit"
        period = f"from {self.first_stored_time:%FT%TZ} to {self.last_stored_time:%FT%TZ}"
        return f"deleted the {self.content} stored {period} ({self.row_count} rows), because {cause}"


class RetentionPass:
    """One application of the limits at `time`, in seconds since 1970."""

    def __init__(self, database: Database, time: float) -> None:
        self._database = database
        self._time = time
        self._deletions: dict[tuple[Table, Reason], Deletion] = {}

    def run(self, retention_seconds: float, max_bytes: int | None) -> list[Deletion]:
        """Delete rows, and return and log what was deleted. Deletions are logged even if a later one fails."""
        try:
            for table in _ALL_TABLES:
                while self._delete_batch(table, to_microseconds(self._time - retention_seconds), inf, "age"):
                    pass
            self._trim_journal()
            if max_bytes is not None and self._database.get_disk_bytes() > max_bytes:
                self._delete_oldest(self._sum_sizes() - max_bytes)
            self._database.reclaim_space()
        finally:
            for deletion in self._deletions.values():
                _log.log(logging.INFO if deletion.reason == "age" else logging.WARNING, "%s", deletion)
        return list(self._deletions.values())

    def _trim_journal(self) -> None:
        sequence_number = schema.journal.c.sequence_number
        query = select(schema.journal.c.row_id).order_by(sequence_number.desc()).offset(MAX_JOURNAL_RECORDS)
        with self._database.read() as connection:
            row_ids = connection.scalars(query).all()
        for batch in batched(reversed(row_ids), _BATCH_SIZE, strict=False):
            self._database.run_deletion(partial(_delete_rows, schema.journal, batch))

    def _sum_sizes(self) -> int:
        """PostgreSQL's files do not shrink after a DELETE, so the limit applies to the rows' estimated sizes."""
        with self._database.read() as connection:
            return sum(connection.scalar(select(func.sum(table.c.size_bytes))) or 0 for table in _ALL_TABLES)

    def _delete_oldest(self, excess_bytes: int) -> None:
        for tables in ([schema.audio], _TEXT_TABLES):
            while excess_bytes > 0:
                table = self._find_oldest_table(tables)
                if table is None:
                    break
                excess_bytes -= self._delete_batch(table, MAX_TIME, excess_bytes, "size")

    def _find_oldest_table(self, tables: Sequence[Table]) -> Table | None:
        """Return the table whose next batch ends earliest, so that an event is deleted before its alerts."""
        with self._database.read() as connection:
            batches = {table: self._select_batch(connection, table, MAX_TIME) for table in tables}
        candidates = [table for table in tables if batches[table]]
        return min(candidates, key=lambda table: batches[table][-1].stored_time, default=None)

    def _select_batch(self, connection: Connection, table: Table, end_time: int) -> Sequence[Row[*tuple[Any, ...]]]:
        query = select(table.c.row_id, table.c.stored_time, table.c.size_bytes)
        query = query.where(*self._build_filters(table, end_time)).order_by(table.c.stored_time, table.c.row_id)
        return connection.execute(query.limit(_BATCH_SIZE)).all()

    def _build_filters(self, table: Table, end_time: int) -> Iterator[ColumnElement[bool]]:
        yield table.c.stored_time < end_time
        if table is schema.flights:  # a restart needs every flight that is still in the pool
            yield table.c.expiry_time < to_microseconds(self._time)

    def _delete_batch(self, table: Table, end_time: int, target_bytes: float, reason: Reason) -> int:
        """Delete the oldest rows stored before `end_time`, until `target_bytes` are freed. Return their size."""
        with self._database.read() as connection:
            candidates = self._select_batch(connection, table, end_time)
        rows = []
        size_bytes = 0
        for row in candidates:
            if size_bytes < target_bytes:
                rows.append(row)
                size_bytes += row.size_bytes
        if not rows:
            return 0
        self._database.run_deletion(partial(_delete_rows, table, [row.row_id for row in rows]))
        self._record_deletion(table, reason, rows)
        return size_bytes

    def _record_deletion(self, table: Table, reason: Reason, rows: Sequence[Row[*tuple[Any, ...]]]) -> None:
        first_time = datetime.fromtimestamp(rows[0].stored_time / MICROSECONDS_PER_SECOND, UTC)
        content = table.name.removeprefix("archive_")
        deletion = self._deletions.setdefault((table, reason), Deletion(content, reason, first_time, first_time))
        deletion.last_stored_time = datetime.fromtimestamp(rows[-1].stored_time / MICROSECONDS_PER_SECOND, UTC)
        deletion.row_count += len(rows)
        deletion.size_bytes += sum(row.size_bytes for row in rows)


def delete_orphaned_audio(database: Database, last_row_id: int, end_time: float) -> int:
    """Scan the next audio rows after `last_row_id` that were stored before `end_time`, and delete those with no event.

    Return the `last_row_id` for the next call.
    """
    audio = schema.audio.c
    has_event = exists().where(schema.events.c.key == audio.key).label("has_event")
    query = select(audio.row_id, audio.stored_time, has_event).where(audio.row_id > last_row_id).order_by(audio.row_id)
    with database.read() as connection:
        rows = connection.execute(query.limit(_MAX_SCANNED_AUDIO_ROWS)).all()
    old_rows = list(takewhile(lambda row: row.stored_time < to_microseconds(end_time), rows))
    for batch in batched((row.row_id for row in old_rows if not row.has_event), _BATCH_SIZE, strict=False):
        database.run_deletion(partial(_delete_rows, schema.audio, batch))
    return old_rows[-1].row_id if old_rows else last_row_id


def _delete_rows(table: Table, row_ids: Sequence[int], connection: Connection) -> None:
    statement = delete(table).where(table.c.row_id.in_(row_ids))
    if table is not schema.events:
        connection.execute(statement)
        return
    event_rows = connection.execute(statement.returning(table.c.row_id, table.c.time, table.c.tokens)).all()
    if event_rows:  # another process may have deleted them
        connection.execute(_DELETE_TERM, build_term_rows(event_rows))
