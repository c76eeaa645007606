"""Finds the transmissions in one channel's continuous audio."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from atcsense.audio import carrier
from atcsense.audio.activity import FRAME_SAMPLES, FRAMES_PER_SECOND, ActivityMeter, Frame
from atcsense.core.types import Samples

MAX_TRANSMISSION_SECONDS = 28

_MAX_TRANSMISSION_FRAMES = MAX_TRANSMISSION_SECONDS * FRAMES_PER_SECOND
_END_PAUSE_FRAMES = 40
_KEYED_END_PAUSE_FRAMES = 100  # while the radio reports that the key is pressed, or its squelch is stuck open
# Padding around the voiced frames. Words start and end unvoiced, and the last word often fades into the noise.
_LEADING_FRAMES = 20
_TRAILING_FRAMES = 32
_MIN_VOICED_FRAMES = 4
_SPLIT_SEARCH_FRAMES = 250  # the final frames of an overlong transmission that are searched for a pause


class Segment(NamedTuple):
    """A contiguous range of a stream's samples."""

    start: int
    """The index of the first sample in the stream."""
    samples: Samples

    @property
    def end(self) -> int:
        """The index after the last sample."""
        return self.start + len(self.samples)


@dataclass
class _OpenTransmission:
    """A transmission in progress. Frame indices count from the start of the stream."""

    start_frame: int
    voiced_indices: list[int] = field(default_factory=list)
    frames: list[Frame] = field(default_factory=list)
    """Every frame from the first voiced one on."""

    @property
    def speech_end_frame(self) -> int:
        """The index after the last voiced frame."""
        return self.voiced_indices[-1] + 1

    @property
    def speech_frames(self) -> list[Frame]:
        """The frames from the first voiced one to the last."""
        return self.frames[: self.speech_end_frame - self.voiced_indices[0]]

    @property
    def pause_frames(self) -> list[Frame]:
        """The frames after the last voiced one."""
        return self.frames[self.speech_end_frame - self.voiced_indices[0] :]


