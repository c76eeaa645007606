"""A consumer group member that runs one reader for each assigned partition, and commits only processed records."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol, runtime_checkable

from kafka import ConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.errors import CommitFailedError, KafkaError, RebalanceInProgressError

from atcsense.errors import UnavailableError
from atcsense.serving.telemetry import metrics
from atcsense.transport.kafka.cluster import TIMEOUT_MS, Cluster, get_partitions, run_consumer_loop
from atcsense.transport.kafka.patches import JOIN_TIMEOUT_SECONDS, REVOKED_PARTITION_ERRORS, subscribe_to_topic

_log = logging.getLogger(__name__)
_POLL_TIMEOUT_MS = 250
_MAX_POLL_RECORDS = 64
_COMMIT_INTERVAL_SECONDS = 1.0


class PartitionReader(Protocol):
    """Processes the records of one partition, in order."""

    @property
    def is_full(self) -> bool:
        """Whether fetching from the partition must pause."""

    def add_record(self, record: Any) -> None:
        """Process or enqueue the next record."""

    def get_committable_offset(self, is_caught_up: bool) -> OffsetAndMetadata | None:
        """Return the offset that is safe to commit, if any. `is_caught_up` means that no unfetched record is known."""

    def close(self) -> None:
        """Start processing no further record."""

    def join(self) -> None:
        """Wait for the record that is being processed."""


@runtime_checkable
class WriteAheadReader(Protocol):
    """A PartitionReader that blocks until its offset is committed, so that the metadata survives a crash."""

    @property
    def needs_commit(self) -> bool:
        """Whether the reader is waiting for a commit."""

    def confirm_commit(self, committed: OffsetAndMetadata) -> None:
        """Receive the partition's committed offset after each commit."""

    def get_handover_offset(self, committed: OffsetAndMetadata) -> OffsetAndMetadata:
        """Return the replacement for `committed` when the partition is released without a crash."""


class _AssignmentState(NamedTuple):
    is_assigned: bool
    changed_at: float


class _RebalanceListener(ConsumerRebalanceListener):  # type: ignore[misc]
    """The callbacks, including `on_revoked`, run in the consumer's I/O thread and must not block."""

    def __init__(self, on_revoked: Callable[[], None]) -> None:
        self._on_revoked = on_revoked
        self.state = _AssignmentState(is_assigned=False, changed_at=time.monotonic())

    def on_partitions_revoked(self, _: object) -> None:
        self.state = _AssignmentState(is_assigned=False, changed_at=time.monotonic())
        self._on_revoked()

    def on_partitions_assigned(self, _: object) -> None:
        self.state = _AssignmentState(is_assigned=True, changed_at=time.monotonic())


