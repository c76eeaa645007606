"""Processes the transmissions of one partition in order, and publishes an event or a dead letter for each."""

import logging
import threading
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from kafka import OffsetAndMetadata

from atcsense.core.retry import TRANSIENT_ERRORS, retry_transient_errors, retry_unexpected_errors
from atcsense.errors import AtcsenseError, InputError, UnavailableError
from atcsense.serving.deduplication import Deduplicator
from atcsense.serving.instrumented_pipeline import InstrumentedPipeline
from atcsense.serving.isolation import FailureHistory, Isolator
from atcsense.serving.telemetry.traces import get_trace_headers, start_span
from atcsense.transport.kafka import attempts
from atcsense.transport.kafka.lookback import read_preceding_transmissions
from atcsense.transport.kafka.publisher import Publisher, build_event_record, get_record_headers
from atcsense.v1.event_pb2 import Event
from atcsense.v1.transmission_pb2 import Transmission

CONSUMER_GROUP = "worker"
ALWAYS_ANSWER_HEADER = {"answer": "always"}
"""Requests an event even for audio with no words, so that the sender can distinguish that from a lost record."""

_log = logging.getLogger(__name__)
_MAX_QUEUED_RECORDS = 8
# A new worker commits the start of this many backlog records before it processes each. After a crash, that either
# identifies the record that was in flight or moves the committed offset towards it.
_TRACKED_RECORD_COUNT = 8


class _QueuedRecord(NamedTuple):
    record: Any
    is_tracked: bool


