"""Correction of callsigns and unit names against the flight pool and the site."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from atcsense import Engine
from atcsense.core.site import Channel, Sector, Site
from atcsense.flights.formats.reports import build_report
from atcsense.phraseology.callsigns import build_spoken_forms, parse_characters
from atcsense.pipeline.input_manifest import ManifestRow
from atcsense.v1.flight_pb2 import Context, Flight
from atcsense.v1.transmission_pb2 import Transmission

NOON = datetime(2027, 1, 2, 12, tzinfo=UTC)


def resolve_callsign(engine, spoken_callsign, *pool_callsigns):
    row = ManifestRow(id="1", text=f"{spoken_callsign}, descend flight level eight zero", callsigns=pool_callsigns)
    return engine.understand_row(row).callsign


@pytest.mark.parametrize(
    ("spoken_callsign", "expected_icao"),
    [
        ("air china nine two five", "CCA9225"),
        ("united twelve ninety five heavy", "UAL1295"),
        ("hotel echo x-ray", "HBKEX"),
        ("skyhawk seven tango kilo", "N417TK"),
        ("hansa four alpha", "DLH4A"),
        ("ryan air eight two", "RYR082"),
        ("DLH4A", "DLH4A"),
        ("southwist five forty six", "SWA546"),
        ("american four nineteen", "AAL490"),
        ("alaska twenty one forty six", "ASA2156"),
        ("southwist five forty six", "SWA566"),
        ("delta six correction delta seven one two", "DAL712"),
    ],
)
def test_abbreviated_grouped_and_misspoken_callsigns_are_resolved(engine, spoken_callsign, expected_icao):
    callsign = resolve_callsign(engine, spoken_callsign, expected_icao, "BAW77", "DEKPM", "DAL6")
    assert (callsign.icao, callsign.in_pool) == (expected_icao, True)


def test_correction_keeps_the_recognised_callsign(engine):
    callsign = resolve_callsign(engine, "air china nine two five", "CCA9225")
    assert (callsign.heard, callsign.heard_icao) == ("air china nine two five", "CCA925")
    assert 0.75 <= callsign.similarity < 1


@pytest.mark.parametrize(
    ("spoken_callsign", "expected_icao", "similar_callsign"),
    [
        ("lufthansa four five six", "DLH456", "DLH457"),
        ("lufthansa four five six", "DLH456", "AFR456"),
        ("alaska two one four six", "ASA2146", "ASA2156"),
        ("alaska one forty six", "ASA146", "ASA156"),
        ("southwist five forty six", "546", "JBU566"),
        ("lufthansa four five", "DLH45", "DLH456"),
        ("lufthansa eight hotel papa", "DLH8HP", "DLH8HR"),
        ("delta echo kilo lima mike", "DEKLM", "DEKPM"),
        ("november four one seven", "N417", "NKS417"),
        ("china eastern five two three four", "CES5234", "CSN5234"),
        ("东方五两三四", "CES5234", "CSN5234"),
    ],
)
def test_callsign_outside_the_pool_is_not_replaced(engine, spoken_callsign, expected_icao, similar_callsign):
    callsign = resolve_callsign(engine, spoken_callsign, similar_callsign)
    assert (callsign.icao, callsign.in_pool) == (expected_icao, False)


def test_tied_matches_are_suggested_but_not_applied(engine):
    callsign = resolve_callsign(engine, "hotel echo x-ray", "HBKEX", "HBPEX", "BAW77")
    assert (callsign.icao, callsign.in_pool) == ("HEX", False)
    assert {candidate.icao for candidate in callsign.candidates} == {"HBKEX", "HBPEX"}


def test_event_contains_the_identifiers_of_the_matched_flight():
    engine = Engine()
    engine.add_flights(
        [
            build_report(
                NOON.timestamp(), id="77", address="4b1234", callsign="SWR12", registration="HB-KEX", squawk="4521"
            )
        ]
    )
    callsign = engine.understand("hotel bravo kilo echo x-ray cleared to land", time=NOON).callsign
    assert (callsign.icao, callsign.flight_id) == ("SWR12", "77")
    assert (callsign.mode_s_address, callsign.squawk) == ("4B1234", "4521")


def test_only_flights_in_the_channels_sector_are_candidates():
    north_channel = Channel(name="north", sector=Sector(centre=(52, 10), radius_nm=30))
    south_channel = Channel(name="south", sector=Sector(centre=(48, 10), radius_nm=30))
    engine = Engine(site=Site(channels=[north_channel, south_channel]))
    engine.add_flights(
        build_report(NOON.timestamp(), id=callsign, callsign=callsign, latitude=latitude, longitude=10)
        for callsign, latitude in (("HBKEX", 52), ("HBPEX", 48))
    )
    text = "hotel echo x-ray report final"
    assert engine.understand(text, channel="north", time=NOON).callsign.icao == "HBKEX"
    assert engine.understand(text, channel="south", time=NOON).callsign.icao == "HBPEX"


@pytest.mark.parametrize(
    ("spoken_name", "expected_name"),
    [("munick tower", "Munich Tower"), ("tower", "Munich Tower"), ("vienna radar", "vienna radar")],
)
def test_unit_name_is_corrected_to_a_similar_unit_of_the_site(spoken_name, expected_name):
    engine = Engine(site=Site(channels=[Channel(name="tower", unit="Munich Tower")]))
    unit = engine.understand(f"condor two one, {spoken_name}, good morning, line up runway two six").unit
    assert (unit.name, unit.heard) == (expected_name, spoken_name)
    assert unit.HasField("similarity") == (expected_name != spoken_name)


@given(st.from_regex(r"[1-9][0-9]{0,2}[0-9A-Z]?", fullmatch=True))
def test_every_spoken_form_of_a_flight_number_parses_to_that_number(number):
    forms = [form.split()[1:] for form in build_spoken_forms(f"CFG{number}") if form.startswith("condor ")]
    assert forms
    assert {parse_characters(words) for words in forms} == {number}


def test_added_flights_are_normalised():
    engine = Engine()
    engine.add_flights([Flight(callsign="dlh123  ", registration="D-AIZA")])
    assert engine.understand("DLH123 descend FL120").callsign.in_pool


def test_context_flight_with_only_a_registration_is_added_to_the_pools_flights():
    with Engine() as engine:
        engine.add_flights([Flight(registration="DEKPM")])
        extra_context = Context(flights=[Flight(registration="HBKEX")])
        assert engine.process_text("hotel echo x-ray, wilco", Transmission(), extra_context).callsign.icao == "HBKEX"
