"""Waits for the copies of each transmission from a channel's live radios, and spools the best one."""

import logging
import threading
import time
from dataclasses import dataclass

from atcsense.audio.copies import Copy, CopySelector, Selection
from atcsense.audio.dropouts import get_lost_spans
from atcsense.audio.segmenter import MAX_TRANSMISSION_SECONDS
from atcsense.audio.transmissions import decode_audio, get_audio_duration
from atcsense.core.types import Seconds, to_seconds
from atcsense.serving.telemetry import metrics
from atcsense.transport.ingest.spool_writer import SpoolWriter
from atcsense.v1.transmission_pb2 import Transmission

_log = logging.getLogger(__name__)
_POLL_INTERVAL_SECONDS = 0.05
_IDLE_TIMEOUT_SECONDS = 0.5
_MAX_WAIT_SECONDS = MAX_TRANSMISSION_SECONDS + 2
_STALL_SECONDS = 2  # a radio that has sent nothing for this long is not awaited
_MIN_OVERLAP_SECONDS = 0.3  # a transmission that opens later than this before another's end is the next call
_STARTUP_SECONDS = 1.5  # a transmission that starts this soon after a radio's first data may lack its beginning
_DAMAGED_COPY_DELAY_SECONDS = 2.0


@dataclass
class _PendingCopy:
    transmission: Transmission
    writer: SpoolWriter
    submitted_at: Seconds
    earliest_release_at: Seconds


class Voter:
    """The output of one channel's live radios. Thread-safe.

    A transmission waits only while another radio is receiving one that overlaps it. If `is_replicated` is true, a
    damaged transmission is also delayed, so that the other replica's copy reaches recognition first.
    """

    def __init__(self, is_replicated: bool) -> None:
        self.writers: list[SpoolWriter] = []
        """The writers of the channel's live radios. The first is the main radio's."""
        self._is_replicated = is_replicated
        self._selector = CopySelector()
        self._changed = threading.Condition()
        self._pending_copies: list[_PendingCopy] = []
        self._has_failed_over = False

    def submit_transmission(self, writer: SpoolWriter, transmission: Transmission) -> None:
        """Queue `transmission`, which the radio of `writer` has completed."""
        may_lack_start = to_seconds(transmission.start_time) < writer.first_data_time + _STARTUP_SECONDS
        is_damaged = may_lack_start or transmission.HasField("lost_audio")
        # The shortest delay lets the other radios' threads read the datagrams that have already arrived.
        delay = _DAMAGED_COPY_DELAY_SECONDS if is_damaged and self._is_replicated else _POLL_INTERVAL_SECONDS
        now = time.monotonic()
        with self._changed:
            self._pending_copies.append(_PendingCopy(transmission, writer, now, now + delay))
            self._changed.notify()

    def run(self, stopped: threading.Event) -> None:
        """Spool the selected transmissions until `stopped` is set, and then all that remain."""
        while not stopped.is_set():
            with self._changed:
                self._changed.wait(_POLL_INTERVAL_SECONDS if self._pending_copies else _IDLE_TIMEOUT_SECONDS)
                batch = self._pop_batch() if self._is_batch_complete() else []
            self._spool_batch(batch)
        self._spool_batch(self._pop_batch())

    def _pop_batch(self) -> list[_PendingCopy]:
        with self._changed:
            batch = self._pending_copies
            self._pending_copies = []
        return batch

    def _is_batch_complete(self) -> bool:
        now = time.monotonic()
        if any(now - pending.submitted_at > _MAX_WAIT_SECONDS for pending in self._pending_copies):
            return True
        return all(
            now >= pending.earliest_release_at and not self._is_awaiting_copy(pending, now)
            for pending in self._pending_copies
        )

    def _is_awaiting_copy(self, pending: _PendingCopy, now: Seconds) -> bool:
        end_time = to_seconds(pending.transmission.start_time) + get_audio_duration(pending.transmission)
        return any(
            writer.open_time < end_time - _MIN_OVERLAP_SECONDS and now - writer.last_received_at < _STALL_SECONDS
            for writer in self.writers
            if writer is not pending.writer
        )

    def _spool_batch(self, batch: list[_PendingCopy]) -> None:
        if not batch:
            return
        writers = {pending.writer.radio_index: pending.writer for pending in batch}
        if len(self.writers) == 1:
            for pending in batch:
                pending.writer.write_or_drop(pending.transmission)
            return
        selections = self._selector.select_transmissions({_build_copy(entry): entry.transmission for entry in batch})
        for selection in selections:
            writers[selection.receiver].write_or_drop(selection.transmission)
            self._report_failover(selection)
        if len(batch) > len(selections):
            metrics.duplicate_transmissions.add(len(batch) - len(selections), {"channel": batch[0].writer.channel_name})

    def _report_failover(self, selection: Selection) -> None:
        """Count `selection` if the main radio truncated it or was down, and log the start and end of a failover."""
        main_writer = self.writers[0]
        attributes = {"channel": main_writer.channel_name}
        if main_writer.radio_index in selection.complete_receivers or main_writer.radio_index == selection.receiver:
            if self._has_failed_over:
                _log.info("%s: the main radio has recovered", main_writer.channel_name, extra=attributes)
            self._has_failed_over = False
            return
        # A main radio that sends data, and has none of this speech, is out of the transmitter's range.
        silence_seconds = time.monotonic() - main_writer.last_received_at
        is_silent = silence_seconds > min(_STALL_SECONDS, get_audio_duration(selection.transmission))
        if main_writer.radio_index not in selection.partial_receivers and not is_silent:
            return
        metrics.radio_failovers.add(1, attributes)
        if not self._has_failed_over:
            main_writer.log_warning(
                f"all or part of a transmission is missing; failover to radio {selection.receiver + 1}"
            )
        self._has_failed_over = True


def _build_copy(pending: _PendingCopy) -> Copy:
    transmission = pending.transmission
    samples = decode_audio(transmission.audio)
    start_time = to_seconds(transmission.start_time)
    return Copy.from_samples(samples, start_time, pending.writer.radio_index, get_lost_spans(transmission))
