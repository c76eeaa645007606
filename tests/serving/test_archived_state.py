"""The follower's and the pool's state after they are restored from the archive."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from atcsense.archive.store import Archive
from atcsense.core.site import Channel, Site
from atcsense.errors import CursorError
from atcsense.serving.archived_flights import ArchivedSurveillance
from atcsense.serving.archived_follow import ArchivedFollowStage
from atcsense.serving.follow_service import EventWithAudio
from atcsense.v1.archive_pb2 import SearchEventsRequest
from atcsense.v1.flight_pb2 import Flight
from atcsense.v1.gateway_pb2 import SubscribeRequest
from atcsense.v1.reports_pb2 import FlightReports
from support.traffic import NOON

SITE = Site(channels=[Channel(name="tower", alert_on_missing_readback=True)])


@pytest.fixture
def archive(tmp_path):
    with Archive.open(tmp_path / "archive") as archive:
        yield archive


def restore_follow_stage(archive):
    stage = ArchivedFollowStage(archive)
    stage.use_site(SITE)
    stage.restore()
    return stage


def restore_pool(archive):
    surveillance = ArchivedSurveillance(archive)
    surveillance.restore()
    return surveillance


def get_current_cursor(stage):
    return next(stage.watch(SubscribeRequest(), lambda: True)).cursor


def read_notices(stage, cursor):
    """Return the notices from `cursor` to the end of the journal."""
    last_cursor = get_current_cursor(stage)
    notices = []
    for notice in stage.watch(SubscribeRequest(cursor=cursor), lambda: True):
        notices.append(notice)
        if notice.cursor == last_cursor:
            break
    return notices[1:]


def test_timeout_alert_keeps_its_cursor_and_is_not_raised_again_after_a_restart(engine, archive, monkeypatch):
    stage = restore_follow_stage(archive)
    cursor = get_current_cursor(stage)
    event = engine.understand("DLH4A, descend FL120", channel="tower", time=datetime.now(UTC), ptt=True)
    stage.store_events([(EventWithAudio(event), {})])
    later_time = time.time() + 120
    monkeypatch.setattr(time, "time", lambda: later_time)
    stage.store_timeouts()
    notices = read_notices(stage, cursor)
    assert [notice.WhichOneof("content") for notice in notices] == ["event", "clearance", "alert"]

    restored_stage = restore_follow_stage(archive)
    restored_stage.store_timeouts()
    restored_stage.store_events([(EventWithAudio(event), {})])
    assert read_notices(restored_stage, cursor) == notices
    assert restored_stage.get_clearance("DLH4A") == stage.get_clearance("DLH4A")


def test_restart_on_the_next_day_applies_timeouts_and_follows_a_repeated_recording(engine, archive, monkeypatch):
    stage = restore_follow_stage(archive)
    batch = [(EventWithAudio(engine.understand("DLH4A, descend FL120", channel="tower", time=NOON, ptt=True)), {})]
    stage.store_events(batch)
    cursor = get_current_cursor(stage)
    next_day = time.time() + 86_400
    monkeypatch.setattr(time, "time", lambda: next_day)
    restored_stage = restore_follow_stage(archive)
    restored_stage.store_events(batch)
    kinds = [notice.WhichOneof("content") for notice in read_notices(restored_stage, cursor)]
    assert kinds == ["alert", "clearance", "event", "clearance"]
    assert len(archive.search(SearchEventsRequest()).results) == 1


def test_cursor_is_valid_after_an_idle_restart_but_not_on_another_archive(archive, tmp_path):
    cursor = get_current_cursor(restore_follow_stage(archive))
    assert read_notices(restore_follow_stage(archive), cursor) == []
    with Archive.open(tmp_path / "other") as other_archive, pytest.raises(CursorError):
        read_notices(restore_follow_stage(other_archive), cursor)


def test_listed_flights_plans_and_tracks_are_restored_but_ended_flights_are_not(archive):
    now = datetime.now(UTC)
    surveillance = restore_pool(archive)
    surveillance.add_flights([Flight(callsign="CCA9225"), Flight(callsign="SWR1"), Flight(callsign="BAW2", time=now)])
    surveillance.add_flights([Flight(callsign="DLH3", time=now, valid_until=now + timedelta(hours=2))])
    surveillance.add_flights([Flight(callsign="SWR1", ended=True)])
    flights = surveillance.get_flights(timestamp=now.timestamp())
    assert [flight.callsign for flight in flights] == ["CCA9225", "BAW2", "DLH3"]
    assert restore_pool(archive).get_flights(timestamp=now.timestamp()) == flights


def test_pool_is_incomplete_after_a_restart_until_its_feed_reports_again(archive):
    reports = FlightReports(feed="radar", flights=[Flight(callsign="CCA9225", time=datetime.now(UTC))])
    restore_pool(archive).process_reports(reports)
    surveillance = restore_pool(archive)
    assert surveillance.is_incomplete(time.time())
    surveillance.process_reports(reports)
    assert not surveillance.is_incomplete(time.time())
    surveillance.process_reports(FlightReports(feed="radar", feed_ended=True))
    assert not restore_pool(archive).is_incomplete(time.time())
