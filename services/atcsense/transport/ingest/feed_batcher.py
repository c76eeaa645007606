"""Merges the many small reports of each flight feed into one spool entry every few seconds."""

import logging
import threading
import time
from collections.abc import Iterable

from atcsense.core.site import Feed
from atcsense.core.types import Seconds, to_seconds
from atcsense.errors import OverloadedError
from atcsense.flights.feeds import assign_feed_names
from atcsense.flights.pool import get_report_key, is_track_report, merge_report
from atcsense.flights.uptime import UptimeTracker
from atcsense.serving.telemetry import metrics
from atcsense.transport.ingest.spool import Spool
from atcsense.v1.flight_pb2 import Flight
from atcsense.v1.reports_pb2 import FlightReports

_log = logging.getLogger(__name__)
_FLUSH_INTERVAL_SECONDS = 2.0
_WARNING_INTERVAL_SECONDS = 30


class FeedBatcher:
    """Collects reports from any thread. `run` writes them to `spool`."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._lock = threading.Lock()
        self._batches_by_feed: dict[str, FlightReports] = {}
        self._flights_by_key: dict[tuple[str, str], Flight] = {}
        """The latest entry of each aircraft in the current batches, by feed name and report key."""
        self._uptime = UptimeTracker()

    def expect_feeds(self, feeds: Iterable[Feed]) -> None:
        """Register `feeds`, so that `get_feed_ages` includes each one even before its first report."""
        with self._lock:
            self._uptime.set_expected_feeds(assign_feed_names(feeds).values())

    def get_feed_ages(self) -> dict[str, Seconds]:
        """Return the time since each feed was last up, by feed name."""
        with self._lock:
            return self._uptime.get_feed_ages()

    def add_reports(self, reports: FlightReports) -> None:
        """Add `reports` to their feed's batch. An aircraft's track reports merge, with the latest of each field."""
        with self._lock:
            batch = self._batches_by_feed.setdefault(reports.feed, FlightReports(feed=reports.feed))
            batch.feed_ended = reports.feed_ended
            if reports.feed_ended:
                self._uptime.remove_feed(reports.feed)
                return
            if reports.feed:
                batch.feed_up_at.CopyFrom(reports.feed_up_at)
                self._uptime.record_heartbeat(reports.feed, to_seconds(reports.feed_up_at))
            for report in reports.flights:
                key = reports.feed, get_report_key(report)
                flight = self._flights_by_key.get(key) if is_track_report(report) else None
                if flight is None:
                    flight = batch.flights.add()
                    self._flights_by_key[key] = flight
                merge_report(flight, report)

    def run(self, stopped: threading.Event) -> None:
        """Spool the batches periodically, and once more after `stopped` is set."""
        is_stopping = False
        logged_drop_count = 0
        next_warning_at = 0.0
        while not is_stopping:
            is_stopping = stopped.wait(_FLUSH_INTERVAL_SECONDS)
            self._flush_batches()
            drop_count = self._spool.dropped_report_count
            if drop_count > logged_drop_count and (is_stopping or time.monotonic() > next_warning_at):
                logged_drop_count = drop_count
                next_warning_at = time.monotonic() + _WARNING_INTERVAL_SECONDS
                _log.warning("the spool is full; %d old flight reports have been dropped since the start", drop_count)

    def _flush_batches(self) -> None:
        with self._lock:
            batches = self._batches_by_feed.values()
            self._batches_by_feed = {}
            self._flights_by_key = {}
        for batch in batches:
            try:
                self._spool.record_plans(batch)
                self._spool.put(batch)
            except OverloadedError as error:
                metrics.lost_reports.add(len(batch.flights), {"feed": batch.feed})
                _log.error("%s: %s, so %d reports are lost", batch.feed or "a feed", error, len(batch.flights))
