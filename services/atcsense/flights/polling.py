"""Polls a JSON snapshot from an HTTP URL or a file."""

import io
import logging
import re
import threading
import time
from collections.abc import Generator
from pathlib import Path
from typing import BinaryIO

import httpx2

from atcsense.core.site import Feed
from atcsense.core.text_files import MAX_FILE_BYTES, decompress_stream
from atcsense.core.types import Seconds
from atcsense.flights.formats.reports import FormatError
from atcsense.flights.formats.snapshots import read_snapshot
from atcsense.flights.oauth2 import TokenRequestError, create_auth
from atcsense.flights.pool import HANDOVER_SECONDS
from atcsense.flights.quota import QuotaPacer
from atcsense.flights.uptime import GRACE_SECONDS, HEARTBEAT_INTERVAL_SECONDS

HTTP_ERRORS = (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError)
"""The errors that a failed request can raise, in addition to OSError."""

_log = logging.getLogger(__name__)

_DEFAULT_POLL_INTERVAL_SECONDS = 5.0  # OpenSky's finest time resolution, and sufficient for sector membership
_REQUEST_TIMEOUT_SECONDS = 10.0
_RETRY_AFTER_HEADERS = ("Retry-After", "X-Rate-Limit-Retry-After-Seconds")  # the second is OpenSky's
_MAX_RETRY_AFTER_SECONDS = 86_400
_MAX_UNCHANGED_SECONDS = 45
# An older snapshot may lack flights that have since appeared or entered a sector, so the feed then counts as down.
_SNAPSHOT_VALID_SECONDS = HANDOVER_SECONDS
_TIMESTAMP_KEY_PATTERN = re.compile(rb'"(now|time)"\s*:')
_OPENSKY_STATES_KEY_PATTERN = re.compile(rb'"states"\s*:')


class SnapshotPoller:
    """Polls `feed` within its API quota until `stopped` is set. Raises InputError for invalid OAuth2 settings."""

    def __init__(self, feed: Feed, name: str, stopped: threading.Event) -> None:
        self._feed = feed
        self._name = name
        self._stopped = stopped
        self._auth = create_auth(feed)
        self._pacer = QuotaPacer()
        self._next_poll_time: Seconds = 0
        """The monotonic time before which a request would exceed the quota's rate, even after an error."""
        self._snapshot_hash = 0
        self._last_change_time: Seconds = 0

    def poll(self) -> Generator[bytes | None]:
        """Yield each snapshot, and None as a heartbeat between polls.

        Raises OSError, FormatError or one of HTTP_ERRORS if a poll fails.
        """
        with httpx2.Client(timeout=_REQUEST_TIMEOUT_SECONDS, follow_redirects=True, auth=self._auth) as client:
            while not self._stopped.is_set():
                snapshot = self._fetch_snapshot(client)
                self._check_snapshot_changes(snapshot)
                yield snapshot
                yield from self._wait_for_next_poll()

    def get_min_retry_delay(self, error: Exception) -> Seconds:
        """Return the delay that the quota or the server's response requires after `error`."""
        quota_delay = round(self._next_poll_time - time.monotonic())
        if not isinstance(error, httpx2.HTTPStatusError):
            return quota_delay
        return max(quota_delay, self._get_retry_after(error.response))

    @property
    def _poll_interval(self) -> Seconds:
        return max(self._feed.poll_seconds or _DEFAULT_POLL_INTERVAL_SECONDS, self._pacer.interval)

    def _wait_for_next_poll(self) -> Generator[None]:
        """Sleep for the poll interval, and yield heartbeats for as long as the last snapshot is valid."""
        deadline = time.monotonic() + self._poll_interval
        snapshot_expiry_time = time.monotonic() + _SNAPSHOT_VALID_SECONDS
        while (remaining_seconds := deadline - time.monotonic()) > 0:
            if self._stopped.wait(min(remaining_seconds, HEARTBEAT_INTERVAL_SECONDS)):
                return
            if time.monotonic() < snapshot_expiry_time:
                yield None

    def _get_retry_after(self, response: httpx2.Response) -> Seconds:
        for header in _RETRY_AFTER_HEADERS:
            value = response.headers.get(header, "")
            if value.isdecimal():
                return min(float(value), _MAX_RETRY_AFTER_SECONDS)
        # A server that reports an exhausted quota must not get requests more often than before.
        return self._poll_interval if response.status_code == httpx2.codes.TOO_MANY_REQUESTS else 0

    def _fetch_snapshot(self, client: httpx2.Client) -> bytes:
        if self._feed.is_url:
            return _decompress_snapshot(io.BytesIO(self._download_snapshot(client)))
        with Path(self._feed.source).open("rb") as file:
            return _decompress_snapshot(file)

    def _download_snapshot(self, client: httpx2.Client) -> bytes:
        body = bytearray()
        with client.stream("GET", self._feed.source) as response:
            for chunk in response.raise_for_status().iter_bytes():
                body += chunk
                if len(body) > MAX_FILE_BYTES:
                    raise FormatError(f"the response is over the limit of {MAX_FILE_BYTES // 2**20} MB")
        remaining_credits = response.headers.get("X-Rate-Limit-Remaining", "")
        # Only OpenSky's quota is daily. Other services use this header for quotas of a minute or an hour.
        if re.fullmatch(r"[0-9]{1,12}", remaining_credits) and _OPENSKY_STATES_KEY_PATTERN.search(body):
            self._update_quota(int(remaining_credits))
        return bytes(body)

    def _check_snapshot_changes(self, snapshot: bytes) -> None:
        """Raise FormatError if a timestamped snapshot stops changing: a web server outlives a decoder that hangs."""
        if hash(snapshot) != self._snapshot_hash or not _TIMESTAMP_KEY_PATTERN.search(snapshot):
            self._snapshot_hash = hash(snapshot)
            self._last_change_time = time.monotonic()
            return
        unchanged_seconds = time.monotonic() - self._last_change_time
        if unchanged_seconds > _MAX_UNCHANGED_SECONDS:
            raise FormatError(f"the snapshot's timestamp has not changed for {unchanged_seconds:.0f} s")

    def _update_quota(self, remaining_credits: int) -> None:
        previous_interval = self._pacer.interval
        self._pacer.record_response(remaining_credits, time.monotonic())
        self._next_poll_time = time.monotonic() + self._pacer.interval
        if previous_interval <= _SNAPSHOT_VALID_SECONDS < self._pacer.interval:
            _log.warning(
                "%s: %d API credits allow one poll every %.0f s, and events over %d s after a poll are `uncorrected`; "
                "use an account or a smaller bounding box",
                self._name,
                remaining_credits,
                self._pacer.interval,
                _SNAPSHOT_VALID_SECONDS + GRACE_SECONDS,
            )


def describe_error(error: Exception) -> str:
    """Return a message for `error` that is safe to log. httpx2's message for an error status quotes the URL's query."""
    if isinstance(error, httpx2.HTTPStatusError) and not isinstance(error, TokenRequestError):
        return f"HTTP {error.response.status_code}"
    return str(error)


def _decompress_snapshot(file: BinaryIO) -> bytes:
    with decompress_stream(file) as stream:
        return read_snapshot(stream)
