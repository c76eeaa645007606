"""EUROCONTROL ASTERIX: CAT021 (ADS-B reports, edition 2) and CAT062 (system tracks)."""

from typing import Any

from asterix import generated
from asterix.base import Bits

from atcsense.flights.formats.blocks import HEADER_BYTES, get_declared_length, split_blocks
from atcsense.flights.formats.reports import Epoch, FormatError, build_report, resolve_time_of_day
from atcsense.v1.flight_pb2 import Flight

_MAX_ERROR_BUDGET = 1000  # bounded, so that a long-running feed that changes its edition still raises an error
_FEET_PER_FLIGHT_LEVEL = 100
# By category, the bits that mark a simulated target (SIM), a test target (TST) or a fixed field monitor (RAB).
_SYNTHETIC_TARGET_FLAGS = {21: [("040", "SIM"), ("040", "TST"), ("040", "RAB")], 62: [("080", "SIM")]}


class AsterixDecoder:
    """Decodes CAT021 and CAT062 blocks, and skips other categories.

    Each valid block adds one to an error budget. An invalid block is skipped while that budget lasts.
    """

    def __init__(self) -> None:
        self._buffer = b""
        self._error_budget = 0

    def decode(self, data: bytes, now: Epoch) -> list[Flight]:
        """Return the reports that `data` completes. Raises FormatError for bad framing or too many invalid blocks."""
        blocks, self._buffer = split_blocks(self._buffer + data)
        if len(self._buffer) >= HEADER_BYTES and get_declared_length(self._buffer) < HEADER_BYTES:
            self._buffer = b""
            raise FormatError("not ASTERIX: a block's declared length is shorter than its header")
        return [flight for block in blocks for flight in self._decode_block(block[0], block[HEADER_BYTES:], now)]

    def _decode_block(self, category: int, body: bytes, now: Epoch) -> list[Flight]:
        if category not in _CATEGORIES:
            return []
        specification, parse_record = _CATEGORIES[category]
        records = specification.cv_uap.parse(Bits.from_bytes(body))
        if isinstance(records, ValueError):
            if self._error_budget:
                self._error_budget -= 1
                return []
            raise FormatError(f"a CAT{category:03} block does not parse ({records}); CAT021 must be edition 2")
        self._error_budget = min(self._error_budget + 1, _MAX_ERROR_BUDGET)
        return [parse_record(record, now) for record in records if not _is_synthetic_target(category, record)]


def _is_synthetic_target(category: int, record: Any) -> bool:
    return any(_format_integer(record, "d", *path) == "1" for path in _SYNTHETIC_TARGET_FLAGS[category])


def _get_item(record: Any, *path: str) -> Any:
    """Return the variation of the nested item at `path`, or None if any level is absent."""
    for name in path:
        item = record.get_item(name)
        if item is None:
            return None
        record = item.variation
    return record


def _get_quantity(record: Any, *path: str) -> float | None:
    item = _get_item(record, *path)
    return None if item is None else float(item.content.as_quantity())


def _get_text(record: Any, *path: str) -> str | None:
    item = _get_item(record, *path)
    return None if item is None else str(item.content.as_string()).strip()


def _format_integer(record: Any, format_spec: str, *path: str) -> str:
    """Return the unsigned integer at `path` formatted with `format_spec`, or "" if it is absent."""
    item = _get_item(record, *path)
    return "" if item is None else format(item.as_uint(), format_spec)


def _get_timestamp(record: Any, now: Epoch, *item_names: str) -> Epoch:
    """Return the time in the first of `item_names` that `record` has, or `now`."""
    for name in item_names:
        seconds_of_day = _get_quantity(record, name)
        if seconds_of_day is not None:
            return resolve_time_of_day(seconds_of_day, now)
    return now


def _get_altitude_feet(record: Any, item_name: str) -> float | None:
    flight_level = _get_quantity(record, item_name)
    return None if flight_level is None else _FEET_PER_FLIGHT_LEVEL * flight_level


def _parse_adsb_report(record: Any, now: Epoch) -> Flight:
    position_item = "131" if _get_item(record, "131") else "130"
    ground_bit = _format_integer(record, "d", "040", "GBS")
    if not ground_bit and _get_item(record, position_item):
        ground_bit = "0"  # the octet with the ground bit is omitted when it is all zeros
    return build_report(
        _get_timestamp(record, now, "071", "073", "077"),
        address=_format_integer(record, "06X", "080"),
        callsign=_get_text(record, "170"),
        squawk=_format_integer(record, "04o", "070", "MODE3A"),
        latitude=_get_quantity(record, position_item, "LAT"),
        longitude=_get_quantity(record, position_item, "LON"),
        altitude_feet=_get_altitude_feet(record, "145"),
        on_ground=ground_bit == "1" if ground_bit else None,
    )


def _parse_system_track(record: Any, now: Epoch) -> Flight:
    data_source = _format_integer(record, "04X", "010")
    track_number = _format_integer(record, "d", "040")
    flight = build_report(
        _get_timestamp(record, now, "070"),
        id=f"{data_source}-{track_number}",
        address=_format_integer(record, "06X", "380", "ADR"),
        # The flight plan's callsign has priority, because the controller sees and uses that one.
        callsign=_get_text(record, "390", "CS") or _get_text(record, "380", "ID") or _get_text(record, "245", "CHR"),
        squawk=_format_integer(record, "04o", "060", "MODE3A"),
        aircraft_type=_get_text(record, "390", "TAC"),
        latitude=_get_quantity(record, "105", "LAT"),
        longitude=_get_quantity(record, "105", "LON"),
        altitude_feet=_get_altitude_feet(record, "136"),
    )
    flight.departure = _get_text(record, "390", "DEP") or ""
    flight.destination = _get_text(record, "390", "DST") or ""
    return flight


# The specification and record parser of each category. The latest editions are supersets of the earlier ones.
_CATEGORIES: dict[int, tuple[Any, Any]] = {
    21: (generated.Cat_021_2_7, _parse_adsb_report),
    62: (generated.Cat_062_1_21, _parse_system_track),
}
