"""Joins a call that was split into two events at a pause."""

from atcsense.follow.operations.airports import has_addressee
from atcsense.v1.event_pb2 import Event

_MAX_GAP_MILLISECONDS = 1000
_MAX_FRAGMENT_WORDS = 20


def join_fragments(previous: Event, event: Event) -> Event:
    """Return `event`, or a copy that starts with the words of `previous` if both are fragments of one call."""
    previous_end = previous.offset.ToMilliseconds() + previous.duration.ToMilliseconds()
    gap = event.offset.ToMilliseconds() - previous_end
    is_adjacent = (
        previous.HasField("duration") and previous.source == event.source and abs(gap) <= _MAX_GAP_MILLISECONDS
    )
    is_incomplete = not (previous.leg or previous.runway) and len(previous.words) <= _MAX_FRAGMENT_WORDS
    if not (is_adjacent and is_incomplete and has_addressee(previous) and not has_addressee(event)):
        return event
    joined = Event()
    joined.CopyFrom(event)
    joined.text = f"{previous.text} {event.text}"
    joined.ClearField("words")
    joined.words.extend([*previous.words, *event.words])
    if previous.callsign.icao and not event.callsign.in_pool:
        joined.callsign.CopyFrom(previous.callsign)
    return joined
