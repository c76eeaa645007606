"""Classification of single calls, and their assembly into landings and takeoffs."""

from datetime import timedelta
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from atcsense import Engine, Follower
from atcsense.bundle.locate import open_bundle
from atcsense.core.site import Channel, Site
from atcsense.follow.operations.leg_and_runway import find_spoken_leg, find_spoken_runway
from atcsense.phraseology.text import verbalise_text
from atcsense.pipeline.input_manifest import ManifestRow
from atcsense.recognition.context import ContextEntryBuilder
from atcsense.recognition.lexicon import Lexicon
from atcsense.v1.flight_pb2 import Context
from atcsense.v1.operation_pb2 import DOUBT_INFERRED, DOUBT_UNFINISHED, Operation
from atcsense_train.operations.traffic import simulate_day
from support.airfield_traffic import (
    BASE,
    CLEAR,
    DEPART,
    DOWNWIND,
    FINAL,
    FULL_STOP,
    GO_AROUND,
    LEAVE_CIRCUIT,
    SITE,
    START_TIME,
    TAXI,
    TOUCH_AND_GO,
    UPWIND,
    build_call_event,
    build_flight_events,
    build_tracked_flight_events,
    merge_by_time,
)


@pytest.fixture(scope="module")
def site_engine():
    return Engine(site=SITE)


def collect_operations(events, site=SITE):
    """Return the operations that a new follower derives from `events`."""
    follower = Follower(site)
    updates = [update for event in events for update in follower.follow(event)] + follower.finish()
    return [update.operation for update in updates if update.HasField("operation")]


def summarise_operations(operations):
    """Return "L" for each landing and "T" for each takeoff."""
    return "".join(Operation.Name(operation.kind).removeprefix("OPERATION_")[0] for operation in operations)


@pytest.mark.parametrize(
    ("text", "operation"),
    [
        ("Harvey traffic, Cherokee 52L, left base 27, Harvey", "LANDING"),
        ("Harvey traffic, Skyhawk 3AB is eight miles south at 2500, inbound for landing", "LANDING"),
        ("Harvey traffic, Mooney 9TW, off runway 9 at alpha, clear of the active", "LANDING"),
        ("Popham traffic, G-BXYZ, backtracking runway 26 for departure", "TAKEOFF"),
        ("Harvey traffic, Cirrus 12X, right downwind departure to the east, Harvey", "TAKEOFF"),
        ("harvest traffic sierra one two x-ray taking one way two seven for departure", "TAKEOFF"),
        ("Harvey traffic, Baron 77Q, crossing runway 27 at bravo, Harvey", "NONE"),
        ("Cessna on final, build_call_event your intentions", "NONE"),
        ("DLH8HR, runway 26R, cleared to land", "NONE"),
        ("东方五两三四上升到九千八保持", "NONE"),
    ],
)
def test_event_is_classified_by_operation(engine, text, operation):
    event = engine.understand(text)
    assert Operation.Name(event.operation) == f"OPERATION_{operation}"
    assert 0.5 < event.operation_probability <= 1


@pytest.mark.parametrize(
    ("text", "leg", "runway"),
    [
        ("turning base to final runway 7L", "FINAL", "07L"),
        ("runway 27 left downwind", "DOWNWIND", "27"),
        ("short final for 1-5", "FINAL", "15"),
        ("departing runway 1.5", None, "15"),
        ("final runway 2, 3 miles out", "FINAL", "02"),
        ("clearing runway 8, 5 south", None, "08"),
        ("downwind, number two", "DOWNWIND", None),
        ("final, two miles", "FINAL", None),
        ("crossing runway 9, taxiing to runway 18", None, "18"),
        ("runway 5, correction, runway 15", None, "15"),
        ("behind the Cessna on final, we are left base", "BASE", None),
        ("cloud base 2000, final call", None, None),
        ("runway four seven", None, None),
    ],
)
def test_leg_and_runway_are_found_in_spoken_words(text, leg, runway):
    words = verbalise_text(text)
    assert find_spoken_leg(words) == leg
    assert find_spoken_runway(words) == runway


