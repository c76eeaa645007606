"""The correction stage: provides each transmission's context, and resolves its callsign and unit against it."""

from collections.abc import Sequence
from math import exp
from operator import is_
from typing import Protocol

from rapidfuzz import fuzz

from atcsense.core.site import Site
from atcsense.flights.callsign_index import Match, get_callsign_index
from atcsense.flights.formats.reports import Epoch
from atcsense.flights.pool import WHOLE_POOL
from atcsense.flights.similarity import MIN_CORRECTION_SIMILARITY, RecognisedCallsign, compute_similarity
from atcsense.flights.static_context import build_static_context
from atcsense.flights.surveillance import Surveillance
from atcsense.phraseology.callsigns import build_name_key, get_flight_identifiers
from atcsense.phraseology.text import verbalise_text
from atcsense.v1.event_pb2 import Callsign, Event, UnitName
from atcsense.v1.flight_pb2 import Context, Flight
from atcsense.v1.recognition_pb2 import CandidateScore

_SIMILARITY_TIE_MARGIN = 0.04
# A text match with a lower similarity is rejected if the acoustic scores exclude that flight.
_MIN_TEXT_ONLY_SIMILARITY = 0.94
# Natural logarithms of a flight's odds: against the hypothesis with no flight of the pool, and against the next flight.
_MIN_LOG_ODDS = 0.0
_MIN_LOG_ODDS_MARGIN = 1.0
_MAX_LOG_ODDS = 30
# A callsign with this confidence and length is never replaced by a dissimilar flight on acoustic scores alone.
_MIN_RELIABLE_CONFIDENCE = 0.93
_MIN_RELIABLE_CALLSIGN_LENGTH = 4
_MIN_UNIT_SIMILARITY = 0.7
_PARTIAL_UNIT_NAME_SIMILARITY = 0.9


class EventCorrector(Protocol):
    """The interface of the correction stage, whether local or remote."""

    def get_context(self, channel: str, time: Epoch | None) -> Context:
        """Return the flights, waypoints, runways and other names that are relevant on `channel` at `time`."""

    def correct(self, event: Event, context: Context, candidates: Sequence[CandidateScore] | None) -> Event:
        """Return a copy of `event` with its callsign and unit resolved against `context`.

        `candidates` is the acoustic scores of the context's flights, best first, or None if the input was text.
        """


class Corrector:
    """An `EventCorrector` that uses the channels of `site` and the flights of `surveillance`."""

    def __init__(self, site: Site, surveillance: Surveillance) -> None:
        self._site = site
        self._surveillance = surveillance
        self._static_contexts: dict[str, Context] = {}
        self._flight_contexts: dict[str, tuple[list[Flight], bytes]] = {}
        """By channel, the flights of the last query, and the serialised context that contains only them."""

    def get_context(self, channel: str, time: Epoch | None) -> Context:
        """Return the context of `channel` at `time`. An unknown `channel` gets the context of the whole site."""
        site_channel = self._site.get_channel(channel)
        channel_name = site_channel.name if site_channel else WHOLE_POOL
        # Checked before the pool is read, because a feed may reconnect between the two calls.
        is_incomplete = self._surveillance.is_incomplete(time)
        context = self._build_flight_context(channel_name, time)
        context.incomplete = is_incomplete
        if channel_name not in self._static_contexts:
            self._static_contexts[channel_name] = build_static_context(self._site, site_channel)
        context.MergeFrom(self._static_contexts[channel_name])
        return context

    def correct(self, event: Event, context: Context, candidates: Sequence[CandidateScore] | None) -> Event:
        """Return a copy of `event` with its callsign and unit resolved against `context`."""
        corrected_event = Event()
        corrected_event.CopyFrom(event)
        if context.flights and (event.callsign.heard or candidates):
            _resolve_callsign(corrected_event, context, candidates)
        if event.HasField("unit"):
            _resolve_unit(corrected_event.unit, context.units)
        return corrected_event

    def _build_flight_context(self, channel_name: str, time: Epoch | None) -> Context:
        """Return a new context with the channel's flights. Parsing is much faster than adding each flight again."""
        flights = self._surveillance.get_flights(channel_name, time)
        cached_flights, serialised_context = self._flight_contexts.get(channel_name, ([], b""))
        if len(flights) == len(cached_flights) and all(map(is_, flights, cached_flights, strict=True)):
            return Context.FromString(serialised_context)
        context = Context(flights=flights)
        self._flight_contexts[channel_name] = (flights, context.SerializeToString())
        return context


