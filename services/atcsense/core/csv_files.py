"""Writes CSV files that a spreadsheet opens as text and numbers, never as formulas."""

import csv
import re
from collections.abc import Iterable
from typing import TextIO

CSV_ENCODING = "utf-8-sig"  # the byte order mark makes Excel decode the file as UTF-8

_FORMULA_PATTERN = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")


def write_csv_rows(file: TextIO, rows: Iterable[Iterable[object]]) -> None:
    """Append `rows` to `file`, which must be opened with `CSV_ENCODING` and `newline=""`."""
    # In some locales, a semicolon outside quotes starts a new cell.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_escape_formula, row) for row in rows)


def _escape_formula(value: object) -> object:
    """Prefix `value` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA_PATTERN.match(value) else value
