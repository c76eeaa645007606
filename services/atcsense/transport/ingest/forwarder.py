"""Delivers the spool's entries to a sink: flight reports first, then each channel's transmissions in order."""

import logging
import threading
import time
from collections import defaultdict
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from typing import Protocol

from atcsense.core.retry import TRANSIENT_ERRORS, Backoff
from atcsense.errors import AtcsenseError, OverloadedError
from atcsense.serving.isolation import PoisonRecordError
from atcsense.serving.telemetry.traces import start_span
from atcsense.transport.ingest.spool import Spool, SpoolEntry
from atcsense.v1.reports_pb2 import FlightReports
from atcsense.v1.transmission_pb2 import Transmission

_log = logging.getLogger(__name__)
_BATCH_SIZE = 64
_MAX_CONCURRENT_CHANNELS = 16
_POLL_TIMEOUT_SECONDS = 0.25
_REQUEUE_INTERVAL_SECONDS = 60
_FLIGHTS_RETRY_INTERVAL_SECONDS = 5
_WARNING_INTERVAL_SECONDS = 30


class Sink(Protocol):
    """A destination for spool entries.

    Each method returns once the message is stored. It raises one of TRANSIENT_ERRORS to request a retry, and another
    AtcsenseError to reject the message.
    """

    def send_transmission(self, transmission: Transmission) -> None:
        """Store `transmission`."""

    def send_flights(self, reports: FlightReports) -> None:
        """Store `reports`."""


class Forwarder:
    """Removes each entry from `spool` once `sink` has stored it. Rejected entries stay, and are retried each minute."""

    def __init__(self, spool: Spool, sink: Sink) -> None:
        self._spool = spool
        self._sink = sink
        self._next_warning_at = 0.0

    def run(self, stopped: threading.Event) -> None:
        """Deliver entries until `stopped` is set.

        Undeliverable flight reports do not block the audio, since events are still produced without correction.
        """
        next_requeue_at = time.monotonic() + _REQUEUE_INTERVAL_SECONDS
        next_flights_attempt_at = 0.0
        backoff = Backoff(initial_seconds=0.1, max_seconds=2)
        with ThreadPoolExecutor(_MAX_CONCURRENT_CHANNELS, "forward") as executor:
            while not stopped.is_set():
                if time.monotonic() > next_flights_attempt_at and not self._deliver_flights(stopped):
                    next_flights_attempt_at = time.monotonic() + _FLIGHTS_RETRY_INTERVAL_SECONDS
                if self._deliver_transmissions(executor):
                    backoff.reset()
                else:
                    next_flights_attempt_at = 0  # after an outage, flights must arrive before the audio
                    stopped.wait(backoff.get_next_delay())
                if time.monotonic() > next_requeue_at:
                    next_requeue_at = time.monotonic() + _REQUEUE_INTERVAL_SECONDS
                    with suppress(OverloadedError):
                        self._spool.requeue_rejected()

    def _deliver_flights(self, stopped: threading.Event) -> bool:
        """Deliver all spooled flight reports. Return False after a transient error."""
        while not stopped.is_set() and (entries := self._spool.get_oldest(_BATCH_SIZE, 0, flights=True)):
            if not self._deliver_in_order(entries):
                return False
        return True

    def _deliver_transmissions(self, executor: Executor) -> bool:
        """Deliver one batch, with its channels in parallel. Return False if any channel had a transient error."""
        entries_by_channel: defaultdict[str, list[SpoolEntry]] = defaultdict(list)
        for entry in self._spool.get_oldest(_BATCH_SIZE, _POLL_TIMEOUT_SECONDS):
            entries_by_channel[getattr(entry.message, "channel", "")].append(entry)
        results = list(executor.map(self._deliver_in_order, entries_by_channel.values()))  # waits for every channel
        return all(results)

    def _deliver_in_order(self, entries: list[SpoolEntry]) -> bool:
        """Deliver `entries`. Stop and return False at the first transient error."""
        try:
            for entry in entries:
                with start_span("forward", entry.trace_headers):
                    self._deliver_entry(entry)
        except TRANSIENT_ERRORS as error:
            if time.monotonic() > self._next_warning_at:
                self._next_warning_at = time.monotonic() + _WARNING_INTERVAL_SECONDS
                _log.warning("%s; %d records wait in the spool", error, self._spool.entry_count)
            return False
        return True

    def _deliver_entry(self, entry: SpoolEntry) -> None:
        try:
            if isinstance(entry.message, Transmission):
                self._sink.send_transmission(entry.message)
            else:
                self._sink.send_flights(entry.message)
        except TRANSIENT_ERRORS:
            raise
        except AtcsenseError as error:  # for example, the gateway's site file lacks the channel
            _log.error("%s; the record stays in the spool, and is retried every %d s", error, _REQUEUE_INTERVAL_SECONDS)
            self._spool.mark_rejected(entry.entry_id, isinstance(error, PoisonRecordError))
        else:
            self._spool.remove(entry.entry_id)
