"""The correction stage of a server. Its flight pool survives changes to the site, and accepts clients' flights."""

import logging
from collections.abc import Callable, Sequence
from typing import Protocol

from atcsense.core.site import Feed, Site
from atcsense.flights.correction import Corrector, EventCorrector
from atcsense.flights.feeds import assign_feed_names
from atcsense.flights.formats.reports import Epoch
from atcsense.flights.surveillance import Surveillance
from atcsense.pipeline.validation import normalise_reports
from atcsense.serving.delivery_queue import DeliveryQueue
from atcsense.serving.telemetry import metrics
from atcsense.v1.event_pb2 import Event
from atcsense.v1.flight_pb2 import Context
from atcsense.v1.recognition_pb2 import CandidateScore
from atcsense.v1.reports_pb2 import FlightReports

_log = logging.getLogger(__name__)


class CorrectionStage(EventCorrector, Protocol):
    """An event corrector, local or remote, whose pool accepts flight reports."""

    def add_flights(self, reports: FlightReports) -> bool:
        """Apply `reports` to the pool. Return True if they are pending: in memory, and not yet stored in Kafka."""


class LocalCorrectionStage:
    """The correction stage in this process.

    `replication_queue` publishes clients' flights to the other replicas. `select_feeds` returns the feeds of a site
    that this process connects to.
    """

    def __init__(
        self,
        surveillance: Surveillance,
        replication_queue: DeliveryQueue[FlightReports] | None,
        select_feeds: Callable[[Site], Sequence[Feed]],
    ) -> None:
        self._surveillance = surveillance
        self._replication_queue = replication_queue
        self._select_feeds = select_feeds
        self._corrector = Corrector(Site(), surveillance)
        metrics.feed_age.add_source(surveillance.get_feed_ages)

    def use_site(self, site: Site) -> None:
        """Apply the channels and feeds of `site`. The flights in the pool are kept."""
        connected_feeds = self._select_feeds(site)
        self._surveillance.configure(site.channels, site.feeds, connected_feeds)
        self._corrector = Corrector(site, self._surveillance)
        ingested_names = [name for feed, name in assign_feed_names(site.feeds).items() if feed not in connected_feeds]
        if ingested_names:
            _log.info("`atcsense ingest` must bring %s; with no ingest, set --dial-feeds", ", ".join(ingested_names))

    def get_context(self, channel: str, time: Epoch | None) -> Context:
        """Return the recognition context of `channel` at `time`."""
        return self._corrector.get_context(channel, time)

    def correct(self, event: Event, context: Context, candidates: Sequence[CandidateScore] | None) -> Event:
        """Return `event` corrected against the flights in `context`."""
        return self._corrector.correct(event, context, candidates)

    def add_flights(self, reports: FlightReports) -> bool:
        """Apply `reports` to the pool, and replicate them. Return True if they are not yet stored in Kafka.

        Raise AtcsenseError if `reports` are invalid, exceed the capacity of the pool or the queue, or are rejected.
        """
        reports = normalise_reports(reports)
        self._surveillance.check_capacity(reports.flights)
        if self._replication_queue is None:
            self._surveillance.process_reports(reports)
            return False
        delivery = self._replication_queue.enqueue(reports)
        self._surveillance.process_reports(reports)
        return not self._replication_queue.has_delivered(delivery)
