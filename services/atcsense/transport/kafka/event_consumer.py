"""Feeds the events topic to the follow stage, and publishes the resulting updates if this replica is the active one."""

import logging
import threading
import time
from typing import Any

from google.protobuf.message import DecodeError
from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition

from atcsense.errors import InputError
from atcsense.follow.events import get_utc_time
from atcsense.serving.follow_service import REPLAY_SECONDS, TICK_INTERVAL_SECONDS, LocalFollowStage
from atcsense.serving.telemetry import metrics
from atcsense.serving.telemetry.traces import start_span
from atcsense.transport.kafka import topics, worker
from atcsense.transport.kafka.cluster import TIMEOUT_MS, Cluster, get_partitions, run_consumer_loop
from atcsense.transport.kafka.follow_lease import PublishingLease
from atcsense.transport.kafka.group import GroupMember
from atcsense.transport.kafka.publisher import Publisher, Record, build_update_record, get_record_headers
from atcsense.transport.kafka.update_outbox import MAX_ENTRIES, Checkpoint, UpdateOutbox
from atcsense.v1.event_pb2 import Event

_log = logging.getLogger(__name__)
_CONSUMER_GROUP = "follow"
_POLL_TIMEOUT_MS = 250
_CHECKPOINT_POLL_INTERVAL_SECONDS = 1.0


class EventConsumer:
    """Consumes the events topic. After a restart it replays REPLAY_SECONDS of events to restore the stage's state.

    Every replica applies every event, so all have the same state. Only the holder of the PublishingLease publishes the
    updates and commits its Checkpoint. A standby retains its updates until a committed checkpoint includes them, and
    publishes the remainder when it acquires the lease.
    """

    def __init__(self, cluster: Cluster, follow_stage: LocalFollowStage, publisher: Publisher) -> None:
        self._cluster = cluster
        self._follow_stage = follow_stage
        self._publisher = publisher
        self._topic = cluster.qualify_name(topics.EVENTS)
        self._outbox = UpdateOutbox()
        self._lease: PublishingLease | None = None
        self._is_active = False
        self._group_member = GroupMember(cluster, self._topic, _CONSUMER_GROUP, self._create_lease)
        self._membership_ended = threading.Event()
        self._membership_thread = threading.Thread(
            target=self._group_member.run, args=[self._membership_ended], name="follow election", daemon=True
        )
        self._lag = 0
        self.caught_up = threading.Event()
        """Set once the events that existed at startup are processed."""
        metrics.kafka_lag.add_source(lambda: {self._topic: self._lag})
        metrics.follow_active.add_source(lambda: {self._topic: int(self._is_active)})

    def run(self, stopped: threading.Event) -> None:
        """Consume until `stopped` is set. Raises InputError if the topic has more than one partition."""
        try:
            run_consumer_loop(lambda: self._run_session(stopped), stopped)
        finally:
            self._membership_ended.set()  # only now, so that the last commit includes the last published update
            if self._membership_thread.is_alive():
                self._membership_thread.join()

    def _run_session(self, stopped: threading.Event) -> None:
        with self._cluster.open_consumer(_CONSUMER_GROUP) as consumer, self._cluster.open_admin() as admin:
            partition = self._assign_partition(consumer)
            self._read_checkpoint(consumer, partition)
            initial_end_offset = consumer.end_offsets([partition])[partition]
            replay_end_offset = min(self._outbox.published.offset, initial_end_offset)
            self._seek_to_start(consumer, partition)
            backlog_monitor = _BacklogMonitor(self._cluster, consumer, admin)
            next_checkpoint_poll_at = 0.0
            next_tick_at = time.monotonic() + TICK_INTERVAL_SECONDS
            while not stopped.is_set():
                is_idle = self._process_next_records(consumer, partition, stopped)
                position = consumer.position(partition, TIMEOUT_MS) or 0
                self._lag = max(0, (consumer.highwater(partition) or 0) - position)
                # A replica that joined during its replay could displace the active one and delay every update.
                if position >= replay_end_offset and self._membership_thread.ident is None:
                    self._membership_thread.start()
                if position >= initial_end_offset:
                    self.caught_up.set()
                # The clock advances only without a backlog, or a readback still in Kafka would be reported missing.
                if is_idle and self.caught_up.is_set() and time.monotonic() > next_tick_at:
                    next_tick_at = time.monotonic() + TICK_INTERVAL_SECONDS
                    if backlog_monitor.are_workers_caught_up():
                        self._advance_clock()
                self._update_role()
                if self._is_active and position >= self._outbox.published.offset:
                    self._outbox.publish_all(self._publisher.publish_records)
                elif time.monotonic() > next_checkpoint_poll_at:
                    next_checkpoint_poll_at = time.monotonic() + _CHECKPOINT_POLL_INTERVAL_SECONDS
                    self._read_checkpoint(consumer, partition)

    def _create_lease(self, _metadata: str) -> PublishingLease:
        self._lease = PublishingLease(self._outbox)
        return self._lease

    def _update_role(self) -> None:
        is_active = self._lease is not None and self._lease.is_held
        if is_active != self._is_active:
            _log.info("this follow replica is %s", "active" if is_active else "on standby")
        self._is_active = is_active

    def _assign_partition(self, consumer: KafkaConsumer) -> TopicPartition:
        partitions = get_partitions(consumer, self._topic)
        if len(partitions) > 1:
            raise InputError(f"{self._topic} must have one partition, since events must be processed in order")
        consumer.assign(partitions)
        return partitions[0]

    def _read_checkpoint(self, consumer: KafkaConsumer, partition: TopicPartition) -> None:
        committed = consumer.committed(partition, metadata=True, timeout_ms=TIMEOUT_MS)
        self._outbox.confirm_published(Checkpoint.parse(committed))
        self._outbox.discard_published()

    def _seek_to_start(self, consumer: KafkaConsumer, partition: TopicPartition) -> None:
        if self._outbox.processed.offset:
            consumer.seek(partition, self._outbox.processed.offset)
            return
        published = self._outbox.published
        replay_start_ms = max(0, published.event_ms - 1000 * REPLAY_SECONDS)
        replay_start = consumer.offsets_for_times({partition: replay_start_ms})[partition]
        start_offset = min(replay_start.offset, published.offset) if replay_start else published.offset
        consumer.seek(partition, start_offset)
        self._follow_stage.journal.set_first_sequence_number(start_offset)

    def _process_next_records(
        self, consumer: KafkaConsumer, partition: TopicPartition, stopped: threading.Event
    ) -> bool:
        """Process one batch of records, unless the outbox is full. Return True if the topic had no new record."""
        if len(self._outbox) >= MAX_ENTRIES:
            stopped.wait(_POLL_TIMEOUT_MS / 1000)
            return False
        records = consumer.poll(_POLL_TIMEOUT_MS).get(partition, [])
        for record in records:
            self._process_record(record)
        return not records

    def _process_record(self, record: Any) -> None:
        is_replay = record.offset < self._outbox.published.offset
        update_records: list[Record] = []
        try:
            with start_span("consume", {} if is_replay else get_record_headers(record)):
                event = Event.FromString(record.value or b"")
                updates = self._follow_stage.process_event(event, record.offset, record.timestamp / 1000)
                update_records = [build_update_record(update, get_utc_time(event)) for update in updates]
        except DecodeError:
            _log.error("%s at %d is skipped: the value is not an atcsense.v1.Event", self._topic, record.offset)
        self._outbox.add_event_updates(record.offset, min(record.timestamp, _get_time_ms()), update_records)

    def _advance_clock(self) -> None:
        tick_ms = _get_time_ms()
        self._outbox.add_tick_updates(tick_ms, map(build_update_record, self._follow_stage.advance_clock()))


