"""Replays a recorded feed or flight list in step with recorded audio."""

from collections.abc import Iterable, Iterator
from gzip import BadGzipFile
from math import inf
from pathlib import Path
from typing import BinaryIO

from atcsense.audio import file_names
from atcsense.core.site import Feed, FeedFormat
from atcsense.core.text_files import decompress_stream
from atcsense.errors import InputError
from atcsense.flights.formats.factory import CAPTURE_MAGIC_NUMBERS, create_decoder, detect_file_format
from atcsense.flights.formats.lists import read_flight_list
from atcsense.flights.formats.reports import Epoch, FormatError
from atcsense.flights.formats.snapshots import read_snapshot
from atcsense.flights.formats.state_vectors import StateVectorTable
from atcsense.flights.pool import HANDOVER_SECONDS, get_expiry_time, get_start_time
from atcsense.v1.flight_pb2 import Flight

_CHUNK_BYTES = 2**16
_FORMAT_DETECTION_BYTES = 4096


class FeedReplay:
    """Reads the file of `feed` incrementally. Raises InputError if it is unreadable or in the wrong format."""

    def __init__(self, feed: Feed) -> None:
        self.path = Path(feed.source)
        self._feed = feed
        self._first_bytes = _read_first_bytes(self.path)
        self._format: FeedFormat = feed.format or detect_file_format(self.path, self._first_bytes)
        self._table: Iterable[Flight] | None = None
        """The reports of a tabular format, which is parsed completely, once."""
        if self._format == "list":
            self._table = read_flight_list(self.path)
        elif self._format == "opensky":
            self._table = StateVectorTable(self.path)
        start_time = feed.start_time or file_names.parse_start_time(self.path)
        self._start_time = start_time.timestamp() if start_time else None
        self._reports: Iterator[Flight] | None = None
        self._next_report: Flight | None = None
        self._coverage_start: Epoch = inf
        self._coverage_end: Epoch = -inf
        # Decoding the first report rejects an invalid file before any audio is read.
        next(self._read_reports(self.path.stat().st_mtime), None)

    @property
    def is_list(self) -> bool:
        """Whether the file is a flight list, whose entries have no time."""
        return self._format == "list"

    @property
    def has_plans(self) -> bool:
        """Whether the file has flight plans, as opposed to tracks."""
        return self._format == "fpl"

    def covers_time(self, timestamp: Epoch) -> bool:
        """Return whether `timestamp` is within the recording. Call `read_until` with at least that time first.

        An empty snapshot has no report with a time, and covers every time.
        """
        is_empty = self._coverage_start == inf
        return is_empty or self._coverage_start - HANDOVER_SECONDS <= timestamp <= self._coverage_end

    def rewind(self) -> None:
        """Make the next `read_until` start at the beginning of the file."""
        self._reports = None
        self._next_report = None

    def read_until(self, end_time: Epoch, default_start_time: Epoch) -> Iterator[Flight]:
        """Yield the unread reports up to `end_time`. Raises InputError if the file is corrupt.

        A feed with no known start time starts at the `default_start_time` of the first call.
        """
        if self._reports is None:
            self._start_time = self._start_time or default_start_time
            self._reports = self._read_reports(self._start_time)
            self._read_next_report(self._reports)
        # All plans are read at once: they are not in time order, and each has its validity period.
        while self._next_report is not None and (self._next_report.time.seconds <= end_time or self.has_plans):
            yield self._next_report
            self._read_next_report(self._reports)

    def _read_next_report(self, reports: Iterator[Flight]) -> None:
        self._next_report = next(reports, None)
        if self._next_report is not None:
            self._coverage_start = min(self._coverage_start, get_start_time(self._next_report))
            self._coverage_end = max(self._coverage_end, get_expiry_time(self._next_report))

    def _read_reports(self, reference_time: Epoch) -> Iterator[Flight]:
        if self._table is not None:
            yield from self._table
            return
        decoder = create_decoder(self._format, self._feed)
        report_count = 0
        try:
            with self.path.open("rb") as file, decompress_stream(file) as stream:
                for capture_time, data in self._read_chunks(stream):
                    reports = decoder.decode(data, capture_time or reference_time)
                    if reports and self._format == "asterix":
                        reference_time = reports[-1].time.seconds  # so that the date advances at midnight
                    report_count += len(reports)
                    yield from reports
        except (FormatError, OSError) as error:
            raise InputError(f"{self.path}: {error}") from error
        if not report_count and self._format != "json" and self._first_bytes.strip():
            raise InputError(
                f"{self.path}: contains no {self._format} reports; check the file, or set `format` in a site file"
            )

    def _read_chunks(self, stream: BinaryIO) -> Iterator[tuple[Epoch | None, bytes]]:
        """Yield the decoder's inputs, each with its capture time if the file is a packet capture."""
        if self._format == "json":
            yield None, read_snapshot(stream)
        elif self._format == "asterix" and self._first_bytes.startswith(CAPTURE_MAGIC_NUMBERS):
            from atcsense.flights.formats.captures import read_datagrams  # dpkt is slow to import

            yield from read_datagrams(stream)
        else:
            while chunk := stream.read(_CHUNK_BYTES):
                yield None, chunk
            if self._format == "sbs":
                yield None, b"\n"  # the last line may have no terminator


def _read_first_bytes(path: Path) -> bytes:
    """Return the start of the decompressed file. Raises InputError if `path` is not a readable regular file."""
    try:
        if path.is_dir():
            raise InputError(f"{path}: is a directory; specify each flight file in it")
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: not a regular file; a recorded feed must be readable more than once")
        with path.open("rb") as file, decompress_stream(file) as stream:
            return stream.read(_FORMAT_DETECTION_BYTES)
    except BadGzipFile as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path and its permissions") from error
