"""Reads one live feed in a background thread, and reconnects indefinitely."""

import logging
import socket
import threading
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from math import inf
from typing import cast

from atcsense.core.network import enable_keepalive, open_udp_socket, parse_url
from atcsense.core.retry import Backoff
from atcsense.core.site import Feed, FeedFormat
from atcsense.core.types import Seconds
from atcsense.errors import InputError
from atcsense.flights.formats.blocks import extract_complete_blocks
from atcsense.flights.formats.factory import create_decoder
from atcsense.flights.formats.reports import Epoch, FormatError
from atcsense.flights.polling import HTTP_ERRORS, SnapshotPoller, describe_error
from atcsense.flights.pool import HANDOVER_SECONDS, STALE_SECONDS, is_track_report
from atcsense.flights.uptime import HEARTBEAT_INTERVAL_SECONDS
from atcsense.v1.flight_pb2 import Flight
from atcsense.v1.reports_pb2 import FlightReports

ReportHandler = Callable[[FlightReports], None]

_log = logging.getLogger(__name__)

_DEFAULT_PORT_BY_STREAM_SCHEME = {"sbs": 30003, "beast": 30005, "asterix": None, "fpl": None}
_CONNECT_TIMEOUT_SECONDS = 10.0
_READ_TIMEOUT_SECONDS = 0.25  # bounds the time that the thread takes to notice `close`
_JOIN_TIMEOUT_SECONDS = 4 * _READ_TIMEOUT_SECONDS
_RECEIVE_BUFFER_BYTES = 2**16
# dump1090 and readsb send a heartbeat every minute, so a longer idle time means that the connection is lost.
# A flight plan feed may be idle for hours, and has no timeout.
_IDLE_TIMEOUT_SECONDS = {"sbs": 150, "beast": 150, "asterix": 60}


