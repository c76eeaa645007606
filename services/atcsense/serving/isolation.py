"""Distinguishes a poison record, which crashes whatever processes it, from an outage.

A record that was in flight during a failure is a suspect. A suspect is retried alone, and only after a known-good
probe has succeeded for a random delay. Only failures of those isolated attempts are counted, so an outage counts
nothing. The delay keeps other processes' suspects from being in flight at each of a poison record's crashes.
"""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from atcsense.core.retry import TRANSIENT_ERRORS
from atcsense.core.types import Seconds
from atcsense.errors import InputError, OverloadedError, UnavailableError

MAX_RETRY_DELAYS: tuple[Seconds, ...] = (1, 3, 9, 27)
"""The upper bound of the random delay before each isolated attempt. A record that fails all of them is poison."""
PROBE_TEXT = "speedbird one turn left"

# Longer than a caller's backoff, so that an attempt starts at its random time and not on the backoff's schedule.
_MAX_SLEEP_SECONDS = 3


class PoisonRecordError(InputError):
    """Every isolated attempt of a record failed, while the probe succeeded before and after each."""


@dataclass
class FailureHistory:
    """The failures of one record. The caller keeps this between calls of `Isolator.run_attempt`."""

    is_suspect: bool = False
    failure_count: int = 0
    """The number of isolated attempts that failed."""
    is_in_flight: bool = False
    """Whether an isolated attempt is running. If the process dies now, that attempt has failed."""
    last_error: str = ""
    longest_failure_seconds: Seconds = 0
    retry_time: float | None = None
    """On the monotonic clock. None until the probe succeeds."""


class Isolator:
    """Runs attempts to process records. Use one instance for each process.

    `probe` sends known-good input to every service, and raises if one fails.
    """

    def __init__(self, probe: Callable[[], object]) -> None:
        self._probe = probe
        self._lock = _ReadWriteLock()

    def run_attempt[Result](
        self, action: Callable[[], Result], history: FailureHistory, save_history: Callable[[], None] = lambda: None
    ) -> Result:
        """Return the result of `action`, and update `history`.

        `save_history` is called before and after an isolated attempt, and returns once `history` is durable.
        Raise UnavailableError if the caller must call again, PoisonRecordError if it must not, and whatever else
        `action` raises.
        """
        if not history.is_suspect:
            with self._lock.hold_shared(), _record_failure(history):
                return action()
        with self._lock.hold_shared():
            self._run_probe(history)
        if history.failure_count >= len(MAX_RETRY_DELAYS):
            raise PoisonRecordError(
                f"the record failed {history.failure_count} isolated attempts while other input succeeded, "
                f"so it crashes a process or times out: {history.last_error}"
            )
        _wait_for_retry_time(history)
        with self._lock.hold_exclusive():
            self._run_probe(history)  # the lock's previous holder may have crashed a service
            history.retry_time = None
            history.is_in_flight = True
            try:
                save_history()
                with _record_failure(history):
                    return action()
            finally:
                history.is_in_flight = False
                save_history()  # under the lock, or another record's crash would be counted against this one

    def _run_probe(self, history: FailureHistory) -> None:
        try:
            self._probe()
        except Exception as error:
            history.retry_time = None
            if isinstance(error, TRANSIENT_ERRORS):
                raise
            raise UnavailableError(f"the known-good probe failed: {error}") from error


def _wait_for_retry_time(history: FailureHistory) -> None:
    if history.retry_time is None:
        # A service that keeps crashing by itself must not appear healthy, so the probe must succeed for as long as
        # an attempt lasts.
        delay = history.longest_failure_seconds + random.uniform(0, MAX_RETRY_DELAYS[history.failure_count])
        history.retry_time = time.monotonic() + delay
    remaining_seconds = history.retry_time - time.monotonic()
    if remaining_seconds > _MAX_SLEEP_SECONDS:
        raise UnavailableError(
            f"{history.last_error}; the record's next isolated attempt is in {remaining_seconds:.0f} s"
        )
    time.sleep(max(0, remaining_seconds))


@contextmanager
def _record_failure(history: FailureHistory) -> Iterator[None]:
    start_time = time.monotonic()
    try:
        yield
    except OverloadedError:  # the service responded, so it has not crashed
        raise
    except UnavailableError as error:
        history.is_suspect = True
        history.last_error = str(error)
        if history.is_in_flight:
            history.failure_count += 1
            history.longest_failure_seconds = max(history.longest_failure_seconds, time.monotonic() - start_time)
        raise


class _ReadWriteLock:
    """A waiting exclusive holder blocks new shared holders, so that it cannot starve."""

    def __init__(self) -> None:
        self._entry_lock = threading.Lock()
        self._release_condition = threading.Condition()
        self._shared_count = 0

    @contextmanager
    def hold_shared(self) -> Iterator[None]:
        with self._entry_lock, self._release_condition:
            self._shared_count += 1
        try:
            yield
        finally:
            with self._release_condition:
                self._shared_count -= 1
                self._release_condition.notify_all()

    @contextmanager
    def hold_exclusive(self) -> Iterator[None]:
        with self._entry_lock:
            with self._release_condition:
                self._release_condition.wait_for(lambda: self._shared_count == 0)
            yield
