"""Builds the events of pilots' calls at an airfield with a self-announce channel."""

from datetime import UTC, datetime, timedelta

from atcsense import Engine
from atcsense.core.site import Channel, Site
from atcsense.v1.flight_pb2 import Flight

START_TIME = datetime(2027, 6, 1, 12, tzinfo=UTC)
CTAF = Channel(name="ctaf", self_announce=True, airport_names=["Harvey Field"], runways=["9", "27"])
SITE = Site(channels=[CTAF, Channel(name="tower")])

TAXI = "taxiing to runway 27"
DEPART = "departing runway 27"
UPWIND = "upwind runway 27"
LEAVE_CIRCUIT = "leaving the pattern to the north"
DOWNWIND = "left downwind runway 27"
BASE = "turning left base runway 27"
FINAL = "final runway 27"
TOUCH_AND_GO = f"{FINAL}, touch and go"
FULL_STOP = f"{FINAL}, full stop"
GO_AROUND = "going around runway 27"
CLEAR = "clear of runway 27"


def build_call_event(engine, seconds, announcement, callsign="Cessna 4172K", airfield="Harvey", channel="ctaf"):
    """Return the event of `announcement`, made `seconds` after `START_TIME`."""
    text = f"{airfield} traffic, {callsign}, {announcement}, {airfield}"
    return engine.understand(text, channel=channel, time=START_TIME + timedelta(seconds=seconds))


def build_flight_events(engine, *announcements, interval=60, start=0, **call_options):
    """Return the events of one aircraft's `announcements`, `interval` seconds apart from `start`."""
    return [
        build_call_event(engine, start + interval * index, announcement, **call_options)
        for index, announcement in enumerate(announcements)
    ]


def build_tracked_flight_events(announcements, on_ground_states):
    """Return the events of `announcements`, each made at the time of a surveillance report with its state."""
    engine = Engine(site=SITE)
    events = []
    for index, (announcement, on_ground) in enumerate(zip(announcements, on_ground_states, strict=True)):
        seconds = 60 * index
        report = Flight(callsign="N4172K", mode_s_address="A4F1B2", on_ground=on_ground)
        report.time.FromDatetime(START_TIME + timedelta(seconds=seconds))
        engine.add_flights([report])
        events.append(build_call_event(engine, seconds, announcement))
    return events


def merge_by_time(*event_lists):
    """Return the events of all `event_lists`, sorted by start time."""
    return sorted((event for events in event_lists for event in events), key=lambda event: event.start_time.seconds)
