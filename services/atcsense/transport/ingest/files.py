"""Polls a directory, a glob pattern or a single path, and spools the transmissions of each recording once."""

import glob
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from atcsense.audio import file_names
from atcsense.audio.files import RawFormat
from atcsense.audio.transmissions import Recording, find_transmissions, get_audio_duration
from atcsense.core.retry import Backoff, retry_transient_errors
from atcsense.core.site import Channel, is_same_frequency
from atcsense.core.types import Seconds, to_seconds
from atcsense.errors import InputError, UnavailableError
from atcsense.transport.ingest.spool_writer import SpoolWriter

_AUDIO_SUFFIXES = {
    ".wav", ".w64", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".m4a", ".mp4", ".aac", ".mka", ".webm", ".aif", ".aiff",
    ".au", ".caf", ".wma", ".amr", ".sph", ".wv",
}  # fmt: skip
_TEMPORARY_SUFFIX = ".tmp"
_MAX_WARNING_COUNT = 10
_MIN_FILE_AGE_SECONDS = 2  # a more recently modified file may still be open for writing
_POLL_INTERVAL_SECONDS = 1.0
_MAX_SCAN_TIME_FRACTION = 0.05  # a large directory is scanned less often
_READ_BLOCK_BYTES = 2**20


@dataclass
class _PendingFile:
    """The retry state of one version of a file that is not yet completely processed."""

    fingerprint: str
    sent_segments: set[tuple[int, int, int]] = field(default_factory=set)
    """The track, offset and length of each spooled transmission, so that a retry resends only a truncated one."""
    last_error: str = ""
    retry_at: Seconds = 0
    backoff: Backoff = field(default_factory=Backoff)


