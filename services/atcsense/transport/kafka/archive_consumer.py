"""Copies the records of the Kafka topics to the archive."""

import logging
import threading
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from google.protobuf.message import DecodeError
from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition

from atcsense.archive.records import AudioRecord, ClearanceRecord, EventRecord, FlightsRecord, OpusRecord, Record
from atcsense.core.retry import TRANSIENT_ERRORS
from atcsense.errors import InputError
from atcsense.follow.events import get_coupled_key
from atcsense.pipeline.pipeline import derive_event_id
from atcsense.pipeline.validation import normalise_reports
from atcsense.serving.instrumented_pipeline import validate_queued_transmission
from atcsense.serving.site_watcher import SiteWatcher
from atcsense.serving.telemetry import metrics
from atcsense.transport.kafka import topics
from atcsense.transport.kafka.cluster import TIMEOUT_MS, Cluster, get_partitions, run_consumer_loop
from atcsense.transport.kafka.publisher import get_clearance_time
from atcsense.transport.kafka.worker import parse_transmission
from atcsense.v1.event_pb2 import Event
from atcsense.v1.follow_pb2 import Alert, Clearance
from atcsense.v1.operation_pb2 import AirfieldOperation
from atcsense.v1.reports_pb2 import FlightReports

if TYPE_CHECKING:
    from atcsense.archive.store import Archive

CONSUMER_GROUP = "archive"

_log = logging.getLogger(__name__)
_TEXT_TOPICS = (topics.EVENTS, topics.PLANS, *topics.TOPIC_BY_UPDATE_FIELD.values())
_POLL_TIMEOUT_MS = 500
_MAX_POLL_RECORDS = 200
_METADATA_INTERVAL_SECONDS = 30
# A transmission has no event if it has no words or is another replica's copy. After its topic's retention period, no
# worker can read it any more.
_MIN_ORPHANED_AUDIO_AGE = timedelta(days=3 * topics.TOPIC_CONFIGS[topics.TRANSMISSIONS].retention_days)


