"""Writes transmissions, events, updates, flights and dead letters to their Kafka topics."""

import logging
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from math import inf
from typing import Any, NamedTuple

from kafka import KafkaProducer
from kafka.errors import InvalidRecordError, KafkaError, MessageSizeTooLargeError, RecordListTooLargeError

from atcsense.errors import AccessError, InputError, UnavailableError
from atcsense.flights.pool import get_report_key, is_track_report
from atcsense.serving.follow_service import EventWithAudio
from atcsense.serving.telemetry import metrics
from atcsense.serving.telemetry.traces import Headers, get_trace_headers
from atcsense.transport.kafka import topics
from atcsense.transport.kafka.cluster import TIMEOUT_MS, Cluster
from atcsense.transport.kafka.patches import ReplaceableProducer
from atcsense.v1.event_pb2 import Event
from atcsense.v1.follow_pb2 import Update
from atcsense.v1.reports_pb2 import FlightReports
from atcsense.v1.transmission_pb2 import Transmission

_log = logging.getLogger(__name__)
_MAX_TRACKS_PER_RECORD = 500
_MAX_REASON_CHARACTERS = 1000
_SEND_TIMEOUT_SECONDS = 2 * TIMEOUT_MS / 1000
_AUDIO_TOPIC_CHECK_INTERVAL_SECONDS = 60
_CLEARANCE_TIME_HEADER = "time"
_REJECTION_ERRORS = MessageSizeTooLargeError, RecordListTooLargeError, InvalidRecordError


class RecordRejectedError(InputError):
    """Kafka rejected one record for its size or content, so a retry would be rejected too."""


class Record(NamedTuple):
    """A record to publish. `topic` is the name without the cluster's prefix."""

    topic: str
    key: bytes | None
    value: bytes
    headers: Headers


class Publisher:
    """Every method returns once each in-sync replica has the records, or raises UnavailableError or AccessError.

    A rejected record fails the other records of its producer too (see `ReplaceableProducer`). A rejection on the shared
    producer is therefore confirmed on a second producer, which sends one record at a time.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._shared_producer = ReplaceableProducer(cluster.create_producer)
        self._serial_producer = ReplaceableProducer(cluster.create_producer)
        self._serial_lock = threading.Lock()
        self._has_audio_topic = False
        self._next_audio_topic_check_at = -inf

    @property
    def cluster(self) -> Cluster:
        """The cluster that receives the records."""
        return self._cluster

    def publish_records(self, records: Iterable[Record]) -> None:
        """Store `records` in order. Each record that Kafka rejects is dead-lettered instead."""
        for record in self._send_batch(list(records)):
            try:
                self._send_serially(record)
            except RecordRejectedError as error:
                origin = {"topic": self._cluster.qualify_name(record.topic)}
                self.write_dead_letter(record.key, record.value, str(error), origin)

    def store_record(self, record: Record) -> None:
        """Store `record`. Raises RecordRejectedError if Kafka rejects it."""
        if self._send_batch([record]):
            self._send_serially(record)

    def write_dead_letter(self, key: bytes | None, value: bytes, reason: str, origin: Headers) -> None:
        """Store a dead letter. `origin` contains the headers that locate the original record.

        If Kafka rejects the dead letter, `value` is omitted, and then `key`.
        """
        headers = {"reason": reason[:_MAX_REASON_CHARACTERS], **origin}
        candidates = [
            Record(topics.DEAD_LETTERS, key, value, headers),
            Record(topics.DEAD_LETTERS, key, b"", {**headers, "omitted": "value"}),
            Record(topics.DEAD_LETTERS, b"", b"", {**headers, "omitted": "key,value"}),
        ]
        for record in candidates:
            try:
                self._send_serially(record)
                break
            except RecordRejectedError as error:
                if record is candidates[-1]:  # the topic is misconfigured, so the original must stay unacknowledged
                    raise UnavailableError(f"a dead letter with no key or value cannot be written: {error}") from error
        metrics.dead_letters.add(1)
        _log.warning("a record was dead-lettered: %s", reason, extra=dict(origin))

    def send_transmission(self, transmission: Transmission, headers: Headers | None = None) -> None:
        """Store `transmission`. Raises RecordRejectedError if Kafka rejects it, so that the caller keeps the audio."""
        key = (transmission.channel or transmission.source).encode()
        headers = get_trace_headers() | dict(headers or {})
        self.store_record(Record(topics.TRANSMISSIONS, key, transmission.SerializeToString(), headers))

    def send_flights(self, reports: FlightReports) -> None:
        """Store `reports` in the plans and flights topics."""
        self.publish_records(_build_flight_records(reports))

    def publish_flights(self, messages: Sequence[tuple[FlightReports, Headers]]) -> None:
        """Store a delivery queue's batch of flight reports. Their trace headers are not stored."""
        self.publish_records(record for reports, _ in messages for record in _build_flight_records(reports))

    def publish_events(self, messages: Sequence[tuple[EventWithAudio, Headers]]) -> None:
        """Store a delivery queue's batch of events, each with its trace headers, and then their audio."""
        self.publish_records(build_event_record(item.event, headers) for item, headers in messages)
        items = [item for item, _ in messages if item.opus_audio]
        if items:
            self._publish_audio([Record(topics.AUDIO, item.event.id.encode(), item.opus_audio, {}) for item in items])

    def close(self) -> None:
        """Close both producers."""
        self._shared_producer.close()
        self._serial_producer.close()

    def _publish_audio(self, records: list[Record]) -> None:
        """A cluster that was set up for 0.1.0 lacks the topic and its ACLs, which must not stop the events."""
        if not self._has_audio_topic and time.monotonic() < self._next_audio_topic_check_at:
            return
        topic = self._cluster.qualify_name(topics.AUDIO)
        try:
            if not self._has_audio_topic:
                with self._cluster.open_admin() as admin:
                    self._has_audio_topic = topic in admin.list_topics()
            if self._has_audio_topic:
                self.publish_records(records)
                return
        except AccessError:
            self._has_audio_topic = False
        except UnavailableError:
            self._has_audio_topic = False  # it may have been deleted, so the retry checks again
            self._next_audio_topic_check_at = -inf
            raise
        self._next_audio_topic_check_at = time.monotonic() + _AUDIO_TOPIC_CHECK_INTERVAL_SECONDS
        _log.error("audio is not archived, since %s is missing or not writable; `atcsense topics` creates it", topic)

    def _send_batch(self, records: list[Record]) -> list[Record]:
        """Return the first rejected record and all later ones, which must all be resent to preserve their order."""
        stored_count, _ = self._send_records(self._shared_producer, records)
        return records[stored_count:]

    def _send_serially(self, record: Record) -> None:
        with self._serial_lock:
            _, rejection = self._send_records(self._serial_producer, [record])
        if rejection:
            topic = self._cluster.qualify_name(record.topic)
            error_name = type(rejection).__name__
            hint = "" if isinstance(rejection, InvalidRecordError) else "; check the topic's max.message.bytes"
            raise RecordRejectedError(f"{topic} rejected a value of {len(record.value)} bytes ({error_name}){hint}")

    def _send_records(
        self, replaceable_producer: ReplaceableProducer, records: list[Record]
    ) -> tuple[int, KafkaError | None]:
        """Return the number of leading records that are stored, and the rejection of the next record, if any."""
        if not records:
            return 0, None
        stored_count = 0
        with self._cluster.translate_errors():
            producer = replaceable_producer.get_producer()
            try:
                futures = []
                try:
                    for record in records:
                        futures.append(self._enqueue_record(producer, record))  # noqa: PERF401
                finally:  # the producer itself may reject a record, and the earlier records are still sent
                    for future in futures:
                        future.get(_SEND_TIMEOUT_SECONDS)
                        stored_count += 1
            except KafkaError as error:
                replaceable_producer.discard(producer)
                if not isinstance(error, _REJECTION_ERRORS):
                    raise
                return stored_count, error
        return stored_count, None

    def _enqueue_record(self, producer: KafkaProducer, record: Record) -> Any:
        headers = [(name, value.encode(errors="replace")) for name, value in record.headers.items()]
        return producer.send(self._cluster.qualify_name(record.topic), record.value, record.key, headers)


