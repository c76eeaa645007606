"""Writes one radio's transmissions to the spool, and reports its lost audio."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from math import inf

from atcsense.audio.transmissions import get_audio_duration
from atcsense.core.retry import retry_transient_errors
from atcsense.core.site import Channel
from atcsense.core.types import Seconds
from atcsense.errors import OverloadedError
from atcsense.serving.telemetry import metrics
from atcsense.serving.telemetry.traces import start_span
from atcsense.transport.ingest.spool import Spool
from atcsense.v1.transmission_pb2 import Transmission

_log = logging.getLogger(__name__)
_LOSS_WARNING_INTERVAL_SECONDS = 10


class SpoolWriter:
    """The output and the status of the radio at `radio_index` on `channel`. Setting `stopped` stops the radio."""

    def __init__(self, channel: Channel, spool: Spool, radio_index: int = 0) -> None:
        self.channel_name = channel.name
        self.radio_index = radio_index
        self.radio_name = channel.name
        """The prefix of log messages, which includes the radio's number if the channel has several."""
        self.state_key = f"{channel.name}\n{radio_index}" if radio_index else channel.name
        """The key of the radio's read position in the spool."""
        self.deduplicate = False
        """Whether copies of the radio's transmissions may also reach recognition."""
        self.submit_to_voter: Callable[[SpoolWriter, Transmission], None] | None = None
        self.spool = spool
        self.stopped = threading.Event()
        self.metadata = Transmission(source=channel.name, channel=channel.name, frequency_hz=channel.frequency_hz)
        """The fields that all of the channel's transmissions share."""
        self.is_unbound = False
        """True from the creation of a UDP radio until its port is first bound."""
        self.last_received_at = time.monotonic()
        self.first_data_time = inf
        """When a live radio first sent data, in seconds since 1970."""
        self.open_time = inf
        """When a live radio's open transmission was detected, in seconds since 1970. Infinite if it has none."""
        self._unlogged_loss_seconds = 0.0
        self._next_loss_warning_at = 0.0

    def send_or_drop(self, transmissions: Iterable[Transmission]) -> None:
        """Pass a live radio's `transmissions` to the channel's voter if it has one, and else to `write_or_drop`."""
        for transmission in transmissions:
            submit = self.submit_to_voter or SpoolWriter.write_or_drop
            submit(self, transmission)
            self.open_time = inf

    def write_or_drop(self, transmission: Transmission) -> None:
        """Spool `transmission`, or count it as lost if the spool is full, since a live radio cannot wait."""
        try:
            self._write_transmission(transmission)
        except OverloadedError as error:
            duration = get_audio_duration(transmission)
            metrics.lost_audio.add(duration, {"channel": self.channel_name})
            _log.error("%s: %s, so a transmission of %.1f s is lost", self.channel_name, error, duration)

    def record_arrival(self) -> None:
        """Record that a live radio has just sent data."""
        self.last_received_at = time.monotonic()
        self.first_data_time = min(self.first_data_time, time.time())

    def record_activity(self, has_open_transmission: bool) -> None:
        """Update `open_time`, after a live radio's data has been segmented."""
        self.open_time = min(self.open_time, time.time()) if has_open_transmission else inf

    def send_with_retry(self, transmission: Transmission) -> int:
        """Spool `transmission` once there is capacity, and return its entry id. Raises OverloadedError if stopped."""
        return retry_transient_errors(lambda: self._write_transmission(transmission), self.stopped)

    def report_lost_audio(self, duration: Seconds) -> None:
        """Count `duration` of audio that was lost in transit, and log a rate-limited warning."""
        metrics.lost_audio.add(duration, {"channel": self.channel_name})
        self._unlogged_loss_seconds += duration
        if time.monotonic() > self._next_loss_warning_at:
            self.log_warning(f"{self._unlogged_loss_seconds:.2f} s of audio never arrived")
            self._unlogged_loss_seconds = 0.0
            self._next_loss_warning_at = time.monotonic() + _LOSS_WARNING_INTERVAL_SECONDS

    def log_warning(self, message: str) -> None:
        """Log `message` with the radio's name."""
        _log.warning("%s: %s", self.radio_name, message, extra={"channel": self.channel_name})

    def _write_transmission(self, transmission: Transmission) -> int:
        transmission.deduplicate = self.deduplicate
        with start_span("ingest", {}, id=transmission.id, channel=self.channel_name):
            return self.spool.put(transmission)
