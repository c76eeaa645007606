"""Flight lists: one callsign per line, or a table exported from a spreadsheet."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from atcsense.errors import InputError
from atcsense.flights.formats.cells import MAX_QUOTED_CHARACTERS, CellReader
from atcsense.flights.formats.csv_rows import CsvRow, read_rows
from atcsense.flights.formats.reports import build_report, normalise_callsign
from atcsense.v1.flight_pb2 import Flight

MAX_FLIGHTS = 100_000

# Each field's column names, in order of preference: beside a callsign column, "flight" is often the commercial number.
_COLUMN_NAMES_BY_FIELD = {
    "callsign": "callsign callsigns icaocallsign acid aircraftid aircraftidentification ident flight flights "
    "flightnumber flightno 呼号 航班号 航班",
    "registration": "registration reg tail tailnumber 注册号 机号",
    "address": "modes modesaddress address hex icao24",
    "squawk": "squawk ssr ssrcode transponder 应答机",
    "aircraft_type": "type aircrafttype 机型",
    "id": "id flightid",
}
# An airline's flight, a military or club name with a number, an N-number, or a registration of letters.
_CALLSIGN_PATTERN = re.compile(r"[A-Z0-9]*[A-Z][A-Z0-9]*\d[A-Z0-9]*|\d[A-Z]{2,5}|[A-Z]{4,7}")
_FLIGHT_NUMBER_PATTERN = re.compile(r"[A-Z]{1,3}\d[A-Z0-9]{0,4}")
_HEADER_SEARCH_ROW_COUNT = 30
_HEADER_SEARCH_COLUMN_COUNT = 1000


def read_flight_list(path: Path) -> list[Flight]:
    """Return the listed flights. Raises InputError for an invalid callsign; other invalid cells are logged."""
    rows = list(_enforce_flight_limit(path, read_rows(path)))
    leading_rows = rows[:_HEADER_SEARCH_ROW_COUNT]
    # The last match is the header, because a title such as "Flights" also matches a column name.
    header = next((row for row in reversed(leading_rows) if _is_header(row.cells)), None)
    if header is not None:
        return _parse_table(path, rows, header)
    for line_number, cells in leading_rows:
        if len(cells) > 1 and "address" in _find_columns(cells):  # a Mode S address would be parsed as a callsign
            raise InputError(f"{path}:{line_number}: the header has no `callsign` or `registration` column")
    return _parse_headerless_list(path, rows)


def _enforce_flight_limit(path: Path, rows: Iterable[CsvRow]) -> Iterator[CsvRow]:
    """Yield `rows`. Raises InputError as soon as they contain more than MAX_FLIGHTS flights."""
    flight_count = 0
    for row in rows:
        has_several_flights = len(row.cells) > 1 and all(
            map(_is_flight_number, row.cells[:_HEADER_SEARCH_COLUMN_COUNT])
        )
        flight_count += len(row.cells) if has_several_flights else 1
        if flight_count > MAX_FLIGHTS:
            raise InputError(f"{path}:{row.line_number}: over the limit of {MAX_FLIGHTS:,} flights")
        yield row


def _parse_table(path: Path, rows: list[CsvRow], header: CsvRow) -> list[Flight]:
    """Return the flights in the rows below `header`, and in rows above it that start with a flight number."""
    rows_above = [row for row in rows if row.line_number < header.line_number and _is_flight_number(row.cells[0])]
    rows_below = [row for row in rows if row.line_number > header.line_number]
    column_indices = _find_columns(header.cells)
    flights = []
    with CellReader(path) as reader:
        for line_number, cells in rows_above + rows_below:
            if cells == header.cells:
                continue
            cells_by_field = {field: cells[index] for field, index in column_indices.items() if index < len(cells)}
            reader.select_row(line_number, cells_by_field)
            fields = {field: reader.get_text(field) for field in column_indices}
            if not (fields.get("callsign") or fields.get("registration")):
                reader.log_warning("the row has no callsign or registration, and is skipped")
                continue
            fields["squawk"] = reader.parse_squawk("squawk") or ""
            fields["address"] = reader.parse_address("address") or ""
            flights.append(_build_flight(path, line_number, fields))
    return flights


def _parse_headerless_list(path: Path, rows: list[CsvRow]) -> list[Flight]:
    """Return the flights below the title rows. A row may contain several callsigns, or one among other cells."""
    data_rows = [
        CsvRow(line_number, [cell for cell in cells if cell]) for line_number, cells in rows[_count_title_rows(rows) :]
    ]
    if not all(_is_callsign(cell) for row in data_rows for cell in row.cells):
        return [
            _build_flight(path, line_number, {"callsign": next(filter(_is_callsign, cells), cells[0])})
            for line_number, cells in data_rows
        ]
    is_rectangular = len({len(row.cells) for row in data_rows}) == 1
    if is_rectangular and len(data_rows) > 1 and len(data_rows[0].cells) > 1:
        raise InputError(
            f"{path}:{data_rows[0].line_number}: several columns could be the callsigns; "
            "add a header row with a `callsign` column"
        )
    return [_build_flight(path, line_number, {"callsign": cell}) for line_number, cells in data_rows for cell in cells]


def _count_title_rows(rows: list[CsvRow]) -> int:
    """Return the number of rows above the first callsign, or 0 if there is no callsign."""
    first_callsign_index = next((index for index, row in enumerate(rows) if any(map(_is_callsign, row.cells))), 0)
    for index, row in enumerate(rows[:first_callsign_index]):
        first_word = row.cells[0].partition(" ")[0]
        if _is_flight_number(first_word):  # "DLH123 late" is an invalid row, not a title
            return index
    return first_callsign_index


def _find_columns(header_cells: list[str]) -> dict[str, int]:
    """Return the column index of each field that `header_cells` names."""
    names = [re.sub(r"\(.*\)|[\W_]", "", cell.casefold()) for cell in header_cells[:_HEADER_SEARCH_COLUMN_COUNT]]
    column_indices = {}
    for field, accepted_names in _COLUMN_NAMES_BY_FIELD.items():
        matching_names = [name for name in accepted_names.split() if name in names]
        if matching_names:
            column_indices[field] = names.index(matching_names[0])
    return column_indices


def _is_header(cells: list[str]) -> bool:
    column_indices = _find_columns(cells)
    has_identifier_column = "callsign" in column_indices or "registration" in column_indices
    return has_identifier_column and not any(map(_is_flight_number, cells))


def _is_flight_number(cell: str) -> bool:
    return _FLIGHT_NUMBER_PATTERN.fullmatch(normalise_callsign(cell)) is not None


def _is_callsign(cell: str) -> bool:
    return _CALLSIGN_PATTERN.fullmatch(normalise_callsign(cell)) is not None


def _build_flight(path: Path, line_number: int, fields: dict[str, str]) -> Flight:
    """Return a flight with no time. Raises InputError if `fields` has no valid callsign or registration."""
    name = fields.get("callsign") or fields.get("registration", "")
    # Surveillance also carries unusual callsigns, such as bare numbers, so any single alphanumeric word is accepted.
    if not (_is_callsign(name) or (name.isalnum() and normalise_callsign(name))):
        raise InputError(
            f"{path}:{line_number}: {name[:MAX_QUOTED_CHARACTERS]!r} is not a callsign; "
            "write it as DLH8HR or HB-KEX, one on a line"
        )
    flight = build_report(0, **fields)  # type: ignore[arg-type]
    flight.ClearField("time")
    return flight
