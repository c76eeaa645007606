"""The follow stage of a server: one follower, its journal, and the timer that applies timeouts on silent channels."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from atcsense.audio.segmenter import MAX_TRANSMISSION_SECONDS
from atcsense.core.site import Site
from atcsense.errors import NotFoundError
from atcsense.flights.formats.reports import normalise_callsign
from atcsense.follow.follower import Follower
from atcsense.serving.clock_skew import SkewDetector
from atcsense.serving.journal import Journal
from atcsense.serving.telemetry.traces import start_span
from atcsense.v1.event_pb2 import Event
from atcsense.v1.follow_pb2 import Clearance, Update
from atcsense.v1.gateway_pb2 import Notice, SubscribeRequest

TICK_INTERVAL_SECONDS = 5.0
REPLAY_SECONDS = 2 * 3600
"""How long before the last event a restarted follower begins its replay."""

_log = logging.getLogger(__name__)
_MAX_EVENT_DELAY_SECONDS = MAX_TRANSMISSION_SECONDS + 7  # from the start of a transmission to the arrival of its event


class EventWithAudio(NamedTuple):
    """An event on its way from the gateway to Kafka or the follow stage."""

    event: Event
    opus_audio: bytes = b""
    """An Ogg Opus file. Empty for text input, and if no archive stores audio."""


class FollowStage(Protocol):
    """Tracks clearances, alerts and operations, in this process or in another."""

    def follow(self, events: Sequence[Event]) -> None:
        """Apply `events`, and publish them and their updates to subscribers. Repeated events are ignored."""

    def get_clearance(self, callsign: str) -> Clearance:
        """Return the current clearance of `callsign`. Raise NotFoundError if the flight is unknown or has expired."""

    def watch(self, request: SubscribeRequest, is_active: Callable[[], bool]) -> Iterator[Notice]:
        """Yield the notices that `request` selects, until `is_active` returns False."""


class LocalFollowStage:
    """The follow stage in this process. Thread-safe."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._follower = Follower()
        self._lock = threading.Lock()
        self._sequence_number = 0
        # Events that are written directly to Kafka have passed no other check for skew.
        self._skew_detector = SkewDetector(detect_behind=False)

    def use_site(self, site: Site) -> None:
        """Apply `site` from the next event on."""
        with self._lock:
            self._follower.use_site(site)

    def follow(self, events: Sequence[Event]) -> None:
        """Apply `events`, and write them and their updates to the journal. Repeated events are ignored."""
        for event in events:
            self.process_event(event)

    def process_event(
        self, event: Event, sequence_number: int | None = None, arrival_time: float | None = None
    ) -> list[Update]:
        """Apply `event`, write it and its updates to the journal, and return the updates.

        For an event from a log that can be replayed, pass its offset and its timestamp in that log as
        `sequence_number` and `arrival_time`.
        """
        with self._lock, start_span("follow", id=event.id):
            self._sequence_number = self._sequence_number + 1 if sequence_number is None else sequence_number
            if event.unfollowed or not event.words or self._follower.has_followed(event.id):
                return []
            event, updates = self._apply_event(event, arrival_time or time.time())
            self.journal.write([Notice(event=event), *map(build_notice, updates)], self._sequence_number)
            return updates

    def advance_clock(self) -> list[Update]:
        """Apply the timeouts that have elapsed. Write the resulting updates to the journal, and return them."""
        with self._lock:
            updates = self._apply_timeouts(time.time())
            self.journal.write(map(build_notice, updates))
            return updates

    def run_clock_loop(self, stopped: threading.Event) -> None:
        """Call `advance_clock` every `TICK_INTERVAL_SECONDS` until `stopped` is set."""
        while not stopped.wait(TICK_INTERVAL_SECONDS):
            self.advance_clock()

    def get_clearance(self, callsign: str) -> Clearance:
        """Return the current clearance of `callsign`. Raise NotFoundError if the flight is unknown or has expired."""
        with self._lock:
            clearance = self._follower.clearance(normalise_callsign(callsign), time.time())
        if clearance is None:
            raise NotFoundError(f"no recent event has the callsign {callsign[:40]!r}")
        return clearance

    def watch(self, request: SubscribeRequest, is_active: Callable[[], bool]) -> Iterator[Notice]:
        """Yield the notices that `request` selects, until `is_active` returns False. See `Journal.read`."""
        return self.journal.read(request, is_active)

    def _apply_event(self, event: Event, arrival_time: float) -> tuple[Event, list[Update]]:
        """Return `event` with any clock skew marked, and the updates that it causes."""
        try:
            event = self._skew_detector.mark_event(event, arrival_time)
            return event, self._follower.follow(event, arrival_time)
        except Exception:  # the event is replayed after each restart, so it must not block later events
            _log.exception("an event could not be followed", extra={"id": event.id})
            return event, []

    def _apply_timeouts(self, now: float) -> list[Update]:
        return self._follower.advance_by_arrival(now - _MAX_EVENT_DELAY_SECONDS)


def build_notice(update: Update) -> Notice:
    """Return the notice that has the content of `update`, and no cursor yet."""
    return Notice(**{field.name: value for field, value in update.ListFields()})
