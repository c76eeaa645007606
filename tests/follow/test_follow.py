"""Clearance tracking and readback alerts for scripted exchanges."""

from datetime import UTC, datetime, timedelta

import pytest

from atcsense import Engine, Follower
from atcsense.core.site import Channel, Site
from atcsense.pipeline.input_manifest import ManifestRow
from atcsense.v1.follow_pb2 import AlertKind, ItemStatus

START_TIME = datetime(2027, 1, 2, 12, tzinfo=UTC)
SITE = Site(channels=[Channel(name="radar"), Channel(name="tower", alert_on_missing_readback=True)])
DESCEND = "condor two one descend flight level eight zero"


class RadioSimulator:
    """Sends typed transmissions to a follower, and records the events and the kinds of the alerts."""

    def __init__(self, engine):
        self.engine = engine
        self.follower = Follower(SITE)
        self.elapsed_seconds = 0
        self.events = []
        self.alert_kinds = []

    def build_event(self, text, ptt, channel="radar", delay=4):
        self.elapsed_seconds += delay
        time = START_TIME + timedelta(seconds=self.elapsed_seconds)
        row = ManifestRow(
            id=str(self.elapsed_seconds), text=text, time=time, channel=channel, ptt=ptt, callsigns=["CFG21", "CFG31"]
        )
        return self.engine.understand_row(row)

    def send_event(self, event):
        self.events.append(event)
        updates = self.follower.follow(event)
        for update in updates:
            if update.HasField("alert"):
                self.alert_kinds.append(AlertKind.Name(update.alert.kind).removeprefix("ALERT_KIND_"))
        return updates

    def send_controller_call(self, text, **event_options):
        return self.send_event(self.build_event(text, ptt=True, **event_options))

    def send_pilot_call(self, text, **event_options):
        return self.send_event(self.build_event(text, ptt=False, **event_options))

    def get_statuses(self, callsign="CFG21", conditional=False):
        """Return the status of each item in the clearance of `callsign`, by instruction code."""
        clearance = self.follower.clearance(callsign)
        items = clearance.conditional_items if conditional else clearance.items
        return {item.instruction.code: ItemStatus.Name(item.status).removeprefix("ITEM_STATUS_") for item in items}


@pytest.fixture(scope="module")
def site_engine():
    return Engine(site=SITE)


@pytest.fixture
def radio(site_engine):
    return RadioSimulator(site_engine)


def test_clearance_is_issued_read_back_and_kept_across_handoff(radio):
    radio.send_controller_call(f"{DESCEND} reduce speed two two zero knots")
    assert radio.get_statuses() == {"DESCEND 80 FL": "ISSUED", "SPEED 220": "ISSUED"}
    radio.send_pilot_call("flight level eight zero condor two one")
    radio.send_controller_call("condor two one reduce speed one six zero knots", channel="tower", delay=120)
    assert radio.get_statuses() == {"DESCEND 80 FL": "READ_BACK", "SPEED 160": "ISSUED"}
    clearance = radio.follower.clearance("CFG21")
    assert clearance.channel == "tower"
    assert clearance.items[0].event_id == "4"
    assert clearance.items[0].time == radio.events[0].start_time
    assert radio.alert_kinds == []


def test_pilot_call_sets_no_clearance_item(radio):
    radio.send_pilot_call("climbing flight level three five zero condor two one")
    assert radio.get_statuses() == {}


def test_conditional_item_does_not_replace_current_item(radio):
    radio.send_controller_call("condor two one hold short of runway two seven")
    radio.send_controller_call("condor two one behind the landing airbus line up runway two seven")
    assert radio.get_statuses() == {"HOLD_SHORT 27": "ISSUED"}
    assert radio.get_statuses(conditional=True) == {"LINE_UP 27": "ISSUED"}
    radio.send_controller_call("condor two one runway two seven cleared for takeoff")
    assert radio.get_statuses() == {"CLEARED_TAKEOFF 27": "ISSUED"}
    assert radio.get_statuses(conditional=True) == {}


def test_callsign_reused_after_timeout_starts_with_empty_clearance(radio):
    radio.send_controller_call(DESCEND)
    radio.send_controller_call("condor two one squawk four five two one", delay=3 * 3600)
    assert radio.get_statuses() == {"SQUAWK 4521": "ISSUED"}


def test_callsign_with_new_mode_s_address_starts_with_empty_clearance(radio):
    for text, address in ((DESCEND, "3C0001"), ("condor two one squawk four five two one", "3C0002")):
        event = radio.build_event(text, ptt=True)
        event.callsign.mode_s_address = address
        radio.send_event(event)
    assert radio.get_statuses() == {"SQUAWK 4521": "ISSUED"}


