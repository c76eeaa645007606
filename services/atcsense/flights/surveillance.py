"""Maintains the flight pool from a site's live feeds, recorded feeds and flight lists."""

import logging
import threading
import time
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from math import inf

from atcsense.core.site import Channel, Feed
from atcsense.core.types import Seconds, to_seconds
from atcsense.errors import OverloadedError
from atcsense.flights.feeds import LiveFeeds, assign_feed_names, is_live
from atcsense.flights.formats.reports import Epoch
from atcsense.flights.pool import (
    HANDOVER_SECONDS,
    HISTORY_SECONDS,
    STALE_SECONDS,
    WHOLE_POOL,
    FlightPool,
    is_track_report,
)
from atcsense.flights.recorded import FeedReplay
from atcsense.flights.uptime import UptimeTracker
from atcsense.v1.flight_pb2 import Flight
from atcsense.v1.reports_pb2 import FlightReports

MAX_POOL_SIZE = 200_000

_log = logging.getLogger(__name__)
_EVICTION_INTERVAL_SECONDS = 60


class Surveillance:
    """A thread-safe flight pool with its feeds.

    Queries take the time of the audio, so a recording or a delayed worker gets the flights that were present then.
    """

    def __init__(self, channels: Sequence[Channel] = (), feeds: Sequence[Feed] = ()) -> None:
        self._lock = threading.Lock()
        self._pool = FlightPool()
        self._uptime = UptimeTracker()
        self._live_feeds = LiveFeeds(self._process_live_reports, self._load_plans)
        self._replays: list[FeedReplay] = []
        self._listed_flights: list[Flight] = []
        self._added_flights: list[Flight] = []
        """The caller's reports, which are added again when the replays are rewound."""
        self._last_eviction_time: Epoch = -inf
        self._first_report_time: Epoch = inf
        self._last_report_time: Epoch = -inf
        self._has_warned_of_empty_pool = False
        self.configure(channels, feeds)

    def configure(
        self, channels: Sequence[Channel], feeds: Sequence[Feed], local_feeds: Sequence[Feed] | None = None
    ) -> None:
        """Apply a new site configuration, and keep the pool's history.

        This process connects only to the live feeds in `local_feeds`, or to all if it is None. Another process reads
        the others, and their reports arrive through `process_reports`. Raises InputError, without changing anything, if
        a feed is invalid.
        """
        replays = [FeedReplay(feed) for feed in feeds if not is_live(feed)]
        listed_flights = [flight for replay in replays if replay.is_list for flight in replay.read_until(inf, 0)]
        live_feed_names = assign_feed_names(feeds).values()
        self._live_feeds.configure(feeds, local_feeds)
        with self._lock:
            self._uptime.set_expected_feeds(live_feed_names)
            self._pool.set_channels(channels)
            self._pool.withdraw(self._listed_flights)
            self._pool.update(listed_flights)
            self._channels = channels
            self._listed_flights = listed_flights
            self._replays = [replay for replay in replays if not replay.is_list]

    def check_capacity(self, flights: Sequence[Flight]) -> None:
        """Raise OverloadedError if adding `flights` would exceed MAX_POOL_SIZE."""
        with self._lock:
            if not self._pool.has_capacity(flights, MAX_POOL_SIZE):
                raise OverloadedError(
                    f"the pool is at its limit of {MAX_POOL_SIZE} flights; set `ended` on flights that have finished"
                )

    def add_flights(self, flights: Iterable[Flight]) -> None:
        """Add reports that come from the caller, not from a feed."""
        self.process_reports(FlightReports(flights=flights))

    def process_reports(self, reports: FlightReports) -> None:
        """Add the flights in `reports` to the pool, and record the heartbeat or end of the feed that sent them."""
        now = time.time()
        heartbeat_time = to_seconds(reports.feed_up_at)
        with self._lock:
            if reports.feed_ended:
                self._uptime.remove_feed(reports.feed)
            elif reports.feed:
                self._uptime.record_heartbeat(reports.feed, min(heartbeat_time or now, now))
            elif self._replays and not self._uptime.has_feeds:
                self._added_flights += reports.flights
            self._pool.update(reports.flights)
            report_times = [flight.time.seconds for flight in reports.flights if is_track_report(flight)]
            self._first_report_time = min([self._first_report_time, *report_times])
            self._last_report_time = max([self._last_report_time, *report_times])
            # Capped at `now`, so that one report with a timestamp in the future does not evict the history.
            self._evict_history(min(max(report_times, default=heartbeat_time), now))

    def get_flights(self, channel: str = WHOLE_POOL, timestamp: Epoch | None = None) -> list[Flight]:
        """Return the flights on `channel` at `timestamp`. Raises InputError if a recorded feed is corrupt.

        If `timestamp` is None, return the current flights if any feed is live, and otherwise all recorded flights.
        """
        with self._lock:
            if timestamp is None and self._uptime.has_feeds:
                timestamp = time.time()
            if self._replays:
                self._advance_replays(timestamp)
            flights = self._pool.get_flights(channel, timestamp)
            if self._replays and timestamp is not None and not flights:
                self._warn_if_empty(timestamp)
            return flights

    def is_incomplete(self, timestamp: Epoch | None) -> bool:
        """Return whether a live feed was down at `timestamp`, or the pool has tracks but none that could cover it.

        Raises InputError if a recorded feed is corrupt.
        """
        now = time.time()
        with self._lock:
            if self._uptime.was_down(min(timestamp or inf, now)):
                return True
            if timestamp is None or self._is_covered_by_replay(timestamp):
                return False
            is_current = abs(timestamp - now) <= HANDOVER_SECONDS
            if self._uptime.has_feeds:
                return not (is_current or self._history_start_time <= timestamp <= now)
            coverage_start = max(self._first_report_time, self._history_start_time) - HANDOVER_SECONDS
            coverage_end = self._last_report_time + STALE_SECONDS
            needs_coverage = bool(self._replays) or (coverage_start < inf and not is_current)
            return needs_coverage and not coverage_start <= timestamp <= coverage_end

    def get_feed_ages(self) -> dict[str, Seconds]:
        """Return the time since each live feed was last up, by feed name."""
        with self._lock:
            return self._uptime.get_feed_ages()

    def close(self) -> None:
        """Stop the live feeds."""
        self._live_feeds.close()

    @property
    def _history_start_time(self) -> Epoch:
        """The time before which the history has been evicted, or -inf if there has been no eviction."""
        return self._last_eviction_time - HISTORY_SECONDS

    def _process_live_reports(self, reports: FlightReports) -> None:
        """Receive the reports of a feed that this process connects to."""
        self.process_reports(reports)

    def _load_plans(self, _feed_name: str) -> list[Flight]:
        """Return the plans that a feed had sent before a restart. This class stores none."""
        return []

    def _is_covered_by_replay(self, timestamp: Epoch) -> bool:
        """Return whether a recorded feed covers `timestamp`. Plans count only if no recorded feed has tracks."""
        if not self._replays:
            return False
        self._advance_replays(timestamp)
        track_replays = [replay for replay in self._replays if not replay.has_plans]
        return any(replay.covers_time(timestamp) for replay in track_replays or self._replays)

    def _warn_if_empty(self, timestamp: Epoch) -> None:
        if self._has_warned_of_empty_pool or self._pool.get_flights(WHOLE_POOL, timestamp):
            return
        self._has_warned_of_empty_pool = True
        formatted_time = datetime.fromtimestamp(timestamp, UTC).strftime("%Y-%m-%d %H:%M:%S")
        path = self._replays[0].path
        _log.warning("%s has no flights at %s UTC; check the times of the feed and the audio", path, formatted_time)

    def _advance_replays(self, timestamp: Epoch | None) -> None:
        """Read the recorded feeds up to `timestamp`, or to their end if it is None."""
        earliest_required_time = -inf if timestamp is None else timestamp
        if earliest_required_time < self._history_start_time and not self._uptime.has_feeds:
            self._rewind_replays()
        end_time = inf if timestamp is None else timestamp + HANDOVER_SECONDS
        for replay in self._replays:
            for report in replay.read_until(end_time, timestamp or time.time()):
                self._pool.update([report])
                if timestamp is not None and is_track_report(report):
                    self._evict_history(min(timestamp, report.time.seconds))

    def _rewind_replays(self) -> None:
        self._pool = FlightPool(self._channels)
        self._last_eviction_time = -inf
        self._pool.update([*self._listed_flights, *self._added_flights])
        for replay in self._replays:
            replay.rewind()

    def _evict_history(self, now: Epoch) -> None:
        """Periodically delete the history that is more than HISTORY_SECONDS before `now`. 0 means an unknown time."""
        if now and now > self._last_eviction_time + _EVICTION_INTERVAL_SECONDS:
            self._last_eviction_time = now
            self._pool.evict_before(self._history_start_time)
            self._uptime.evict_before(self._history_start_time)