@given(
    st.lists(st.sampled_from("runway final base for of left one nine zero twenty ten hundred mile point to".split()))
)
def test_parsed_runway_number_is_between_1_and_36(words):
    assert 1 <= int((find_spoken_runway(words) or "01")[:2]) <= 36


@pytest.mark.parametrize("interval", [15, 60, 130])
@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ([DOWNWIND, BASE, FINAL], "L"),
        (["ten miles south, inbound", DOWNWIND, BASE, FULL_STOP, f"short {FINAL}", CLEAR, "taxiing to the ramp"], "L"),
        (["five mile final runway 27", "two mile final runway 27", f"short {FINAL}", CLEAR], "L"),
        ([TAXI, "lining up runway 27", DEPART, UPWIND, LEAVE_CIRCUIT], "T"),
        ([DEPART, "turning left crosswind runway 27", LEAVE_CIRCUIT], "T"),
        ([DOWNWIND, BASE, TOUCH_AND_GO], "LT"),
        ([DOWNWIND, BASE, TOUCH_AND_GO, UPWIND, DOWNWIND, BASE, FULL_STOP, CLEAR], "LTL"),
        ([DEPART, DOWNWIND, BASE, FULL_STOP, CLEAR, TAXI, DEPART, LEAVE_CIRCUIT], "TLT"),
        ([DOWNWIND, BASE, FULL_STOP, GO_AROUND], ""),
        ([DOWNWIND, BASE, TOUCH_AND_GO, GO_AROUND, UPWIND, DOWNWIND, BASE, FULL_STOP], "L"),
        ([BASE, f"{FINAL}, low approach only", UPWIND, LEAVE_CIRCUIT], ""),
        ([BASE, f"{FINAL}, we may have to go around", CLEAR], "L"),
        ([DEPART, "aborting takeoff runway 27", CLEAR], ""),
        ([TAXI, "crossing runway 9"], ""),
        (["ten miles south, inbound"], ""),
        ([CLEAR], "L"),
    ],
)
def test_call_sequence_produces_expected_operations(site_engine, calls, expected, interval):
    events = build_flight_events(site_engine, *calls, interval=interval)
    assert summarise_operations(collect_operations(events)) == expected


def test_operation_contains_its_calls_runway_and_time(site_engine):
    events = build_flight_events(site_engine, DOWNWIND, BASE, FULL_STOP, CLEAR)
    (landing,) = collect_operations(events)
    assert [call.event_id for call in landing.calls] == [event.id for event in events]
    assert landing.channel == "ctaf"
    assert landing.callsign == "4172K"
    assert landing.runway == "27"
    assert landing.airport == "Harvey Field"
    assert events[2].start_time.seconds < landing.time.seconds < events[3].start_time.seconds
    assert not landing.doubts


def test_unannounced_operations_are_counted_with_doubts(site_engine):
    events = build_flight_events(site_engine, DOWNWIND, BASE, FINAL)
    events += build_flight_events(site_engine, DOWNWIND, BASE, start=270)
    doubts = [list(operation.doubts) for operation in collect_operations(events)]
    assert doubts == [[DOUBT_INFERRED], [DOUBT_INFERRED], [DOUBT_UNFINISHED]]


@pytest.mark.parametrize(
    ("leg", "remaining_calls"), [(DOWNWIND, [BASE, FULL_STOP, CLEAR]), (BASE, [FULL_STOP, CLEAR]), (FINAL, [CLEAR])]
)
@pytest.mark.parametrize(("delay", "expected"), [(20, "L"), (90, "L"), (240, "LTL"), (300, "LTL")])
def test_leg_repeated_after_a_circuit_duration_starts_a_new_circuit(site_engine, leg, remaining_calls, delay, expected):
    events = [build_call_event(site_engine, 0, leg)]
    events += build_flight_events(site_engine, leg, *remaining_calls, start=delay)
    assert summarise_operations(collect_operations(events)) == expected


