"""The SBS-1 (BaseStation) text feed, usually on port 30003."""

from datetime import datetime, tzinfo
from enum import IntEnum

from atcsense.flights.formats.reports import Epoch, build_report
from atcsense.v1.flight_pb2 import Flight

_FIELD_COUNT = 22
_MAX_LINE_BYTES = 1024
# Transmission type 2 is a surface position, and 3 an airborne position. The flag is -1 for true and 0 for false.
_GROUND_FLAG_BY_TRANSMISSION_TYPE = {"2": "-1", "3": "0"}


class _Field(IntEnum):
    """Indices of the comma-separated fields."""

    MESSAGE_TYPE = 0
    TRANSMISSION_TYPE = 1
    ADDRESS = 4
    DATE = 6
    TIME = 7
    CALLSIGN = 10
    ALTITUDE = 11
    LATITUDE = 14
    LONGITUDE = 15
    SQUAWK = 17
    GROUND_FLAG = 21


class SbsDecoder:
    """Decodes MSG lines, whose times are in the receiver's `timezone`. If it is None, the arrival time is used."""

    def __init__(self, timezone: tzinfo | None) -> None:
        self._timezone = timezone
        self._buffer = b""

    def decode(self, data: bytes, now: Epoch) -> list[Flight]:
        """Return the reports of the lines that `data` completes. Invalid lines are skipped."""
        *lines, incomplete_line = (self._buffer + data).replace(b"\r", b"\n").split(b"\n")
        self._buffer = incomplete_line[-_MAX_LINE_BYTES:]
        flights = []
        for line in lines:
            fields = [field.strip() for field in line.decode("ascii", "ignore").split(",")]
            if fields[_Field.MESSAGE_TYPE] == "MSG" and len(fields) > _Field.CALLSIGN and fields[_Field.ADDRESS]:
                try:
                    flights.append(self._parse_message(fields + [""] * _FIELD_COUNT, now))
                except ValueError:  # a reconnection truncated the line
                    continue
        return flights

    def _parse_message(self, fields: list[str], now: Epoch) -> Flight:
        # Many transponders omit the flag in the air, so only an airborne position shows that they have taken off.
        implied_ground_flag = _GROUND_FLAG_BY_TRANSMISSION_TYPE.get(fields[_Field.TRANSMISSION_TYPE])
        ground_flag = fields[_Field.GROUND_FLAG] or implied_ground_flag
        return build_report(
            _parse_timestamp(fields, self._timezone) if self._timezone else now,
            address=fields[_Field.ADDRESS],
            callsign=fields[_Field.CALLSIGN],
            squawk=fields[_Field.SQUAWK],
            latitude=_parse_number(fields[_Field.LATITUDE]),
            longitude=_parse_number(fields[_Field.LONGITUDE]),
            altitude_feet=_parse_number(fields[_Field.ALTITUDE]),
            on_ground=ground_flag != "0" if ground_flag else None,
        )


def _parse_timestamp(fields: list[str], timezone: tzinfo) -> Epoch:
    date = fields[_Field.DATE].replace("/", "-")
    return datetime.fromisoformat(f"{date}T{fields[_Field.TIME]}").replace(tzinfo=timezone).timestamp()


def _parse_number(text: str) -> float | None:
    return float(text.rstrip("H")) if text else None  # the suffix H marks a GNSS altitude
