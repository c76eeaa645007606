"""Plays one frequency's schedule in real time, and records the responses."""

import threading
import time
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from atcsense.core.types import Seconds
from atcsense.v1.audio_pb2 import AudioChunk
from atcsense_loadtest.load.traffic import Schedule


@dataclass
class TransmissionRecord:
    """One detected transmission and its first response. Times are relative to the start of the schedule."""

    start_time: Seconds
    close_time: Seconds | None = None
    """The scheduled time of the chunk at which the segmenter ended the transmission."""
    response_time: Seconds | None = None
    text: str = ""
    response_count: int = 0


@dataclass
class Player:
    """The sender of one frequency.

    Every time is measured against the schedule, so a slow server or a slow generator can only worsen the results.
    """

    name: str
    schedule: Schedule
    monotonic_start_time: float
    stopped: threading.Event
    transmissions: dict[str, TransmissionRecord] = field(default_factory=dict)
    """The record of each transmission, by transmission ID."""
    chunk_times: array[float] = field(default_factory=lambda: array("d"))
    """The scheduled time of each chunk that was sent, by chunk index."""
    wake_up_delays: array[float] = field(default_factory=lambda: array("f"))
    """The seconds by which each sleep overran its chunk's scheduled time."""
    max_backpressure_seconds: Seconds = 0
    """The longest time after its scheduled time at which the target requested a chunk."""
    error: str = ""

    @property
    def start_time(self) -> datetime:
        """The start of the schedule in UTC."""
        return datetime.fromtimestamp(time.time() - self.elapsed_seconds, UTC)

    @property
    def elapsed_seconds(self) -> Seconds:
        """The time since the start of the schedule, which is negative before it."""
        return time.monotonic() - self.monotonic_start_time

    def stream_chunks(self) -> Iterator[AudioChunk]:
        """Yield each chunk at its scheduled time, or immediately if that has passed, so the schedule never drifts."""
        for scheduled_time, chunk in self.schedule.generate_chunks():
            if self.stopped.is_set():
                return
            remaining_seconds = scheduled_time - self.elapsed_seconds
            if remaining_seconds > 0:
                time.sleep(remaining_seconds)
                self.wake_up_delays.append(self.elapsed_seconds - scheduled_time)
            else:
                self.max_backpressure_seconds = max(self.max_backpressure_seconds, -remaining_seconds)
            self.chunk_times.append(scheduled_time)
            yield chunk

    def record_response(self, transmission_id: str, text: str) -> None:
        """Count a response, and store its time and `text` if it is the transmission's first."""
        record = self.transmissions[transmission_id]
        record.response_count += 1
        if record.response_time is None:
            record.response_time = self.elapsed_seconds
            record.text = text