def test_extended_downwind_is_one_circuit(site_engine):
    events = [build_call_event(site_engine, 0, DOWNWIND)]
    events += build_flight_events(site_engine, DOWNWIND, BASE, FULL_STOP, CLEAR, start=180)
    assert summarise_operations(collect_operations(events)) == "L"


def test_abbreviated_callsigns_are_merged_and_similar_callsigns_are_not(site_engine):
    first_events = [
        build_call_event(site_engine, 0, DOWNWIND, "Cessna N4172K"),
        *build_flight_events(site_engine, BASE, FULL_STOP, start=60, callsign="72K"),
    ]
    second_events = build_flight_events(site_engine, DOWNWIND, BASE, FULL_STOP, start=20, callsign="Cessna N4182K")
    operations = collect_operations(merge_by_time(first_events, second_events))
    assert sorted(operation.callsign for operation in operations) == ["N4172K", "N4182K"]


def test_callsign_does_not_match_its_prefix_and_may_follow_a_type_number(site_engine):
    different_aircraft_events = [
        build_call_event(site_engine, 0, FINAL, "Alaska 2204"),
        build_call_event(site_engine, 120, UPWIND, "United 220"),
    ]
    operations = sorted(collect_operations(different_aircraft_events), key=lambda operation: operation.time.seconds)
    assert summarise_operations(operations) == "LT"
    assert [(operation.callsign, operation.touch_and_go) for operation in operations] == [
        ("ASA2204", False),
        ("UAL220", False),
    ]
    same_aircraft_events = [
        build_call_event(site_engine, 0, DEPART, "United 757 4410"),
        build_call_event(site_engine, 60, LEAVE_CIRCUIT, "United 4410"),
    ]
    assert summarise_operations(collect_operations(same_aircraft_events)) == "T"


@pytest.mark.parametrize(("name", "pronunciation"), [("Lincoln", "L IH NG K AH N"), ("Lakeway", "L EY K W EY")])
def test_airfield_name_in_context_has_english_pronunciation(name, pronunciation):
    bundle = open_bundle()
    lexicon = Lexicon.load(bundle.get_verified_path(bundle.manifest.slots.pm.file))
    entries = ContextEntryBuilder(lexicon).build_name_entries(Context(units=[f"{name} Traffic"]))
    pronunciations = [" ".join(lexicon.phonemes[phoneme_id] for phoneme_id in entry.phoneme_ids) for entry in entries]
    assert pronunciation in pronunciations


def test_neighbouring_airfields_are_excluded_if_channel_has_airport_names(site_engine):
    local_events = build_flight_events(site_engine, DOWNWIND, BASE, FULL_STOP, airfield="Harvy")
    neighbour_events = build_flight_events(
        site_engine, f"{DEPART}, to Harvey", LEAVE_CIRCUIT, start=10, callsign="Piper 88M", airfield="Arlington"
    )
    arrival_events = build_flight_events(site_engine, DOWNWIND, FULL_STOP, start=500, callsign="Piper 88M")
    events = merge_by_time(local_events, neighbour_events, arrival_events)
    assert summarise_operations(collect_operations(events)) == "LL"
    site_without_names = Site(channels=[Channel(name="ctaf", self_announce=True)])
    assert sorted(summarise_operations(collect_operations(events, site_without_names))) == ["L", "L", "T"]


@pytest.mark.parametrize(("pause", "is_joined"), [(0.3, True), (5, False)])
def test_call_split_at_short_pause_keeps_its_airfield_and_callsign(site_engine, pause, is_joined):
    fragments = []
    for start, text in (0, "Harvey traffic, Piper 88M"), (2 + pause, DEPART):
        fragments.append(site_engine.understand(text, channel="ctaf", time=START_TIME + timedelta(seconds=start)))
        fragments[-1].offset.FromTimedelta(timedelta(seconds=start))
        fragments[-1].duration.seconds = 2
    (takeoff,) = collect_operations(fragments)
    expected_fragments = fragments if is_joined else fragments[1:]
    assert takeoff.calls[-1].text == " ".join(fragment.text for fragment in expected_fragments)
    if is_joined:
        assert takeoff.callsign == "88M"
        assert takeoff.airport == "Harvey Field"


