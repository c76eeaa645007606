"""Decides which flight a callsign on a channel refers to."""

from collections.abc import Iterable

from atcsense.flights.similarity import MIN_CORRECTION_SIMILARITY, RecognisedCallsign, compute_similarity, is_short_form
from atcsense.v1.event_pb2 import Callsign

_MIN_AUDIO_SIMILARITY = 0.45


def resolve_callsign(callsign: Callsign, earlier_names: Iterable[str], later_names: Iterable[str]) -> str:
    """Return the one full callsign that `callsign` abbreviates, or else its own `icao`.

    `earlier_names` and `later_names` are the channel's callsigns before and after it. The earlier take precedence.
    """
    name = callsign.icao
    if not name or callsign.in_pool:
        return name
    for names in (earlier_names, later_names):
        full_names = [other for other in dict.fromkeys(names) if other and other != name and is_short_form(name, other)]
        if full_names:
            return full_names[0] if len(full_names) == 1 else name
    return name


def may_be_same_callsign(first: Callsign, second: Callsign) -> bool:
    """Return whether one callsign may be a misrecognition of the other, if surveillance does not confirm both."""
    is_from_audio = first.HasField("confidence") or second.HasField("confidence")
    if is_from_audio and first.icao[-2:] == second.icao[-2:]:
        return True
    min_similarity = _MIN_AUDIO_SIMILARITY if is_from_audio else MIN_CORRECTION_SIMILARITY
    return any(
        compute_similarity(RecognisedCallsign.from_callsign(callsign), other.icao) >= min_similarity
        for callsign, other in ((first, second), (second, first))
    )
