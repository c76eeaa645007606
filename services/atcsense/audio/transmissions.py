"""Builds Transmission messages from recordings."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import numpy as np

from atcsense.audio import file_names
from atcsense.audio.copies import MAX_DELAY_SECONDS, Copy, CopySelector
from atcsense.audio.features import SAMPLE_RATE
from atcsense.audio.files import AudioFile, RawFormat, is_rereadable
from atcsense.audio.segmenter import MAX_TRANSMISSION_SECONDS, Segment, Segmenter
from atcsense.audio.tracks import find_distinct_tracks, group_tracks
from atcsense.core.name_pattern import FileNaming
from atcsense.core.types import Floats, Samples, Seconds
from atcsense.errors import InputError
from atcsense.v1.transmission_pb2 import Transmission

ProgressCallback = Callable[[Seconds, Seconds | None], None]
"""Receives the duration read so far, and the total duration if the file states it."""

_INT16_FULL_SCALE = 32767
_BYTES_PER_SAMPLE = 2
_ID_LENGTH = 20


@dataclass(frozen=True)
class Recording:
    """An audio file, with metadata that supplements or overrides its file name."""

    path: Path
    start_time: datetime | None = None
    channel: str = ""
    raw: RawFormat | None = None
    content: bytes | None = field(default=None, repr=False)
    """The bytes of a file that was received over the network. `path` is then only a name, and is not opened."""
    naming: FileNaming | None = None
    """If None, the built-in formats apply, and the engine or server parses the name again with its site's rules."""

    def open(self) -> AudioFile:
        """Return the open file, as a context manager. Raises InputError if it is not readable audio."""
        return AudioFile(self.path, self.raw, self.content)

    def build_transmission(self, segment: Segment, track: int | None = None) -> Transmission:
        """Return the message for `segment`, with a deterministic id. `track` counts from 1."""
        source = str(self.path).encode(errors="replace").decode()  # a path can contain bytes that are not UTF-8
        audio = encode_audio(segment.samples)
        transmission = Transmission(source=source, channel=self.channel, track=track, audio=audio)
        transmission.offset.FromNanoseconds(segment.start * 10**9 // SAMPLE_RATE)

        naming = self.naming or file_names.DEFAULT_NAMING
        time = file_names.NameTime(self.start_time) if self.start_time else file_names.parse_time(self.path, naming)
        file_names.set_transmission_time(transmission, time)
        frequency_hz = file_names.parse_frequency_hz(self.path, naming)
        if frequency_hz:
            transmission.frequency_hz = frequency_hz
        transmission.frequency_from_source = self.naming is None
        transmission.time_from_source = self.naming is None and self.start_time is None

        # Recordings without a time often have the same name, so a hash of the audio distinguishes them.
        recording_key = time.start if time else hashlib.sha256(audio).hexdigest()
        transmission.id = compute_id(source, self.channel.casefold(), track, recording_key, segment.start)
        return transmission


def compute_id(*components: object) -> str:
    """Return a hexadecimal id that depends only on the string forms of `components`."""
    text = "\n".join(map(str, components))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:_ID_LENGTH]


def encode_audio(samples: Samples) -> bytes:
    """Return `samples` as 16-bit PCM, without DC and at full scale, so that quiet audio keeps its precision."""
    if not len(samples):
        return b""
    centred = samples - samples.mean()
    gain = _INT16_FULL_SCALE / max(float(np.abs(centred).max()), 1e-6)
    return np.asarray(np.round(centred * gain), "<i2").tobytes()


def decode_audio(audio: bytes) -> Samples:
    """Return the samples of `Transmission.audio`."""
    return np.frombuffer(audio, "<i2").astype(np.float32) / np.float32(_INT16_FULL_SCALE)


def get_audio_duration(transmission: Transmission) -> Seconds:
    """Return the duration of the audio in `transmission`."""
    return len(transmission.audio) / _BYTES_PER_SAMPLE / SAMPLE_RATE


