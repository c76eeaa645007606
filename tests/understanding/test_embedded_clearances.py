"""A denial, question, traffic report or plan does not hide a clearance that follows it."""

import pytest

from atcsense.follow.clearances import apply_controller_call
from atcsense.v1 import follow_pb2
from support.traffic import get_codes


@pytest.mark.parametrize(
    ("text", "expected_code"),
    [
        ("don't turn left turn right heading two seven zero", "HEADING 270 RIGHT"),
        ("condor two do not descend climb flight level one two zero", "CLIMB 120 FL"),
        ("CFG2 do not climb, maintain FL80", "ALTITUDE 80 FL"),
        ("how do you read squawk four five two one", "SQUAWK 4521"),
        ("don't turn left turn right", "TURN RIGHT"),
        ("不要左转右转航向两拐洞", "HEADING 270 RIGHT"),
    ],
)
def test_command_after_a_complete_prohibition_or_radio_check_is_trusted(engine, text, expected_code):
    assert get_codes(engine.understand(text)) == [expected_code]


@pytest.mark.parametrize(
    ("text", "expected_code"),
    [
        ("condor two do not climb maintain flight level eight zero", "ALTITUDE 80 FL"),
        ("you were never cleared to climb descend flight level nine zero", "DESCEND 90 FL"),
        ("did you copy that turn left heading one eight zero", "HEADING 180 LEFT"),
        ("are you ready line up runway two seven", "LINE_UP 27"),
        ("don't slow down speed two five zero knots", "SPEED 250"),
        ("no need to hold proceed direct vlasim", "DIRECT_TO VLASIM"),
        ("that was not for you maintain flight level one two zero", "ALTITUDE 120 FL"),
        ("unable direct turn left heading two two zero", "HEADING 220 LEFT"),
        ("don't turn left turn left heading two seven zero", "HEADING 270 LEFT"),
        ("不要上升保持三千六", "ALTITUDE 3600 M"),
    ],
)
def test_ambiguous_later_clause_is_uncertain(engine, text, expected_code):
    event = engine.understand(text)
    assert set(get_codes(event)) <= {"NEGATIVE"}
    assert [instruction.code for instruction in event.uncertain_instructions] == [expected_code]


@pytest.mark.parametrize(
    "text",
    [
        "don't turn left heading two seven zero",
        "do not climb or turn left heading two seven zero",
        "you aren't cleared for takeoff runway two seven",
        "can you climb and maintain flight level three five zero",
        "traffic is a boeing descending flight level one zero zero",
        "was that cleared for takeoff",
        "expect to descend flight level eight zero",
        "不要左转航向两拐洞",
    ],
)
def test_governed_clause_gives_no_clearance(engine, text):
    event = engine.understand(text)
    assert set(get_codes(event)) <= {"TRAFFIC", "EXPECT"}
    assert not event.uncertain_instructions


def test_ambiguous_later_clause_makes_the_previous_item_doubtful(engine):
    clearance = follow_pb2.Clearance()
    for text in ("CFG2 fly heading 090", "CFG2 did you copy that turn left heading 180"):
        apply_controller_call(clearance, engine.understand(text, ptt=True), "", None)
    items = [(item.instruction.code, item.status) for item in clearance.items]
    assert items == [("HEADING 090", follow_pb2.ITEM_STATUS_DOUBTFUL)]


@pytest.mark.parametrize(
    "reason", ["avoiding action", "traffic alert", "terrain alert", "for identification", "for delay vectors"]
)
def test_command_after_a_standard_reason_is_trusted(engine, reason):
    assert "HEADING 180 LEFT" in get_codes(engine.understand(f"BAW12 {reason} turn left heading 180"))
