"""The syntax of ICAO flight plan messages (Doc 4444, appendix 3): FPL, CHG, DLA, DEP, ARR and CNL."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from atcsense.core.types import Seconds
from atcsense.flights.formats.reports import Epoch

# Field numbers, as Doc 4444 defines them.
CALLSIGN_FIELD = "7"
AIRCRAFT_TYPE_FIELD = "9"
DEPARTURE_FIELD = "13"
ROUTE_FIELD = "15"
DESTINATION_FIELD = "16"
ARRIVAL_FIELD = "17"
OTHER_INFORMATION_FIELD = "18"

MESSAGE_START_PATTERN = re.compile(r"\((?:FPL|CHG|DLA|DEP|ARR|CNL)[^-()]{0,40}-", re.IGNORECASE)

_FOLLOW_UP_FIELD_NUMBERS = ("7", "13", "16", "18")
_FIELD_NUMBERS_BY_TYPE = {
    "FPL": ("7", "8", "9", "10", "13", "15", "16", "18"),
    "ARR": ("7", "13", "17"),
    "CHG": _FOLLOW_UP_FIELD_NUMBERS,
    "DLA": _FOLLOW_UP_FIELD_NUMBERS,
    "DEP": _FOLLOW_UP_FIELD_NUMBERS,
    "CNL": _FOLLOW_UP_FIELD_NUMBERS,
}
_MIN_FIELD_COUNT = 3
# Remarks may contain one level of nested parentheses.
_MESSAGE_PATTERN = re.compile(r"\(((?:FPL|CHG|DLA|DEP|ARR|CNL)(?:[^()]|\([^()-]*\))*+)\)")
_MAX_MESSAGE_CHARACTERS = 4096  # the AFTN allows 2100
# The hyphen is the field separator and is not allowed in a registration, but manually entered plans contain it.
_REGISTRATION_HYPHEN_PATTERN = re.compile(r"(?<=REG/)(\w{1,3})-(?=\w)")
_AERODROME_AND_TIME_PATTERN = re.compile(r"([A-Z]{4})(?: ?(\d\d)([0-5]\d))?")
_FIX_PATTERN = re.compile(r"[A-Z]{2,5}")
_ROUTE_KEYWORDS = {"DCT", "VFR", "IFR", "SID", "STAR"}

Fields = Mapping[str, str]
"""The text of a message's fields, by field number."""


@dataclass(frozen=True)
class PlanMessage:
    """One message, split at its hyphens."""

    type: str
    """FPL, CHG, DLA, DEP, ARR or CNL."""
    values: list[str]
    """The text of each field after the type, in order."""

    @property
    def fields(self) -> Fields:
        """The standard fields of this message type."""
        return dict(zip(_FIELD_NUMBERS_BY_TYPE[self.type], self.values, strict=False))

    @property
    def amendments(self) -> Fields:
        """The amended fields of a CHG, which follow its standard fields in the form NUMBER/TEXT."""
        amendments = {}
        for value in self.values[_MIN_FIELD_COUNT:]:
            if value[:1].isdigit():
                field_number, _, text = value.partition("/")
                amendments[field_number] = text
        return amendments


class MessageParser:
    """Extracts messages from a byte stream, and skips the text between them."""

    def __init__(self) -> None:
        self._buffer = ""

    def parse(self, data: bytes) -> list[PlanMessage]:
        """Return the messages that `data` completes. Messages with too few fields are skipped."""
        # 0xA0 is a no-break space in Latin-1, and the last byte of one in UTF-8.
        text = self._buffer + data.replace(b"\xa0", b" ").decode("ascii", "ignore").upper()
        matches = list(_MESSAGE_PATTERN.finditer(text))
        remainder = text[matches[-1].end() :] if matches else text
        self._buffer = remainder[-_MAX_MESSAGE_CHARACTERS:]
        messages = []
        for match in matches:
            body = _REGISTRATION_HYPHEN_PATTERN.sub(r"\1", match[1])
            type_field, *values = (" ".join(value.split()) for value in body.split("-"))
            message_type = type_field[:3]
            # The last field is optional.
            if len(values) >= max(_MIN_FIELD_COUNT, len(_FIELD_NUMBERS_BY_TYPE[message_type]) - 1):
                messages.append(PlanMessage(message_type, values))
        return messages


def parse_aerodrome(text: str) -> str:
    """Return the ICAO location indicator of a field such as EDDM1300, or "" if it has none."""
    match = _AERODROME_AND_TIME_PATTERN.match(text)
    return match[1] if match else ""


def parse_time(text: str) -> Seconds | None:
    """Return the time of day or duration of a field such as EDDM1300, or None if it has none."""
    match = _AERODROME_AND_TIME_PATTERN.match(text)
    if match is None or match[2] is None:
        return None
    return int(match[2]) * 3600 + int(match[3]) * 60


def parse_destination(fields: Fields) -> str:
    """Return the filed destination. A diverted flight's ARR inserts it before field 17, so it is at the same index."""
    return parse_aerodrome(fields.get(DESTINATION_FIELD) or fields.get(ARRIVAL_FIELD, ""))


def parse_date_of_flight(fields: Fields) -> Epoch | None:
    """Return 00:00 UTC on the date in field 18's DOF/, or None if it is absent or invalid."""
    match = re.search(r"\bDOF/ ?([0-5]\d{5})", fields.get(OTHER_INFORMATION_FIELD, ""))
    if match is None:
        return None
    try:
        return datetime.strptime(match[1], "%y%m%d").replace(tzinfo=UTC).timestamp()
    except ValueError:
        return None


def parse_route_fixes(text: str) -> list[str]:
    """Return the names of the fixes in field 15, whose first element is the speed and level."""
    names = (element.partition("/")[0] for element in text.split()[1:])
    return [name for name in names if _FIX_PATTERN.fullmatch(name) and name not in _ROUTE_KEYWORDS]
