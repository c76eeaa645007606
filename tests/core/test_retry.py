"""Backoff delays, and the conditions under which an operation is retried."""

import threading

import pytest

from atcsense import InputError, UnavailableError
from atcsense.core.retry import Backoff, retry_transient_errors, retry_unexpected_errors, run_until_stopped


class ScriptedOperation:
    """Raises each of `errors` in turn, and then returns "result"."""

    def __init__(self, *errors):
        self.errors = list(errors)
        self.call_count = 0

    def __call__(self):
        self.call_count += 1
        if self.errors:
            raise self.errors.pop(0)
        return "result"


@pytest.fixture
def set_event():
    event = threading.Event()
    event.set()
    return event


def test_backoff_doubles_up_to_the_maximum_and_restarts_after_reset():
    backoff = Backoff(initial_seconds=1, max_seconds=5)
    for nominal_delay in (1, 2, 4, 5, 5):
        assert nominal_delay / 2 <= backoff.get_next_delay() <= nominal_delay
    backoff.reset()
    assert backoff.get_next_delay() <= 1


def test_backoff_delays_differ_between_instances():
    assert len({Backoff().get_next_delay() for _ in range(10)}) > 1


def test_transient_errors_are_retried_with_one_warning(caplog):
    operation = ScriptedOperation(UnavailableError("no broker"), UnavailableError("no broker"))
    assert retry_transient_errors(operation, threading.Event()) == "result"
    assert caplog.messages == ["no broker; retrying"]


def test_stop_event_raises_the_last_error_without_another_attempt(set_event):
    operation = ScriptedOperation(UnavailableError("no broker"))
    with pytest.raises(UnavailableError, match="no broker"):
        retry_transient_errors(operation, set_event)
    assert operation.call_count == 1


def test_timeout_raises_the_last_error():
    with pytest.raises(UnavailableError, match="no broker"):
        retry_transient_errors(ScriptedOperation(UnavailableError("no broker")), threading.Event(), timeout=0)


@pytest.mark.parametrize("retry", [retry_transient_errors, retry_unexpected_errors])
@pytest.mark.parametrize("error_type", [InputError, KeyboardInterrupt])
def test_input_errors_and_interrupts_are_not_retried(retry, error_type):
    with pytest.raises(error_type):
        retry(ScriptedOperation(error_type()), threading.Event())


def test_unexpected_error_gets_three_attempts_even_when_stopped(set_event):
    assert retry_unexpected_errors(ScriptedOperation(OSError(), OSError()), set_event) == "result"
    with pytest.raises(OSError, match="third"):
        retry_unexpected_errors(ScriptedOperation(OSError(), OSError(), OSError("third")), set_event)


def test_run_until_stopped_reports_each_error_and_returns_when_stopped():
    stopped = threading.Event()
    operation = ScriptedOperation(OSError("first"), OSError("second"), OSError("third"))
    messages = []

    def record_error(error, attempt_number):
        messages.append(str(error))
        if attempt_number == 2:
            stopped.set()

    run_until_stopped(operation, stopped, error_types=(OSError,), backoff=Backoff(0.001), on_retry=record_error)
    assert messages == ["first", "second"]
    assert operation.call_count == 2
