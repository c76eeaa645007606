"""Builds events for archive tests without a model, and reads search results."""

from atcsense.archive.records import EventRecord
from atcsense.v1.archive_pb2 import SearchEventsRequest
from atcsense.v1.event_pb2 import Event
from support.traffic import NOON

START_TIME = int(NOON.timestamp())
SECONDS_PER_DAY = 86_400


class ManualClock:
    """A clock that returns `time`."""

    def __init__(self):
        self.time = START_TIME

    def __call__(self):
        return self.time


def build_event_record(event_id, seconds=0, text="roger", callsign="", audio=b"", **fields):
    """Return the record of a 3 s event that starts `seconds` after START_TIME. `fields` are those of Event."""
    fields = {"channel": "tower", "duration": {"seconds": 3}, "start_time": {"seconds": START_TIME + seconds}} | fields
    event = Event(id=str(event_id), text=text, callsign={"icao": callsign}, **fields)
    return EventRecord(event, START_TIME + seconds, audio=audio)


def search_all_pages(archive, **fields):
    """Return the results of all pages of the SearchEventsRequest with `fields`."""
    request = SearchEventsRequest(**fields)
    results = []
    while True:
        response = archive.search(request)
        results += response.results
        if not response.next_cursor:
            return results
        request.cursor = response.next_cursor


def search_ids(archive, **fields):
    """Return the event ids of `search_all_pages`."""
    return [result.event.id for result in search_all_pages(archive, **fields)]
