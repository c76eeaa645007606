"""Derives landings and takeoffs from the events of all self-announce channels."""

from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from atcsense.core.site import Channel
from atcsense.core.types import Seconds
from atcsense.follow.events import get_start_time
from atcsense.follow.operations.airfield import Airfield
from atcsense.v1.event_pb2 import Event
from atcsense.v1.operation_pb2 import AirfieldOperation

_MAX_TIMELINES = 2000
_FILE_GAP_SECONDS = 40
_FILE_PERIOD_SECONDS = 3600  # the calls in an hourly file arrive only after the hour has ended


@dataclass
class _Timeline:
    """The events of one frequency that have comparable times.

    Files with no time of day are concatenated, because each may contain as little as one call.
    """

    airfield: Airfield
    has_start_times: bool
    has_uncertain_times: bool
    """The intervals between the calls are unknown, so only their order is used."""
    source: str = ""
    source_start_time: Seconds = 0
    latest_time: Seconds = 0

    def assign_time(self, event: Event) -> Seconds | None:
        """Return the time of `event`, the next event on this timeline, or None if it has no usable time."""
        if self.has_uncertain_times:
            return None
        if self.has_start_times:
            return get_start_time(event)
        if not event.HasField("offset"):
            return None
        if event.source != self.source:
            self.source = event.source
            self.source_start_time = self.latest_time + _FILE_GAP_SECONDS
        self.latest_time = self.source_start_time + get_start_time(event)
        return self.latest_time


class OperationTracker:
    """Routes each event to the `Airfield` of its channel, track and type of clock."""

    def __init__(self) -> None:
        self._timelines: OrderedDict[tuple[object, ...], _Timeline] = OrderedDict()
        self.excluded_counts = Counter[str]()
        """The number of go-arounds, under "go_arounds", and of other airfields' operations, under "elsewhere"."""

    def process_event(self, event: Event, channel: Channel) -> list[AirfieldOperation]:
        """Add `event`, which was received on `channel`. Return the operations that become final."""
        has_start_time = event.HasField("start_time")
        has_any_time = has_start_time or event.HasField("offset")
        is_uncertain = has_start_time and event.HasField("time_uncertainty")
        key = channel.name, event.track, has_start_time, has_any_time, is_uncertain
        if key not in self._timelines:
            self._timelines[key] = _Timeline(Airfield(channel, self.excluded_counts), has_start_time, is_uncertain)
        self._timelines.move_to_end(key)
        timeline = self._timelines[key]
        timeline.airfield.channel = channel
        operations = timeline.airfield.expire_before(get_start_time(event)) if is_uncertain else []
        operations += timeline.airfield.process_event(event, timeline.assign_time(event))
        if len(self._timelines) > _MAX_TIMELINES:
            _, oldest_timeline = self._timelines.popitem(last=False)
            operations += oldest_timeline.airfield.finish()
        return operations

    def advance(self, get_channel_time: Callable[[str], Seconds]) -> list[AirfieldOperation]:
        """Return the operations that are final at the time that `get_channel_time` gives for each channel's name."""
        operations = []
        for timeline in self._timelines.values():
            time = get_channel_time(timeline.airfield.channel.name)
            if timeline.has_uncertain_times:
                operations += timeline.airfield.expire_before(time - _FILE_PERIOD_SECONDS)
            elif timeline.has_start_times:
                operations += timeline.airfield.advance(time)
        return operations

    def finish(self) -> list[AirfieldOperation]:
        """Return all remaining operations, and discard every timeline."""
        timelines = self._timelines
        self._timelines = OrderedDict()
        return [operation for timeline in timelines.values() for operation in timeline.airfield.finish()]
