"""Assigns timestamps to audio that has none."""

from atcsense.core.types import Seconds
from atcsense.flights.formats.reports import Epoch
from atcsense.v1.audio_pb2 import AudioChunk

_MAX_DRIFT_RATIO = 0.01
_STALL_THRESHOLD_SECONDS = 5
_STALL_CORRECTION_SECONDS = 0.4  # per chunk, and less than the timestamp jump that ends a transmission


class AudioClock:
    """Advances by the audio's duration and follows the earliest arrivals, which tolerates jitter and clock drift."""

    def __init__(self) -> None:
        self._next_start_time: Epoch | None = None

    def set_timestamp(self, chunk: AudioChunk, duration: Seconds, arrival_time: Epoch) -> AudioChunk:
        """Set `chunk.time` to the estimated time of its first sample, and return `chunk`."""
        latest_start_time = arrival_time - duration
        expected_start_time = latest_start_time if self._next_start_time is None else self._next_start_time
        has_stalled = latest_start_time - expected_start_time > _STALL_THRESHOLD_SECONDS
        max_correction = _STALL_CORRECTION_SECONDS if has_stalled else _MAX_DRIFT_RATIO * duration
        start_time = min(latest_start_time, expected_start_time + max_correction)
        self._next_start_time = start_time + duration
        chunk.time.FromMicroseconds(round(start_time * 1e6))
        return chunk
