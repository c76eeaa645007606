"""Decides when a live stream's sender has been silent for too long."""

from collections.abc import Callable
from math import inf

from atcsense.core.types import Seconds

SILENCE_TIMEOUT_SECONDS = 1.5
"""How long after the next chunk was due an open transmission is closed without it."""

_STALL_THRESHOLD_SECONDS = (
    0.25  # waking this late means that the process was suspended, and chunks may be waiting unread
)
_CAUGHT_UP_WAIT_SECONDS = 0.03


class SilenceTimer:
    """Owns all of a stream's timing state. Not thread-safe: the caller holds one lock around every method.

    The timer runs only while the reader waits for a request, so time blocked on a full queue is not counted as silence.
    """

    def __init__(self, clock: Callable[[], Seconds]) -> None:
        self._clock = clock
        self._read_start_time = clock()
        self._deadline = self._read_start_time + SILENCE_TIMEOUT_SECONDS
        self._remaining_seconds = SILENCE_TIMEOUT_SECONDS
        self._stall_end_time = -inf
        self._poll_deadline: Seconds | None = None

    @property
    def has_expired(self) -> bool:
        """Whether the open transmission is due to be closed."""
        return self._clock() > max(self._deadline, self._stall_end_time)

    def start_read(self) -> None:
        """Record that the reader is requesting the next message."""
        self._read_start_time = self._clock()

    def pause(self) -> bool:
        """Stop the timer. Return whether the reader had to wait for its request, and so has no backlog."""
        now = self._clock()
        self._remaining_seconds = self._deadline - now
        self._deadline = inf
        return now - self._read_start_time > _CAUGHT_UP_WAIT_SECONDS

    def reset(self, chunk_seconds: Seconds) -> None:
        """While paused, restart the timeout for a chunk that lasts `chunk_seconds`."""
        self._remaining_seconds = SILENCE_TIMEOUT_SECONDS + chunk_seconds

    def resume(self) -> None:
        """Continue with the time that remained at `pause`, or that `reset` set."""
        self._deadline = self._clock() + self._remaining_seconds

    def was_silent(self, is_finished: bool) -> bool:
        """While paused, return whether silence came before the request.

        While the consumer polls, real silence closes the audio. So the gap was a stall unless `is_finished`.
        """
        was_polled = self._poll_deadline is not None or self._clock() < self._stall_end_time
        return self._remaining_seconds < 0 and (is_finished or not was_polled)

    def start_poll(self) -> Seconds:
        """Record that the consumer waits for an item. Return its timeout."""
        now = self._clock()
        remaining = max(self._deadline, self._stall_end_time) - now
        timeout = remaining if 0 < remaining < SILENCE_TIMEOUT_SECONDS else SILENCE_TIMEOUT_SECONDS
        self._poll_deadline = now + timeout
        return timeout

    def end_poll(self) -> None:
        """Record that the wait has ended. If the wait ended late, expiry is postponed."""
        now = self._clock()
        if self._poll_deadline is not None and now > self._poll_deadline + _STALL_THRESHOLD_SECONDS:
            self._stall_end_time = now + SILENCE_TIMEOUT_SECONDS
        self._poll_deadline = None
