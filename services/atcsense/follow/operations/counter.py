"""Counts the operations in events that come from many files, in any order."""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence

from atcsense.core.site import Channel, Site
from atcsense.errors import InputError
from atcsense.follow.events import get_frequency_key, get_start_time
from atcsense.follow.operations.totals import get_natural_sort_key
from atcsense.follow.operations.tracker import OperationTracker
from atcsense.v1.event_pb2 import Event
from atcsense.v1.operation_pb2 import AirfieldOperation


class OperationCounter:
    """Stores events in a temporary database, so that months of them can be sorted in constant memory."""

    def __init__(self, site: Site | None, counted_channels: Sequence[Channel], default_channel: str = "") -> None:
        """`default_channel` applies to events that name none. With no `site`, the first channel gets every event."""
        self._site = site
        self._counted_channels = {channel.name: channel for channel in counted_channels}
        self._default_channel = default_channel
        self._tracker = OperationTracker()
        self._database = sqlite3.connect("")
        self._database.execute("create table calls (key unique, file, time, event)")
        self.event_count = 0
        """The number of events on the counted channels, with repeats."""
        self.other_channel_counts = Counter[str]()
        """The number of events on each channel that is not counted."""

    @property
    def excluded_counts(self) -> Counter[str]:
        """The same as `OperationTracker.excluded_counts`."""
        return self._tracker.excluded_counts

    def add_event(self, event: Event, origin: str) -> None:
        """Store `event`, unless it was already added from any file.

        Raise InputError, which names `origin`, if `event` has no `operation` or its channel is ambiguous.
        """
        if not event.words:
            return
        if not event.operation:
            advice = "generate events with `atcsense transcribe --json` or `atcsense understand --json`"
            raise InputError(f"{origin}: {event.id!r} has no `operation`; {advice}")
        channel_name = self._resolve_channel_name(event, origin)
        if channel_name not in self._counted_channels:
            self.other_channel_counts[channel_name] += 1
            return
        event.channel = channel_name
        self.event_count += 1
        has_start_time = event.HasField("start_time")
        start_time = get_start_time(event)
        key = f"{get_frequency_key(event)}\n{start_time}\n{event.text}\n{'' if has_start_time else event.id}"
        file_sort_key = "" if has_start_time else get_natural_sort_key(event.source)
        row = key, file_sort_key, start_time, event.SerializeToString()
        self._database.execute("insert or ignore into calls values (?, ?, ?, ?)", row)

    def finish(self) -> Iterator[AirfieldOperation]:
        """Yield the operations in all stored events, then close the database. No event can be added afterwards."""
        for (serialised_event,) in self._database.execute("select event from calls order by file, time, rowid"):
            event = Event.FromString(serialised_event)
            yield from self._tracker.process_event(event, self._counted_channels[event.channel])
        yield from self._tracker.finish()
        self._database.close()

    def _resolve_channel_name(self, event: Event, origin: str) -> str:
        if not self._site:
            return next(iter(self._counted_channels))
        if event.channel:
            channel = self._site.get_channel(event.channel)
            return channel.name if channel else event.channel
        channel = self._site.resolve_channel(self._default_channel, event.frequency_hz or None)
        if channel:
            return channel.name
        if event.frequency_hz:
            return f"{event.frequency_hz / 1e6:.3f} MHz"
        raise InputError(f"{origin}: the site has several channels; name this one with --channel")
