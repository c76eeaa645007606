"""An event is `uncorrected` if the recorded feeds do not cover its time."""

import json
from contextlib import closing
from datetime import timedelta

import pytest

from atcsense.core.site import Feed
from atcsense.flights.surveillance import Surveillance
from atcsense.v1.flight_pb2 import Flight
from support.traffic import NOON

HOUR_SECONDS = 3600


def write_tracks(path, *offsets_seconds):
    """Write an OpenSky history table with one report at each offset from NOON."""
    rows = [f"{round(NOON.timestamp()) + offset},400001,50,8,BAW41\n" for offset in offsets_seconds]
    path.write_text("time,icao24,lat,lon,callsign\n" + "".join(rows))
    return path


def is_incomplete_at(surveillance, offset_seconds):
    return surveillance.is_incomplete(NOON.timestamp() + offset_seconds)


def test_pool_is_incomplete_only_outside_every_recording_in_any_query_order(tmp_path):
    paths = write_tracks(tmp_path / "a.csv", 0, 2 * HOUR_SECONDS), write_tracks(tmp_path / "b.csv", 6 * HOUR_SECONDS)
    expected_by_hour = {6: False, -1: True, 1: False, 9: True, 0: False, 4: True, 2: False}
    with closing(Surveillance(feeds=[Feed(source=str(path)) for path in paths])) as surveillance:
        actual_by_hour = {hour: is_incomplete_at(surveillance, hour * HOUR_SECONDS) for hour in expected_by_hour}
        assert actual_by_hour == expected_by_hour
        assert not surveillance.is_incomplete(None)


def test_tracks_from_the_caller_cover_a_time_outside_the_recording(tmp_path):
    with closing(Surveillance(feeds=[Feed(source=str(write_tracks(tmp_path / "a.csv", 0)))])) as surveillance:
        surveillance.add_flights([Flight(callsign="DLH4A", time=NOON + timedelta(hours=1))])
        assert not is_incomplete_at(surveillance, HOUR_SECONDS)


@pytest.mark.parametrize("is_remote", [False, True], ids=["local", "server"])
def test_command_marks_events_outside_the_recording(run_command, request, tmp_path, is_remote):
    manifest_path = tmp_path / "calls.jsonl"
    times = [(NOON + timedelta(hours=hour)).isoformat() for hour in (0, 3)]
    rows = [{"id": time, "text": "speedbird four one wilco", "time": time} for time in times]
    manifest_path.write_text("\n".join(map(json.dumps, rows)))
    options = ["--server", request.getfixturevalue("server").address] if is_remote else []
    feed_path = write_tracks(tmp_path / "tracks.csv", 0)
    result = run_command("understand", "--manifest", manifest_path, "--json", "--flights", feed_path, *options)
    assert result.returncode == 0, result.stderr
    assert [json.loads(line).get("uncorrected", False) for line in result.stdout.splitlines()] == [False, True]
