"""The failure count that a worker stores in the metadata of a Kafka commit."""

from hypothesis import given
from hypothesis import strategies as st

from atcsense.serving.isolation import FailureHistory
from atcsense.transport.kafka import attempts


@given(st.integers(0, 2**63), st.integers(0, 9))
def test_attempt_in_flight_counts_as_a_failure_only_if_another_process_started_it(offset, failure_count):
    metadata = attempts.format_history(offset, FailureHistory(failure_count=failure_count, is_in_flight=True))
    other_process_metadata = metadata + "0"  # the metadata ends with the process id
    assert attempts.parse_history(offset, metadata).failure_count == failure_count
    assert attempts.parse_history(offset, other_process_metadata).failure_count == failure_count + 1
    assert "process" not in attempts.remove_process_id(metadata)
    assert attempts.parse_history(offset + 1, metadata) == FailureHistory()


@given(st.text())
def test_unrecognised_commit_metadata_is_an_empty_history(metadata):
    assert attempts.parse_history(0, metadata) == FailureHistory()
