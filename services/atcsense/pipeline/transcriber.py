"""The base class of Engine and Client, which processes files, manifest rows and text."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import TracebackType
from typing import Self

from atcsense.audio.excerpts import ExcerptReader
from atcsense.audio.files import RawFormat
from atcsense.audio.transmissions import ProgressCallback, Recording, find_transmissions
from atcsense.errors import InputError
from atcsense.pipeline.input_manifest import ManifestRow
from atcsense.v1.event_pb2 import Event
from atcsense.v1.flight_pb2 import Context, Flight
from atcsense.v1.transmission_pb2 import Transmission

PathLike = str | os.PathLike[str]


class Transcriber(ABC):
    """Converts audio and text to events. A time without a zone is UTC, and invalid input raises InputError."""

    def __init__(self) -> None:
        self._excerpt_reader = ExcerptReader()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        """Close any audio file that `transcribe_row` keeps open."""
        self._excerpt_reader.close()

    @abstractmethod
    def process_audio(self, transmission: Transmission, extra_context: Context | None = None) -> Event:
        """Return the event for one segmented transmission. `extra_context` adds flights and names for this call."""

    @abstractmethod
    def process_text(self, text: str, metadata: Transmission, extra_context: Context | None = None) -> Event:
        """Return the event for the `text` of one transmission. `metadata` gives its time and channel, but no audio."""

    @abstractmethod
    def add_flights(self, flights: Iterable[str | Flight]) -> None:
        """Add callsigns or flight reports to the pool."""

    @abstractmethod
    def get_flights(self, channel: str = "", time: datetime | None = None) -> list[Flight]:
        """Return the flights that correction would use for `channel` at `time`, or the whole pool with no `channel`."""

    def transcribe(
        self,
        path: PathLike,
        *,
        channel: str = "",
        start_time: datetime | None = None,
        raw: RawFormat | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> Iterator[Event]:
        """Yield an event for each transmission with words in the audio file at `path`.

        For a damaged file, this yields the events of the readable audio and then raises InputError.
        """
        recording = Recording(Path(path), assume_utc(start_time), channel, raw)
        for transmission in find_transmissions(recording, on_progress):
            event = self.process_audio(transmission)
            if event.words:
                yield event

    def transcribe_row(self, row: ManifestRow, *, channel: str = "", raw: RawFormat | None = None) -> Event:
        """Return the event for the audio of `row`, as exactly one transmission. This method is not thread-safe.

        Raises InputError if `row` has no audio, or its audio is unreadable.
        """
        if row.audio is None:
            raise InputError(f"row {row.id!r} has no `audio`")
        recording = Recording(row.audio, row.time, row.channel or channel, raw)
        transmission = recording.build_transmission(self._excerpt_reader.read(recording, row.start, row.end))
        transmission.MergeFrom(Transmission(id=row.id, ptt=row.ptt))
        return self.process_audio(transmission, row.build_context())

    def understand(
        self, text: str, *, channel: str = "", time: datetime | None = None, ptt: bool | None = None
    ) -> Event:
        """Return the event for the `text` of one transmission. `ptt` is True if the controller spoke it."""
        return self.process_text(text, Transmission(channel=channel, start_time=assume_utc(time), ptt=ptt))

    def understand_row(self, row: ManifestRow, *, channel: str = "") -> Event:
        """Return the event for the text of `row`. `channel` applies if the row has none."""
        start_time = row.time + timedelta(seconds=row.start) if row.time else None
        metadata = Transmission(id=row.id, channel=row.channel or channel, start_time=start_time, ptt=row.ptt)
        return self.process_text(row.text or "", metadata, row.build_context())


def assume_utc(time: datetime | None) -> datetime | None:
    """Return `time`, with UTC as its zone if it has none."""
    if time is None or time.tzinfo:
        return time
    return time.replace(tzinfo=UTC)