def build_event_record(event: Event, headers: Headers) -> Record:
    """Return the record of `event` for the events topic."""
    key = event.channel or event.source
    return Record(topics.EVENTS, key.encode(), event.SerializeToString(), headers)


def build_update_record(update: Update, event_time: float | None = None) -> Record:
    """Return the record of `update` for the clearances, alerts or operations topic.

    `event_time` is the UTC time of the event that caused `update`, if any, in seconds since 1970.
    """
    field_name = update.WhichOneof("update") or ""
    message = getattr(update, field_name)
    key = message.callsign if field_name == "clearance" else message.channel
    topic = topics.TOPIC_BY_UPDATE_FIELD[field_name]
    headers = dict(get_trace_headers())
    if field_name == "clearance" and event_time is not None:
        headers[_CLEARANCE_TIME_HEADER] = str(round(event_time * 1e6))
    return Record(topic, key.encode(), message.SerializeToString(), headers)


def get_clearance_time(record: Any) -> float:
    """Return when the consumed clearance `record` took effect: its event's time, or else the record's timestamp."""
    microseconds = get_record_headers(record).get(_CLEARANCE_TIME_HEADER, "")
    return float(microseconds) / 1e6 if microseconds.isdecimal() else float(record.timestamp / 1000)


def get_record_headers(record: Any) -> Headers:
    """Return the headers of a consumed `record` as text."""
    return {name: (value or b"").decode(errors="replace") for name, value in record.headers}


def _build_flight_records(reports: FlightReports) -> Iterator[Record]:
    """Plans and listed flights have a separate topic, since they outlive the hour of tracks that is read at startup."""
    tracks = []
    for flight in reports.flights:
        if is_track_report(flight):
            tracks.append(flight)
        else:
            value = FlightReports(flights=[flight]).SerializeToString()
            yield Record(topics.PLANS, get_report_key(flight).encode(), value, {})
    track_batches = list(batched(tracks, _MAX_TRACKS_PER_RECORD, strict=False))
    if reports.feed and not track_batches:  # a record with no tracks still carries the feed's status
        track_batches.append(())
    for track_batch in track_batches:
        message = FlightReports(flights=track_batch, feed=reports.feed)
        if reports.feed:
            message.feed_ended = reports.feed_ended
            message.feed_up_at.CopyFrom(reports.feed_up_at)
            if not message.feed_up_at.seconds:
                message.feed_up_at.GetCurrentTime()
        yield Record(topics.FLIGHTS, reports.feed.encode(), message.SerializeToString(), {})
