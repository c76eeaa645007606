"""The `Decoder` interface, and the construction of a validated `Flight` from decoded fields."""

import re
from datetime import timedelta
from typing import Protocol

from atcsense.v1.flight_pb2 import Flight

Epoch = float
"""A Unix timestamp: seconds since 1970, in UTC."""

FEET_PER_METRE = 1 / 0.3048

_SECONDS_PER_DAY = timedelta(days=1).total_seconds()
_MAX_TIMESTAMP = 4e9
_MAX_ALTITUDE_FEET = 200_000
_CALLSIGN_PATTERN = re.compile(r"[A-Z0-9]{2,10}")
_SEPARATOR_PATTERN = re.compile(r"[\s\-‐‑–_@\x00\u200b]")


class FormatError(ValueError):
    """The data does not conform to the expected format."""


class Decoder(Protocol):
    """An incremental parser for one feed format."""

    def decode(self, data: bytes, now: Epoch) -> list[Flight]:
        """Return the reports that `data` completes. Raises FormatError if `data` is in another format.

        `now` is the reference time for reports that carry only a time of day, or no time.
        """


def normalise_callsign(text: str) -> str:
    """Return `text` as capitals and digits ("dlh 8hr" is DLH8HR, "HB-KEX" is HBKEX), or "" if it is no callsign."""
    callsign = _SEPARATOR_PATTERN.sub("", text).upper()
    return callsign if _CALLSIGN_PATTERN.fullmatch(callsign) and callsign.strip("0") else ""


def build_report(
    time: Epoch,
    *,
    id: str = "",
    address: str | None = None,
    callsign: str | None = None,
    registration: str | None = None,
    squawk: str | None = None,
    aircraft_type: str | None = None,
    latitude: float | None = None,
    longitude: float | None = None,
    altitude_feet: float | None = None,
    on_ground: bool | None = None,
) -> Flight:
    """Return a report with normalised fields. Invalid fields, which real feeds contain, are omitted.

    Raises FormatError if `time` is not a plausible Unix timestamp.
    """
    address = (address or "").strip().upper()
    is_icao_address = re.fullmatch("[0-9A-F]{6}", address)  # readsb prefixes other address types with "~"
    if altitude_feet is not None and not abs(altitude_feet) < _MAX_ALTITUDE_FEET:
        altitude_feet = None
    flight = Flight(
        id=id or address,
        mode_s_address=address if is_icao_address else "",
        callsign=normalise_callsign(callsign or ""),
        registration=normalise_callsign(registration or ""),
        squawk=squawk.zfill(4) if squawk and re.fullmatch("[0-7]{1,4}", squawk) else "",
        aircraft_type=(aircraft_type or "").strip(),
        altitude_feet=None if altitude_feet is None else round(altitude_feet),
        on_ground=on_ground,
    )
    if latitude is not None and longitude is not None and abs(latitude) <= 90 and abs(longitude) <= 180:
        flight.position.latitude = latitude
        flight.position.longitude = longitude
    if not 0 <= time < _MAX_TIMESTAMP:
        raise FormatError(f"{time} is not a time in seconds since 1970")
    flight.time.FromNanoseconds(round(time * 1000) * 10**6)
    return flight


def resolve_time_of_day(seconds_of_day: float, reference_time: Epoch) -> Epoch:
    """Return the timestamp nearest to `reference_time` whose UTC time of day is `seconds_of_day`."""
    half_day = _SECONDS_PER_DAY / 2
    return reference_time + (seconds_of_day - reference_time + half_day) % _SECONDS_PER_DAY - half_day
