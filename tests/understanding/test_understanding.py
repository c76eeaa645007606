"""Text is converted to callsigns, roles and typed instructions."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from atcsense import Engine, InputError
from atcsense.core.site import Channel, Site
from atcsense.phraseology.numbers import NUMBER_WORDS
from atcsense.pipeline.input_manifest import ManifestRow
from atcsense.understanding.instructions import assemble_instructions
from atcsense.understanding.tagger import Chunk, Tagging
from atcsense.v1 import event_pb2
from atcsense.v1 import instruction_pb2 as pb
from atcsense.v1.recognition_pb2 import Word
from atcsense_train.grammar.generator import load_grammar


def list_codes(instructions):
    return [instruction.code for instruction in instructions]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("KLM 45, climb FL240, direct ROKIL", ["CLIMB 240 FL", "DIRECT_TO ROKIL"]),
        ("iberia six two descend to four thousand feet qnh nine nine eight", ["DESCEND 4000 FT", "QNH 998"]),
        ("united ten altimeter two niner niner two", ["QNH 2992"]),
        ("qantas one maintain mach decimal seven eight", ["SPEED 0.78"]),
        ("delta fifty contact tower one nine point one", ["CONTACT", "FREQUENCY 119.100"]),
        ("finnair three runway two two left wind calm cleared for takeoff", ["WIND", "CLEARED_TAKEOFF 22L"]),
        ("finnair three cleared to land", ["CLEARED_LAND"]),
        ("condor two climb level one two zero correction descend level eight zero", ["DESCEND 80 FL"]),
        ("condor two confirm cleared to land", []),
        ("condor two can you accept flight level three five zero", []),
        ("condor two do not cross runway two seven", []),
        ("request climb flight level three five zero condor two", ["REQUEST"]),
        ("condor two traffic descending to flight level one three zero", ["TRAFFIC"]),
        ("condor two the preceding traffic is cleared to land", ["TRAFFIC"]),
        ("无法上到幺幺三国航幺两三四", ["NEGATIVE"]),
        ("国航幺两三四上升到三千更正下降到两千四", ["DESCEND 2400 M"]),
        ("condor two line up runway two seven correction hold position", ["HOLD_POSITION"]),
        ("condor two descend five thousand feet correction flight level six zero", ["DESCEND 60 FL"]),
        ("DLH123 descend 2,550 feet", ["DESCEND 2550 FT"]),
        ("DLH123 cleared to land 25R", ["CLEARED_LAND 25R"]),
        ("DLH123 runway 25 R cleared to land", ["CLEARED_LAND 25R"]),
        ("国航1234 36R跑道 可以落地", ["CLEARED_LAND 36R"]),
        ("DLH123 descend FL120 break break BAW456 climb FL300", ["DESCEND 120 FL"]),
        ("roger thank you good day", []),
        ("南方三幺洞八跑道三六右可以落地", ["CLEARED_LAND 36R"]),
        ("国航1234，联系北京进近120.6，再见", ["CONTACT", "FREQUENCY 120.600"]),
        ("国航幺两三四直飞 sierra sierra 两洞五", ["DIRECT_TO SS205"]),
    ],
)
def test_text_gives_the_expected_instruction_codes(engine, text, expected):
    assert list_codes(engine.understand(text).instructions) == expected


@pytest.mark.parametrize(
    ("text", "uncertain_code"),
    [
        ("condor two turn left heading four seven zero", "HEADING LEFT"),
        ("condor two squawk seven eight nine one", "SQUAWK"),
        ("condor two runway four seven cleared to land", "CLEARED_LAND"),
        ("condor two climb flight level nine nine zero", "CLIMB"),
    ],
)
def test_impossible_value_is_omitted_and_makes_the_instruction_uncertain(engine, text, uncertain_code):
    event = engine.understand(text)
    assert (list_codes(event.instructions), list_codes(event.uncertain_instructions)) == ([], [uncertain_code])


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("descend five thousand", {"value": {"amount": 5000, "unit": pb.UNIT_FEET, "unit_inferred": True}}),
        ("descend five thousand feet", {"value": {"amount": 5000, "unit": pb.UNIT_FEET}}),
        ("maintain one eight zero knots or greater", {"qualifier": pb.QUALIFIER_AT_LEAST}),
        ("do not exceed two five zero knots", {"qualifier": pb.QUALIFIER_AT_MOST}),
        (
            "maintain one six zero knots until four miles",
            {"conditions": [{"kind": pb.CONDITION_KIND_UNTIL, "text": "until four miles"}]},
        ),
        (
            "behind the landing airbus line up runway two seven",
            {"runway": "27", "conditions": [{"kind": pb.CONDITION_KIND_BEHIND, "text": "behind the landing airbus"}]},
        ),
        ("taxi via alpha echo six and kilo", {"taxi_route": ["A", "E6", "K"]}),
        ("cleared rnav zulu approach runway one three left", {"approach_type": "RNAV Z", "runway": "13L"}),
        ("cleared via rokil one alpha arrival", {"procedure": "ROKIL1A"}),
        (
            "rate of descent two thousand feet per minute",
            {"value": {"amount": 2000, "unit": pb.UNIT_FEET_PER_MINUTE}},
        ),
        (
            "proceed direct five four three zero north zero two zero west",
            {"position": {"latitude": 54.5, "longitude": -20}},
        ),
        ("cleared to enter the control zone", {"intent": pb.INTENT_ENTER_AREA, "area": "the control zone"}),
        ("contact munich tower", {"station": "munich tower"}),
    ],
)
def test_text_gives_the_expected_typed_fields(engine, text, fields):
    (instruction,) = engine.understand(f"condor two one five {text}").instructions
    expected = pb.Instruction(**fields)
    assert {name: getattr(instruction, name) for name in fields} == {name: getattr(expected, name) for name in fields}


@pytest.mark.parametrize(
    ("last_word_confidence", "expected"), [(0.3, ("FREQUENCY 121.755", True)), (0.95, ("FREQUENCY", False))]
)
def test_digit_after_a_complete_frequency_is_dropped_only_if_its_confidence_is_low(last_word_confidence, expected):
    words = [Word(text=text, confidence=0.95) for text in "one two one decimal seven five five".split()]
    tagging = Tagging([Chunk("FREQUENCY", 0, 8, 1)], [Chunk("frequency", 0, 8, 1)], 1)
    (instruction,) = assemble_instructions([*words, Word(text="four", confidence=last_word_confidence)], tagging, "")
    assert (instruction.code, instruction.confidence > 0) == expected


def test_instruction_has_the_index_range_of_its_words(engine):
    event = engine.understand("condor two, squawk four five two one, fly heading zero nine zero")
    phrases = [
        " ".join(word.text for word in event.words[instruction.first_word : instruction.end_word])
        for instruction in event.instructions
    ]
    assert phrases == ["squawk four five two one", "fly heading zero nine zero"]


def test_channel_level_unit_applies_to_a_level_without_a_unit():
    engine = Engine(site=Site(channels=[Channel(name="area", level_unit="metres")]))
    event = engine.understand("air china one two climb to eight thousand four hundred")
    assert list_codes(event.instructions) == ["CLIMB 8400 M"]


def test_push_to_talk_overrides_the_inferred_role(engine):
    text = "descending flight level eight zero condor two"
    assert engine.understand(text).role == event_pb2.ROLE_PILOT
    assert engine.understand(text, ptt=True).role == event_pb2.ROLE_CONTROLLER


def test_alarm_below_min_confidence_is_reported_as_uncertain():
    event = Engine(min_confidence=1).understand("condor two go around")
    assert list_codes(event.uncertain_instructions) == ["GO_AROUND"]


def test_alarm_phrase_inside_a_question_is_reported(engine):
    event = engine.understand("condor two confirm you said mayday")
    assert "EMERGENCY" in list_codes([*event.instructions, *event.uncertain_instructions])


def test_text_over_the_length_limit_is_rejected(engine):
    with pytest.raises(InputError, match="limit of 5000"):
        engine.understand("climb " * 1000)


@given(
    st.lists(st.sampled_from(sorted(load_grammar().words)) | st.sampled_from(sorted(NUMBER_WORDS)), max_size=30)
    | st.lists(st.text(max_size=9), max_size=9)
)
def test_any_text_gives_valid_instructions_with_distinct_codes(engine, words):
    event = engine.understand_row(ManifestRow(id="1", text=" ".join(words), callsigns=["DLH8HR", "HBKEX", "N417TK"]))
    instructions = [*event.instructions, *event.uncertain_instructions]
    for instruction in instructions:
        assert instruction.first_word < instruction.end_word <= len(event.words)
        assert 0 <= instruction.confidence <= 1
    assert len(set(list_codes(event.instructions))) == len(event.instructions)
