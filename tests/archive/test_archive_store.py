"""Writes are atomic and idempotent, and what is written can be read back."""

import io
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import func, select

from atcsense.archive import schema
from atcsense.archive.opus import encode_opus
from atcsense.archive.records import (
    ClearanceRecord,
    EventRecord,
    FlightsRecord,
    JournalRecord,
    OpusRecord,
    PropertyRecord,
)
from atcsense.archive.store import Archive
from atcsense.errors import NotFoundError
from atcsense.flights.pool import FlightPool
from atcsense.v1.event_pb2 import Event
from atcsense.v1.flight_pb2 import Flight
from atcsense.v1.follow_pb2 import ALERT_KIND_WRONG_VALUE, Alert, Clearance
from atcsense.v1.operation_pb2 import AirfieldOperation
from support.archive_samples import START_TIME, build_event_record, search_all_pages, search_ids
from support.traffic import INSTRUCTION_CODES, INSTRUCTION_PATH, get_codes, read_pcm

AUDIO = read_pcm(INSTRUCTION_PATH)


def count_rows(archive):
    with archive.database.read() as connection:
        return [connection.scalar(select(func.count()).select_from(table)) for table in schema.metadata.tables.values()]


def test_repeated_write_stores_nothing(archive):
    alert = Alert(id="alert", kind=ALERT_KIND_WRONG_VALUE, instruction_event_id="a", readback_event_id="b")
    operation = AirfieldOperation(id="landing", time={"seconds": START_TIME})
    records = [
        build_event_record("a", audio=AUDIO),
        build_event_record("b", 4),
        alert,
        operation,
        ClearanceRecord(Clearance(callsign="BAW41"), START_TIME),
        FlightsRecord((Flight(callsign="BAW41"),), START_TIME),
        JournalRecord(7, START_TIME, b"\0entry"),
        PropertyRecord("epoch", "1"),
    ]
    assert archive.write(records * 2) == 2
    row_counts = count_rows(archive)
    assert all(row_counts)
    assert archive.write(records) == 0
    assert count_rows(archive) == row_counts
    results = [(result.event, result.has_audio, list(result.alerts)) for result in search_all_pages(archive)]
    assert results == [(records[0].event, True, [alert]), (records[1].event, False, [alert])]
    assert list(archive.iter_operations(START_TIME, START_TIME + 1)) == [operation]
    assert list(archive.iter_operations(end_time=START_TIME)) == []


def test_concurrent_writers_store_each_event_once(archive):
    records = [build_event_record(index, index) for index in range(20)]
    with ThreadPoolExecutor(4) as executor:
        assert sum(executor.map(archive.write, [records, records[::-1]] * 2)) == 20
    assert search_ids(archive, words="roger") == [record.event.id for record in records]


def test_failed_write_stores_none_of_its_records(archive):
    with pytest.raises(Exception, match=r"(?i)not.null"):
        archive.write([build_event_record("a"), PropertyRecord("name", None)])
    assert not archive.has_event("a")


def test_audio_can_precede_or_follow_its_event(archive):
    archive.add_audio("first", AUDIO)
    archive.write([build_event_record("first"), build_event_record("second")])
    archive.write([OpusRecord("second", encode_opus(AUDIO))])
    assert [result.has_audio for result in search_all_pages(archive)] == [True, True]
    assert archive.get_audio("first") == archive.get_audio("second")


def test_opus_file_is_recognised_like_the_original(engine, tmp_path):
    path = tmp_path / "event.opus"
    path.write_bytes(encode_opus(AUDIO))
    assert [get_codes(event) for event in engine.transcribe(path)] == [INSTRUCTION_CODES]


@pytest.mark.parametrize("sample_count", [1, 479, 480, 12_345])
def test_opus_file_has_the_duration_of_the_original(sample_count):
    audio = np.arange(sample_count, dtype="<i2").tobytes()
    with av.open(io.BytesIO(encode_opus(audio))) as container:
        seconds = sum(frame.samples / frame.sample_rate for frame in container.decode())
    assert seconds == pytest.approx(sample_count / 8000, abs=0.001)


def test_unfollowed_event_and_its_audio_are_not_stored(archive):
    assert archive.write([build_event_record("test", audio=AUDIO, unfollowed=True)]) == 0
    assert not any(count_rows(archive))


def test_audio_can_be_turned_off(archive_location):
    with Archive.open(archive_location, store_audio=False) as archive:
        archive.write([build_event_record("a", audio=AUDIO), OpusRecord("a", encode_opus(AUDIO))])
        assert archive.has_event("a")
        with pytest.raises(NotFoundError, match="no audio"):
            archive.get_audio("a")


def test_event_with_unusual_values_is_stored_unchanged(archive):
    text = "\0'; DROP TABLE archive_events; -- %_\\ 😀" + "x" * 10_000
    events = [
        build_event_record(text, text=text, callsign=text, channel=text).event,
        Event(id="numbers", text="one hundred thousand " * 2000, offset={"seconds": 2**60}),
        Event(id="invalid time", start_time={"seconds": 2**60}, duration={"seconds": -(2**60)}),
        Event(text="no id"),
        Event(text="no id either"),
    ]
    archive.write(EventRecord(event, START_TIME) for event in events)
    assert [result.event for result in search_all_pages(archive)] == events
    assert search_ids(archive, channels=[text]) == [text]


def test_journal_and_properties_survive_reopening(archive_location):
    journal = [JournalRecord(number, START_TIME + number / 4, bytes([number])) for number in range(5)]
    with Archive.open(archive_location) as archive:
        archive.write([*reversed(journal), PropertyRecord("offset", "1")])
        archive.write([PropertyRecord("offset", "2")])
    with Archive.open(archive_location, create=False) as archive:
        assert list(archive.iter_journal(3)) == journal[2:]
        assert archive.get_property("offset") == "2"
        assert archive.get_property("unknown") is None


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 100, 5000]),
            st.sampled_from(["BAW41", "DLH456"]),
            st.sampled_from(["list entry", "plan", "track", "end", "removal"]),
        ),
        max_size=10,
    )
)
def test_replayed_flights_rebuild_the_pool(create_empty_archive, reports):
    archive = create_empty_archive()
    expected_pool = FlightPool()
    time = START_TIME
    for index, (gap, callsign, report_type) in enumerate(reports):
        time += gap
        fields = {
            "list entry": {"destination": "LKPR"},
            "plan": {"time": {"seconds": time}, "valid_until": {"seconds": time + 7000}},
            "track": {"time": {"seconds": time}},
            "end": {"time": {"seconds": time}, "ended": True},
            "removal": {"ended": True},
        }
        flight = Flight(callsign=callsign, **fields[report_type])
        expected_pool.update([flight])
        archive.write([FlightsRecord((flight,), time + index / 1000)])
    pool = FlightPool()
    pool.update(flight for record in archive.iter_flights(time - 3600) for flight in record.flights)
    for query_time in (time + 1, time + 1000, time + 10_000):
        callsigns = {flight.callsign for flight in pool.get_flights(time=query_time)}
        assert callsigns == {flight.callsign for flight in expected_pool.get_flights(time=query_time)}


def test_replaced_flight_list_is_not_replayed(archive):
    archive.write(FlightsRecord((Flight(callsign="BAW41", squawk=f"{hour:04}"),), 3600 * hour) for hour in range(5))
    assert [record.flights[0].squawk for record in archive.iter_flights(3600 * 3.5)] == ["0003", "0004"]
