"""Reads input manifests: JSON Lines files in which each row is one transmission, as audio or text, with its context."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from atcsense.core.text_files import read_text
from atcsense.errors import InputError, format_validation_error
from atcsense.flights.formats.lists import MAX_FLIGHTS
from atcsense.flights.formats.reports import normalise_callsign
from atcsense.phraseology.airports import get_airport_context
from atcsense.v1.flight_pb2 import Context, Flight

_MIN_YEAR = 1970
_MAX_YEAR = 2200

_OffsetSeconds = Annotated[float, Field(ge=0, le=1e7, allow_inf_nan=False)]


class ManifestRow(BaseModel):
    """One row of an input manifest. Unknown keys, such as evaluation labels, are ignored."""

    model_config = ConfigDict(coerce_numbers_to_str=True, frozen=True)

    id: str = Field(min_length=1)
    audio: Path | None = None
    start: _OffsetSeconds = 0.0
    end: _OffsetSeconds | None = None
    text: str | None = None
    time: datetime | None = None
    """The start time of the audio file. A time without a zone is UTC."""
    channel: str = ""
    ptt: bool | None = None
    airport: str = ""
    """An ICAO code, which adds that airport's names, runways and frequencies to the context."""
    callsigns: list[str] = Field(default=[], max_length=MAX_FLIGHTS)
    waypoints: list[Annotated[str, Field(max_length=100)]] = Field(default=[], max_length=10_000)

    @model_validator(mode="before")
    @classmethod
    def _normalise_keys(cls, fields: Any) -> Any:
        """Treat null as absent, and accept keys in any letter case, since an ignored key would give a wrong result."""
        if not isinstance(fields, dict):
            return fields
        present_fields = {key: value for key, value in fields.items() if value is not None}
        return {key.strip().lower(): value for key, value in present_fields.items()} | present_fields

    @field_validator("audio")
    @classmethod
    def _normalise_path_separators(cls, path: Path) -> Path:
        return Path(str(path).replace("\\", "/"))

    @field_validator("airport")
    @classmethod
    def _validate_airport(cls, code: str) -> str:
        """Reject a malformed code, which would silently remove the airport from the row's context."""
        if not re.fullmatch(r"[A-Za-z0-9-]*", code.strip()):
            raise ValueError(f"{code[:40]!r} is not a code of ASCII letters and digits, such as LSZH")
        return code

    @field_validator("time")
    @classmethod
    def _convert_to_utc(cls, time: datetime) -> datetime:
        if not _MIN_YEAR <= time.year <= _MAX_YEAR:
            raise ValueError(f"the year {time.year} is outside the range {_MIN_YEAR} to {_MAX_YEAR}")
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)

    @model_validator(mode="after")
    def _validate_time_range(self) -> Self:
        if self.end is not None and self.end <= self.start:
            raise ValueError("`end` must be after `start`")
        return self

    def build_context(self) -> Context:
        """Return the context of the row's callsigns, waypoints and airport.

        Invalid callsigns are skipped, since surveillance data also contains ground vehicles and corrupt names.
        """
        callsigns = dict.fromkeys(filter(None, map(normalise_callsign, self.callsigns)))
        context = Context(flights=[Flight(callsign=callsign) for callsign in callsigns], waypoints=self.waypoints)
        if self.airport:
            context.MergeFrom(get_airport_context(self.airport))
        return context


def read_manifest(path: Path, *required_fields: str) -> list[ManifestRow]:
    """Return the rows of the manifest at `path`. Raises the errors of `read_rows`."""
    return read_rows(path, ManifestRow, required_fields)


def read_rows[Row: ManifestRow](path: Path, row_type: type[Row], required_fields: Sequence[str]) -> list[Row]:
    """Return all rows of the manifest at `path` as `row_type`, with audio paths resolved against its directory.

    Raises InputError if the file is unreadable, or a row is invalid, lacks one of `required_fields` or repeats an id.
    """
    rows_by_id: dict[str, Row] = {}
    for line_number, line in _read_lines(path):
        location = f"{path}:{line_number}"
        try:
            row = row_type.model_validate_json(line)
        except ValidationError as error:
            raise InputError(
                f"{location}: {format_validation_error(error)}; a row is one JSON object on one line"
            ) from error
        for field in required_fields:
            if getattr(row, field) is None:
                raise InputError(f"{location}: the row has no `{field}`")
        if row.id in rows_by_id:
            raise InputError(f"{location}: the id {row.id!r} is used twice")
        if row.audio:
            row = row.model_copy(update={"audio": path.parent / row.audio})
        rows_by_id[row.id] = row
    return list(rows_by_id.values())


def _read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Return the non-blank lines with their numbers."""
    lines = read_text(path).split("\n")  # `splitlines` also splits at characters that JSON strings may contain
    return ((line_number, line) for line_number, line in enumerate(lines, start=1) if line.strip())