def _get_time_ms() -> int:
    return round(time.time() * 1000)


class _BacklogMonitor:
    """Compares the workers' committed offsets with the end offsets of the transmissions topic."""

    def __init__(self, cluster: Cluster, consumer: KafkaConsumer, admin: KafkaAdminClient) -> None:
        self._consumer = consumer
        self._admin = admin
        self._group = cluster.qualify_name(worker.CONSUMER_GROUP)
        self._topic = cluster.qualify_name(topics.TRANSMISSIONS)
        self._end_offsets: dict[TopicPartition, int] | None = None
        self._was_caught_up = False

    def are_workers_caught_up(self) -> bool:
        """Return whether the workers have processed every record that existed at the previous call.

        That must hold for two consecutive calls, since ingest needs time to drain its spool after an outage.
        """
        partitions = get_partitions(self._consumer, self._topic)
        processed_offsets = self._consumer.beginning_offsets(partitions, TIMEOUT_MS)
        for partition, committed in self._admin.list_group_offsets(self._group)[self._group].items():
            processed_offsets[partition] = max(committed.offset, processed_offsets.get(partition, 0))
        previous_end_offsets = self._end_offsets
        self._end_offsets = self._consumer.end_offsets(partitions, TIMEOUT_MS)
        is_caught_up = previous_end_offsets is not None and all(
            processed_offsets[partition] >= end_offset for partition, end_offset in previous_end_offsets.items()
        )
        was_caught_up = self._was_caught_up
        self._was_caught_up = is_caught_up
        return was_caught_up and is_caught_up
