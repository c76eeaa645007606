"""The follow stage's updates that no replica is known to have published."""

import re
import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

from kafka import OffsetAndMetadata

from atcsense.transport.kafka.publisher import Record

MAX_ENTRIES = 50_000

_METADATA_PATTERN = re.compile(r"(?P<event_ms>\d{1,20})(?: tick=(?P<tick_ms>\d{1,20}))?", re.ASCII)


class Checkpoint(NamedTuple):
    """A replica's progress through the events and through time. Times are in milliseconds since 1970."""

    offset: int = 0
    """The offset after the last processed event."""
    event_ms: int = 0
    """The timestamp of that event."""
    tick_ms: int = 0
    """The time of the last clock tick, which applies timeouts."""

    @classmethod
    def parse(cls, committed: OffsetAndMetadata | None) -> Self:
        """Return the checkpoint in a committed offset. A time that its metadata lacks is 0."""
        if committed is None:
            return cls()
        match = _METADATA_PATTERN.match(committed.metadata or "")
        if not match:
            return cls(committed.offset)
        return cls(committed.offset, int(match["event_ms"]), int(match["tick_ms"] or 0))

    def format_metadata(self) -> str:
        """Return the metadata to commit with `offset`."""
        return f"{self.event_ms} tick={self.tick_ms}"


class _Entry(NamedTuple):
    checkpoint: Checkpoint
    records: list[Record]
    is_tick: bool


class UpdateOutbox:
    """Retains updates, in order, until this replica or another has published them.

    One thread adds and publishes. Any thread may call `confirm_published` and read `published`.
    """

    def __init__(self) -> None:
        self.processed = Checkpoint()
        self.published = Checkpoint()
        self._entries: deque[_Entry] = deque()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._entries)

    def add_event_updates(self, offset: int, timestamp_ms: int, records: Iterable[Record]) -> None:
        """Add the `records` of the event at `offset`, which may have none."""
        self.processed = self.processed._replace(offset=offset + 1, event_ms=timestamp_ms)
        if offset >= self.published.offset or self._entries:
            self._add_entry(list(records), is_tick=False)

    def add_tick_updates(self, tick_ms: int, records: Iterable[Record]) -> None:
        """Add the `records` of the clock tick at `tick_ms`, which may have none."""
        self.processed = self.processed._replace(tick_ms=tick_ms)
        self._add_entry(list(records), is_tick=True)

    def confirm_published(self, checkpoint: Checkpoint) -> None:
        """Record that a replica has published every update up to `checkpoint`. An older checkpoint has no effect."""
        with self._lock:
            tick_ms = max(self.published.tick_ms, checkpoint.tick_ms)
            self.published = max(self.published, checkpoint)._replace(tick_ms=tick_ms)

    def discard_published(self) -> None:
        """Remove the leading entries that are published.

        Only a prefix is removed, or an old version of a clearance could be published after its last version.
        """
        while self._entries and self._is_published(self._entries[0]):
            self._entries.popleft()

    def publish_all(self, publish_records: Callable[[list[Record]], None]) -> None:
        """Pass every retained record to `publish_records`. If that raises an exception, they stay retained."""
        self.discard_published()
        publish_records([record for entry in self._entries for record in entry.records])
        self._entries.clear()
        self.confirm_published(self.processed)

    def _add_entry(self, records: list[Record], is_tick: bool) -> None:
        if records:
            self._entries.append(_Entry(self.processed, records, is_tick))

    def _is_published(self, entry: _Entry) -> bool:
        published = self.published
        if entry.checkpoint.offset > published.offset:
            return False
        # The replicas tick independently. While the active one postpones its ticks, later entries must not accumulate.
        return not entry.is_tick or entry.checkpoint.tick_ms < published.tick_ms or len(self) >= MAX_ENTRIES
