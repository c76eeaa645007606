"""Converts records to table rows, without a database."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, assert_never

from sqlalchemy import Table

from atcsense.archive import schema
from atcsense.archive.keys import compute_integer_key, compute_key, to_microseconds
from atcsense.archive.opus import encode_opus, has_samples
from atcsense.archive.records import (
    AudioRecord,
    ClearanceRecord,
    EventRecord,
    FlightsRecord,
    ImmutableRecord,
    JournalRecord,
    OpusRecord,
    PropertyRecord,
    Record,
)
from atcsense.archive.tokens import build_event_tokens, join_tokens
from atcsense.flights.pool import get_expiry_time, get_report_key
from atcsense.follow.calls import extract_calls
from atcsense.follow.clearances import get_all_items
from atcsense.follow.events import get_end_time, get_frequency_key, get_start_time, get_utc_time, is_first_call
from atcsense.v1.event_pb2 import Event
from atcsense.v1.flight_pb2 import Flight
from atcsense.v1.follow_pb2 import Alert
from atcsense.v1.operation_pb2 import AirfieldOperation

type RowValues = dict[str, Any]

_log = logging.getLogger(__name__)
# `size_bytes` estimates a row's disk space, with its index entries and the unused part of its pages.
_PAYLOAD_SIZE_FACTOR = 1.15
_ROW_OVERHEAD_BYTES = 350
_TERM_BYTES = 100
_CALLSIGN_PATTERN = re.compile(r"[A-Z0-9]{1,32}")
# The range of a protobuf Timestamp, in seconds since 1970.
_MIN_TIMESTAMP = -62_135_596_800
_MAX_TIMESTAMP = 253_402_300_799


def build_rows(records: Iterable[Record], stored_time: float, store_audio: bool) -> dict[Table, list[RowValues]]:
    """Return the rows of `records` by table, in order. Of rows with the same key, only the first is returned."""
    rows: dict[Table, dict[bytes | str, RowValues]] = defaultdict(dict)
    for record in records:
        if isinstance(record, PropertyRecord):
            rows[schema.properties][record.name] = {"name": record.name, "value": record.value}
            continue
        for table, row in _convert_record(record, stored_time, store_audio):
            row["stored_time"] = to_microseconds(stored_time)
            row["size_bytes"] = _estimate_size(row)
            rows[table].setdefault(row["key"], row)
    return {table: list(rows_by_key.values()) for table, rows_by_key in rows.items()}


def compute_replacement_time(flight: Flight, arrival_time: int) -> int:
    """Return when the report `flight` makes the flight's earlier reports obsolete. Times are in microseconds."""
    return max(arrival_time, flight.time.ToMicroseconds()) if flight.ended else arrival_time


def _convert_record(
    record: ImmutableRecord, stored_time: float, store_audio: bool
) -> Iterator[tuple[Table, RowValues]]:
    match record:
        case EventRecord():
            if not record.event.unfollowed:
                yield schema.events, _build_event_row(record)
                yield from _convert_record(AudioRecord(record.event.id, record.audio), stored_time, store_audio)
        case AudioRecord():
            if store_audio and has_samples(record.audio):
                opus_record = OpusRecord(record.event_id, encode_opus(record.audio))
                yield from _convert_record(opus_record, stored_time, store_audio)
        case OpusRecord():
            if store_audio and record.event_id and record.content:
                yield schema.audio, {"key": compute_key(record.event_id), "content": record.content}
        case ClearanceRecord():
            yield schema.clearances, _build_clearance_row(record)
        case FlightsRecord():
            yield from ((schema.flights, row) for row in _build_flight_rows(record))
        case JournalRecord():
            yield schema.journal, _build_journal_row(record)
        case Alert():
            yield from ((schema.alerts, row) for row in _build_alert_rows(record))
        case AirfieldOperation():
            yield schema.operations, _build_operation_row(record, stored_time)
        case _:
            assert_never(record)


