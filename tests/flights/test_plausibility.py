"""Instructions that contradict the tracked altitude of their aircraft are uncertain."""

from datetime import timedelta

import pytest

from atcsense import Client
from atcsense.flights.plausibility import mark_implausible_instructions
from atcsense.v1 import instruction_pb2 as pb
from atcsense.v1.flight_pb2 import Context, Flight
from atcsense.v1.transmission_pb2 import Transmission
from support.servers.processes import reserve_address, start_atcsense, wait_until
from support.traffic import NOON, get_codes

DESCENT = "speedbird four one two three descend flight level two zero zero"


def understand(transcriber, text, altitude_feet, *, flight_fields=None, **metadata):
    fields = {"callsign": "BAW4123", "time": NOON, "altitude_feet": altitude_feet} | (flight_fields or {})
    transmission = Transmission(**({"start_time": NOON, "ptt": True} | metadata))
    return transcriber.process_text(text, transmission, Context(flights=[Flight(**fields)]))


def get_contradicted_codes(event):
    return [
        instruction.code
        for instruction in event.uncertain_instructions
        if pb.UNCERTAINTY_REASON_CONTRADICTS_TRACK in instruction.uncertainty_reasons
    ]


@pytest.mark.parametrize(
    ("text", "code", "plausible_feet", "implausible_feet"),
    [
        ("descend flight level two zero zero", "DESCEND 200 FL", 19_500, 19_400),
        ("climb flight level one two zero", "CLIMB 120 FL", 12_500, 12_600),
        ("descend and maintain five thousand feet", "DESCEND 5000 FT", 3000, 2900),
        ("climb three thousand metres", "CLIMB 3000 M", 11_800, 11_900),
        ("runway two four cleared for takeoff", "CLEARED_TAKEOFF 24", 14_500, 35_000),
    ],
)
def test_instruction_is_uncertain_only_beyond_the_tolerance(engine, text, code, plausible_feet, implausible_feet):
    text = f"speedbird four one two three {text}"
    assert get_codes(understand(engine, text, plausible_feet)) == [code]
    event = understand(engine, text, implausible_feet)
    assert get_contradicted_codes(event) == [code]
    assert not event.instructions


@pytest.mark.parametrize(
    "arguments",
    [
        {"flight_fields": {"time": NOON - timedelta(seconds=80)}},
        {"flight_fields": {"time": NOON + timedelta(seconds=80)}},
        {"flight_fields": {"time": None}},
        {"flight_fields": {"altitude_feet": None}},
        {"flight_fields": {"on_ground": True}},
        {"flight_fields": {"callsign": "BAW423"}},
        {"start_time": None},
        {"time_uncertainty": timedelta(minutes=10)},
        {"ptt": False},
    ],
)
def test_stale_tracks_inexact_matches_and_pilots_are_not_checked(engine, arguments):
    event = understand(engine, DESCENT, 5000, **arguments)
    assert event.callsign.in_pool
    assert get_codes(event) == ["DESCEND 200 FL"]


def test_tolerance_grows_with_the_age_of_the_report(engine):
    flight_fields = {"time": NOON - timedelta(seconds=60)}
    assert not get_contradicted_codes(understand(engine, DESCENT, 17_000, flight_fields=flight_fields))
    assert get_contradicted_codes(understand(engine, DESCENT, 16_000, flight_fields=flight_fields))


@pytest.mark.parametrize(
    "text",
    [
        "climb flight level two four zero then descend flight level two zero zero",
        "after passing rokil descend flight level two zero zero",
        "climb to height one thousand feet",
    ],
)
def test_later_levels_and_heights_are_not_checked(engine, text):
    event = understand(engine, f"speedbird four one two three {text}", 5000)
    assert event.instructions or event.uncertain_instructions
    assert not get_contradicted_codes(event)


def test_indistinct_callsign_and_other_addressee_are_not_checked(engine):
    for callsign_confidence, addressee, expected_count in [(0.9, None, 1), (0.5, None, 0), (0.9, "DLH4A", 0)]:
        event = understand(engine, DESCENT, 25_000)
        event.callsign.altitude_feet = 5000
        event.callsign.confidence = callsign_confidence
        event.instructions[0].MergeFrom(pb.Instruction(callsign=addressee))
        mark_implausible_instructions(event)
        assert len(event.instructions[0].uncertainty_reasons) == expected_count


def test_contradiction_is_found_with_a_remote_correction_stage(tmp_path):
    correction_address = reserve_address()
    address = reserve_address()
    with (
        start_atcsense(tmp_path, "serve", "correction", listen=correction_address).wait_until_ready(),
        start_atcsense(tmp_path, "serve", listen=address, correction=correction_address).wait_until_ready(),
        Client(address, followed=False) as client,
    ):
        client.add_flights([Flight(callsign="BAW4123", time=NOON, altitude_feet=5000)])

        def get_corrected_event():
            event = client.process_text(DESCENT, Transmission(start_time=NOON, ptt=True))
            return event if event.callsign.in_pool else None

        event = wait_until(get_corrected_event)
    assert event.callsign.altitude_feet == 5000
    assert get_contradicted_codes(event) == ["DESCEND 200 FL"]
