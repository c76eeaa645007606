"""Detects producers whose clocks are wrong, by comparing each event's time with the time of its arrival."""

import logging
import threading
from collections import OrderedDict
from dataclasses import dataclass

from atcsense.follow.events import get_end_time, get_start_time
from atcsense.serving.telemetry import metrics
from atcsense.v1.event_pb2 import Event

MAX_AHEAD_SECONDS = 60
MIN_BEHIND_SECONDS = 600
MAX_BEHIND_SECONDS = 15 * 3600
"""More than any time zone's offset. Older events are from a recording."""

_log = logging.getLogger(__name__)
_MAX_PRODUCERS = 10_000
_MAX_JITTER_SECONDS = 10  # the variation in a live producer's delay
_MIN_STEADY_SECONDS = 60  # a backlog or a fast replay changes its delay by more than the jitter in this time
_MAX_STEP_SECONDS = 600  # a larger step forward between two events is a change of clock, not a fast stream


@dataclass
class _Producer:
    start_time: float
    arrival_time: float
    offset: float
    """The event's end time minus its arrival time, at `steady_since`."""
    steady_since: float
    skew: float | None = None


class SkewDetector:
    """Tracks each channel and source separately. If `detect_behind` is False, only fast clocks are detected."""

    def __init__(self, detect_behind: bool = True) -> None:
        self._detect_behind = detect_behind
        self._producers: OrderedDict[tuple[str, str], _Producer] = OrderedDict()
        self._lock = threading.Lock()

    def mark_event(self, event: Event, arrival_time: float) -> Event:
        """Return `event`, or a copy with `clock_skew` and `uncorrected` set if its producer's clock is wrong."""
        is_exact = event.HasField("start_time") and not event.HasField("time_uncertainty")
        if not is_exact or event.unfollowed or event.HasField("clock_skew"):
            return event
        with self._lock:
            skew = self._estimate_skew(event, arrival_time)
        if skew is None:
            return event
        metrics.skewed_events.add(1, {"direction": "ahead" if skew > 0 else "behind"})
        marked = Event()
        marked.CopyFrom(event)
        marked.clock_skew.FromMilliseconds(round(1000 * skew))
        marked.uncorrected = True  # the pool was read for the wrong time
        return marked

    def _estimate_skew(self, event: Event, arrival_time: float) -> float | None:
        key = event.channel, event.source
        previous = self._producers.pop(key, None)
        producer = _Producer(get_start_time(event), arrival_time, get_end_time(event) - arrival_time, arrival_time)
        if previous and abs(producer.offset - previous.offset) <= _MAX_JITTER_SECONDS:
            producer.offset = previous.offset
            producer.steady_since = previous.steady_since
        if producer.start_time - arrival_time > MAX_AHEAD_SECONDS:
            producer.skew = _estimate_skew_ahead(producer, previous)
        elif self._detect_behind and MIN_BEHIND_SECONDS < -producer.offset < MAX_BEHIND_SECONDS:
            producer.skew = _estimate_skew_behind(producer, previous)
        self._producers[key] = producer
        if len(self._producers) > _MAX_PRODUCERS:
            self._producers.popitem(last=False)
        if producer.skew is not None and (previous is None or previous.skew is None):
            _log.warning(
                "clock skew: the times of channel %r are %+.0f s from this server's clock; check its producer's clock",
                (event.channel or event.source)[:100],
                producer.skew,
            )
        return producer.skew


def _estimate_skew_ahead(producer: _Producer, previous: _Producer | None) -> float | None:
    skew = producer.start_time - producer.arrival_time
    if previous is None:
        return skew
    step = producer.start_time - previous.start_time
    elapsed = producer.arrival_time - previous.arrival_time
    if abs(step - elapsed) > _MAX_STEP_SECONDS and (previous.skew is None or step < 0):
        return skew
    if previous.skew is not None:
        return max(skew, previous.skew)  # delay only lowers the estimate
    # Audio that is streamed faster than real time runs ahead from a correct start, and never steadily.
    return skew if producer.arrival_time - producer.steady_since >= _MIN_STEADY_SECONDS else None


def _estimate_skew_behind(producer: _Producer, previous: _Producer | None) -> float | None:
    if previous and previous.skew is not None and abs(producer.offset - previous.skew) <= _MIN_STEADY_SECONDS:
        return previous.skew
    if producer.arrival_time - producer.steady_since >= _MIN_STEADY_SECONDS:
        return producer.offset
    # A wrong time zone is recognised at its first event, unless that is part of a backlog that is being drained.
    is_draining = previous is not None and -MAX_BEHIND_SECONDS < previous.offset < -MIN_BEHIND_SECONDS
    whole_hours = 3600 * round(producer.offset / 3600)
    if not is_draining and abs(producer.offset - whole_hours) <= _MAX_JITTER_SECONDS:
        return whole_hours
    return None
