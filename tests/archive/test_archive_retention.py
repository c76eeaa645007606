"""Retention by age and by size, and on a full disk."""

import os
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest
from sqlalchemy import select

from atcsense.archive import retention, schema
from atcsense.archive.records import FlightsRecord, JournalRecord, OpusRecord
from atcsense.archive.store import Archive
from atcsense.errors import OverloadedError
from atcsense.v1.flight_pb2 import Flight
from support.archive_samples import (
    SECONDS_PER_DAY,
    START_TIME,
    ManualClock,
    build_event_record,
    search_all_pages,
    search_ids,
)
from support.namespaces import run_on_tmpfs


def write_event(archive, event_id, audio_bytes=8000):
    archive.write([build_event_record(event_id), OpusRecord(str(event_id), os.urandom(audio_bytes))])


def test_rows_expire_30_days_after_they_were_stored(archive_location):
    clock = ManualClock()
    with Archive.open(archive_location, clock=clock) as archive:
        write_event(archive, "old")
        flights = (Flight(callsign="BAW41"), Flight(callsign="DLH456", time={"seconds": START_TIME}))
        archive.write([FlightsRecord(flights, START_TIME)])
        clock.time += 30 * SECONDS_PER_DAY
        archive.write([build_event_record("back-filled", -400 * SECONDS_PER_DAY)])
        assert archive.apply_retention() == []

        clock.time += 1
        deletions = [(deletion.content, deletion.reason, deletion.row_count) for deletion in archive.apply_retention()]
        assert deletions == [("audio", "age", 1), ("events", "age", 1), ("flights", "age", 1)]
        assert search_ids(archive, words="roger") == ["back-filled"]
        assert [record.flights for record in archive.iter_flights(0)] == [flights[:1]]  # it is still in the pool

        clock.time += 30 * SECONDS_PER_DAY
        archive.apply_retention()
        with archive.database.read() as connection:
            assert connection.execute(select(schema.terms)).all() == []


def test_size_limit_deletes_the_oldest_audio_first_and_logs_it(archive_location, caplog):
    clock = ManualClock()
    with Archive.open(archive_location, max_bytes=1_000_000, clock=clock) as archive:
        for index in range(20):
            write_event(archive, index, audio_bytes=100_000)
            clock.time += 1
        archive.apply_retention()
        assert [result.has_audio for result in search_all_pages(archive)] == [False] * 12 + [True] * 8
        assert caplog.messages == [
            "deleted the audio stored from 2025-01-02T12:00:00Z to 2025-01-02T12:00:11Z (12 rows), "
            "because the archive exceeded its size limit"
        ]
        assert archive.apply_retention() == []  # although PostgreSQL's files have not shrunk
    with Archive.open(archive_location, max_bytes=3000, clock=clock) as archive:
        assert [deletion.content for deletion in archive.apply_retention()] == ["audio", "events"]
        assert search_ids(archive) == ["16", "17", "18", "19"]


def test_size_limit_shrinks_the_sqlite_file(tmp_path):
    with Archive.open(tmp_path, max_bytes=1_000_000) as archive:
        archive.write(OpusRecord(str(index), os.urandom(8000)) for index in range(500))
        archive.apply_retention()
        assert 500_000 < (tmp_path / "archive.sqlite").stat().st_size < 1_100_000


def test_only_the_latest_journal_records_are_retained(archive, monkeypatch):
    monkeypatch.setattr(retention, "MAX_JOURNAL_RECORDS", 3)
    archive.write(JournalRecord(number, START_TIME, b"") for number in range(100))
    archive.apply_retention()
    assert [record.sequence_number for record in archive.iter_journal()] == [97, 98, 99]


def fill_archive(archive, prefix):
    """Write events until one is refused, and return the ids of the others."""
    stored_ids = []
    with pytest.raises(OverloadedError, match="is full"):
        for index in count():
            write_event(archive, f"{prefix}{index}", audio_bytes=50_000)
            stored_ids.append(f"{prefix}{index}")
    return stored_ids


def fill_disk(path):
    with suppress(OSError), path.open("ab", buffering=0) as file:
        while file.write(bytes(2**16)):
            pass


def check_full_disk(directory):
    clock = ManualClock()
    other_path = directory / "other"
    other_path.write_bytes(bytes(2**23))
    with Archive.open(directory / "archive", clock=clock) as archive:
        stored_ids = fill_archive(archive, "first")
        assert archive.apply_retention() == []
        assert search_ids(archive) == stored_ids
        other_path.unlink()
        clock.time += SECONDS_PER_DAY
        later_ids = fill_archive(archive, "second")
        assert later_ids
    fill_disk(other_path)
    with Archive.open(directory / "archive", clock=clock, exclusive=True) as archive:
        assert search_ids(archive) == stored_ids + later_ids
        assert all(len(archive.get_audio(event_id)) == 50_000 for event_id in stored_ids + later_ids)
        clock.time += 29.5 * SECONDS_PER_DAY
        archive.apply_retention()
        last_ids = fill_archive(archive, "third")
        assert last_ids
        fill_disk(other_path)
        clock.time += SECONDS_PER_DAY
        archive.apply_retention()
        write_event(archive, "recovered")
        assert search_ids(archive) == [*last_ids, "recovered"]


def test_full_disk_refuses_writes_loses_nothing_and_recovers(tmp_path):
    result = run_on_tmpfs(__file__, tmp_path, megabytes=40)
    assert result.returncode == 0, result.stderr


if __name__ == "__main__":
    check_full_disk(Path(sys.argv[1]))
