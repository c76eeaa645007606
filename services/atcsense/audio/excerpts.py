"""Reads time spans out of recordings, for the rows of a manifest."""

from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np

from atcsense.audio.features import SAMPLE_RATE
from atcsense.audio.segmenter import Segment
from atcsense.audio.transmissions import Recording
from atcsense.core.types import Floats, Seconds
from atcsense.errors import InputError

MAX_EXCERPT_SECONDS = 300
_MAX_OVERRUN_SECONDS = 1.0  # annotations often end slightly after the end of the file


class ExcerptReader:
    """Keeps the last recording open, so that spans in ascending order need only one decoding pass."""

    def __init__(self) -> None:
        self._exit_stack = ExitStack()
        self._recording: Recording | None = None
        self._blocks: Iterator[Floats] = iter(())
        self._buffer = np.zeros((0, 1), np.float32)
        self._buffer_start = 0

    def close(self) -> None:
        """Close the open recording. The reader can still be used."""
        self._blocks = iter(())  # releases the resampler, which otherwise reports a leak at exit
        self._exit_stack.close()
        self._recording = None

    def read(self, recording: Recording, start: Seconds, end: Seconds | None) -> Segment:
        """Return the loudest track of `recording` from `start` to `end`, or to the end of the file if `end` is None.

        Raises InputError if the file is unreadable, or the span is outside it or longer than MAX_EXCERPT_SECONDS.
        """
        start_sample = round(start * SAMPLE_RATE)
        end_sample = round(min(end or np.inf, start + MAX_EXCERPT_SECONDS + 1) * SAMPLE_RATE)
        if recording != self._recording or start_sample < self._buffer_start:
            self._open_recording(recording)
        try:
            self._fill_buffer(start_sample, end_sample)
        except InputError:
            self.close()
            raise

        samples = self._buffer[: end_sample - start_sample]
        if len(samples) > MAX_EXCERPT_SECONDS * SAMPLE_RATE:
            raise InputError(f"{recording.path}: a row is one transmission, of at most {MAX_EXCERPT_SECONDS} s")
        buffer_end = self._buffer_start + len(self._buffer)
        if not len(samples) or (end and end_sample > buffer_end + _MAX_OVERRUN_SECONDS * SAMPLE_RATE):
            raise InputError(
                f"{recording.path}: ends at {buffer_end / SAMPLE_RATE:.2f} s, before the end of the row's span"
            )
        loudest_track = samples.var(axis=0).argmax()
        return Segment(start_sample, samples[:, loudest_track])

    def _open_recording(self, recording: Recording) -> None:
        self.close()
        file = self._exit_stack.enter_context(recording.open())
        self._recording = recording
        self._blocks = file.read_blocks()
        self._buffer = np.zeros((0, file.track_count), np.float32)
        self._buffer_start = 0

    def _fill_buffer(self, start_sample: int, end_sample: int) -> None:
        """Decode up to `end_sample` or the end of the file, and discard the samples before `start_sample`."""
        blocks = [self._buffer]
        buffer_end = self._buffer_start + len(self._buffer)
        while buffer_end < end_sample and (block := next(self._blocks, None)) is not None:
            if buffer_end <= start_sample:
                blocks = []
                self._buffer_start = buffer_end
            blocks.append(block)
            buffer_end += len(block)
        discarded_count = min(start_sample, buffer_end) - self._buffer_start
        self._buffer = np.concatenate(blocks)[discarded_count:]
        self._buffer_start += discarded_count
