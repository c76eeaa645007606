"""Runs the process of `atcsense ingest`."""

import logging
import time

from platformdirs import user_state_path

from atcsense.cli.processes.components import ProcessComponents
from atcsense.cli.processes.lifecycle import Lifecycle
from atcsense.core.settings import Settings
from atcsense.core.site import Site
from atcsense.core.types import Seconds
from atcsense.errors import InputError
from atcsense.flights.feeds import LiveFeeds, is_live
from atcsense.serving.telemetry import metrics
from atcsense.transport.ingest.feed_batcher import FeedBatcher
from atcsense.transport.ingest.forwarder import Forwarder, Sink
from atcsense.transport.ingest.gateway_sink import GatewaySink
from atcsense.transport.ingest.radios import RadioManager
from atcsense.transport.ingest.spool import Spool
from atcsense.transport.rpc.connection import Connection

_log = logging.getLogger(__name__)
_MAX_SPOOL_DRAIN_SECONDS = 10
_POLL_INTERVAL_SECONDS = 0.05


def run_ingest(settings: Settings) -> None:
    """Forward the site's radios and feeds through the spool until shutdown.

    Raises InputError if `settings` has no site file or no destination.
    """
    if not settings.site:
        raise InputError("ingest needs --site, with the radios and feeds to receive")
    if not (settings.server or settings.kafka):
        raise InputError("ingest needs a destination; give --kafka or --server")
    with Lifecycle("ingest", settings) as lifecycle:
        components = ProcessComponents(lifecycle)
        site_watcher = components.site_watcher
        spool = Spool(settings.spool or user_state_path("atcsense") / "spool", settings.spool_megabytes * 2**20)
        metrics.queue_depth.add_source(lambda: {"spool": spool.entry_count})
        lifecycle.start_background_task("forwarder", Forwarder(spool, _create_sink(lifecycle, components)).run)
        lifecycle.add_exit_callback(lambda: _drain_spool(spool, min(settings.drain_seconds, _MAX_SPOOL_DRAIN_SECONDS)))

        feed_batcher = FeedBatcher(spool)
        metrics.feed_age.add_source(feed_batcher.get_feed_ages)
        lifecycle.start_background_task("feeds", feed_batcher.run)
        cluster = components.cluster if settings.kafka else None
        radios = RadioManager(spool, cluster, lifecycle.start_thread, settings.replicated)
        live_feeds = LiveFeeds(feed_batcher.add_reports, spool.get_plans)
        lifecycle.add_exit_callback(live_feeds.close)
        lifecycle.add_exit_callback(lambda: radios.close(settings.drain_seconds))

        def apply_site(site: Site) -> None:
            radios.apply_site(site)
            feed_batcher.expect_feeds(site.feeds)
            live_feeds.configure(site.feeds)
            if not any(channel.all_radios for channel in site.channels) and not any(map(is_live, site.feeds)):
                _log.warning("the site has no channel with a `radio`, and no live feed")

        site_watcher.add_listener(apply_site)
        # A datagram that is sent before its port is bound is silently dropped.
        while radios.has_unbound_ports or live_feeds.has_unbound_ports:
            if lifecycle.draining.wait(_POLL_INTERVAL_SECONDS):
                return
        lifecycle.serve_until_shutdown()


def _create_sink(lifecycle: Lifecycle, components: ProcessComponents) -> Sink:
    gateway_address = lifecycle.settings.server
    if not gateway_address:
        return components.publisher
    return GatewaySink(Connection("the gateway", gateway_address, lifecycle.credentials, enable_retries=False))


def _drain_spool(spool: Spool, timeout: Seconds) -> None:
    """Wait until the forwarder has emptied `spool`, or for `timeout` at most."""
    deadline = time.monotonic() + timeout
    while spool.entry_count and time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL_SECONDS)
    if spool.entry_count:
        _log.warning("%d records remain in the spool, and will be sent after the next start", spool.entry_count)
