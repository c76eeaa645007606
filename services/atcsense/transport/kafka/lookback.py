"""Reads the transmissions that precede a record, so that a partition's new worker recognises their copies."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from google.protobuf.message import DecodeError
from kafka import TopicPartition

from atcsense.errors import UnavailableError
from atcsense.transport.kafka.cluster import TIMEOUT_MS, Cluster
from atcsense.v1.transmission_pb2 import Transmission

_MAX_RECORD_COUNT = 500


def read_preceding_transmissions(cluster: Cluster, record: Any) -> Iterator[Transmission]:
    """Yield the last transmissions before `record` in its partition. Raises UnavailableError or AccessError."""
    partition = TopicPartition(record.topic, record.partition)
    with cluster.open_consumer() as consumer:
        consumer.assign([partition])
        offset = max(consumer.beginning_offsets([partition])[partition], record.offset - _MAX_RECORD_COUNT)
        consumer.seek(partition, offset)
        while offset < record.offset:
            batch = consumer.poll(timeout_ms=TIMEOUT_MS).get(partition)
            if not batch:
                raise UnavailableError(f"partition {record.partition} cannot be read at offset {offset}")
            offset = batch[-1].offset + 1
            for earlier in batch:
                if earlier.offset < record.offset:
                    with suppress(DecodeError):  # it was dead-lettered
                        yield Transmission.FromString(earlier.value or b"")
