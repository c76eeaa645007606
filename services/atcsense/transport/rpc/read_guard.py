"""Bounds the memory of messages that have only partly arrived.

gRPC buffers a whole message before Python learns its size, and Python has no access to gRPC's resource quota. An idle
stream always has a read pending, so reads cannot each reserve the largest size. The process's resident memory is the
only measure of those buffers, and cancelling a read is the only way to free one.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from math import inf
from pathlib import Path

from atcsense.core.types import Seconds
from atcsense.serving.deadline import raise_if_deadline_exceeded

_POLL_INTERVAL_SECONDS = 0.01
_BASELINE_WINDOW_SECONDS = 60
_CANCELLATION_PERIOD_SECONDS = 0.5
_GROWTH_THRESHOLD_BYTES = 32 * 2**20
_MAX_CONTAINER_FRACTION = 0.55
# Bytes above the ceiling, as fractions of the budget. Unary reads are cancelled first, and those of live streams last.
_SLOW_STREAM_EXCESS_FRACTION = 0.1
_ANY_STREAM_EXCESS_FRACTION = 0.2
# A shorter read probably belongs to a small request, or to a live stream between two chunks.
_MIN_UNARY_READ_SECONDS = 0.02
_MIN_STREAM_READ_SECONDS = 0.2
_UNARY_READ_SLOT_COUNT = 3
_SLOT_TIMEOUT_SECONDS = 0.05
_CONTAINER_LIMIT_FILES = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def get_container_limit() -> float:
    """Return the container's memory limit in bytes, or infinity."""
    for path in _CONTAINER_LIMIT_FILES:
        with suppress(OSError, ValueError):
            return int(Path(path).read_text())
    return inf


@dataclass(eq=False)
class _PendingRead:
    cancel: Callable[[], None]
    is_stream: bool
    start_time: Seconds
    has_slot: bool


class ReadGuard:
    """Cancels slow reads while resident memory grows above a ceiling.

    The ceiling is `budget_bytes` above the last minute's minimum, or a fraction of `container_bytes` if that is lower.
    Only a few unary requests are read at a time. A slow read releases its slot while memory is not growing.
    """

    def __init__(
        self, budget_bytes: int, container_bytes: float, clock: Callable[[], Seconds] = time.monotonic
    ) -> None:
        self._budget_bytes = budget_bytes
        self._container_bytes = container_bytes
        self._clock = clock
        self._reads: dict[_PendingRead, None] = {}  # oldest first
        self._lock = threading.Lock()
        self._slots = threading.Semaphore(_UNARY_READ_SLOT_COUNT)
        self._window_minima: deque[tuple[Seconds, int]] = deque()
        self._trigger_bytes = inf
        self._cancel_until = -inf
        self._streams_exempt_until = -inf

    @contextmanager
    def track_read(self, cancel: Callable[[], None], is_stream: bool) -> Iterator[None]:
        """Wrap one blocking read. `cancel` must interrupt the read, and is called from another thread."""
        while not (is_stream or self._slots.acquire(timeout=_SLOT_TIMEOUT_SECONDS)):
            raise_if_deadline_exceeded()
        read = _PendingRead(cancel, is_stream, self._clock(), has_slot=not is_stream)
        with self._lock:
            self._reads[read] = None
        try:
            yield
        finally:
            with self._lock:
                self._reads.pop(read, None)
                self._release_slot(read)

    def run(self, get_resident_bytes: Callable[[], int], stopped: threading.Event) -> None:
        """Call `check_memory` until `stopped` is set."""
        while not stopped.wait(_POLL_INTERVAL_SECONDS):
            self.check_memory(get_resident_bytes())

    def check_memory(self, resident_bytes: int) -> None:
        """Process one memory sample. High but constant usage cancels nothing, since no read is adding to it."""
        now = self._clock()
        baseline_bytes = self._update_baseline(now, resident_bytes)
        ceiling_bytes = min(baseline_bytes + self._budget_bytes, _MAX_CONTAINER_FRACTION * self._container_bytes)
        excess_bytes = resident_bytes - ceiling_bytes
        if resident_bytes > self._trigger_bytes:
            self._cancel_until = now + _CANCELLATION_PERIOD_SECONDS
            self._trigger_bytes = resident_bytes + _GROWTH_THRESHOLD_BYTES
        self._trigger_bytes = min(self._trigger_bytes, resident_bytes + _GROWTH_THRESHOLD_BYTES)
        if excess_bytes > 0 and now < self._cancel_until:
            for read in self._remove_slow_reads(now, excess_bytes / self._budget_bytes):
                read.cancel()
        if now >= self._cancel_until:
            with self._lock:
                for read in self._reads:
                    if read.has_slot and now - read.start_time > _SLOT_TIMEOUT_SECONDS:
                        self._release_slot(read)

    def _release_slot(self, read: _PendingRead) -> None:
        if read.has_slot:
            read.has_slot = False
            self._slots.release()

    def _update_baseline(self, now: Seconds, resident_bytes: int) -> int:
        """Add a sample to the sliding window, and return the window's minimum."""
        while self._window_minima and self._window_minima[-1][1] >= resident_bytes:
            self._window_minima.pop()
        self._window_minima.append((now, resident_bytes))
        while self._window_minima[0][0] < now - _BASELINE_WINDOW_SECONDS:
            self._window_minima.popleft()
        return self._window_minima[0][1]

    def _remove_slow_reads(self, now: Seconds, excess_fraction: float) -> list[_PendingRead]:
        with self._lock:
            unary_reads = [read for read in self._reads if not read.is_stream]
            # The oldest read continues, so that one of many large calls completes.
            slow_reads = [read for read in unary_reads[1:] if now - read.start_time > _MIN_UNARY_READ_SECONDS]
            if slow_reads and now > self._streams_exempt_until + _CANCELLATION_PERIOD_SECONDS:
                # The unary reads are the probable cause, and their buffers are freed only after a delay.
                self._streams_exempt_until = now + _MIN_STREAM_READ_SECONDS
            if excess_fraction > _SLOW_STREAM_EXCESS_FRACTION and now > self._streams_exempt_until:
                min_age = 0 if excess_fraction > _ANY_STREAM_EXCESS_FRACTION else _MIN_STREAM_READ_SECONDS
                slow_reads += [read for read in self._reads if read.is_stream and now - read.start_time >= min_age]
            for read in slow_reads:
                del self._reads[read]
        return slow_reads
