"""The flight pool of a server without Kafka. It stores reports in the archive, and restores them after a restart."""

import json
import logging
import threading
import time
from typing import TYPE_CHECKING

from atcsense.archive.records import FlightsRecord, PropertyRecord, Record
from atcsense.errors import AtcsenseError, UnavailableError
from atcsense.flights.pool import HISTORY_SECONDS, get_report_key, is_track_report
from atcsense.flights.surveillance import Surveillance
from atcsense.v1.flight_pb2 import Flight
from atcsense.v1.reports_pb2 import FlightReports

if TYPE_CHECKING:
    from atcsense.archive.store import Archive

_log = logging.getLogger(__name__)
_FEEDS_PROPERTY = "feed_report_times"
_FEED_RECORD_INTERVAL_SECONDS = 300


class ArchivedSurveillance(Surveillance):
    """Stores each report before it enters the pool, except the tracks of live feeds, which are sent again in seconds.

    Such a feed counts as down after a restart, so that events are `uncorrected` until its tracks are back.
    """

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._write_lock = threading.Lock()  # the archive and the pool must get the reports in the same order
        self._feed_report_times: dict[str, float] = json.loads(archive.get_property(_FEEDS_PROPERTY) or "{}")
        super().__init__()

    def restore(self) -> None:
        """Add the stored flights to the pool, and mark the feeds as down. Call this once, after `configure`."""
        with self._write_lock:
            super().process_reports(FlightReports(flights=self._read_flights(time.time() - HISTORY_SECONDS)))
            with self._lock:
                for feed_name, report_time in self._feed_report_times.items():
                    # A feed counts as down for HISTORY_SECONDS after a heartbeat, and this one covers no recent call.
                    self._uptime.record_heartbeat(feed_name, report_time - HISTORY_SECONDS / 2)

    def process_reports(self, reports: FlightReports) -> None:
        """Store `reports`, and add them to the pool. Raise UnavailableError, and add none, if that fails."""
        with self._write_lock:
            now = time.time()
            records: list[Record] = []
            flights = tuple(flight for flight in reports.flights if not (reports.feed and is_track_report(flight)))
            if flights:
                records.append(FlightsRecord(flights, now))
            feed_report_times = self._update_feed_report_times(reports, now)
            if feed_report_times != self._feed_report_times:
                records.append(PropertyRecord(_FEEDS_PROPERTY, json.dumps(feed_report_times)))
            self._archive.write(records)
            self._feed_report_times = feed_report_times
            super().process_reports(reports)

    def _process_live_reports(self, reports: FlightReports) -> None:
        """A feed cannot be asked to send its reports again, so they enter the pool even if they cannot be stored."""
        try:
            self.process_reports(reports)
        except AtcsenseError as error:
            if not all(map(is_track_report, reports.flights)):
                _log.error("flight plans of %s are not stored: %s", reports.feed, error)
            super().process_reports(reports)

    def _load_plans(self, _feed_name: str) -> list[Flight]:
        """The archive does not record a plan's feed, so each feed can update any plan."""
        try:
            flights = self._read_flights(time.time() - HISTORY_SECONDS)
        except UnavailableError as error:
            _log.error("updates to earlier flight plans will be ignored: %s", error)
            return []
        latest_reports = {get_report_key(flight): flight for flight in flights}
        return [flight for flight in latest_reports.values() if flight.HasField("valid_until") and not flight.ended]

    def _read_flights(self, since: float) -> list[Flight]:
        return [flight for record in self._archive.iter_flights(since) for flight in record.flights]

    def _update_feed_report_times(self, reports: FlightReports, now: float) -> dict[str, float]:
        """Return the recent feeds' report times after `reports`. A time changes rarely, since each change is stored."""
        times = {name: time for name, time in self._feed_report_times.items() if time > now - HISTORY_SECONDS}
        if reports.feed_ended:
            times.pop(reports.feed, None)
        elif reports.feed and times.get(reports.feed, 0) < now - _FEED_RECORD_INTERVAL_SECONDS:
            times[reports.feed] = now
        return times
