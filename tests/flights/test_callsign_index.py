"""The callsign index and the cached pool queries give the same results as a full scan."""

from hypothesis import given, settings
from hypothesis import strategies as st

from atcsense.core.site import Channel, Sector, Site
from atcsense.flights.callsign_index import MAX_MATCH_COUNT, MIN_MATCH_SIMILARITY, CallsignIndex, Match
from atcsense.flights.correction import Corrector
from atcsense.flights.formats.reports import build_report
from atcsense.flights.pool import FlightPool
from atcsense.flights.similarity import RecognisedCallsign, compute_similarity
from atcsense.flights.surveillance import Surveillance
from atcsense.phraseology.callsigns import parse_airline, parse_characters
from atcsense.v1.event_pb2 import Callsign
from atcsense.v1.flight_pb2 import Flight

# Small alphabets make near matches and ties frequent.
NUMBERS = st.builds(str.__add__, st.text("0159", min_size=1, max_size=4), st.text("AB", max_size=2))
REGISTRATIONS = st.one_of(NUMBERS.map("N".__add__), st.text("ABD", min_size=3, max_size=6))
CALLSIGNS = st.one_of(st.builds(str.__add__, st.sampled_from(["AAL", "SWA", "BAW", "QQQ"]), NUMBERS), REGISTRATIONS)
FLIGHTS = st.lists(st.tuples(st.just("") | CALLSIGNS, st.just("") | REGISTRATIONS), min_size=20, max_size=60)
NAMES = ["", "american", "southwest", "southwist", "speedbird", "november", "skyhawk", "dabab"]
NUMBER_WORDS = ["zero", "one", "five", "nine", "fifteen", "fifty", "ninety", "alpha", "bravo", "delta", "and"]
CHANNEL = Channel(name="north", sector=Sector(centre=(52, 10), radius_nm=30))
TIMES = st.integers(1, 20).map(lambda step: 60 * step)
REPORTS = st.one_of(
    st.builds(
        build_report,
        TIMES,
        address=st.sampled_from(["4B0001", "4B0002"]),
        callsign=st.sampled_from(["BAW1", "BAW2"]),
        latitude=st.sampled_from([48, 52]),
        longitude=st.just(10),
    ),
    st.builds(Flight, callsign=st.sampled_from(["BAW1", "BAW3"]), ended=st.booleans()),
)


@st.composite
def recognised_callsigns(draw):
    name_words = draw(st.sampled_from(NAMES)).split()
    number_words = draw(st.lists(st.sampled_from(NUMBER_WORDS), max_size=6))
    words = name_words + number_words
    icao = parse_airline(name_words) + parse_characters(words) if number_words else ""
    return RecognisedCallsign.from_callsign(Callsign(heard=" ".join(words), heard_icao=icao))


def scan_flights(recognised, flights):
    matches = [
        Match(index, max((compute_similarity(recognised, name) for name in identifiers if name), default=0))
        for index, identifiers in enumerate(flights)
    ]
    matches.sort(key=lambda match: match.similarity, reverse=True)
    return [match for match in matches[:MAX_MATCH_COUNT] if match.similarity >= MIN_MATCH_SIMILARITY]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(FLIGHTS, st.lists(recognised_callsigns(), min_size=10, max_size=20))
def test_index_finds_the_same_matches_as_a_full_scan(flights, callsigns):
    index = CallsignIndex(flights)
    for recognised in callsigns:
        expected_matches = scan_flights(recognised, flights)
        assert index.find_matches(recognised) == expected_matches
        if exact_match := index.find_exact_match(recognised):
            assert exact_match == expected_matches[0]
            assert all(match.similarity <= 0.95 for match in expected_matches[1:])


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.tuples(REPORTS, st.lists(st.none() | st.integers(0, 50), max_size=8)), max_size=8))
def test_cached_contexts_have_the_same_flights_as_a_new_pool(steps):
    surveillance = Surveillance([CHANNEL])
    corrector = Corrector(Site(channels=[CHANNEL]), surveillance)
    reports = []
    for report, half_minutes in steps:
        reports.append(report)
        surveillance.add_flights([report])
        for time in (None if count is None else 30 * count for count in half_minutes):
            new_pool = FlightPool([CHANNEL])
            new_pool.update(reports)
            context = corrector.get_context("north", time)
            assert list(context.flights) == new_pool.get_flights("north", time)
            context.flights.add(callsign="DLH4A")  # a caller's change must not reach the cache