class Segmenter:
    """Segments a stream, buffering only the open transmission. Boundaries do not depend on how it is chunked.

    The audio starts at `first_frame` of the stream. Frames before `finalised_frame` only initialise the noise floor, so
    a resumed stream gets the same boundaries as an uninterrupted one. `is_keyed` means that the radio reports a pressed
    key throughout.
    """

    def __init__(self, first_frame: int = 0, finalised_frame: int = 0, is_keyed: bool = False) -> None:
        self._meter = ActivityMeter()
        self._buffer = np.zeros(0, np.float32)
        self._buffer_start_frame = first_frame
        self._frame_index = first_frame
        self._last_end_frame = max(first_frame, finalised_frame)
        self._is_keyed = is_keyed
        self._was_voiced = False
        self._transmission: _OpenTransmission | None = None

    @property
    def finalised_frame(self) -> int:
        """The earliest frame at which the open transmission or a future one can start."""
        if self._transmission:
            return self._transmission.start_frame
        return self._get_padded_start(self._frame_index)

    @property
    def is_idle(self) -> bool:
        """Whether no transmission is open."""
        return self._transmission is None

    def get_open_segment(self) -> Segment | None:
        """Return the audio of the open transmission, or None until it has enough voiced frames to be kept."""
        transmission = self._transmission
        if transmission is None or len(transmission.voiced_indices) < _MIN_VOICED_FRAMES:
            return None
        samples = self._buffer[self._to_buffer_index(transmission.start_frame) :]
        return Segment(transmission.start_frame * FRAME_SAMPLES, samples)

    def push(self, samples: Samples) -> list[Segment]:
        """Append `samples` to the stream, and return the transmissions that they close."""
        self._buffer = np.concatenate([self._buffer, samples])
        closed: list[Segment] = []
        for frame in self._meter.measure(samples, skip_unvoiced=self._transmission is None):
            if frame.is_voiced or self._transmission or self._was_voiced:
                closed += self._process_frame(frame)
            self._frame_index += 1
        first_retained_frame = min(self.finalised_frame, self._frame_index)
        self._buffer = self._buffer[self._to_buffer_index(first_retained_frame) :]
        self._buffer_start_frame = first_retained_frame
        return closed

    def finish(self) -> list[Segment]:
        """Close and return the open transmission, if any, at the end of the stream."""
        if self._transmission is None:
            return []
        return list(self._close_transmission(self._transmission.speech_end_frame + _TRAILING_FRAMES))

    def _to_buffer_index(self, frame_index: int) -> int:
        return (frame_index - self._buffer_start_frame) * FRAME_SAMPLES

    def _get_padded_start(self, first_voiced_index: int) -> int:
        """Return the start frame of a transmission whose speech is detected at `first_voiced_index`."""
        return max(self._last_end_frame, first_voiced_index - 1 - _LEADING_FRAMES)

    def _process_frame(self, frame: Frame) -> Iterator[Segment]:
        # Speech needs two consecutive voiced frames, because a single one is as likely to be noise.
        is_speech = frame.is_voiced and self._was_voiced and self._frame_index >= self._last_end_frame
        self._was_voiced = frame.is_voiced
        if is_speech:
            if self._transmission:
                release_index = self._find_key_release(self._transmission)
                if release_index is not None:
                    trailing_count = min(release_index, _TRAILING_FRAMES)
                    yield from self._close_transmission(self._transmission.speech_end_frame + trailing_count)
            if self._transmission is None:
                self._transmission = _OpenTransmission(self._get_padded_start(self._frame_index))
            self._transmission.voiced_indices.append(self._frame_index)

        transmission = self._transmission
        if transmission is None:
            return
        transmission.frames.append(frame)
        if self._has_ended(transmission):
            end_frame = min(transmission.speech_end_frame + _TRAILING_FRAMES, self._frame_index + 1)
            yield from self._close_transmission(end_frame)
        elif self._frame_index - transmission.start_frame >= _MAX_TRANSMISSION_FRAMES:
            yield from self._split_overlong_transmission(transmission)

    def _find_key_release(self, transmission: _OpenTransmission) -> int | None:
        """Return the index of a key release in `transmission.pause_frames`, or None."""
        voiced_indices = transmission.voiced_indices
        is_long_pause = self._frame_index - voiced_indices[-1] > carrier.MIN_KEY_RELEASE_PAUSE_FRAMES
        if self._is_keyed or not is_long_pause or len(voiced_indices) < _MIN_VOICED_FRAMES:
            return None
        voiced_frames = [transmission.frames[index - voiced_indices[0]] for index in voiced_indices]
        return carrier.find_key_release(voiced_frames, transmission.pause_frames)

    def _has_ended(self, transmission: _OpenTransmission) -> bool:
        pause_length = self._frame_index - transmission.voiced_indices[-1]
        if self._is_keyed:
            return pause_length >= _KEYED_END_PAUSE_FRAMES
        if pause_length < carrier.MIN_CARRIER_LOSS_PAUSE_FRAMES:
            return False
        if pause_length >= _END_PAUSE_FRAMES:
            return True
        return carrier.is_carrier_lost(transmission.speech_frames, transmission.pause_frames)

    def _split_overlong_transmission(self, transmission: _OpenTransmission) -> Iterator[Segment]:
        """Close `transmission` in the middle of its longest recent pause, and reopen the speech after that pause."""
        search_start = self._frame_index - _SPLIT_SEARCH_FRAMES
        recent_indices = [index for index in transmission.voiced_indices if index > search_start]
        gaps = np.diff([*recent_indices, self._frame_index + 1])
        split_frame = recent_indices[int(gaps.argmax())] + (int(gaps.max()) + 1) // 2
        yield from self._close_transmission(split_frame)
        remaining_indices = [index for index in recent_indices if index >= split_frame]
        if remaining_indices:
            start_frame = max(split_frame, remaining_indices[0] - 1 - _LEADING_FRAMES)
            remaining_frames = transmission.frames[remaining_indices[0] - transmission.voiced_indices[0] :]
            self._transmission = _OpenTransmission(start_frame, remaining_indices, remaining_frames)

    def _close_transmission(self, end_frame: int) -> Iterator[Segment]:
        """Close the open transmission at `end_frame`, and yield it unless it has too few voiced frames."""
        transmission = self._transmission
        self._transmission = None
        if transmission and len(transmission.voiced_indices) >= _MIN_VOICED_FRAMES:
            self._last_end_frame = end_frame
            samples = self._buffer[self._to_buffer_index(transmission.start_frame) : self._to_buffer_index(end_frame)]
            yield Segment(transmission.start_frame * FRAME_SAMPLES, samples.copy())