def _build_event_row(record: EventRecord) -> RowValues:
    event = record.event
    message = event.SerializeToString(deterministic=True)
    time, producer_start_time, producer_end_time = _get_event_times(event, record.arrival_time)
    callsigns = _get_callsigns(event)
    return {
        "key": compute_key(event.id or message + repr(record.arrival_time).encode()),
        "time": to_microseconds(time),
        "frequency_key": compute_integer_key(record.coupled_key or get_frequency_key(event)),
        "channel_key": compute_integer_key(get_frequency_key(event)),
        "producer_start_time": to_microseconds(producer_start_time),
        "producer_end_time": to_microseconds(producer_end_time),
        "role": event.role,
        "callsigns": " ".join(callsigns),
        "is_in_pool": event.callsign.in_pool,
        "is_first_call": is_first_call(event),
        "tokens": join_tokens(build_event_tokens(event, callsigns)),
        "message": message,
    }


def _get_event_times(event: Event, arrival_time: float) -> tuple[float, float, float]:
    """Return the UTC time of `event`, and its start and end on the producer's clock.

    An event with an invalid time is stored at `arrival_time`, since a refusal would block every later Kafka record.
    """
    with suppress(ValueError):
        time = get_utc_time(event)
        if time is None or not _MIN_TIMESTAMP <= time <= _MAX_TIMESTAMP:
            time = arrival_time
        return time, get_start_time(event), get_end_time(event)
    return arrival_time, arrival_time, arrival_time


def _get_callsigns(event: Event) -> list[str]:
    """Return the callsign of `event`, and then those of the other aircraft that it addresses."""
    callsigns = [event.callsign.icao]
    try:
        callsigns += [call.callsign.icao for call in extract_calls(event)]
    except Exception:  # as in the follow stage, a malformed event must not block later events
        _log.exception("an event could not be split into calls", extra={"id": event.id})
    return list(filter(_CALLSIGN_PATTERN.fullmatch, dict.fromkeys(callsigns)))


def _build_clearance_row(record: ClearanceRecord) -> RowValues:
    message = record.clearance.SerializeToString(deterministic=True)
    # A version that a late event caused can contain items from after that event.
    item_times = [item.time.ToMicroseconds() for item in get_all_items(record.clearance) if item.HasField("time")]
    time = max([to_microseconds(record.time), *item_times])
    return {
        "key": compute_key(f"{time}\n".encode() + message),
        "callsign_key": compute_integer_key(record.clearance.callsign),
        "time": time,
        "message": message,
    }


def _build_flight_rows(record: FlightsRecord) -> Iterator[RowValues]:
    arrival_time = to_microseconds(record.arrival_time)
    for index, flight in enumerate(record.flights):
        message = flight.SerializeToString(deterministic=True)
        try:
            expiry_time = compute_replacement_time(flight, arrival_time)
            if not flight.ended:
                expiry_time = max(expiry_time, to_microseconds(get_expiry_time(flight)))
        except ValueError:  # its time is invalid, so the pool cannot use the report either
            continue
        yield {
            "key": compute_key(f"{arrival_time}\n{index}\n".encode() + message),
            "report_key": compute_integer_key(get_report_key(flight)),
            "arrival_time": arrival_time,
            "expiry_time": expiry_time,
            "message": message,
        }


def _build_journal_row(record: JournalRecord) -> RowValues:
    return {
        "key": record.sequence_number.to_bytes(8, signed=True),
        "sequence_number": record.sequence_number,
        "time": to_microseconds(record.time),
        "content": record.content,
    }


def _build_alert_rows(alert: Alert) -> Iterator[RowValues]:
    message = alert.SerializeToString(deterministic=True)
    for event_id in [alert.instruction_event_id, *filter(None, [alert.readback_event_id])]:
        event_key = compute_key(event_id)
        # Events with no id all produce the same alert id.
        identity = alert.id.encode() if alert.id and alert.instruction_event_id else message
        yield {"key": compute_key(event_key + identity), "event_key": event_key, "kind": alert.kind, "message": message}


def _build_operation_row(operation: AirfieldOperation, stored_time: float) -> RowValues:
    message = operation.SerializeToString(deterministic=True)
    time = operation.time.ToMicroseconds() if operation.HasField("time") else to_microseconds(stored_time)
    return {"key": compute_key(operation.id or message), "time": time, "message": message}


def _estimate_size(row: RowValues) -> int:
    payload_bytes = sum(len(value) for value in row.values() if isinstance(value, bytes | str))
    term_count = len(row.get("tokens", "").split())
    return round(_PAYLOAD_SIZE_FACTOR * payload_bytes) + _ROW_OVERHEAD_BYTES + _TERM_BYTES * term_count
