"""Elects the follow replica that publishes: the group member to which Kafka assigns the events topic's partition."""

import time
from math import inf
from typing import Any

from kafka import OffsetAndMetadata

from atcsense.transport.kafka.cluster import TIMEOUT_MS
from atcsense.transport.kafka.update_outbox import Checkpoint, UpdateOutbox

_LEASE_SECONDS = TIMEOUT_MS / 2000  # half of the group's session timeout


class PublishingLease:
    """A PartitionReader and WriteAheadReader that reads no records, and commits the progress of `outbox`.

    Kafka rejects the commits of a member that it has replaced. Each accepted commit therefore renews the lease, and a
    replica that was suspended or disconnected stops publishing before its successor starts.
    """

    is_full = True  # pauses the partition, which every replica reads with a separate consumer

    def __init__(self, outbox: UpdateOutbox) -> None:
        self._outbox = outbox
        self._has_committed_offset = False
        self._renewal: OffsetAndMetadata | None = None
        self._renewal_started_at = -inf
        self._expires_at = -inf
        self._is_closed = False

    @property
    def is_held(self) -> bool:
        """Whether this replica may publish."""
        return not self._is_closed and time.monotonic() < self._expires_at

    @property
    def needs_commit(self) -> bool:
        """Whether the lease must be acquired, or has expired."""
        return not self.is_held

    def add_record(self, record: Any) -> None:
        """Ignore a record that was fetched before the partition was paused."""

    def get_committable_offset(self, is_caught_up: bool) -> OffsetAndMetadata | None:
        """Return the published checkpoint, or None until the previous holder's checkpoint is known."""
        if not self._has_committed_offset:
            return None
        checkpoint = self._outbox.published
        self._renewal_started_at = time.monotonic()
        metadata = f"{checkpoint.format_metadata()} renewed={time.time_ns()}"  # an unchanged offset is not committed
        self._renewal = OffsetAndMetadata(checkpoint.offset, metadata)
        return self._renewal

    def confirm_commit(self, committed: OffsetAndMetadata) -> None:
        """Renew the lease if `committed` is the last result of `get_committable_offset`."""
        self._outbox.confirm_published(Checkpoint.parse(committed))
        self._has_committed_offset = True
        if self._renewal and committed.metadata == self._renewal.metadata:
            self._expires_at = self._renewal_started_at + _LEASE_SECONDS

    def get_handover_offset(self, committed: OffsetAndMetadata) -> OffsetAndMetadata:
        """Release the lease, since the partition is being revoked. Return the offset for the next holder."""
        self.close()
        return self.get_committable_offset(is_caught_up=False) or committed

    def close(self) -> None:
        """Release the lease."""
        self._is_closed = True

    def join(self) -> None:
        """Return at once, since the lease has no thread."""
