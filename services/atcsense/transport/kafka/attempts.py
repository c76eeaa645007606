"""The metadata of a worker's committed offset, which preserves a record's failure count across crashes."""

import re
from uuid import uuid4

from atcsense.serving.isolation import FailureHistory

_PROCESS_ID = uuid4().hex
_METADATA_PATTERN = re.compile(
    r"offset=(?P<offset>\d{1,20}) failures=(?P<failure_count>\d{1,4})(?: process=(?P<process_id>\w+))?", re.ASCII
)


def format_history(offset: int, history: FailureHistory) -> str:
    """Return metadata that marks the record at `offset` as started, and names this process during an attempt."""
    metadata = f"offset={offset} failures={history.failure_count}"
    return f"{metadata} process={_PROCESS_ID}" if history.is_in_flight else metadata


def parse_history(offset: int, metadata: str) -> FailureHistory:
    """Return the history of the record at `offset`, which is empty unless `metadata` refers to that record."""
    match = _METADATA_PATTERN.fullmatch(metadata)
    if not match or int(match["offset"]) != offset:
        return FailureHistory()
    history = FailureHistory(is_suspect=True, failure_count=int(match["failure_count"]))
    history.last_error = "a worker was interrupted while it processed the record"
    if match["process_id"] not in {None, _PROCESS_ID}:
        history.failure_count += 1
        history.last_error = "a worker died while it processed the record"
    return history


def remove_process_id(metadata: str) -> str:
    """Return `metadata` for a partition that this process releases cleanly, so that its attempt is not a failure."""
    return metadata.removesuffix(f" process={_PROCESS_ID}")
