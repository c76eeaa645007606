"""Sector membership, and the flight pool's history."""

import time
from datetime import UTC, datetime

import pytest

from atcsense import InputError
from atcsense.core.site import Channel, Feed, Sector
from atcsense.flights.formats.reports import build_report
from atcsense.flights.pool import HISTORY_SECONDS, STALE_SECONDS, FlightPool
from atcsense.flights.sectors import may_be_on_channel
from atcsense.flights.surveillance import Surveillance
from atcsense.v1.flight_pb2 import Flight
from atcsense.v1.reports_pb2 import FlightReports
from support.flight_samples import format_sbs_line, list_callsigns

NOON = datetime(2025, 1, 2, 12, tzinfo=UTC).timestamp()
APPROACH = Channel(
    name="approach",
    airport="EDDM",
    sector=Sector(area=[(48, 11), (49, 11), (49, 12), (48, 12)], floor_ft=5000, ceiling_ft=20000),
)


def build_track_report(offset_seconds, latitude=48.5, **fields):
    """Return a report of DLH4A at `offset_seconds` after NOON. The default position is inside APPROACH."""
    return build_report(
        NOON + offset_seconds, address="3C6444", callsign="DLH4A", latitude=latitude, longitude=11.5, **fields
    )


@pytest.mark.parametrize(
    ("flight", "is_inside"),
    [
        (build_track_report(0, altitude_feet=9000), True),
        (build_track_report(0, latitude=49.5, altitude_feet=9000), False),
        (build_track_report(0, altitude_feet=35000), False),
        (build_track_report(0, on_ground=True), False),
        (Flight(callsign="DLH4A"), True),
        (Flight(callsign="DLH4A", departure="EDDF", destination="EDDM"), True),
        (Flight(callsign="DLH4A", departure="EDDF", destination="EGLL"), False),
    ],
)
def test_position_altitude_and_plan_determine_sector_membership(flight, is_inside):
    assert may_be_on_channel(APPROACH, flight) is is_inside


@pytest.mark.parametrize(("longitude", "is_inside"), [(179, True), (-179, True), (0, False), (170, False)])
def test_sector_may_span_the_antimeridian(longitude, is_inside):
    channel = Channel(name="fiji", sector=Sector(area=[(-20, 175), (-15, 175), (-15, -175), (-20, -175)]))
    assert may_be_on_channel(channel, build_report(0, latitude=-17, longitude=longitude)) is is_inside


def test_pool_returns_the_flights_at_the_queried_time():
    pool = FlightPool([APPROACH])
    offsets = range(0, 1800, 10)
    pool.update(build_track_report(offset, latitude=48.5 if 600 <= offset < 1200 else 47) for offset in offsets)
    assert not pool.get_flights("approach", NOON + 300)
    assert pool.get_flights("approach", NOON + 900)
    assert not pool.get_flights("approach", NOON + 1500)
    expiry_time = NOON + offsets[-1] + STALE_SECONDS
    assert pool.get_flights(time=expiry_time - 1)
    assert not pool.get_flights(time=expiry_time + 1)


def test_pool_returns_the_squawk_at_the_queried_time():
    pool = FlightPool()
    pool.update([build_track_report(0, squawk="1000"), build_track_report(100, squawk="4521")])
    assert [pool.get_flights(time=NOON + offset)[0].squawk for offset in (50, 150)] == ["1000", "4521"]


def test_report_replaces_the_route_and_position_of_its_track():
    reports = [build_track_report(0), build_track_report(1, latitude=0)]
    for report in reports:
        report.route.append("ROKIL")
    pool = FlightPool()
    pool.update(reports)
    (flight,) = pool.get_flights()
    assert flight.route == ["ROKIL"]
    assert flight.position.latitude == 0


