"""Accessors and predicates for events."""

from atcsense.core.site import Site
from atcsense.core.types import to_seconds
from atcsense.v1.event_pb2 import ROLE_PILOT, Event
from atcsense.v1.instruction_pb2 import Instruction

_MIN_ROLE_CONFIDENCE = 0.6
_MIN_UNIDENTIFIED_PILOT_CONFIDENCE = 0.8


def get_start_time(event: Event) -> float:
    """Return the start of `event` in seconds since 1970, or since the start of its source if it has no `start_time`."""
    return to_seconds(event.start_time if event.HasField("start_time") else event.offset)


def get_end_time(event: Event) -> float:
    """Return the end of `event`, on the clock of `get_start_time`."""
    return get_start_time(event) + to_seconds(event.duration)


def get_utc_time(event: Event) -> float | None:
    """Return `start_time` less `clock_skew`, in seconds since 1970, or None if `event` has no `start_time`."""
    if not event.HasField("start_time"):
        return None
    return (event.start_time.ToNanoseconds() - event.clock_skew.ToNanoseconds()) / 1e9


def get_all_instructions(event: Event) -> list[Instruction]:
    """Return the trusted and the uncertain instructions of `event`."""
    return [*event.instructions, *event.uncertain_instructions]


def get_frequency_key(event: Event) -> str:
    """Return a key that is equal for the events of one radio conversation.

    The key is shared across the files of one frequency only if their events have a `start_time`.
    """
    if event.HasField("start_time") and (event.channel or event.frequency_hz):
        return f"{event.channel or event.frequency_hz}/{event.track}"
    return f"{event.source}/{event.channel}/{event.track}"


def get_coupled_key(event: Event, site: Site) -> str | None:
    """Return the key that `event` shares with coupled channels, or None if it has none or its time is not exact."""
    names = site.get_coupled_names(event.channel)
    has_exact_time = event.HasField("start_time") and not event.HasField("time_uncertainty")
    return f"coupled/{names}" if names and has_exact_time else None


def is_role_confident(event: Event) -> bool:
    """Return whether the role of `event` is reliable, or is known and was not predicted."""
    # Words with no callsign may be a fragment of the other speaker's transmission, so they need a higher confidence.
    is_unidentified_pilot = event.role == ROLE_PILOT and not event.callsign.icao
    min_confidence = _MIN_UNIDENTIFIED_PILOT_CONFIDENCE if is_unidentified_pilot else _MIN_ROLE_CONFIDENCE
    return not event.HasField("role_confidence") or event.role_confidence >= min_confidence


def is_first_call(event: Event) -> bool:
    """Return whether `event` starts with the unit's name, unlike a readback, which starts with the instruction."""
    return event.HasField("unit") and event.text.startswith(event.unit.heard)
