"""The spool's size limit, its lock, and its compatibility with files from earlier releases."""

import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

from atcsense.errors import InputError, OverloadedError
from atcsense.flights.formats.reports import build_report
from atcsense.transport.ingest.feed_batcher import FeedBatcher
from atcsense.transport.ingest.spool import Spool
from atcsense.v1.flight_pb2 import Flight
from atcsense.v1.reports_pb2 import FlightReports
from atcsense.v1.transmission_pb2 import Transmission
from support.servers.processes import ROOT


def get_transmissions(spool):
    return [entry.message for entry in spool.get_oldest(99, 0)]


def get_flight_reports(spool):
    return [entry.message for entry in spool.get_oldest(99, 0, flights=True)]


def get_feed_names(spool):
    return [reports.feed for reports in get_flight_reports(spool)]


def test_audio_evicts_the_oldest_tracks_first_and_plans_last(tmp_path, caplog):
    spool = Spool(tmp_path, 1000)
    spool.put(FlightReports(feed="plans", flights=[Flight(callsign="DLH4A")]))
    for report_time in range(1, 11):
        spool.put(FlightReports(feed=str(report_time), flights=[build_report(report_time, id="x" * 90)] * 2))
    assert get_feed_names(spool) == ["plans", "7", "8", "9", "10"]
    assert not spool.is_half_full

    spool.put(Transmission(audio=bytes(600)))
    with pytest.raises(OverloadedError):
        spool.put(Transmission(audio=bytes(600)))
    assert get_feed_names(spool) == ["plans", "10"]
    assert spool.is_half_full

    spool.put(Transmission(audio=bytes(390)))
    assert get_feed_names(spool) == []
    assert spool.entry_count == 2

    stopped = threading.Event()
    stopped.set()
    FeedBatcher(spool).run(stopped)
    assert "21 old flight reports have been dropped" in caplog.text


def test_full_spool_rejects_audio_until_an_entry_is_removed(tmp_path):
    spool = Spool(tmp_path, 1000)
    sequence_number = spool.put(Transmission(audio=bytes(600)))
    with pytest.raises(OverloadedError, match="limit"):
        spool.put(Transmission(audio=bytes(600)))
    spool.remove(sequence_number)
    assert spool.put(Transmission(audio=bytes(600))) > sequence_number


def test_open_spool_cannot_be_opened_again(tmp_path):
    spool = Spool(tmp_path, 1000)
    with pytest.raises(InputError, match="another ingest"):
        Spool(tmp_path, 1000)
    assert spool.put(Transmission(audio=bytes(600))) == 1


def test_format_1_spool_is_readable_and_its_tracks_can_be_evicted(tmp_path):
    reports = FlightReports(flights=[build_report(1, id="x" * 400)])
    with closing(sqlite3.connect(tmp_path / "spool.db")) as database, database:
        database.executescript(
            "PRAGMA user_version = 1; CREATE TABLE held (number INTEGER PRIMARY KEY AUTOINCREMENT, channel TEXT,"
            " trace TEXT, refused INTEGER DEFAULT 0, content BLOB)"
        )
        rows = [("", Transmission(audio=bytes(300)).SerializeToString()), (None, reports.SerializeToString())]
        database.executemany("INSERT INTO held (channel, trace, content) VALUES (?, '{}', ?)", rows)
    spool = Spool(tmp_path, 1000)
    assert get_flight_reports(spool) == [reports]
    assert not spool.is_half_full
    spool.put(Transmission(audio=bytes(600)))
    assert [len(transmission.audio) for transmission in get_transmissions(spool)] == [300, 600]
    assert spool.dropped_report_count == 1


def test_spool_from_a_crash_of_release_0_1_0_loses_no_data(tmp_path):
    """The first record is in the database file, and the others are in the write-ahead log."""
    spool = Spool(shutil.copytree(ROOT / "tests" / "data" / "spool-0.1.0", tmp_path / "spool"), 2**20)
    plans = FlightReports(feed="plans", flights=[{"callsign": "DLH4A", "valid_until": {"seconds": 7_000_000_000}}])
    assert get_transmissions(spool) == [
        Transmission(id="first", channel="tower", audio=bytes(range(200))),
        Transmission(id="second", channel="ground", audio=bytes(range(100))),
    ]
    assert get_flight_reports(spool) == [plans]
    assert spool.get_plans("plans") == list(plans.flights)
    assert spool.get_processed_files("tower") == {Path("calls/a.wav"): "stamp"}
    assert spool.get_stream_tail("tower") == b"tail"
    assert spool.put(Transmission(id="third", channel="tower")) == 4
