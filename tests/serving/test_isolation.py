"""The isolation of poison records: those whose processing always fails."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from atcsense.errors import OverloadedError, UnavailableError
from atcsense.serving import isolation
from atcsense.serving.isolation import FailureHistory, Isolator, PoisonRecordError


def run_healthy_probe():
    """Return normally, as the probe of a working pipeline does."""


def raise_unavailable():
    raise UnavailableError("the service is unavailable")


def raise_overloaded():
    raise OverloadedError("the service is overloaded")


@pytest.fixture
def no_retry_delay(monkeypatch):
    monkeypatch.setattr(isolation, "MAX_RETRY_DELAYS", (0, 0, 0))


@pytest.mark.parametrize(
    ("probe", "task"), [(raise_unavailable, raise_unavailable), (run_healthy_probe, raise_overloaded)]
)
def test_outage_or_an_overload_counts_no_failure(probe, task, no_retry_delay):
    isolator = Isolator(probe)
    history = FailureHistory(is_suspect=True)
    for _ in range(20):
        with pytest.raises(UnavailableError):
            isolator.run_attempt(task, history)
    assert history.failure_count == 0


def test_record_is_poison_once_every_isolated_attempt_has_failed(no_retry_delay):
    isolator = Isolator(probe=run_healthy_probe)
    history = FailureHistory()
    saved_states = []

    def save_history():
        saved_states.append((history.failure_count, history.is_in_flight))

    for _ in range(4):
        with pytest.raises(UnavailableError):
            isolator.run_attempt(raise_unavailable, history, save_history)
    assert saved_states == [(0, True), (1, False), (1, True), (2, False), (2, True), (3, False)]
    with pytest.raises(PoisonRecordError, match="failed 3 isolated attempts"):
        isolator.run_attempt(raise_unavailable, history)


def test_suspect_record_runs_with_no_other_record_in_flight(no_retry_delay):
    isolator = Isolator(probe=run_healthy_probe)
    in_flight_indices = set()

    def process_record(index):
        def record_overlap():
            in_flight_indices.add(index)
            time.sleep(0.002)
            concurrent_indices = in_flight_indices - {index}
            in_flight_indices.remove(index)
            return concurrent_indices

        return isolator.run_attempt(record_overlap, FailureHistory(is_suspect=index % 5 == 0))

    with ThreadPoolExecutor(8) as executor:
        overlaps = list(executor.map(process_record, range(100)))
    assert not any(overlaps[::5])
    assert all(index % 5 for concurrent_indices in overlaps for index in concurrent_indices)
