"""Parses the cells of a flight table, which a spreadsheet or a data frame may have reformatted as numbers."""

import logging
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self

MAX_QUOTED_CHARACTERS = 40
"""How much of an invalid cell a message quotes."""

_log = logging.getLogger(__name__)
_MAX_WARNING_COUNT = 100
_NULL_VALUES = {"-", "--", "n/a", "#n/a", "na", "<na>", "nan", "nat", "none", "null", "\\n"}


class CellReader:
    """Reads one row at a time. An invalid cell is read as empty, and logged with its line, column and value."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._line_number = 0
        self._cells: Mapping[str, str] = {}
        self._warning_count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._warning_count > _MAX_WARNING_COUNT:
            _log.warning("%s: %d more cells cannot be read", self._path, self._warning_count - _MAX_WARNING_COUNT)

    def select_row(self, line_number: int, cells: Mapping[str, str]) -> None:
        """Make `cells`, keyed by column, the current row."""
        self._line_number = line_number
        self._cells = cells

    def get_text(self, column: str) -> str:
        """Return the cell without a spreadsheet's text marker (`'0421`, `="0421"`), or "" if it is absent or null."""
        text = self._cells.get(column, "").removeprefix("'")
        if text.startswith('="'):
            text = text[1:].strip('"')
        return "" if text.casefold() in _NULL_VALUES else text

    def parse_cell[Value](self, column: str, parser: Callable[[str], Value]) -> Value | None:
        """Return `parser`'s result for the cell, or None if the cell is empty or `parser` raises ValueError."""
        text = self.get_text(column)
        try:
            return parser(text) if text else None
        except ValueError as error:
            self.log_warning(f"{column} {text[:MAX_QUOTED_CHARACTERS]!r} {error}; the cell is ignored")
            return None

    def parse_squawk(self, column: str) -> str | None:
        """Return the cell as four octal digits, or None."""
        return self.parse_cell(column, _parse_squawk)

    def parse_address(self, column: str) -> str | None:
        """Return the cell as six hexadecimal digits, or None."""
        return self.parse_cell(column, _parse_address)

    def log_warning(self, message: str) -> None:
        """Log `message` with the path and the current line, up to the warning limit."""
        self._warning_count += 1
        if self._warning_count <= _MAX_WARNING_COUNT:
            _log.warning("%s:%d: %s", self._path, self._line_number, message)


def _parse_squawk(text: str) -> str:
    # As a number, it may lose leading zeros and gain a thousands separator or decimals. "A" is the SSR mode.
    match = re.fullmatch(r"[Aa]?([0-7][,.' ][0-7]{3}|[0-7]{1,4})(?:[.,]0+)?", text)
    if match is None:
        raise ValueError("is not four octal digits")
    return re.sub(r"\D", "", match[1]).zfill(4)


def _parse_address(text: str) -> str:
    # A short value is not padded: as numbers, 004080 and 408E01 both become 4080.
    match = re.fullmatch(r"(?:0[Xx])?([0-9A-Fa-f]{6})|(\d{6})[.,]0+", text)
    if match is None:
        raise ValueError("is not six hexadecimal digits (format the column as text)")
    return match[1] or match[2]
