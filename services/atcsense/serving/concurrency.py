"""Limits the number of concurrent recognitions. Further transmissions wait in order of arrival."""

import os
import threading
from collections import deque
from contextlib import suppress
from math import ceil
from pathlib import Path

from atcsense.core.types import Floats
from atcsense.errors import DeadlineError
from atcsense.recognition.protocol import RecognitionStage
from atcsense.serving.deadline import call_on_cancel, raise_if_deadline_exceeded
from atcsense.serving.telemetry import metrics
from atcsense.serving.telemetry.stages import time_stage
from atcsense.v1.flight_pb2 import Context
from atcsense.v1.recognition_pb2 import Recognition


def get_usable_core_count() -> int:
    """Return the number of cores that this process may use, capped by its container's CPU limit."""
    core_count = os.process_cpu_count() or 1
    with suppress(OSError, ValueError):  # the file is missing, or the quota is "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        core_count = min(core_count, ceil(quota / period))
    return core_count


class ConcurrencyLimiter:
    """A recognition stage with a FIFO queue. The limits on calls, streams and partitions bound the queue's length."""

    def __init__(self, recognition: RecognitionStage, max_concurrency: int) -> None:
        self._recognition = recognition
        self._free_slot_count = max_concurrency
        self._waiters: deque[threading.Event] = deque()
        self._lock = threading.Lock()
        metrics.queue_depth.add_source(lambda: {"recognition": len(self._waiters)})

    @property
    def is_busy(self) -> bool:
        """Whether another recognition would have to wait."""
        return self._free_slot_count == 0

    def recognise(self, features: Floats, context: Context) -> Recognition:
        """Wait for a free slot, and return the recognition. Raise DeadlineError if the call ends first."""
        with time_stage("queue"):
            self._acquire_slot()
        try:
            raise_if_deadline_exceeded()  # the call may have ended during the wait
            return self._recognition.recognise(features, context)
        finally:
            self._release_slot()

    def _acquire_slot(self) -> None:
        with self._lock:
            if self._free_slot_count:
                self._free_slot_count -= 1
                return
            waiter = threading.Event()
            self._waiters.append(waiter)
        with call_on_cancel(waiter.set):
            waiter.wait()
        with self._lock:
            if waiter in self._waiters:  # `_release_slot` would have removed it, so cancellation ended the wait
                self._waiters.remove(waiter)
                raise DeadlineError("the call was cancelled, or its deadline passed, while it waited for recognition")

    def _release_slot(self) -> None:
        with self._lock:
            if self._waiters:
                self._waiters.popleft().set()
            else:
                self._free_slot_count += 1