def test_track_determines_the_sector_of_a_listed_flight():
    pool = FlightPool([APPROACH])
    listed_flight = Flight(callsign="DLH4A", registration="DAIZA")
    pool.update([listed_flight, build_track_report(0, latitude=47), build_track_report(600)])
    assert pool.get_flights("approach", NOON + 10) == []
    (flight,) = pool.get_flights("approach", NOON + 610)
    assert (flight.registration, flight.mode_s_address) == ("DAIZA", "3C6444")


def test_old_history_is_evicted():
    surveillance = Surveillance()
    surveillance.add_flights([build_track_report(0)])
    surveillance.add_flights([build_report(NOON + 2 * HISTORY_SECONDS, address="400000", callsign="BAW41")])
    assert list_callsigns(surveillance) == ["BAW41"]


def test_report_with_a_future_timestamp_does_not_evict_the_history():
    surveillance = Surveillance()
    now = time.time()
    surveillance.add_flights([build_report(now, address="3C6444", callsign="DLH4A")])
    surveillance.add_flights([build_report(now + 10 * HISTORY_SECONDS, address="400000", callsign="BAW41")])
    assert list_callsigns(surveillance, timestamp=now) == ["DLH4A"]


def test_reconfiguring_keeps_the_history_and_replaces_the_lists(tmp_path):
    path = tmp_path / "flights.txt"
    path.write_text("BAW41\n")
    surveillance = Surveillance(feeds=[Feed(source=str(path))])
    distant_report = build_report(NOON, address="400000", callsign="AFR1", latitude=9, longitude=9)
    surveillance.add_flights([build_track_report(0, altitude_feet=9000), distant_report])
    path.write_text("SWR7\n")
    surveillance.configure([APPROACH], [Feed(source=str(path))])
    assert list_callsigns(surveillance, "approach", NOON + 10) == ["DLH4A", "SWR7"]


def test_listed_flight_can_be_ended():
    surveillance = Surveillance()
    surveillance.add_flights([Flight(callsign="BAW41"), Flight(callsign="SWR7"), Flight(callsign="BAW41", ended=True)])
    assert list_callsigns(surveillance) == ["SWR7"]


def test_past_feed_outage_marks_the_pool_incomplete_for_delayed_audio():
    surveillance = Surveillance()
    surveillance.configure([], [Feed(source="sbs://radar")], local_feeds=[])
    for offset in (*range(0, 100, 5), *range(400, 500, 5)):
        surveillance.process_reports(FlightReports(feed="sbs://radar", feed_up_at={"seconds": int(NOON) + offset}))
    assert [surveillance.is_incomplete(NOON + offset) for offset in (50, 250, 450, 600)] == [False, True, False, True]


def test_expired_or_ended_feed_does_not_count_as_down():
    surveillance = Surveillance()
    surveillance.process_reports(FlightReports(feed="radar", feed_up_at={"seconds": int(NOON)}))
    assert surveillance.is_incomplete(NOON + 100)
    assert not surveillance.is_incomplete(NOON + 2 * HISTORY_SECONDS)
    surveillance.process_reports(FlightReports(feed="radar", feed_ended=True))
    assert not surveillance.is_incomplete(NOON + 100)


def test_recorded_feed_advances_and_rewinds_with_the_queried_time(tmp_path):
    path = tmp_path / "day.sbs"
    path.write_text(format_sbs_line("DLH4A") + format_sbs_line("BAW41", "400000", "15:00:00"))
    surveillance = Surveillance(feeds=[Feed(source=str(path))])
    assert list_callsigns(surveillance, timestamp=NOON) == ["DLH4A"]
    assert list_callsigns(surveillance, timestamp=NOON + 3 * 3600) == ["BAW41"]
    assert list_callsigns(surveillance, timestamp=NOON) == ["DLH4A"]


def test_file_in_the_wrong_format_is_rejected(tmp_path):
    path = tmp_path / "feed.sbs"
    path.write_text("DLH4A\n")
    with pytest.raises(InputError, match="contains no sbs reports"):
        Surveillance(feeds=[Feed(source=str(path))])
