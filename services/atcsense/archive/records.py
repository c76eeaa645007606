"""The records that `Archive.write` accepts. Times are in seconds since 1970."""

from dataclasses import dataclass, field

from atcsense.v1.event_pb2 import Event
from atcsense.v1.flight_pb2 import Flight
from atcsense.v1.follow_pb2 import Alert, Clearance, Update
from atcsense.v1.operation_pb2 import AirfieldOperation


@dataclass(frozen=True)
class EventRecord:
    """An event, identified by its id. An `unfollowed` event is not stored, and neither is its audio."""

    event: Event
    arrival_time: float
    """The event's time in the archive if it has no `start_time`."""
    audio: bytes = field(default=b"", kw_only=True)
    """As in `Transmission.audio`: mono, 8 kHz, 16-bit little-endian samples."""
    coupled_key: str | None = field(default=None, kw_only=True)
    """From `follow.events.get_coupled_key`. A callsign search treats the events with one key as one channel."""


@dataclass(frozen=True)
class AudioRecord:
    """An event's audio, in the format of `EventRecord.audio`. It may be written before or after the event."""

    event_id: str
    audio: bytes


@dataclass(frozen=True)
class OpusRecord:
    """As `AudioRecord`, for audio that `opus.encode_opus` has already encoded."""

    event_id: str
    content: bytes


@dataclass(frozen=True)
class ClearanceRecord:
    """One version of a flight's clearance, identified by its content and its time."""

    clearance: Clearance
    time: float
    """The UTC time of the event that caused the version, or else the event's arrival time or the timeout's time."""


@dataclass(frozen=True)
class FlightsRecord:
    """The reports and plans of one call, in order, identified by their content and their arrival time."""

    flights: tuple[Flight, ...]
    arrival_time: float


@dataclass(frozen=True)
class JournalRecord:
    """An entry of the writer's recovery log, identified by its sequence number. Only the latest are retained."""

    sequence_number: int
    time: float
    content: bytes


@dataclass(frozen=True)
class PropertyRecord:
    """A named value of the writer's own, such as an offset. It replaces the previous value, and never expires."""

    name: str
    value: str


type ImmutableRecord = (
    EventRecord | AudioRecord | OpusRecord | ClearanceRecord | FlightsRecord | JournalRecord | Alert | AirfieldOperation
)
type Record = ImmutableRecord | PropertyRecord


def build_update_record(update: Update, time: float) -> Record:
    """Return the record for a follower's `update`. `time` is as in `ClearanceRecord`."""
    if update.HasField("alert"):
        return update.alert
    if update.HasField("operation"):
        return update.operation
    return ClearanceRecord(update.clearance, time)