class FileWatcher:
    """Watches `source` for the recordings of `channel`.

    A file is processed again if its fingerprint, which is its size and modification time, changes. If `is_real_time`
    is true, recordings are replayed at their original speed with the current time.
    """

    def __init__(
        self, writer: SpoolWriter, channel: Channel, source: str, raw_format: RawFormat | None, is_real_time: bool
    ) -> None:
        self._writer = writer
        self._channel = channel
        self._source = source
        self._raw_format = raw_format
        self._is_real_time = is_real_time
        self._naming = channel.file_names or file_names.DEFAULT_NAMING
        self._processed_fingerprints: dict[Path, str] = {}
        self._pending_files: dict[Path, _PendingFile] = {}
        self._has_warned_of_missing_source = False
        self._ignored_suffixes = {_TEMPORARY_SUFFIX}
        """The suffixes that need no further warning."""

    def run(self) -> None:
        """Poll until the writer is stopped."""
        # A real-time replay gets new timestamps, so it is repeated at each start.
        if not self._is_real_time:
            self._processed_fingerprints = self._writer.spool.get_processed_files(self._writer.state_key)
        with suppress(UnavailableError):  # raised only after a stop, and the file is read again at the next start
            while not self._writer.stopped.is_set():
                scan_started_at = time.monotonic()
                fingerprints = dict(self._scan_stable_files())
                scan_seconds = time.monotonic() - scan_started_at
                if fingerprints:  # an empty result may be an unmounted volume, whose files must not be forgotten
                    self._process_changed_files(fingerprints)
                    self._forget_deleted_files(fingerprints)
                else:
                    self._pending_files.clear()
                    self._warn_if_source_is_missing()
                self._writer.stopped.wait(max(_POLL_INTERVAL_SECONDS, scan_seconds / _MAX_SCAN_TIME_FRACTION))

    def _process_changed_files(self, fingerprints: dict[Path, str]) -> None:
        self._pending_files = {
            path: pending_file
            for path, pending_file in self._pending_files.items()
            if pending_file.fingerprint == fingerprints.get(path)
        }
        changed_paths = [path for path in fingerprints if self._processed_fingerprints.get(path) != fingerprints[path]]
        for path in sorted(changed_paths):
            fingerprint = fingerprints[path]
            pending_file = self._pending_files.setdefault(path, _PendingFile(fingerprint))
            if not self._try_process_file(path, pending_file):
                continue
            del self._pending_files[path]
            if not self._is_real_time:
                self._save_fingerprint(path, fingerprint)
            self._processed_fingerprints[path] = fingerprint

    def _forget_deleted_files(self, fingerprints: dict[Path, str]) -> None:
        for path in self._processed_fingerprints.keys() - fingerprints.keys():
            self._save_fingerprint(path, None)
            del self._processed_fingerprints[path]

    def _warn_if_source_is_missing(self) -> None:
        if self._has_warned_of_missing_source:
            return
        try:
            Path(self._source).stat()
        except FileNotFoundError:
            message = f"no file matches {self._source} yet"
        except OSError as error:
            message = f"{self._source}: {error.strerror}; retrying"
        else:
            return
        self._has_warned_of_missing_source = True
        self._writer.log_warning(message)

    def _save_fingerprint(self, path: Path, fingerprint: str | None) -> None:
        """Record `fingerprint` in the spool, retrying while the disk is full."""
        record_file = partial(self._writer.spool.record_file, self._writer.state_key, path, fingerprint)
        retry_transient_errors(record_file, self._writer.stopped)

    def _scan_stable_files(self) -> Iterator[tuple[Path, str]]:
        """Yield the path and fingerprint of each of the channel's files that is no longer being written."""
        for path in self._list_paths():
            if path.suffix.lower() == _TEMPORARY_SUFFIX or self._is_other_frequency(path):
                continue
            with suppress(OSError):  # the file was moved after it was listed
                file_stat = path.stat()
                if path.is_file() and abs(time.time() - file_stat.st_mtime) > _MIN_FILE_AGE_SECONDS:
                    yield path, f"{file_stat.st_size}/{file_stat.st_mtime_ns}"

    def _is_other_frequency(self, path: Path) -> bool:
        frequency_hz = file_names.parse_frequency_hz(path, self._naming)
        if not (frequency_hz and self._channel.frequency):
            return False
        return not is_same_frequency(self._channel.frequency, frequency_hz)

    def _list_paths(self) -> list[Path]:
        source = Path(self._source)
        with suppress(OSError):  # a directory was removed during the listing, or is temporarily inaccessible
            if source.is_dir():
                return [path for path in source.rglob("*") if not path.name.startswith(".") and self._is_audio(path)]
            if source.exists():
                return [source]
            # Path.glob does not accept an absolute pattern.
            return list(map(Path, glob.glob(self._source, recursive=True)))  # noqa: PTH207
        return []

    def _is_audio(self, path: Path) -> bool:
        """Decide by the suffix, since a directory may also contain logs and partly copied files."""
        suffix = path.suffix.lower()
        if self._raw_format or suffix in _AUDIO_SUFFIXES:
            return True
        needs_warning = suffix not in self._ignored_suffixes and len(self._ignored_suffixes) <= _MAX_WARNING_COUNT
        if needs_warning and path.is_file():
            self._ignored_suffixes.add(suffix)
            self._writer.log_warning(
                f"{path} and files with its suffix are ignored; raw samples need the radio's `encoding` and"
                " `sample_rate`, and other audio needs a pattern as the `source`"
            )
        return False

    def _try_process_file(self, path: Path, pending_file: _PendingFile) -> bool:
        """Return True if the file is processed or abandoned, and False if it must be retried.

        FFmpeg reports an I/O failure and a damaged file with the same errors. A file is therefore abandoned only after
        two consecutive identical errors, while all its bytes are readable.
        """
        if time.monotonic() < pending_file.retry_at:
            return False
        try:
            self._spool_transmissions(path, pending_file.sent_segments)
        except (InputError, OSError) as error:
            io_error = error if isinstance(error, OSError) else _find_read_error(path)
            message = f"{path}: {io_error.strerror}; retrying" if io_error else str(error)
            is_new_error = message != pending_file.last_error
            pending_file.last_error = message
            pending_file.retry_at = time.monotonic() + pending_file.backoff.get_next_delay()
            if io_error and is_new_error:
                self._writer.log_warning(message)
            if io_error or is_new_error:
                return False
            self._writer.log_warning(message)
        self._writer.last_received_at = time.monotonic()
        return True

    def _spool_transmissions(self, path: Path, sent_segments: set[tuple[int, int, int]]) -> None:
        start_time = datetime.now(UTC) if self._is_real_time else None
        recording = Recording(path, start_time, self._writer.channel_name, self._raw_format, naming=self._naming)
        for transmission in find_transmissions(recording):
            segment = transmission.track, transmission.offset.ToNanoseconds(), len(transmission.audio)
            if segment in sent_segments:
                continue
            if not transmission.HasField("frequency_hz") and self._channel.frequency_hz:
                transmission.frequency_hz = self._channel.frequency_hz
            end_time = to_seconds(transmission.start_time) + get_audio_duration(transmission)
            self._wait_until_sendable(end_time - time.time() if self._is_real_time else 0)
            self._writer.send_with_retry(transmission)
            sent_segments.add(segment)

    def _wait_until_sendable(self, delay: Seconds) -> None:
        """Wait for `delay`, and then for spool capacity. Raises UnavailableError if the writer is stopped."""
        while not self._writer.stopped.wait(delay):
            if not self._writer.spool.is_half_full:
                return
            delay = _POLL_INTERVAL_SECONDS
        raise UnavailableError("the radio is stopped")


def _find_read_error(path: Path) -> OSError | None:
    """Read the whole file, and return the error that occurs, if any."""
    try:
        with path.open("rb") as file:
            while file.read(_READ_BLOCK_BYTES):
                pass
    except OSError as error:
        return error
    return None