class LiveFeed:
    """Passes the reports of `feed` to `on_reports`, with a heartbeat every few seconds while the feed is up.

    `open_plans` restores an `fpl` feed's state after a restart. Raises InputError if the feed's URL or OAuth2 settings
    are invalid.
    """

    def __init__(self, feed: Feed, name: str, on_reports: ReportHandler, open_plans: Iterable[Flight] = ()) -> None:
        self.name = name
        self._feed = feed
        self._on_reports = on_reports
        self._format, self._address = _parse_source(feed, name)
        self.is_unbound = self._format == "asterix"
        """True from the creation of a UDP feed until its port is first bound."""
        self._decoder = create_decoder(self._format, feed, open_plans)
        self._stopped = threading.Event()
        self._first_attempt_done = threading.Event()
        self._poller = SnapshotPoller(feed, name, self._stopped)
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._last_heartbeat_time: Epoch = 0
        self._clock_skew_expiry_time: Seconds = 0
        """The monotonic time until which the feed counts as down because its timestamps are wrong."""
        self._next_skew_warning_time: Seconds = 0
        self._has_warned_of_invalid_datagram = False

    def start(self) -> None:
        """Start the thread."""
        self._thread.start()

    def wait_for_first_attempt(self, timeout: Seconds) -> None:
        """Block until the first connection attempt has succeeded or failed, or for `timeout` at most."""
        self._first_attempt_done.wait(timeout)

    def close(self) -> None:
        """Stop the thread, and wait briefly for it to exit."""
        self._stopped.set()
        self._thread.join(_JOIN_TIMEOUT_SECONDS)

    def _run(self) -> None:
        backoff = Backoff()
        while not self._stopped.is_set():
            try:
                with closing(self._read_chunks()) as chunks:
                    for chunk in chunks:
                        self._process_chunk(chunk)
                        backoff.reset()
            except (OSError, FormatError, *HTTP_ERRORS) as error:
                delay = max(backoff.get_next_delay(), self._poller.get_min_retry_delay(error))
                _log.warning("%s: %s; retrying in %g s", self.name, describe_error(error), round(delay, 2))
                if self._format != "fpl":  # the flight plan decoder stores the open plans
                    self._decoder = create_decoder(self._format, self._feed)
                self._first_attempt_done.set()
                self._stopped.wait(delay)
        self._first_attempt_done.set()

    def _read_chunks(self) -> Generator[bytes | None]:
        """Connect, and return the received data. None means that the feed is idle but still up."""
        if self._format == "json":
            return self._poller.poll()
        if self._format == "asterix":
            connection = open_udp_socket(*self._address)
            self.is_unbound = False
            self._first_attempt_done.set()
        else:
            connection = socket.create_connection(self._address, _CONNECT_TIMEOUT_SECONDS)
            enable_keepalive(connection)
        return self._read_socket(connection)

    def _read_socket(self, connection: socket.socket) -> Generator[bytes | None]:
        with connection:
            connection.settimeout(_READ_TIMEOUT_SECONDS)
            is_tcp = connection.type == socket.SOCK_STREAM
            last_receive_time = time.monotonic()
            while not self._stopped.is_set():
                try:
                    data = connection.recv(_RECEIVE_BUFFER_BYTES)
                except TimeoutError as error:
                    if error.errno is not None:  # ETIMEDOUT from unanswered keepalive probes, not the read timeout
                        raise
                    if time.monotonic() - last_receive_time > _IDLE_TIMEOUT_SECONDS.get(self._format, inf):
                        raise
                    if is_tcp:  # a bound UDP port does not show that the sender is up
                        yield None
                    continue
                if not data and is_tcp:
                    raise ConnectionError("the feed closed the connection")
                last_receive_time = time.monotonic()
                yield data

    def _process_chunk(self, chunk: bytes | None) -> None:
        if self._format == "asterix":
            chunk = extract_complete_blocks(chunk or b"")
            if not chunk:
                self._warn_of_invalid_datagram()
                return
        now = time.time()
        flights = [] if chunk is None else self._decoder.decode(chunk, now)
        is_snapshot = bool(chunk) and self._format == "json"
        if flights or is_snapshot:  # an empty snapshot shows that clock skew hides no flight
            self._check_clock_skew(flights, now)
        self._publish_reports(flights, now)
        self._first_attempt_done.set()

    def _publish_reports(self, flights: list[Flight], now: Epoch) -> None:
        if time.monotonic() < self._clock_skew_expiry_time:
            if flights:  # without the feed's name, so that the message does not count as a heartbeat
                self._on_reports(FlightReports(flights=flights))
        elif flights or abs(now - self._last_heartbeat_time) >= HEARTBEAT_INTERVAL_SECONDS:
            reports = FlightReports(flights=flights, feed=self.name)
            reports.feed_up_at.FromMilliseconds(round(now * 1000))
            self._on_reports(reports)
            self._last_heartbeat_time = now

    def _check_clock_skew(self, flights: list[Flight], now: Epoch) -> None:
        """Mark the feed as down if none of the tracks in `flights` would be in the pool for audio recorded at `now`."""
        skews = [flight.time.seconds - now for flight in flights if is_track_report(flight)]
        if not skews or any(-STALE_SECONDS <= skew <= HANDOVER_SECONDS for skew in skews):
            self._clock_skew_expiry_time = 0
            return
        # The state persists, because status messages between reports do not show that the clock is correct.
        self._clock_skew_expiry_time = time.monotonic() + STALE_SECONDS
        if time.monotonic() > self._next_skew_warning_time:
            self._next_skew_warning_time = self._clock_skew_expiry_time
            min_skew = min(skews, key=abs)
            _log.warning(
                "%s: the timestamps are %.0f s %s this machine's clock, so the feed counts as down; check both clocks",
                self.name,
                abs(min_skew),
                "ahead of" if min_skew > 0 else "behind",
            )

    def _warn_of_invalid_datagram(self) -> None:
        if not self._has_warned_of_invalid_datagram:
            self._has_warned_of_invalid_datagram = True
            _log.warning("%s: ignoring datagrams that are not ASTERIX", self.name)


def _parse_source(feed: Feed, name: str) -> tuple[FeedFormat, tuple[str, int]]:
    """Return the format of `feed`, and its host and port, which only streams use. Raises InputError for a bad URL."""
    if not feed.is_url:
        return "json", ("", 0)
    url = parse_url(feed.source)
    is_stream = url.scheme in _DEFAULT_PORT_BY_STREAM_SCHEME
    if not is_stream and url.scheme not in {"http", "https"}:
        stream_schemes = ", ".join(_DEFAULT_PORT_BY_STREAM_SCHEME)
        raise InputError(f"{name}: a feed's scheme is one of http, https, {stream_schemes}")
    port = url.port or _DEFAULT_PORT_BY_STREAM_SCHEME.get(url.scheme) or 0
    if not url.hostname or (is_stream and not port):
        raise InputError(f"{name}: specify the feed's host and port")
    return cast(FeedFormat, url.scheme if is_stream else "json"), (url.hostname, port)