class GroupMember:
    """Consumes `topic` as a member of `group`.

    `open_reader` creates the reader of a newly assigned partition from the metadata of its committed offset.
    """

    def __init__(self, cluster: Cluster, topic: str, group: str, open_reader: Callable[[str], PartitionReader]) -> None:
        self._cluster = cluster
        self._topic = topic
        self._group = group
        self._open_reader = open_reader
        self._readers: dict[TopicPartition, PartitionReader] = {}
        self._committed_offsets: dict[TopicPartition, OffsetAndMetadata] = {}
        self._dispatched_offsets: dict[TopicPartition, int] = {}
        """The offset after the last record passed to each partition's reader."""
        self._lag = 0
        self.has_joined = threading.Event()
        metrics.kafka_lag.add_source(lambda: {topic: self._lag})

    def run(self, stopped: threading.Event) -> None:
        """Consume until `stopped` is set, then wait for the readers and commit their offsets."""
        run_consumer_loop(lambda: self._run_session(stopped), stopped)

    def _run_session(self, stopped: threading.Event) -> None:
        with self._cluster.open_consumer(self._group) as consumer:
            listener = _RebalanceListener(partial(self._commit_handover, consumer))
            subscribe_to_topic(consumer, self._topic, listener)
            get_partitions(consumer, self._topic)  # raises if the topic is missing
            try:
                self._poll_until_stopped(consumer, listener, stopped)
                self._drain_readers(consumer)
            finally:
                self._close_readers()

    def _poll_until_stopped(
        self, consumer: KafkaConsumer, listener: _RebalanceListener, stopped: threading.Event
    ) -> None:
        state = listener.state
        next_commit_at = time.monotonic()
        while not stopped.is_set():
            batches = consumer.poll(_POLL_TIMEOUT_MS, max_records=_MAX_POLL_RECORDS)
            try:
                if listener.state is not state:
                    state = listener.state
                    self._close_readers()
                    if state.is_assigned:
                        self._open_readers(consumer)  # seeks to the committed offsets, so `batches` is fetched again
                elif state.is_assigned:
                    self._dispatch_records(consumer, batches)
                    if time.monotonic() > next_commit_at or self._is_commit_awaited():
                        self._commit_offsets(consumer)
                        next_commit_at = time.monotonic() + _COMMIT_INTERVAL_SECONDS
                elif time.monotonic() > state.changed_at + JOIN_TIMEOUT_SECONDS:
                    raise UnavailableError(f"Kafka assigned no partitions of {self._topic} in {JOIN_TIMEOUT_SECONDS} s")
            except REVOKED_PARTITION_ERRORS:
                if listener.state is state:  # no rebalance explains the error
                    raise

    def _open_readers(self, consumer: KafkaConsumer) -> None:
        partitions = list(consumer.assignment())
        beginning_offsets = consumer.beginning_offsets(partitions) if partitions else {}
        for partition, beginning_offset in beginning_offsets.items():
            committed = consumer.committed(partition, metadata=True, timeout_ms=TIMEOUT_MS)
            if committed is None:
                committed = OffsetAndMetadata(beginning_offset)
            expired_count = beginning_offset - committed.offset
            if expired_count > 0:
                _log.error("%d records of %s expired before they were read", expired_count, self._topic)
            consumer.seek(partition, max(beginning_offset, committed.offset))
            self._committed_offsets[partition] = committed
            self._dispatched_offsets[partition] = committed.offset
            self._readers[partition] = self._open_reader(committed.metadata or "")
        _log.info("reading %d partitions of %s", len(partitions), self._topic)
        self.has_joined.set()

    def _dispatch_records(self, consumer: KafkaConsumer, batches: dict[TopicPartition, list[Any]]) -> None:
        for partition, records in batches.items():
            if records:
                self._dispatched_offsets[partition] = records[-1].offset + 1
        paused_partitions = consumer.paused()
        for partition, reader in self._readers.items():
            for record in batches.get(partition, ()):
                reader.add_record(record)
            if partition in paused_partitions:
                if not reader.is_full:
                    consumer.resume(partition)
            elif reader.is_full:
                consumer.pause(partition)

    def _commit_offsets(self, consumer: KafkaConsumer) -> None:
        end_offsets = self._get_end_offsets(consumer)
        changed_offsets = {}
        for partition, end_offset in end_offsets.items():
            committable = self._get_committable_offset(consumer, partition, end_offset)
            if committable != self._committed_offsets[partition]:
                changed_offsets[partition] = committable
        try:
            if changed_offsets:
                consumer.commit(changed_offsets, TIMEOUT_MS)
                self._committed_offsets |= changed_offsets
        except CommitFailedError, RebalanceInProgressError:
            _log.info("the group is rebalancing, so the last records will be read again")
        except KafkaError as error:
            if not error.retriable:
                raise
            _log.warning("Kafka at %s: %s; retrying", self._cluster.address, error)
        self._lag = sum(
            max(0, (end_offset or 0) - self._committed_offsets[partition].offset)
            for partition, end_offset in end_offsets.items()
        )
        for partition, reader in self._get_write_ahead_readers().items():
            reader.confirm_commit(self._committed_offsets[partition])

    def _get_end_offsets(self, consumer: KafkaConsumer) -> dict[TopicPartition, int | None]:
        """Return the end offset of each assigned partition, or None before its first fetch."""
        end_offsets = {partition: consumer.highwater(partition) for partition in self._readers}
        # A paused partition is not fetched, so its high-water mark is stale.
        paused_partitions = consumer.paused() & end_offsets.keys()
        if paused_partitions:
            end_offsets |= consumer.end_offsets(list(paused_partitions), TIMEOUT_MS)
        return end_offsets

    def _get_committable_offset(
        self, consumer: KafkaConsumer, partition: TopicPartition, end_offset: int | None
    ) -> OffsetAndMetadata:
        position = None if end_offset is None else consumer.position(partition, 0)
        is_caught_up = position is not None and position == end_offset
        committable = self._readers[partition].get_committable_offset(is_caught_up)
        if committable is None:
            committable = self._committed_offsets[partition]
        # Transaction markers and aborted records have offsets too. If left uncommitted, they count as a backlog.
        if position is not None and self._dispatched_offsets[partition] <= committable.offset < position:
            return committable._replace(offset=position)
        return committable

    def _commit_handover(self, consumer: KafkaConsumer) -> None:
        """Commit without blocking. On revocation the request precedes the rejoin, so the generation is still valid."""
        committed_offsets = dict(self._committed_offsets)
        changed_offsets = {}
        for partition, reader in self._get_write_ahead_readers().items():
            if partition not in committed_offsets:
                continue
            handover_offset = reader.get_handover_offset(committed_offsets[partition])
            if handover_offset != committed_offsets[partition]:
                changed_offsets[partition] = handover_offset
        if changed_offsets:
            consumer.commit_async(changed_offsets)

    def _is_commit_awaited(self) -> bool:
        return any(reader.needs_commit for reader in self._get_write_ahead_readers().values())

    def _get_write_ahead_readers(self) -> dict[TopicPartition, WriteAheadReader]:
        readers = dict(self._readers)  # a copy, since the consumer's I/O thread calls this too
        return {partition: reader for partition, reader in readers.items() if isinstance(reader, WriteAheadReader)}

    def _drain_readers(self, consumer: KafkaConsumer) -> None:
        for reader in self._readers.values():
            reader.close()
        self._commit_handover(consumer)  # the process may be killed before its readers finish
        for reader in self._readers.values():
            reader.join()
        self._commit_offsets(consumer)

    def _close_readers(self) -> None:
        for reader in self._readers.values():
            reader.close()
        self._readers = {}
        self._committed_offsets = {}
        self._dispatched_offsets = {}
        self._lag = 0