def test_abbreviated_callsign_resolves_without_surveillance(radio):
    radio.send_controller_call("hotel bravo kilo echo x-ray runway two five cleared to land")
    radio.send_pilot_call("cleared to land hotel echo x-ray")
    assert radio.get_statuses("HBKEX") == {"CLEARED_LAND 25": "READ_BACK"}


@pytest.mark.parametrize(
    ("first_instruction", "second_instruction", "expected_statuses"),
    [
        ("cleared for takeoff", "cancel takeoff clearance", {"CLEARED_TAKEOFF": "CANCELLED"}),
        ("cleared for takeoff", "hold position cancel takeoff", {"HOLD_POSITION": "ISSUED"}),
        ("fly heading two seven zero", "disregard", {"HEADING 270": "CANCELLED"}),
        ("fly heading two seven zero", "fly heading four seven zero", {"HEADING 270": "DOUBTFUL"}),
        ("fly heading two seven zero", "proceed direct rokil", {"DIRECT_TO ROKIL": "ISSUED"}),
        (
            "maintain three thousand feet",
            "in case of missed approach climb five thousand feet",
            {"ALTITUDE 3000 FT": "ISSUED"},
        ),
        ("descend flight level eight zero", "continue descent", {"DESCEND 80 FL": "ISSUED"}),
    ],
)
def test_later_instruction_replaces_cancels_or_keeps_item(
    radio, first_instruction, second_instruction, expected_statuses
):
    radio.send_controller_call(f"condor two one {first_instruction}")
    radio.send_controller_call(f"condor two one {second_instruction}")
    assert radio.get_statuses() == expected_statuses


@pytest.mark.parametrize(
    ("instruction", "readback", "expected_alerts", "expected_status"),
    [
        (
            "descend flight level eight zero",
            "descending flight level six zero condor two one",
            ["WRONG_VALUE"],
            "DISPUTED",
        ),
        ("descend flight level eight zero", "descending flight level six zero", ["WRONG_VALUE"], "DISPUTED"),
        (
            "descend flight level eight zero",
            "descending flight level eight zero condor three one",
            ["WRONG_AIRCRAFT"],
            "DISPUTED",
        ),
        ("turn left heading three nine zero", "left heading two nine zero CFG31", ["WRONG_AIRCRAFT"], "DOUBTFUL"),
        ("turn left heading three nine zero", "left heading two nine zero CFG21", [], "DOUBTFUL"),
        ("descend flight level eight zero", "radar condor three one descending flight level six zero", [], "ISSUED"),
        ("descend flight level eight zero", "unable condor two one", [], "DISPUTED"),
        ("descend flight level eight zero", "descending condor two one", [], "ISSUED"),
        (
            "turn left heading two seven zero",
            "right heading two seven zero condor two one",
            ["WRONG_VALUE"],
            "DISPUTED",
        ),
        ("descend flight level eight zero", "climbing flight level eight zero CFG21", ["WRONG_VALUE"], "DISPUTED"),
        ("contact radar 132.830", "132.835 CFG21", ["WRONG_VALUE"], "DISPUTED"),
        ("contact radar 132.835", "132.83 CFG21", [], "READ_BACK"),
        ("turn left heading two seven zero", "heading two seven zero condor two one", [], "READ_BACK"),
        (
            "line up runway two seven",
            "cleared for takeoff runway two seven condor two one",
            ["WRONG_VALUE"],
            "DISPUTED",
        ),
        (
            "runway two seven left cleared to land",
            "cleared to land two seven right condor two one",
            ["WRONG_VALUE"],
            "DISPUTED",
        ),
        ("contact tower one one eight decimal one", "one one eight one condor two one", [], "READ_BACK"),
    ],
)
def test_readback_determines_alert_and_item_status(radio, instruction, readback, expected_alerts, expected_status):
    radio.send_controller_call(f"condor two one {instruction}")
    radio.send_pilot_call(readback)
    assert radio.alert_kinds == expected_alerts
    assert list(radio.get_statuses().values()) == [expected_status]


def test_readback_with_matching_alternative_raises_no_alert(radio):
    radio.send_controller_call(DESCEND)
    readback = radio.build_event("descending flight level six zero condor two one", ptt=False)
    readback.instructions[0].alternatives.add(text="DESCEND 80 FL", probability=0.1)
    radio.send_event(readback)
    assert radio.alert_kinds == []
    assert radio.get_statuses() == {"DESCEND 80 FL": "DOUBTFUL"}


