"""Reads a site's word list: a CSV file with one name on each line, and optionally its pronunciation."""

import csv
import io
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from atcsense.core.text_files import read_text
from atcsense.errors import InputError, format_validation_error
from atcsense.phraseology.pronunciation import parse_pronunciation
from atcsense.phraseology.text import verbalise_text

MAX_WORD_COUNT = 2000

_NAME_HEADERS = frozenset({"word", "words", "name", "names", "text"})
_PRONUNCIATION_HEADERS = frozenset({"pronunciation", "pronunciations", "pinyin"})
_PRONUNCIATION_HEADER_PREFIXES = "pronun", "sound", "pinyin"
# Spreadsheets can use these delimiters instead of commas, and no name contains one.
_DELIMITERS_TO_COMMAS = str.maketrans(";\t，", ",,,")


class SiteWord(BaseModel):
    """A name for the recogniser. A Mandarin name requires `pronunciation`, in pinyin."""

    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)

    text: str = Field(max_length=100)
    pronunciation: str = Field(default="", max_length=100)

    @model_validator(mode="after")
    def _validate_pronunciation(self) -> Self:
        words = verbalise_text(self.text)
        if not words:
            raise ValueError(f"{self.text!r} has no Latin letters or Mandarin characters")
        if self.pronunciation:
            parse_pronunciation(words, self.pronunciation)
        elif not "".join(words).isascii():
            raise ValueError(f"specify the pinyin of {self.text!r} after a comma")
        return self


class _Row(NamedTuple):
    line_number: int
    cells: list[str]

    def get_cell(self, column: int | None) -> str:
        """Return the cell at index `column`, or an empty string if the row has none."""
        return self.cells[column] if column is not None and column < len(self.cells) else ""

    def has_any_header(self, headers: frozenset[str]) -> bool:
        """Return whether a cell equals one of the lower-case `headers`, ignoring case."""
        return not headers.isdisjoint(map(str.casefold, self.cells))


def read_word_list(path: Path) -> list[SiteWord]:
    """Return the names in `path`. Raises InputError, with the line number, for an invalid row or too many rows.

    The header row is optional. If there is one, the rows above it and any unrecognised columns are ignored.
    """
    rows = _read_rows(path)
    header = next((row for row in rows if row.has_any_header(_NAME_HEADERS)), None)
    if header:
        rows = rows[rows.index(header) + 1 :]
    elif rows and rows[0].has_any_header(_PRONUNCIATION_HEADERS):
        raise InputError(f"{path}:{rows[0].line_number}: the header row has no `name` column")
    if len(rows) > MAX_WORD_COUNT:
        line_number = rows[MAX_WORD_COUNT].line_number
        raise InputError(f"{path}:{line_number}: the list is over the limit of {MAX_WORD_COUNT} names")

    name_column, pronunciation_column = _find_columns(header)
    words = []
    for row in rows:
        location = f"{path}:{row.line_number}"
        if not header and any(row.cells[2:]):
            raise InputError(f"{location}: put one name on each line, optionally followed by its pronunciation")
        words.append(_build_word(row.get_cell(name_column), row.get_cell(pronunciation_column), location))
    return words


def _read_rows(path: Path) -> list[_Row]:
    """Return the rows that are not blank, comments or Excel's `sep=` line. Stops well past MAX_WORD_COUNT."""
    text = read_text(path).translate(_DELIMITERS_TO_COMMAS)
    reader = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True)
    try:
        rows = (_Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
        content_rows = (row for row in rows if any(row.cells) and not row.cells[0].startswith(("#", "sep=")))
        return list(islice(content_rows, 2 * MAX_WORD_COUNT))
    except csv.Error as error:
        raise InputError(f"{path}:{reader.line_num}: {error}") from error


def _find_columns(header: _Row | None) -> tuple[int, int | None]:
    """Return the indices of the name column and, if there is one, the pronunciation column."""
    if header is None:
        return 0, 1
    titles = [cell.casefold() for cell in header.cells]
    name_column = next(index for index, title in enumerate(titles) if title in _NAME_HEADERS)
    pronunciation_column = next(
        (index for index, title in enumerate(titles) if title.startswith(_PRONUNCIATION_HEADER_PREFIXES)), None
    )
    return name_column, pronunciation_column


def _build_word(text: str, pronunciation: str, location: str) -> SiteWord:
    if len(text.splitlines()) > 1:
        raise InputError(f"{location}: a name spans several lines; check for an unclosed quotation mark")
    try:
        return SiteWord(text=text, pronunciation=pronunciation)
    except ValidationError as error:
        raise InputError(f"{location}: {format_validation_error(error)}") from error
