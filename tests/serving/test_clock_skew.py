"""Detection of a source whose clock differs from the server's."""

import time

import pytest

from atcsense.core.site import Channel, Site
from atcsense.serving.clock_skew import SkewDetector
from atcsense.serving.follow_service import LocalFollowStage
from atcsense.serving.journal import Journal
from atcsense.v1.event_pb2 import Event

NOW = 1_800_000_000
HOUR_SECONDS = 3600


def detect_skews(offset_seconds, speed):
    """Return the skews, in seconds, of 100 events, 10 s apart, that arrive at `speed` times real time."""
    detector = SkewDetector()
    events = [Event(channel="tower", start_time={"seconds": NOW + offset_seconds + 10 * index}) for index in range(100)]
    marked_events = [detector.mark_event(event, NOW + 10 * index / speed) for index, event in enumerate(events)]
    return [event.clock_skew.ToSeconds() for event in marked_events]


@pytest.mark.parametrize("skew_seconds", [3 * HOUR_SECONDS, -3 * HOUR_SECONDS, 200])
def test_wrong_time_zone_or_a_clock_ahead_is_detected_immediately(skew_seconds):
    assert detect_skews(skew_seconds, 1) == [skew_seconds] * 100


def test_clock_behind_by_any_amount_is_detected_once_its_delay_is_constant():
    assert detect_skews(-5000, 1) == [0] * 6 + [-5000] * 94


@pytest.mark.parametrize(
    ("offset_seconds", "speed"),
    [(0, 1), (-120, 1), (-3 * HOUR_SECONDS - 300, 2), (-3 * HOUR_SECONDS - 300, 20), (-72 * HOUR_SECONDS, 1), (0, 20)],
    ids=["live", "short delay", "slow backlog", "fast backlog", "old recording", "fast stream"],
)
def test_delays_and_replays_are_not_skew(offset_seconds, speed):
    assert not any(detect_skews(offset_seconds, speed))


@pytest.mark.parametrize("skew_seconds", [3 * HOUR_SECONDS, -3 * HOUR_SECONDS])
def test_each_channel_times_out_by_its_local_clock(engine, skew_seconds):
    follow_stage = LocalFollowStage(Journal())
    follow_stage.use_site(
        Site(channels=[Channel(name=name, alert_on_missing_readback=True) for name in ("tower", "radar")])
    )
    arrival_time = time.time() - 120
    for channel, callsign, clock_offset in [("tower", "BAW41", 0), ("radar", "DLH456", skew_seconds)]:
        event = engine.understand(f"{callsign} descend FL80", channel=channel, ptt=True)
        event.start_time.FromSeconds(int(arrival_time + clock_offset))
        follow_stage.process_event(event, arrival_time=arrival_time)
    assert [update.alert.callsign for update in follow_stage.advance_clock()] == ["BAW41", "DLH456"]
    assert follow_stage.advance_clock() == []
