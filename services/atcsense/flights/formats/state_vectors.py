"""OpenSky's history: a CSV table of state vectors, with the columns of its `state_vectors_data4`."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from atcsense.errors import InputError
from atcsense.flights.formats.cells import MAX_QUOTED_CHARACTERS, CellReader
from atcsense.flights.formats.csv_rows import read_rows
from atcsense.flights.formats.reports import FEET_PER_METRE, Epoch, build_report, normalise_callsign
from atcsense.v1.flight_pb2 import Flight

# The names that OpenSky's REST API and its client libraries give to the same columns.
_COLUMN_ALIASES = {"timestamp": "time", "latitude": "lat", "longitude": "lon", "timeposition": "lastposupdate"}
_BOOLEAN_BY_TEXT = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_MAX_POSITION_AGE_SECONDS = 300


def has_state_vector_header(text: str) -> bool:
    """Return whether any line of `text` is the header of a state vector table."""
    return any(_is_header(_normalise_header(re.split(r"[,;\t|]", line))) for line in text.splitlines())


class StateVectorTable:
    """The reports of one file, sorted by time, because the rows of a query result are unordered.

    Raises InputError if the file has no header, or if a row has no valid time. Other invalid cells are logged.
    """

    def __init__(self, path: Path) -> None:
        rows = read_rows(path)
        header = next(filter(_is_header, (_normalise_header(cells) for _, cells in rows)), None)
        if header is None:
            raise InputError(f"{path}: no header row has OpenSky's columns `time`, `icao24`, `callsign`, `lat`, `lon`")
        # Serialised, because each protobuf message allocates an arena several times the size of its data.
        self._reports: list[tuple[int, bytes]] = []
        with CellReader(path) as reader:
            for line_number, cells in rows:
                if _normalise_header(cells[:1]) == header[:1] and _normalise_header(cells) == header:
                    continue  # concatenated files repeat the header
                reader.select_row(line_number, dict(zip(header, cells, strict=False)))
                try:
                    flight = _parse_row(reader)
                except ValueError as error:
                    raise InputError(f"{path}:{line_number}: {error}") from error
                self._reports.append((flight.time.ToMilliseconds(), flight.SerializeToString()))
        self._reports.sort(key=lambda entry: entry[0])

    def __iter__(self) -> Iterator[Flight]:
        return (Flight.FromString(serialised) for _, serialised in self._reports)


def _normalise_header(cells: Sequence[str]) -> list[str]:
    names = (re.sub(r"[\W_]", "", cell.casefold()) for cell in cells)
    return [_COLUMN_ALIASES.get(name, name) for name in names]


def _is_header(names: Sequence[str]) -> bool:
    columns = set(names)
    return {"icao24", "callsign"} <= columns and ("lastcontact" in columns or {"time", "lat", "lon"} <= columns)


def _parse_row(reader: CellReader) -> Flight:
    # OpenSky repeats a state vector under a new `time` for 300 s after the last contact.
    time_column = "lastcontact" if reader.get_text("lastcontact") else "time"
    try:
        contact_time = _parse_time(reader.get_text(time_column))
    except ValueError as error:
        raise ValueError(f"{time_column} {reader.get_text(time_column)[:MAX_QUOTED_CHARACTERS]!r} {error}") from error
    position_time = reader.parse_cell("lastposupdate", _parse_time) or contact_time
    has_position = contact_time - position_time <= _MAX_POSITION_AGE_SECONDS
    altitude_metres = reader.parse_cell("baroaltitude", _parse_altitude)
    return build_report(
        contact_time,
        address=reader.parse_address("icao24"),
        callsign=reader.parse_cell("callsign", _parse_callsign),
        squawk=reader.parse_squawk("squawk"),
        latitude=reader.parse_cell("lat", _parse_number) if has_position else None,
        longitude=reader.parse_cell("lon", _parse_number) if has_position else None,
        altitude_feet=None if altitude_metres is None else altitude_metres * FEET_PER_METRE,
        on_ground=reader.parse_cell("onground", _parse_boolean),
    )


def _parse_time(text: str) -> Epoch:
    """Parse Unix seconds or milliseconds, or ISO 8601. Raises ValueError for other text.

    Exponent notation is invalid: a spreadsheet that writes 1.8E+09 has rounded the time by months.
    """
    if re.fullmatch(r"\d{9,10}([.,]\d+)?", text):
        return _parse_number(text)
    if re.fullmatch(r"\d{13}", text):
        return int(text) / 1000
    if re.fullmatch(r"\d([,.' ]\d{3}){3}", text):
        return int(re.sub(r"\D", "", text))
    try:
        parsed_time = datetime.fromisoformat(text.removesuffix(" UTC"))
    except ValueError:
        raise ValueError("is not Unix seconds or an ISO 8601 time") from None
    return parsed_time.replace(tzinfo=parsed_time.tzinfo or UTC).timestamp()


def _parse_number(text: str) -> float:
    with suppress(ValueError):
        number = float(text.replace(",", "."))
        if math.isfinite(number):
            return number
    raise ValueError("is not a number")


def _parse_altitude(text: str) -> float:
    if re.fullmatch(r"[1-9]\d?[,.]\d{3}", text):
        raise ValueError("may have a thousands separator or a decimal mark")
    return _parse_number(text.replace(" ", ""))


def _parse_callsign(text: str) -> str:
    callsign = normalise_callsign(text)
    if not callsign and text.strip("0@"):  # a transponder with no callsign may send these
        raise ValueError("is not a callsign")
    return callsign


def _parse_boolean(text: str) -> bool:
    if text.casefold() not in _BOOLEAN_BY_TEXT:
        raise ValueError("is not true or false")
    return _BOOLEAN_BY_TEXT[text.casefold()]