def test_corrected_readback_clears_disputed_status(radio):
    radio.send_controller_call(DESCEND)
    radio.send_pilot_call("descending flight level six zero condor two one")
    radio.send_controller_call("condor two one negative descend flight level eight zero")
    radio.send_pilot_call("descending flight level eight zero condor two one")
    assert radio.alert_kinds == ["WRONG_VALUE"]
    assert radio.get_statuses() == {"DESCEND 80 FL": "READ_BACK"}


@pytest.mark.parametrize(("channel", "expected_alerts"), [("tower", ["MISSING_READBACK"]), ("radar", [])])
def test_missing_readback_raises_alert_only_on_enabled_channels(radio, channel, expected_alerts):
    radio.send_controller_call(DESCEND, channel=channel)
    radio.send_pilot_call("condor three one request taxi", channel=channel, delay=60)
    assert radio.alert_kinds == expected_alerts


def test_advance_raises_missing_readback_alert_on_silent_channel(radio):
    radio.send_controller_call(DESCEND, channel="tower")
    assert radio.follower.advance(START_TIME.timestamp() + 10) == []
    assert [update.alert.callsign for update in radio.follower.advance(START_TIME.timestamp() + 60)] == ["CFG21"]


def test_replay_with_duplicates_produces_same_updates(radio):
    updates = radio.send_controller_call(DESCEND) + radio.send_pilot_call(
        "descending flight level six zero condor two one"
    )
    new_follower = Follower(SITE)
    assert [update for event in radio.events * 2 for update in new_follower.follow(event)] == updates


def test_one_readback_is_checked_against_two_transmissions(radio):
    radio.send_controller_call(DESCEND)
    radio.send_controller_call("condor two one turn left heading two five zero")
    radio.send_pilot_call("descending flight level six zero left heading two five zero condor two one")
    assert radio.alert_kinds == ["WRONG_VALUE"]
    assert radio.get_statuses() == {"DESCEND 80 FL": "DISPUTED", "HEADING 250 LEFT": "READ_BACK"}


def test_disregard_cancels_only_the_previous_transmission(radio):
    for text in ("runway two five cleared to land", "wind two five zero degrees one zero knots", "disregard"):
        radio.send_controller_call(f"condor two one {text}")
    assert radio.get_statuses() == {"CLEARED_LAND 25": "ISSUED"}


def test_similar_callsigns_stay_separate_and_abbreviation_merges_into_full_callsign(radio):
    for text in (
        "DLH1234 descend FL120",
        "DLH123 climb FL300",
        "hotel echo x-ray squawk 4521",
        "HB-KEX climb 5000 feet",
    ):
        radio.send_controller_call(text)
    assert list(radio.get_statuses("DLH1234")) == ["DESCEND 120 FL"]
    assert list(radio.get_statuses("HBKEX")) == ["CLIMB 5000 FT", "SQUAWK 4521"]


def test_stored_event_with_unlocated_audio_loss_sets_no_trusted_item(radio):
    event = radio.build_event(DESCEND, ptt=True)
    event.lost_audio.FromMilliseconds(300)
    radio.send_event(event)
    assert radio.get_statuses() == {"DESCEND": "DOUBTFUL"}


@pytest.mark.parametrize(
    ("readback", "expected_status", "expected_alerts"),
    [
        ("qfe one zero zero two", "READ_BACK", []),
        ("one zero zero two", "READ_BACK", []),
        ("qfe one zero zero three", "DISPUTED", ["WRONG_VALUE"]),
        ("one zero zero three", "DISPUTED", ["WRONG_VALUE"]),
        ("qnh one zero zero two", "DISPUTED", ["WRONG_VALUE"]),
    ],
)
def test_qfe_replaces_qnh_and_its_readback_is_checked(radio, readback, expected_status, expected_alerts):
    radio.send_controller_call("condor two one qnh one zero one three")
    radio.send_pilot_call("qnh one zero one three condor two one")
    radio.send_controller_call("condor two one qfe one zero zero two")
    assert radio.get_statuses() == {"QFE 1002": "ISSUED"}
    radio.send_pilot_call(f"{readback} condor two one")
    assert radio.get_statuses() == {"QFE 1002": expected_status}
    assert radio.alert_kinds == expected_alerts


@pytest.mark.parametrize(
    ("readback", "expected_status"),
    [("qnh one zero one three qfe one zero zero two", "READ_BACK"), ("qnh one zero one three", "DOUBTFUL")],
)
def test_readback_of_both_or_one_of_qnh_and_qfe_raises_no_alert(radio, readback, expected_status):
    radio.send_controller_call("condor two one qnh one zero one three qfe one zero zero two")
    radio.send_pilot_call(f"{readback} condor two one")
    assert radio.get_statuses() == {"QFE 1002": expected_status}
    assert radio.alert_kinds == []