class ArchiveConsumer:
    """Commits an offset only after its record is stored. The archive ignores the repeats that follow a crash."""

    def __init__(self, cluster: Cluster, archive: Archive, site_watcher: SiteWatcher, store_audio: bool) -> None:
        self._cluster = cluster
        self._archive = archive
        self._site_watcher = site_watcher
        self._store_audio = store_audio
        self._lag_by_topic: dict[str, int] = {}
        metrics.kafka_lag.add_source(lambda: self._lag_by_topic)

    def run(self, stopped: threading.Event) -> None:
        """Consume until `stopped` is set. Outages of Kafka and of the database are retried."""
        run_consumer_loop(lambda: self._run_session(stopped), stopped)

    def _run_session(self, stopped: threading.Event) -> None:
        """Return when the set of partitions changes, so that the next session reads the new ones."""
        with self._cluster.open_consumer(CONSUMER_GROUP) as consumer:
            partitions = self._list_partitions(consumer)
            consumer.assign(partitions)
            offsets = self._seek_to_committed_offsets(consumer, partitions)
            next_metadata_check_at = time.monotonic() + _METADATA_INTERVAL_SECONDS
            while not stopped.is_set():
                batches = consumer.poll(_POLL_TIMEOUT_MS, max_records=_MAX_POLL_RECORDS)
                self._update_lag(consumer, offsets)
                next_offsets = {partition: records[-1].offset + 1 for partition, records in batches.items() if records}
                if next_offsets:
                    self._store_records([record for records in batches.values() for record in records])
                    consumer.commit({key: OffsetAndMetadata(value) for key, value in next_offsets.items()}, TIMEOUT_MS)
                    offsets |= next_offsets
                if time.monotonic() > next_metadata_check_at:
                    next_metadata_check_at = time.monotonic() + _METADATA_INTERVAL_SECONDS
                    if self._list_partitions(consumer) != partitions:
                        return
                    self._delete_orphaned_audio(consumer, offsets)

    def _delete_orphaned_audio(self, consumer: KafkaConsumer, offsets: dict[TopicPartition, int]) -> None:
        """Do nothing while any event is unread, because it may belong to audio that was stored before an outage."""
        partitions = get_partitions(consumer, self._cluster.qualify_name(topics.EVENTS))
        end_offsets = consumer.end_offsets(partitions, TIMEOUT_MS)
        if all(offsets.get(partition, 0) >= end_offsets[partition] for partition in partitions):
            self._archive.delete_orphaned_audio(_MIN_ORPHANED_AUDIO_AGE)

    def _list_partitions(self, consumer: KafkaConsumer) -> list[TopicPartition]:
        names = list(_TEXT_TOPICS)
        if self._store_audio:
            names.append(topics.TRANSMISSIONS)
            if self._cluster.qualify_name(topics.AUDIO) in consumer.topics():  # 0.1.0 did not create it
                names.append(topics.AUDIO)
        return [partition for name in names for partition in get_partitions(consumer, self._cluster.qualify_name(name))]

    def _seek_to_committed_offsets(
        self, consumer: KafkaConsumer, partitions: list[TopicPartition]
    ) -> dict[TopicPartition, int]:
        offsets: dict[TopicPartition, int] = consumer.beginning_offsets(partitions, TIMEOUT_MS)
        for partition, beginning_offset in offsets.items():
            committed = consumer.committed(partition, timeout_ms=TIMEOUT_MS)
            if committed is not None and committed < beginning_offset:
                expired_count = beginning_offset - committed
                _log.error("%d records of %s expired before they were archived", expired_count, partition.topic)
            offsets[partition] = max(beginning_offset, committed or 0)
            consumer.seek(partition, offsets[partition])
        return offsets

    def _update_lag(self, consumer: KafkaConsumer, offsets: dict[TopicPartition, int]) -> None:
        lag_by_topic = {partition.topic: 0 for partition in offsets}
        for partition, offset in offsets.items():
            lag_by_topic[partition.topic] += max(0, (consumer.highwater(partition) or 0) - offset)
        self._lag_by_topic = lag_by_topic

    def _store_records(self, kafka_records: Sequence[Any]) -> None:
        """Store `kafka_records` in one transaction, or else one by one, so that only an invalid one is skipped."""
        try:
            records = [record for kafka_record in kafka_records for record in self._convert_record(kafka_record)]
        except (DecodeError, InputError) as error:
            self._handle_invalid_batch(kafka_records, error)
            return
        try:
            self._archive.write(records)
        except (InputError, *TRANSIENT_ERRORS):  # a failure of the database, so the offsets must stay uncommitted
            raise
        except Exception as error:
            self._handle_invalid_batch(kafka_records, error)

    def _handle_invalid_batch(self, kafka_records: Sequence[Any], error: Exception) -> None:
        if len(kafka_records) > 1:
            for kafka_record in kafka_records:
                self._store_records([kafka_record])
            return
        (record,) = kafka_records
        reason = error if isinstance(error, DecodeError | InputError) else type(error).__name__
        _log.error("%s at %d/%d is not archived: %s", record.topic, record.partition, record.offset, reason)

    def _convert_record(self, kafka_record: Any) -> list[Record]:
        value = kafka_record.value or b""
        arrival_time = kafka_record.timestamp / 1000
        match kafka_record.topic.removeprefix(self._cluster.qualify_name("")):
            case topics.EVENTS:
                event = Event.FromString(value)
                coupled_key = get_coupled_key(event, self._site_watcher.site)
                return [EventRecord(event, arrival_time, coupled_key=coupled_key)] if event.words else []
            case topics.TRANSMISSIONS:
                return self._convert_transmission(kafka_record)
            case topics.AUDIO:
                return [OpusRecord((kafka_record.key or b"").decode(errors="replace"), value)]
            case topics.PLANS:
                return [FlightsRecord(tuple(normalise_reports(FlightReports.FromString(value)).flights), arrival_time)]
            case topics.CLEARANCES:
                return [ClearanceRecord(Clearance.FromString(value), get_clearance_time(kafka_record))]
            case topics.ALERTS:
                return [Alert.FromString(value)]
            case _:
                return [AirfieldOperation.FromString(value)]

    def _convert_transmission(self, kafka_record: Any) -> list[Record]:
        transmission = parse_transmission(kafka_record)
        if transmission.unfollowed:
            return []
        # The worker applies the same steps, so both derive the same id for a transmission that has none.
        transmission = validate_queued_transmission(self._site_watcher.site, transmission)
        return [AudioRecord(transmission.id or derive_event_id(transmission, transmission.audio), transmission.audio)]