class PartitionWorker:
    """A PartitionReader and WriteAheadReader with its own thread. `metadata` comes from the committed offset."""

    def __init__(self, pipeline: InstrumentedPipeline, publisher: Publisher, isolator: Isolator, metadata: str) -> None:
        self._pipeline = pipeline
        self._publisher = publisher
        self._isolator = isolator
        self._metadata = metadata
        self._deduplicator: Deduplicator | None = None
        self._queue: SimpleQueue[_QueuedRecord | None] = SimpleQueue()
        self._remaining_tracked_count = _TRACKED_RECORD_COUNT
        self._committable_offset: OffsetAndMetadata | None = None
        self._awaited_commit: OffsetAndMetadata | None = None
        self._commit_changed = threading.Condition()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="partition worker", daemon=True)
        self._thread.start()

    @property
    def is_full(self) -> bool:
        """Whether fetching from the partition must pause."""
        return self._queue.qsize() >= _MAX_QUEUED_RECORDS

    @property
    def needs_commit(self) -> bool:
        """Whether the worker's thread is waiting for a commit."""
        return self._awaited_commit is not None

    def add_record(self, record: Any) -> None:
        """Enqueue `record` for the worker's thread."""
        self._queue.put(_QueuedRecord(record, is_tracked=self._remaining_tracked_count > 0))
        self._remaining_tracked_count -= 1

    def get_committable_offset(self, is_caught_up: bool) -> OffsetAndMetadata | None:
        """Return the offset of the first unfinished record, or None if no record has been started."""
        if is_caught_up:  # live records must not wait for a commit
            self._remaining_tracked_count = 0
        offset = self._committable_offset
        if offset and self._closed.is_set():
            return self.get_handover_offset(offset)
        return offset

    def confirm_commit(self, committed: OffsetAndMetadata) -> None:
        """Wake the worker's thread if it is waiting for `committed`."""
        with self._commit_changed:
            awaited = self._awaited_commit
            if awaited and awaited.offset == committed.offset and awaited.metadata == committed.metadata:
                self._awaited_commit = None
                self._commit_changed.notify_all()

    def get_handover_offset(self, committed: OffsetAndMetadata) -> OffsetAndMetadata:
        """Return `committed` without this process's id, so that the next worker does not count a crash."""
        return committed._replace(metadata=attempts.remove_process_id(committed.metadata or ""))

    def close(self) -> None:
        """Stop after the current record."""
        with self._commit_changed:
            self._closed.set()
            self._commit_changed.notify_all()
        self._queue.put(None)

    def join(self) -> None:
        """Wait for the worker's thread to exit."""
        self._thread.join()

    def _run(self) -> None:
        with suppress(*TRANSIENT_ERRORS):  # raised only after `close`, and the record then stays uncommitted
            while (item := self._queue.get()) and not self._closed.is_set():
                record = item.record
                history = attempts.parse_history(record.offset, self._metadata)
                if item.is_tracked:
                    self._commit_history(record, history)
                with start_span("consume", get_record_headers(record)):
                    self._process_record(record, history)
                self._committable_offset = OffsetAndMetadata(record.offset + 1)

    def _process_record(self, record: Any, history: FailureHistory) -> None:
        try:
            transmission = parse_transmission(record)
            if not transmission.deduplicate:
                self._publish_event(transmission, record, history)
                return
            if self._deduplicator is None:
                self._deduplicator = retry_transient_errors(partial(self._restore_deduplicator, record), self._closed)
            with self._deduplicator.claim_transmission(transmission) as claim:
                if claim.transmission is not None:
                    self._publish_event(claim.transmission, record, history)
                    claim.is_stored = True
        except TRANSIENT_ERRORS:
            raise
        except AtcsenseError as error:
            self._write_dead_letter(record, str(error))
        except Exception as error:
            _log.exception("a transmission could not be processed")
            self._write_dead_letter(record, f"internal error in the worker ({type(error).__name__}); see its log")

    def _restore_deduplicator(self, record: Any) -> Deduplicator:
        deduplicator = Deduplicator()
        deduplicator.add_stored(read_preceding_transmissions(self._publisher.cluster, record))
        return deduplicator

    def _publish_event(self, transmission: Transmission, record: Any, history: FailureHistory) -> None:
        event = retry_unexpected_errors(partial(self._run_pipeline, transmission, record, history), self._closed)
        if event.words or _has_always_answer_header(record):
            event_record = build_event_record(event, get_trace_headers())
            retry_transient_errors(partial(self._publisher.store_record, event_record), self._closed)

    def _run_pipeline(self, transmission: Transmission, record: Any, history: FailureHistory) -> Event:
        process_audio = partial(self._pipeline.process_audio, transmission, allow_unknown_channel=True)
        save_history = partial(self._commit_history, record, history)
        try:
            return self._isolator.run_attempt(process_audio, history, save_history)
        except TRANSIENT_ERRORS as error:
            raise UnavailableError(f"partition {record.partition} waits at offset {record.offset}: {error}") from error

    def _commit_history(self, record: Any, history: FailureHistory) -> None:
        """Block until `history` is committed with the offset of `record`. Raises UnavailableError after `close`."""
        with self._commit_changed:
            metadata = attempts.format_history(record.offset, history)
            self._committable_offset = OffsetAndMetadata(record.offset, metadata)
            self._awaited_commit = self._committable_offset
            self._commit_changed.wait_for(lambda: not self.needs_commit or self._closed.is_set())
            if self.needs_commit:
                raise UnavailableError("the partition is no longer assigned to this worker")

    def _write_dead_letter(self, record: Any, reason: str) -> None:
        origin = {"topic": record.topic, "partition": str(record.partition), "offset": str(record.offset)}
        write_record = partial(self._publisher.write_dead_letter, record.key, record.value or b"", reason, origin)
        retry_transient_errors(write_record, self._closed)


def _has_always_answer_header(record: Any) -> bool:
    return ALWAYS_ANSWER_HEADER.items() <= get_record_headers(record).items()


def parse_transmission(record: Any) -> Transmission:
    """Return the record's transmission. The key supplies the channel and source if the value has neither.

    Raises InputError if the value is not a Transmission.
    """
    try:
        transmission = Transmission.FromString(record.value or b"")
    except DecodeError:
        raise InputError("the value is not an atcsense.v1.Transmission in protobuf's binary form") from None
    if not (transmission.channel or transmission.source):
        key = (record.key or b"").decode(errors="replace")
        transmission.channel = key
        transmission.source = key
    return transmission
