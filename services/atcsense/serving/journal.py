"""A bounded log of the latest notices. Each subscriber reads it at its own rate, and can resume from a cursor."""

import secrets
import threading
import time
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from atcsense.core.site import normalise_channel_name
from atcsense.core.types import Seconds
from atcsense.errors import CursorError, InputError
from atcsense.v1.gateway_pb2 import Notice, NoticeKind, SubscribeRequest

MAX_NOTICES = 20_000

_POLL_TIMEOUT_SECONDS = 1.0
_POLLS_PER_HEARTBEAT = 15
_MAX_BATCH_SIZE = 100
_MAX_CURSOR_LENGTH = 60
_REPLICA_LAG_TIMEOUT_SECONDS = 10
_MAX_TICK_DIFFERENCE_SECONDS = 30  # between the times at which two replicas apply the same timeout


class _Position(NamedTuple):
    sequence_number: int
    """The sequence number of the latest event."""
    notice_number: int
    """Counts the notices since that event, from 1. With 0, the position is before all of them."""


class _Entry(NamedTuple):
    position: _Position
    kind: int
    channel: str
    serialised_notice: bytes
    is_timeout: bool
    written_at: float


class Journal:
    """A thread-safe log of the last `MAX_NOTICES` notices.

    Set `is_rebuilt` if the same events are written again after a restart, or to a replica's journal. A cursor from the
    other journal is then valid, and reading from it repeats at least the notices of its event. Pass the `epoch` of an
    earlier journal if its very notices are written again. Its cursors then stay valid, and repeat nothing.
    """

    def __init__(self, is_rebuilt: bool = False, epoch: str | None = None) -> None:
        self._is_rebuilt = is_rebuilt
        self._epoch = epoch or secrets.token_hex(4)
        self._entries: deque[_Entry] = deque()
        self._latest_position = _Position(-1, 0)
        self._last_evicted_position = self._latest_position
        self._condition = threading.Condition()

    def set_first_sequence_number(self, sequence_number: int) -> None:
        """Declare that no event before `sequence_number` will be written. Ignored once the journal has entries."""
        with self._condition:
            if not self._entries:
                self._latest_position = _Position(sequence_number - 1, 0)
                self._last_evicted_position = self._latest_position

    def write(self, notices: Iterable[Notice], sequence_number: int | None = None) -> None:
        """Set the cursors of `notices`, and append them. `sequence_number` is their event's, or None for timeouts."""
        with self._condition:
            position = self._latest_position if sequence_number is None else _Position(sequence_number, 0)
            for notice in notices:
                position = _Position(position.sequence_number, position.notice_number + 1)
                self._latest_position = position
                notice.cursor = self._format_cursor(position)
                field_name = notice.WhichOneof("content") or ""
                kind = NoticeKind.Value(f"NOTICE_KIND_{field_name.upper()}")
                channel = normalise_channel_name(getattr(notice, field_name).channel)
                is_timeout = sequence_number is None
                entry = _Entry(position, kind, channel, notice.SerializeToString(), is_timeout, time.monotonic())
                self._entries.append(entry)
            while len(self._entries) > MAX_NOTICES:
                self._last_evicted_position = self._entries.popleft().position
            self._condition.notify_all()

    def read(self, request: SubscribeRequest, is_active: Callable[[], bool]) -> Iterator[Notice]:
        """Yield the notices that `request` selects, until `is_active` returns False.

        A heartbeat, which has only a cursor, is yielded first and whenever no notice has matched for a while.
        Raise InputError if the cursor is malformed, and CursorError if notices after it are no longer retained.
        """
        channels = set(map(normalise_channel_name, request.channels))
        kinds = set(request.kinds)
        position = self._parse_cursor(request.cursor) if request.cursor else self._latest_position
        self._poll_entries(position, timeout=0)  # rejects an expired cursor before the first heartbeat
        yield Notice(cursor=self._format_cursor(position))
        idle_poll_count = 0
        while is_active():
            idle_poll_count += 1
            for entry in self._poll_entries(position, _POLL_TIMEOUT_SECONDS):
                position = entry.position
                if (not kinds or entry.kind in kinds) and (not channels or entry.channel in channels):
                    idle_poll_count = 0
                    yield Notice.FromString(entry.serialised_notice)
            if idle_poll_count == _POLLS_PER_HEARTBEAT:
                idle_poll_count = 0
                yield Notice(cursor=self._format_cursor(position))

    def _poll_entries(self, position: _Position, timeout: Seconds) -> list[_Entry]:
        """Return the next batch of entries after `position`, waiting up to `timeout` for the first."""
        with self._condition:
            self._condition.wait_for(lambda: self._latest_position > position, timeout)
            if position < self._last_evicted_position:
                raise CursorError(f"only the last {MAX_NOTICES} notices are retained; subscribe again with no cursor")
            first_index = bisect_right(self._entries, position, key=lambda entry: entry.position)
            # Subscribers are usually near the end, so the deque is iterated from there.
            entries = list(islice(reversed(self._entries), len(self._entries) - first_index))
            entries.reverse()
            return entries[:_MAX_BATCH_SIZE]

    def _format_cursor(self, position: _Position) -> str:
        return f"{self._epoch}.{position.sequence_number}.{position.notice_number}"

    def _parse_cursor(self, cursor: str) -> _Position:
        try:
            epoch, sequence_number, notice_number = cursor[:_MAX_CURSOR_LENGTH].split(".")
            position = _Position(int(sequence_number), int(notice_number))
        except ValueError:
            raise InputError("the cursor is malformed; pass the cursor of a notice") from None
        is_same_epoch = epoch == self._epoch
        if self._is_rebuilt and not is_same_epoch:
            with self._condition:  # the replica that issued the cursor may be ahead of this one
                self._condition.wait_for(
                    lambda: self._latest_position.sequence_number >= position.sequence_number,
                    _REPLICA_LAG_TIMEOUT_SECONDS,
                )
        if not (is_same_epoch or self._is_rebuilt) or position.sequence_number > self._latest_position.sequence_number:
            raise CursorError("the cursor is from before a restart, and its notices are lost; subscribe with no cursor")
        return position if is_same_epoch else self._rewind_to_recent_timeouts(position.sequence_number)

    def _rewind_to_recent_timeouts(self, sequence_number: int) -> _Position:
        """Return the position before the event `sequence_number`, or before the timeouts that shortly preceded it.

        Each replica has its own timer, so the other one may have been about to write those timeouts after the event.
        """
        position = _Position(sequence_number, 0)
        with self._condition:
            entries = list(self._entries)
        end_index = bisect_left(entries, position, key=lambda entry: entry.position)
        if end_index == len(entries):
            return position
        earliest_time = entries[end_index].written_at - _MAX_TICK_DIFFERENCE_SECONDS
        start_index = bisect_left(entries, earliest_time, key=lambda entry: entry.written_at)
        for entry in entries[start_index:end_index]:
            if entry.is_timeout:
                return entry.position._replace(notice_number=entry.position.notice_number - 1)
        return position
