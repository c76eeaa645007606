"""Writes an investigator's package: a transcript as HTML and CSV, the audio, and their checksums."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import TextIO

from jinja2 import Environment, PackageLoader, StrictUndefined

from atcsense.cli.archive.location import EventSource
from atcsense.cli.archive.query import describe_request, iter_results
from atcsense.cli.archive.transcript import TranscriptRow, build_row
from atcsense.cli.terminal import create_progress
from atcsense.core.csv_files import CSV_ENCODING, write_csv_rows
from atcsense.errors import InputError, NotFoundError
from atcsense.v1.archive_pb2 import SearchEventsRequest, SearchResult

_PAGE_FILE_NAME = "transcript.html"
_CSV_FILE_NAME = "transcript.csv"
_CHECKSUM_FILE_NAME = "SHA256SUMS"
_AUDIO_DIRECTORY_NAME = "audio"


@dataclass
class Totals:
    """The number of transmissions in a package, and of those with each mark."""

    transmission_count: int = 0
    inferred_count: int = 0
    uncertain_count: int = 0
    alert_count: int = 0
    missing_audio_count: int = 0

    def add_row(self, row: TranscriptRow) -> None:
        """Count `row`."""
        self.transmission_count += 1
        self.inferred_count += bool(row.inferred)
        self.uncertain_count += bool(row.uncertain_instructions)
        self.alert_count += bool(row.alerts)
        self.missing_audio_count += not row.audio_file


def write_package(source: EventSource, request: SearchEventsRequest, output_directory: Path) -> Totals:
    """Write the results of `request` to `output_directory`, in constant memory, and return their totals.

    The directory is private to the user, and appears only once it is complete. Raises InputError if it exists, and
    NotFoundError if no event matches.
    """
    if os.path.lexists(output_directory):
        raise InputError(f"{output_directory} exists, and an export never overwrites; specify a new directory")
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as on_failure:
        temporary_directory = Path(tempfile.mkdtemp(".part", "atcsense-export-", output_directory.parent))
        on_failure.callback(shutil.rmtree, temporary_directory, ignore_errors=True)
        totals = _PackageWriter(source, request, temporary_directory).write_files()
        if not totals.transmission_count:
            raise NotFoundError("no archived event matches, so nothing was exported")
        temporary_directory.rename(output_directory)  # fails if another process has since written files there
        on_failure.pop_all()
    return totals


class _PackageWriter:
    """File names contain only a row's number and time, since ids and channel names come from users."""

    def __init__(self, source: EventSource, request: SearchEventsRequest, directory: Path) -> None:
        self._source = source
        self._request = request
        self._directory = directory
        self._totals = Totals()

    def write_files(self) -> Totals:
        (self._directory / _AUDIO_DIRECTORY_NAME).mkdir()
        environment = Environment(
            loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
        )
        with self._create_text_file(_CHECKSUM_FILE_NAME, "ascii") as checksum_file:
            with (
                self._create_text_file(_CSV_FILE_NAME, CSV_ENCODING) as csv_file,
                self._create_text_file(_PAGE_FILE_NAME, "utf-8") as page_file,
            ):
                page_chunks = environment.get_template("transcript.html.jinja").generate(
                    filters=describe_request(self._request),
                    export_time=f"{datetime.now(UTC):%FT%TZ}",
                    version=version("atcsense"),
                    rows=self._export_rows(csv_file, checksum_file),
                    totals=self._totals,
                )
                page_file.writelines(page_chunks)
            self._write_checksum(checksum_file, _CSV_FILE_NAME)
            self._write_checksum(checksum_file, _PAGE_FILE_NAME)
        return self._totals

    def _export_rows(self, csv_file: TextIO, checksum_file: TextIO) -> Iterator[TranscriptRow]:
        """Yield each row for the page, after writing its audio and its line of the CSV file."""
        write_csv_rows(csv_file, [TranscriptRow._fields])
        with create_progress() as progress:
            results = progress.track(iter_results(self._source, self._request), description="exporting")
            for number, result in enumerate(results, 1):
                audio_file = self._write_audio(number, result)
                if audio_file:
                    self._write_checksum(checksum_file, audio_file)
                row = build_row(number, result, audio_file)
                write_csv_rows(csv_file, [row])
                self._totals.add_row(row)
                yield row

    def _write_audio(self, number: int, result: SearchResult) -> str:
        """Return the file's path in the package, or an empty string if the archive has no audio for `result`."""
        if not result.has_audio:
            return ""
        try:
            content = self._source.get_audio(result.event.id)
        except NotFoundError:  # retention has deleted it since the search
            return ""
        relative_path = f"{_AUDIO_DIRECTORY_NAME}/{number:06}_{result.time.ToDatetime():%Y%m%dT%H%M%SZ}.opus"
        (self._directory / relative_path).write_bytes(content)
        return relative_path

    def _write_checksum(self, checksum_file: TextIO, relative_path: str) -> None:
        with (self._directory / relative_path).open("rb") as file:
            checksum_file.write(f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {relative_path}\n")

    def _create_text_file(self, name: str, encoding: str) -> TextIO:
        return (self._directory / name).open("x", encoding=encoding, newline="")