def test_only_self_announce_channels_produce_operations(site_engine):
    assert not collect_operations(build_flight_events(site_engine, DOWNWIND, BASE, FULL_STOP, CLEAR, channel="tower"))


def test_surveillance_confirms_operations_without_adding_any():
    events = build_tracked_flight_events(
        [DEPART, UPWIND, DOWNWIND, FULL_STOP, CLEAR], [True, False, False, False, True]
    )
    operations = collect_operations(events)
    assert summarise_operations(operations) == "TL"
    assert [operation.confirmed for operation in operations] == [True, True]


@pytest.mark.parametrize(
    ("calls", "on_ground_states", "expected"),
    [
        ([TAXI, TAXI, "taxiing to the ramp"], [True, False, True], ""),
        ([FULL_STOP, CLEAR, CLEAR, "taxiing to the ramp"], [False, True, False, True], "L"),
        ([TAXI, TAXI, TAXI, DEPART], [True, False, True, True], "T"),
    ],
)
def test_spurious_airborne_report_while_taxiing_adds_no_operation(calls, on_ground_states, expected):
    events = build_tracked_flight_events(calls, on_ground_states)
    assert summarise_operations(collect_operations(events)) == expected


def test_landing_is_published_after_runway_is_vacated_or_silence_timeout(site_engine):
    follower = Follower(SITE)
    events = build_flight_events(site_engine, BASE, FULL_STOP, CLEAR)
    assert [len(follower.follow(event)) for event in events] == [0, 0, 1]
    assert not follower.follow(build_call_event(site_engine, 200, FULL_STOP, "Piper 88M"))
    assert not follower.advance(START_TIME.timestamp() + 300)
    assert [update.operation.callsign for update in follower.advance(START_TIME.timestamp() + 1000)] == ["88M"]
    assert not follower.finish()


@pytest.fixture(scope="module")
def busy_day():
    day = simulate_day(120, loss_probability=0.15, seed=7)
    site = Site(channels=[Channel(name="ctaf", self_announce=True, airport_names=[day.home.name])])
    engine = Engine(site=site)
    midnight = START_TIME.replace(hour=0)
    rows = [
        ManifestRow(id=str(call.time), text=" ".join(call.utterance.words), time=midnight, start=call.time)
        for call in day.calls
    ]
    return day, site, [engine.understand_row(row) for row in rows]


def test_simulated_day_with_lost_calls_is_counted_within_8_percent(busy_day):
    day, site, events = busy_day
    summary = summarise_operations(collect_operations(events, site))
    for label in "LANDING", "TAKEOFF":
        expected_count = sum(operation.label == label for operation in day.operations)
        assert summary.count(label[0]) == pytest.approx(expected_count, rel=0.08)


@settings(max_examples=8)
@given(st.integers(0, 400), st.integers())
def test_duplicate_events_and_clock_advances_do_not_change_operations(busy_day, start, seed):
    _, site, events = busy_day
    events = events[start : start + 60]
    rng = Random(seed)
    follower = Follower(site)
    updates = []
    for index, event in enumerate(events):
        if rng.random() < 0.5:
            updates += follower.advance(event.start_time.seconds)
        updates += follower.follow(event) + follower.follow(rng.choice(events[: index + 1]))
    operations = [update.operation for update in updates + follower.finish() if update.HasField("operation")]
    expected = collect_operations(events, site)
    assert {operation.id: operation for operation in operations} == {operation.id: operation for operation in expected}
    assert len(operations) == len({operation.id for operation in operations})


def test_replay_from_later_start_produces_same_operation_ids(site_engine):
    events = build_flight_events(
        site_engine, DEPART, DOWNWIND, BASE, TOUCH_AND_GO, UPWIND, DOWNWIND, BASE, FULL_STOP, CLEAR
    )
    all_ids = [operation.id for operation in collect_operations(events)]
    for start in range(1, len(events)):
        replayed_ids = [operation.id for operation in collect_operations(events[start:])]
        assert replayed_ids == all_ids[-len(replayed_ids) :]
