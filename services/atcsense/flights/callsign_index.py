"""Finds the flights that are most similar to a recognised callsign, without scoring every flight."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from math import ceil
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import LCSseq

from atcsense.flights.similarity import RecognisedCallsign, collapse_repeats, compute_similarity, parse_reference
from atcsense.v1.flight_pb2 import Context

MIN_MATCH_SIMILARITY = 0.5
MAX_MATCH_COUNT = 3

# At MIN_MATCH_SIMILARITY, edit distance leaves at least this fraction of the recognised characters in a registration.
_MIN_REGISTRATION_OVERLAP = 0.7
_MAX_OTHER_NUMBER_SIMILARITY = 0.95
_CACHED_INDEX_COUNT = 8

type _FlightIdentifiers = tuple[str, str]
"""A flight's callsign and registration. Either may be empty."""


class Match(NamedTuple):
    """A flight, as an index into `Context.flights`, and its similarity to the recognised callsign."""

    flight_index: int
    similarity: float


class CallsignIndex:
    """An immutable index of flights. Each lookup is a necessary condition for a rule of `compute_similarity`."""

    def __init__(self, flights: Sequence[_FlightIdentifiers]) -> None:
        self._flight_indices: dict[str, tuple[int, ...]] = {}
        for flight_index, identifiers in enumerate(flights):
            for identifier in identifiers:
                if identifier:
                    self._flight_indices[identifier] = (*self._flight_indices.get(identifier, ()), flight_index)
        self._callsigns_by_number: dict[str, list[str]] = defaultdict(list)
        self._registrations: list[str] = []
        self._registrations_by_collapsed_form: dict[str, list[str]] = defaultdict(list)
        for identifier in self._flight_indices:
            reference = parse_reference(identifier)
            if reference.designator:
                self._callsigns_by_number[reference.number].append(identifier)
            else:
                self._registrations.append(identifier)
                self._registrations_by_collapsed_form[collapse_repeats(identifier)].append(identifier)
        self._numbers_by_length: dict[int, list[str]] = defaultdict(list)
        for number in self._callsigns_by_number:
            self._numbers_by_length[len(number)].append(number)

    def find_matches(self, recognised: RecognisedCallsign) -> list[Match]:
        """Return up to MAX_MATCH_COUNT flights with at least MIN_MATCH_SIMILARITY, by similarity and then by index."""
        return self._rank_flights(recognised, self._find_candidates(recognised))

    def find_exact_match(self, recognised: RecognisedCallsign) -> Match | None:
        """Return the flight that is named exactly, or None if there is none or another scores over 0.95.

        This is a fast path: only a flight with the recognised number can score over 0.95.
        """
        if recognised.icao not in self._flight_indices:
            return None
        identifiers = [recognised.icao, *self._callsigns_by_number.get(recognised.number, ())]
        best_match, *other_matches = self._rank_flights(recognised, identifiers)
        is_unique = all(match.similarity <= _MAX_OTHER_NUMBER_SIMILARITY for match in other_matches)
        return best_match if is_unique else None

    def _rank_flights(self, recognised: RecognisedCallsign, identifiers: Iterable[str]) -> list[Match]:
        matches: list[Match] = []
        min_similarity = MIN_MATCH_SIMILARITY
        for identifier in identifiers:
            similarity = compute_similarity(recognised, identifier, min_similarity)
            if similarity < min_similarity:
                continue
            similarities = dict(matches)
            for flight_index in self._flight_indices[identifier]:
                similarities[flight_index] = max(similarity, similarities.get(flight_index, 0))
            ranking = sorted(similarities.items(), key=lambda item: (-item[1], item[0]))
            matches = [Match(*item) for item in ranking[:MAX_MATCH_COUNT]]
            if len(matches) == MAX_MATCH_COUNT:
                min_similarity = matches[-1].similarity
        return matches

    def _find_candidates(self, recognised: RecognisedCallsign) -> Iterator[str]:
        """Yield every identifier that can reach MIN_MATCH_SIMILARITY, with the likely best first, and some twice."""
        exact_identifier = recognised.icao or recognised.airline_name.upper()
        if exact_identifier in self._flight_indices:
            yield exact_identifier
        if recognised.number:
            yield from self._find_by_number(recognised.number)
        elif recognised.airline_name:
            for callsigns in self._callsigns_by_number.values():
                yield from (
                    name for name in callsigns if recognised.airline_name in parse_reference(name).airline_names
                )
        if recognised.icao:
            yield from self._find_registrations(recognised.icao)

    def _find_by_number(self, number: str) -> Iterator[str]:
        """Yield the callsigns whose flight number and `number` have over half of the shorter one in common."""
        yield from self._callsigns_by_number.get(number, ())
        for length, numbers in self._numbers_by_length.items():
            for similar_number in _find_overlapping(number, numbers, min(len(number), length) // 2 + 1):
                if similar_number != number:
                    yield from self._callsigns_by_number[similar_number]

    def _find_registrations(self, icao: str) -> Iterator[str]:
        yield from _find_overlapping(icao, self._registrations, ceil(_MIN_REGISTRATION_OVERLAP * len(icao)))
        yield from self._registrations_by_collapsed_form.get(collapse_repeats(icao), ())
        us_registrations = (f"N{icao[start:]}" for start in range(len(icao)))
        yield from filter(self._flight_indices.__contains__, us_registrations)


def get_callsign_index(context: Context) -> CallsignIndex:
    """Return the index of the flights of `context`. It is cached by content, since a context may arrive by RPC."""
    return _load_index(context.SerializeToString())


@lru_cache(_CACHED_INDEX_COUNT)
def _load_index(serialised_context: bytes) -> CallsignIndex:
    flights = Context.FromString(serialised_context).flights
    return _build_index(tuple((flight.callsign, flight.registration) for flight in flights))


@lru_cache(_CACHED_INDEX_COUNT)
def _build_index(flights: tuple[_FlightIdentifiers, ...]) -> CallsignIndex:
    """Return the index of `flights`, which stays valid when they only move."""
    return CallsignIndex(flights)


def _find_overlapping(text: str, choices: Sequence[str], min_length: int) -> list[str]:
    """Return the `choices` that have a common subsequence of at least `min_length` with `text`."""
    results = process.extract(text, choices, scorer=LCSseq.similarity, score_cutoff=min_length, limit=None)
    return [choice for choice, _, _ in results]
