"""Retries with exponential backoff and jitter, which a `threading.Event` can interrupt."""

import logging
import random
import threading
from collections.abc import Callable
from contextlib import suppress
from math import inf
from typing import Any

from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt, stop_after_delay
from tenacity.stop import stop_base

from atcsense.core.types import Seconds
from atcsense.errors import AccessError, InputError, ModelError, UnavailableError

TRANSIENT_ERRORS = UnavailableError, AccessError, ModelError
"""Failures of a dependency or its credentials. The input is not at fault, so it must not be discarded."""

type RetryCallback = Callable[[BaseException, int], None]
"""Receives the error and the number of the failed attempt, starting at 1."""

_log = logging.getLogger(__name__)
_jitter_generator = random.SystemRandom()  # independent of `random.seed`, so replicas never share a sequence
_MIN_JITTER_FACTOR = 0.5
_TRANSIENT_INITIAL_DELAY_SECONDS = 0.1
_TRANSIENT_MAX_DELAY_SECONDS = 2.0
_ATTEMPTS_PER_WARNING = 15
_UNEXPECTED_ERROR_DELAY_SECONDS = 1.0
_UNEXPECTED_ERROR_MAX_ATTEMPTS = 3


class Backoff:
    """A delay that doubles from `initial_seconds` up to `max_seconds`.

    Jitter shortens each delay by up to half, so that clients that fail together do not retry together.
    """

    def __init__(self, initial_seconds: Seconds = 0.25, max_seconds: Seconds = 30) -> None:
        self._initial_seconds = initial_seconds
        self._max_seconds = max_seconds
        self._nominal_seconds = initial_seconds

    def get_next_delay(self) -> Seconds:
        """Return the delay before the next attempt, and double the one after it."""
        delay = self._nominal_seconds * _jitter_generator.uniform(_MIN_JITTER_FACTOR, 1)
        self._nominal_seconds = min(2 * self._nominal_seconds, self._max_seconds)
        return delay

    def reset(self) -> None:
        """Restart from `initial_seconds`, after an attempt has made progress."""
        self._nominal_seconds = self._initial_seconds


def retry_transient_errors[Result](
    operation: Callable[[], Result], stopped: threading.Event, timeout: Seconds = inf
) -> Result:
    """Return the result of `operation`, retrying it after TRANSIENT_ERRORS.

    Raises the last error once `stopped` is set or `timeout` has passed. There is always at least one attempt.
    """

    def log_warning(error: BaseException, attempt_number: int) -> None:
        if (attempt_number - 1) % _ATTEMPTS_PER_WARNING == 0 and not stopped.is_set():
            _log.warning("%s; retrying", error)

    backoff = Backoff(_TRANSIENT_INITIAL_DELAY_SECONDS, _TRANSIENT_MAX_DELAY_SECONDS)
    return _retry(operation, stopped, _is_transient, backoff, timeout=timeout, on_retry=log_warning)


def retry_unexpected_errors[Result](operation: Callable[[], Result], stopped: threading.Event) -> Result:
    """Act as `retry_transient_errors`, and also retry twice after an error of another type, such as a connection reset.

    InputError is never retried.
    """
    backoff = Backoff(_UNEXPECTED_ERROR_DELAY_SECONDS, _UNEXPECTED_ERROR_DELAY_SECONDS)
    # `stopped` only skips the delays: callers reject the input after such an error, so it must get every attempt.
    retrying = _build_retrying(
        _is_unexpected, backoff, stop_after_attempt(_UNEXPECTED_ERROR_MAX_ATTEMPTS), stopped.wait
    )
    return retrying(lambda: retry_transient_errors(operation, stopped))


def run_until_stopped(
    operation: Callable[[], object],
    stopped: threading.Event,
    *,
    error_types: tuple[type[Exception], ...],
    backoff: Backoff,
    on_retry: RetryCallback,
) -> None:
    """Call `operation` repeatedly until `stopped` is set. Only errors that are not of `error_types` are raised.

    An error of `error_types` is passed to `on_retry`, and the next call waits for `backoff`.
    """
    while not stopped.is_set():
        with suppress(*error_types):  # raised only once `stopped` is set
            _retry(operation, stopped, lambda error: isinstance(error, error_types), backoff, on_retry=on_retry)


def _retry[Result](
    operation: Callable[[], Result],
    stopped: threading.Event,
    is_retryable: Callable[[BaseException], bool],
    backoff: Backoff,
    *,
    on_retry: RetryCallback,
    timeout: Seconds = inf,
) -> Result:
    """Return the result of `operation`. Raises its last error once `stopped` is set or `timeout` has passed."""
    last_error: BaseException

    def record_error(state: RetryCallState) -> None:
        nonlocal last_error
        error = state.outcome.exception() if state.outcome else None
        assert error is not None
        last_error = error
        on_retry(error, state.attempt_number)

    def sleep_or_raise(seconds: Seconds) -> None:
        if stopped.wait(seconds):  # tenacity would otherwise make one more attempt
            raise last_error

    retrying = _build_retrying(is_retryable, backoff, stop_after_delay(timeout), sleep_or_raise)
    retrying.after = record_error
    return retrying(operation)


def _build_retrying(
    is_retryable: Callable[[BaseException], bool], backoff: Backoff, stop: stop_base, sleep: Callable[[Seconds], Any]
) -> Retrying:
    return Retrying(
        retry=retry_if_exception(is_retryable),
        wait=lambda _: backoff.get_next_delay(),
        stop=stop,
        sleep=sleep,
        reraise=True,
    )


def _is_transient(error: BaseException) -> bool:
    return isinstance(error, TRANSIENT_ERRORS)


def _is_unexpected(error: BaseException) -> bool:
    return isinstance(error, Exception) and not isinstance(error, (InputError, *TRANSIENT_ERRORS))