def _resolve_callsign(event: Event, context: Context, candidates: Sequence[CandidateScore] | None) -> None:
    """Set `event.callsign` to the one matching flight or, if there is none, list similar flights as suggestions."""
    recognised = RecognisedCallsign.from_callsign(event.callsign, event.text)
    index = get_callsign_index(context)
    exact_match = index.find_exact_match(recognised)
    matches = [exact_match] if exact_match else index.find_matches(recognised)
    selected_match = _select_by_text(matches, candidates)

    has_exact_match = bool(matches) and matches[0].similarity >= 1
    if candidates and not has_exact_match and _is_acoustic_match_decisive(candidates):
        best_candidate = candidates[0]
        identifiers = get_flight_identifiers(context.flights[best_candidate.flight_index])
        similarity = max((compute_similarity(recognised, identifier) for identifier in identifiers), default=0)
        if similarity >= MIN_CORRECTION_SIMILARITY or not _is_reliably_recognised(event.callsign):
            selected_match = Match(best_candidate.flight_index, similarity)
            event.callsign.confidence = 1 / (1 + exp(-min(best_candidate.log_odds, _MAX_LOG_ODDS)))

    if selected_match is not None:
        _apply_flight(event.callsign, context.flights[selected_match.flight_index], selected_match.similarity)
    elif recognised.icao:
        for match in matches:
            icao = get_flight_identifiers(context.flights[match.flight_index])[0]
            event.callsign.candidates.add(icao=icao, similarity=match.similarity)


def _select_by_text(matches: Sequence[Match], candidates: Sequence[CandidateScore] | None) -> Match | None:
    """Return the first of `matches`, or None if it is too dissimilar, tied, or acoustically excluded."""
    if not matches or matches[0].similarity < MIN_CORRECTION_SIMILARITY:
        return None
    best_match = matches[0]
    if len(matches) > 1 and best_match.similarity - matches[1].similarity <= _SIMILARITY_TIE_MARGIN:
        return None
    if candidates is None or best_match.similarity >= _MIN_TEXT_ONLY_SIMILARITY:
        return best_match
    has_acoustic_support = any(candidate.flight_index == best_match.flight_index for candidate in candidates)
    return best_match if has_acoustic_support else None


def _is_acoustic_match_decisive(candidates: Sequence[CandidateScore]) -> bool:
    best_log_odds = candidates[0].log_odds
    has_margin = len(candidates) == 1 or best_log_odds - candidates[1].log_odds >= _MIN_LOG_ODDS_MARGIN
    return has_margin and best_log_odds >= _MIN_LOG_ODDS


def _is_reliably_recognised(callsign: Callsign) -> bool:
    return callsign.confidence >= _MIN_RELIABLE_CONFIDENCE and len(callsign.heard_icao) >= _MIN_RELIABLE_CALLSIGN_LENGTH


def _apply_flight(callsign: Callsign, flight: Flight, similarity: float) -> None:
    callsign.MergeFrom(
        Callsign(
            icao=get_flight_identifiers(flight)[0],
            similarity=similarity,
            in_pool=True,
            flight_id=flight.id or None,
            mode_s_address=flight.mode_s_address or None,
            squawk=flight.squawk or None,
        )
    )
    if flight.HasField("on_ground") and flight.HasField("time"):
        callsign.MergeFrom(Callsign(on_ground=flight.on_ground, report_time=flight.time))
    if flight.HasField("altitude_feet") and flight.HasField("time"):
        callsign.MergeFrom(Callsign(altitude_feet=flight.altitude_feet, report_time=flight.time))


def _resolve_unit(unit: UnitName, unit_names: Sequence[str]) -> None:
    """Set `unit.name` to the most similar of `unit_names`. The channel's unit is first in the list, and wins a tie."""
    recognised_key = build_name_key(verbalise_text(unit.heard))
    best_similarity = _MIN_UNIT_SIMILARITY
    for name in unit_names:
        key = build_name_key(verbalise_text(name))
        similarity = fuzz.ratio(recognised_key, key) / 100
        # A prefix or suffix, such as "tower" for "Munich Tower", also matches.
        if len(recognised_key) > 1 and (key.startswith(recognised_key) or key.endswith(recognised_key)):
            similarity = max(similarity, _PARTIAL_UNIT_NAME_SIMILARITY)
        if similarity > best_similarity:
            best_similarity = similarity
            unit.name = name
            unit.similarity = similarity