def find_transmissions(recording: Recording, on_progress: ProgressCallback | None = None) -> Iterator[Transmission]:
    """Yield the transmissions of all distinct tracks in order of their start, in constant memory.

    Of the tracks that are receivers of one frequency, only the best copy of each transmission is yielded.
    For a damaged file, yield the transmissions that can be read and then raise InputError.
    """
    with recording.open() as file:
        first_tracks = _select_tracks(recording, file.track_count)
        segmenters = {track: Segmenter() for track in first_tracks}
        merger = _TrackMerger(recording, first_tracks)
        sample_count = 0
        read_error = None
        try:
            for block in file.read_blocks():
                for track, segmenter in segmenters.items():
                    merger.add_segments(track, segmenter.push(block[:, track]))
                sample_count += len(block)
                yield from merger.pop_transmissions(sample_count)
                if on_progress:
                    on_progress(sample_count / SAMPLE_RATE, file.duration)
        except InputError as error:
            read_error = error
        for track, segmenter in segmenters.items():
            merger.add_segments(track, segmenter.finish())
        yield from merger.pop_transmissions(np.inf)
        if read_error:
            raise read_error


class _TrackMerger:
    """Orders the segments of a recording's tracks. `first_tracks` is a result of `group_tracks`."""

    def __init__(self, recording: Recording, first_tracks: dict[int, int]) -> None:
        self._recording = recording
        self._first_tracks = first_tracks
        self._has_several_frequencies = len(set(first_tracks.values())) > 1
        self._selectors = {first: CopySelector() for track, first in first_tracks.items() if track != first}
        self._pending: list[tuple[Segment, int]] = []
        # An earlier transmission on another track can remain open for one maximum length, and a copy for two.
        open_count = 2 if self._selectors else 1
        delay_seconds = open_count * (MAX_TRANSMISSION_SECONDS + MAX_DELAY_SECONDS) if len(first_tracks) > 1 else 0
        self._delay_samples = delay_seconds * SAMPLE_RATE

    def add_segments(self, track: int, segments: list[Segment]) -> None:
        self._pending += [(segment, track) for segment in segments]

    def pop_transmissions(self, sample_count: float) -> Iterator[Transmission]:
        """Yield the transmissions that no audio after the first `sample_count` samples can precede or replace."""
        self._pending.sort(key=lambda entry: (entry[0].start, entry[1]))
        while self._pending and self._pending[0][0].start < sample_count - self._delay_samples:
            segment, track = self._pending.pop(0)
            first_track = self._first_tracks[track]
            if first_track not in self._selectors:
                yield self._build_transmission(segment, track)
                continue
            candidates = {}
            for other, other_track in [(segment, track), *self._pop_overlapping_segments(segment, first_track)]:
                copy = Copy.from_samples(other.samples, other.start / SAMPLE_RATE, other_track)
                candidates[copy] = self._build_transmission(other, other_track)
            for selection in self._selectors[first_track].select_transmissions(candidates):
                yield selection.transmission

    def _pop_overlapping_segments(self, segment: Segment, first_track: int) -> list[tuple[Segment, int]]:
        overlapping = []
        remaining = []
        for other, track in self._pending:
            if self._first_tracks[track] == first_track and other.start < segment.end:
                overlapping.append((other, track))
            else:
                remaining.append((other, track))
        self._pending = remaining
        return overlapping

    def _build_transmission(self, segment: Segment, track: int) -> Transmission:
        track_number = self._first_tracks[track] + 1 if self._has_several_frequencies else None
        return self._recording.build_transmission(segment, track_number)


def _select_tracks(recording: Recording, track_count: int) -> dict[int, int]:
    """Return `group_tracks` of the distinct tracks, which takes extra passes. Each track of a pipe is distinct."""
    if track_count == 1 or not is_rereadable(recording.path, recording.content):
        return {track: track for track in range(track_count)}

    def read_undamaged_blocks() -> Iterator[Floats]:
        with recording.open() as file, suppress(InputError):  # the last pass reports the damage
            yield from file.read_blocks()

    tracks = find_distinct_tracks(read_undamaged_blocks(), track_count)
    return group_tracks(read_undamaged_blocks() if len(tracks) > 1 else [], tracks)
