"""Reads the rows of a CSV file, detecting its delimiter and removing comments."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from atcsense.core.text_files import read_text
from atcsense.errors import InputError

# Excel's `sep=` directive, a line that starts with "#" (unless "#" is a whole cell), or a trailing comment.
_COMMENT_PATTERN = re.compile(r'^sep=.*|^\s*#(?![,;\t]).*|(?<=\s)#[^,;\t"]*$')
_DELIMITERS = ",;\t|"
_DELIMITER_SAMPLE_LINE_COUNT = 1000
_MAX_LINE_CHARACTERS = 1_000_000


class CsvRow(NamedTuple):
    """The stripped cells of one row, and the 1-based number of the line on which it ends."""

    line_number: int
    cells: list[str]


def read_rows(path: Path) -> Iterator[CsvRow]:
    """Yield each non-empty row. Raises InputError if the file is not UTF-8 CSV."""
    lines = _read_lines(path)
    sample_lines = list(islice(lines, _DELIMITER_SAMPLE_LINE_COUNT))
    delimiter = max(_DELIMITERS, key=lambda candidate: sum(candidate in line for line in sample_lines))
    reader = csv.reader(chain(sample_lines, lines), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for raw_cells in reader:
            cells = [cell.strip() for cell in raw_cells]
            if any(cells):
                yield CsvRow(reader.line_num, cells)
    except csv.Error as error:
        raise InputError(f"{path}:{reader.line_num}: not a list of callsigns ({error})") from error


def _read_lines(path: Path) -> Iterator[str]:
    """Yield each line in Unicode form NFKC, without comments."""
    for line_number, line in enumerate(io.StringIO(read_text(path), newline=None), 1):
        if "\x00" in line:
            raise InputError(f"{path}:{line_number}: not UTF-8 text; save the file as UTF-8")
        if len(line) > _MAX_LINE_CHARACTERS:
            raise InputError(f"{path}:{line_number}: the line is over the limit of {_MAX_LINE_CHARACTERS:,} characters")
        normalised_line = unicodedata.normalize("NFKC", line.removesuffix("\n"))
        yield _COMMENT_PATTERN.sub("", normalised_line) + "\n"
