"""Fills the flight pool from Kafka."""

import logging
import threading
import time
from typing import Any

from google.protobuf.message import DecodeError
from kafka import KafkaConsumer, TopicPartition

from atcsense.errors import InputError
from atcsense.flights.pool import HISTORY_SECONDS, STALE_SECONDS
from atcsense.flights.surveillance import Surveillance
from atcsense.pipeline.validation import normalise_reports
from atcsense.transport.kafka import topics
from atcsense.transport.kafka.cluster import TIMEOUT_MS, Cluster, get_partitions, run_consumer_loop
from atcsense.v1.reports_pb2 import FlightReports

_log = logging.getLogger(__name__)
_POLL_TIMEOUT_MS = 500


class FlightConsumer:
    """Passes every stored plan, the last hour of tracks, and then each new report to `surveillance`."""

    def __init__(self, cluster: Cluster, surveillance: Surveillance) -> None:
        self._cluster = cluster
        self._surveillance = surveillance
        self._next_offsets: dict[TopicPartition, int] = {}
        self.caught_up = threading.Event()
        """Set once the reports that existed at startup are processed."""

    def run(self, stopped: threading.Event) -> None:
        """Consume until `stopped` is set."""
        run_consumer_loop(lambda: self._run_session(stopped), stopped)

    def _run_session(self, stopped: threading.Event) -> None:
        with self._cluster.open_consumer() as consumer:
            end_offsets = self._assign_partitions(consumer)
            while not stopped.is_set():
                if not self.caught_up.is_set() and _has_reached(consumer, end_offsets):
                    self.caught_up.set()
                for partition, records in consumer.poll(_POLL_TIMEOUT_MS).items():
                    for record in records:
                        self._process_record(record)
                    self._next_offsets[partition] = records[-1].offset + 1

    def _assign_partitions(self, consumer: KafkaConsumer) -> dict[TopicPartition, int]:
        """Assign both topics to `consumer`, seek to their start offsets, and return their end offsets."""
        plan_partitions = get_partitions(consumer, self._cluster.qualify_name(topics.PLANS))
        track_partitions = get_partitions(consumer, self._cluster.qualify_name(topics.FLIGHTS))
        consumer.assign(plan_partitions + track_partitions)
        end_offsets: dict[TopicPartition, int] = consumer.end_offsets(plan_partitions + track_partitions)
        history_start_ms = round(1000 * (time.time() - HISTORY_SECONDS - STALE_SECONDS))
        first_records = consumer.offsets_for_times(dict.fromkeys(track_partitions, history_start_ms))
        start_offsets = {
            partition: first_record.offset if first_record else end_offsets[partition]
            for partition, first_record in first_records.items()
        }
        for partition, offset in (start_offsets | self._next_offsets).items():
            consumer.seek(partition, offset)
        return end_offsets

    def _process_record(self, record: Any) -> None:
        try:
            reports = FlightReports.FromString(record.value or b"")
            self._surveillance.process_reports(normalise_reports(reports))
        except (DecodeError, InputError) as error:
            _log.error("%s at %d is skipped: %s", record.topic, record.offset, error)


def _has_reached(consumer: KafkaConsumer, offsets: dict[TopicPartition, int]) -> bool:
    return all((consumer.position(partition, TIMEOUT_MS) or 0) >= offset for partition, offset in offsets.items())
