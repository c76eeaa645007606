"""JSON snapshots of all tracked aircraft: readsb's and dump1090's aircraft.json, and OpenSky's state vectors."""

from codecs import BOM_UTF8
from typing import Any, BinaryIO, Literal

from pydantic import AliasChoices, BaseModel, Field, TypeAdapter, ValidationError

from atcsense.core.text_files import MAX_FILE_BYTES
from atcsense.errors import format_validation_error
from atcsense.flights.formats.reports import FEET_PER_METRE, Epoch, FormatError, build_report
from atcsense.v1.flight_pb2 import Flight

_MIN_MILLISECOND_TIMESTAMP = 1e11  # some aggregators give `now` in milliseconds


class _Aircraft(BaseModel):
    """An entry of aircraft.json."""

    hex: str
    flight: str | None = None
    registration: str | None = Field(default=None, validation_alias="r")
    aircraft_type: str | None = Field(default=None, validation_alias="t")
    squawk: str | None = None
    lat: float | None = None
    lon: float | None = None
    altitude: float | Literal["ground"] | None = Field(
        default=None, validation_alias=AliasChoices("alt_baro", "altitude")
    )
    age_seconds: float = Field(default=0, validation_alias="seen")


class _Snapshot(BaseModel):
    now: float | None = Field(default=None, validation_alias=AliasChoices("now", "time"))
    aircraft: list[_Aircraft] | None = Field(default=None, validation_alias=AliasChoices("aircraft", "ac"))
    states: list[list[Any]] | None = None


# Fields 0 to 8 of a state vector (address, callsign, country, time of position, last contact, longitude, latitude,
# barometric altitude in metres, on ground), followed by field 14 (squawk).
_StateVector = tuple[
    str, str | None, Any, Any, float | None, float | None, float | None, float | None, bool | None, str | None
]
_STATE_VECTOR_ADAPTER = TypeAdapter[_StateVector](_StateVector)


def read_snapshot(stream: BinaryIO) -> bytes:
    """Return the whole document in `stream`. Raises FormatError if it exceeds MAX_FILE_BYTES."""
    document = stream.read(MAX_FILE_BYTES + 1)
    if len(document) > MAX_FILE_BYTES:
        raise FormatError(f"over the limit of {MAX_FILE_BYTES // 2**20} MB")
    return document


class SnapshotDecoder:
    """Decodes one complete JSON document per call."""

    def decode(self, data: bytes, now: Epoch) -> list[Flight]:
        """Return the reports in `data`, in time order. Raises FormatError if it is not a snapshot."""
        try:
            snapshot = _Snapshot.model_validate_json(data.removeprefix(BOM_UTF8))
            states = [
                _STATE_VECTOR_ADAPTER.validate_python(state[:9] + state[14:15]) for state in snapshot.states or []
            ]
        except ValidationError as error:
            raise FormatError(f"not an aircraft.json or OpenSky states: {format_validation_error(error)}") from error
        if not snapshot.model_fields_set & {"aircraft", "states"}:
            raise FormatError("the JSON has neither `aircraft` nor `states`")
        snapshot_time = now
        if snapshot.now:
            snapshot_time = snapshot.now / 1000 if snapshot.now > _MIN_MILLISECOND_TIMESTAMP else snapshot.now
        flights = [_convert_aircraft(aircraft, snapshot_time) for aircraft in snapshot.aircraft or []]
        flights += [_convert_state_vector(state, snapshot_time) for state in states]
        return sorted(flights, key=lambda flight: flight.time.ToNanoseconds())


def _convert_aircraft(aircraft: _Aircraft, snapshot_time: Epoch) -> Flight:
    return build_report(
        snapshot_time - aircraft.age_seconds,
        address=aircraft.hex,
        callsign=aircraft.flight,
        registration=aircraft.registration,
        aircraft_type=aircraft.aircraft_type,
        squawk=aircraft.squawk,
        latitude=aircraft.lat,
        longitude=aircraft.lon,
        altitude_feet=None if isinstance(aircraft.altitude, str) else aircraft.altitude,
        on_ground=None if aircraft.altitude is None else aircraft.altitude == "ground",
    )


def _convert_state_vector(state: _StateVector, snapshot_time: Epoch) -> Flight:
    address, callsign, _, _, contact_time, longitude, latitude, altitude_metres, on_ground, squawk = state
    return build_report(
        contact_time or snapshot_time,
        address=address,
        callsign=callsign,
        squawk=squawk,
        latitude=latitude,
        longitude=longitude,
        altitude_feet=None if altitude_metres is None else altitude_metres * FEET_PER_METRE,
        on_ground=on_ground,
    )
