"""A follow-up changes only the flight plan that it refers to."""

from datetime import UTC, datetime

import pytest

from atcsense.flights.formats.plans import PlanDecoder
from atcsense.flights.pool import FlightPool

MIDNIGHT = datetime(2027, 1, 2, tzinfo=UTC).timestamp()
HOUR_SECONDS = 3600
UNDATED_PLAN = "(FPL-DLH4A-IS-A320/M-SDG/S-EDDM1300-N0450F350 ROKIL-EGLL0130-REG/DAIZA)"
PLAN = UNDATED_PLAN.replace("REG/", "DOF/270102 REG/")
NEXT_DAY_PLAN = PLAN.replace("270102", "270103")


def decode_messages(*timed_messages, **decoder_options):
    """Return the pool that results from the (hour of receipt, messages) pairs."""
    decoder = PlanDecoder(**decoder_options)
    pool = FlightPool()
    for hour, messages in timed_messages:
        pool.update(decoder.decode(messages.encode(), MIDNIGHT + hour * HOUR_SECONDS))
    return pool


def list_hours_in_pool(pool):
    """Return the hours at which the pool has the filed plan, identified by its registration."""
    return [
        hour
        for hour in range(48)
        for flight in pool.get_flights(time=MIDNIGHT + hour * HOUR_SECONDS)
        if (flight.callsign, flight.registration) == ("DLH4A", "DAIZA")
    ]


@pytest.mark.parametrize(
    ("earlier_messages", "follow_up"),
    [
        (PLAN, "(CNL-DLH4A-EDDM1800-EGLL-DOF/270102)"),
        (PLAN, "(CNL-DLH4A-EDDM1400-EGLL-0)"),
        (PLAN, "(CNL-DLH4A-EDDM1300-LFPG-DOF/270102)"),
        (PLAN, "(CNL-DLH4A-EDDM-LFPG)"),
        (UNDATED_PLAN, "(CNL-DLH4A-EDDM1300-EGLL-DOF/270103)"),
        (NEXT_DAY_PLAN, "(CNL-DLH4A-EDDM1300-EGLL-0)"),
        (PLAN, "(CHG-DLH4A-EDDM1800-EGLL-DOF/270102-7/DLH5B)"),
        (PLAN, "(CHG-DLH4A-EDDM1300-LFPG-DOF/270102-7/DLH5B)"),
        (PLAN, "(DLA-DLH4A-EDDM0900-EGLL-DOF/270102)"),
        (PLAN, "(DLA-DLH4A-EDDM1800-LFPG-DOF/270102)"),
        (PLAN + "(DEP-DLH4A-EDDM1300-EGLL-DOF/270102)", "(DLA-DLH4A-EDDM1900-EGLL-DOF/270102)"),
        (PLAN, "(DEP-DLH4A-EDDM0705-EGLL-DOF/270102)"),
        (NEXT_DAY_PLAN, "(DEP-DLH4A-EDDM1305-EGLL-0)"),
        (PLAN, "(ARR-DLH4A-EDDM0900-EGLL1030)"),
        (NEXT_DAY_PLAN, "(ARR-DLH4A-EDDM1300-EGLL1430)"),
    ],
)
def test_follow_up_to_an_unknown_plan_changes_no_other_plan(earlier_messages, follow_up):
    expected_hours = list_hours_in_pool(decode_messages((11, earlier_messages)))
    assert expected_hours
    assert list_hours_in_pool(decode_messages((11, earlier_messages), (11, follow_up))) == expected_hours


@pytest.mark.parametrize(
    ("follow_ups", "expected_hours"),
    [
        ("(CNL-DLH4A-EDDM-EGLL)", []),
        ("(DLA-DLH4A-EDDM1800-EGLL-0)(CNL-DLH4A-EDDM1800-EGLL-0)", []),
        ("(DLA-DLH4A-EDDM1800-EGLL-0)(CNL-DLH4A-EDDM1300-EGLL-0)", []),
        ("(CHG-DLH4A-EDDM1300-EGLL-0-16/LFPG0100)(CNL-DLH4A-EDDM1300-LFPG-0)", []),
        ("(ARR-DLH4A-EDDM1300-EGLL-EGKK1420)", [12, 13, 14]),
        ("(DEP-DLH4A-EDDM1340-EGLL-0)(ARR-DLH4A-EDDM1300-EGLL1510)", [13, 14, 15]),
    ],
)
def test_follow_up_matches_its_plan_after_changes(follow_ups, expected_hours):
    assert list_hours_in_pool(decode_messages((11, PLAN + follow_ups))) == expected_hours


def test_arrival_of_a_long_flight_does_not_end_the_next_days_plan():
    plans = (PLAN + NEXT_DAY_PLAN).replace("EGLL0130", "KSFO1100")
    pool = decode_messages((11, plans), (24, "(ARR-DLH4A-EDDM1300-KSFO2355)"))
    assert list_hours_in_pool(pool) == [*range(12, 25), *range(36, 48)]


def test_recorded_arrival_may_be_long_after_the_start_of_the_recording():
    pool = decode_messages((0, PLAN + "(ARR-DLH4A-EDDM1300-EGLL1420)"), recorded=True)
    assert list_hours_in_pool(pool) == [12, 13, 14]
