"""Only a command or a readback that the words fully support gives a trusted clearance."""

import json
from pathlib import Path
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from atcsense.follow.calls import extract_calls
from atcsense.follow.clearances import apply_controller_call, is_conditional
from atcsense.phraseology.clause_words import OPERATOR_WORDS, SUBJECT_WORDS, find_neutral_words
from atcsense.pipeline.input_manifest import ManifestRow
from atcsense.understanding.grounding import Grounder
from atcsense.understanding.tagger import Chunk, Tagging
from atcsense.v1 import follow_pb2
from atcsense.v1 import instruction_pb2 as pb
from atcsense.v1.event_pb2 import Role
from atcsense.v1.recognition_pb2 import Word
from atcsense_train.grammar.generator import load_grammar
from support.traffic import get_codes

DATA_DIRECTORY = Path(__file__).parents[1] / "data"
CASES = [
    json.loads(line)
    for name in ("speech_acts.jsonl", "text_cases.jsonl")
    for line in (DATA_DIRECTORY / name).read_text("utf-8").splitlines()
]


def ground_crossing(before="", phrase="cross runway two two", after="", unknown_words=()):
    """Return the failed checks of `phrase`, as if a tagger labelled only that phrase, and with full confidence."""
    texts = f"{before} {phrase} {after}".split()
    start = len(before.split())
    end = start + len(phrase.split())
    unknown_indices = frozenset(index for index, text in enumerate(texts) if text in unknown_words)
    tagging = Tagging([Chunk("CROSS", start, end, 1)], [Chunk("runway", end - 2, end, 1)], 0, unknown_indices)
    instruction = pb.Instruction(intent=pb.INTENT_CROSS, first_word=start, end_word=end, slots=[{"name": "runway"}])
    return Grounder([Word(text=text) for text in texts], tagging).find_failed_checks(instruction)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case_gives_its_callsign_codes_role_and_condition(engine, case):
    event = engine.understand_row(ManifestRow(id=case["id"], text=case["text"], callsigns=case["callsigns"]))
    assert event.callsign.icao == case["callsign"]
    assert set(get_codes(event)) == set(case["codes"])
    if "role" in case:
        assert Role.Name(event.role) == f"ROLE_{case['role']}"
    if "conditional" in case:
        assert [instruction.code for instruction in filter(is_conditional, event.instructions)] == [case["conditional"]]


@pytest.mark.parametrize(
    ("text", "expected_act"),
    [
        ("condor two descend flight level eight zero", pb.SPEECH_ACT_COMMAND),
        ("descending flight level eight zero condor two", pb.SPEECH_ACT_READBACK),
        ("tower condor two established runway two seven", pb.SPEECH_ACT_REPORT),
        ("condor two the preceding aircraft will cross runway two seven", pb.SPEECH_ACT_OTHER_TRAFFIC),
        ("condor two expect flight level eight zero", pb.SPEECH_ACT_PLAN),
    ],
)
def test_instruction_has_its_speech_act(engine, text, expected_act):
    assert [instruction.speech_act for instruction in engine.understand(text).instructions] == [expected_act]


def test_push_to_talk_makes_a_readback_a_command(engine):
    (instruction,) = engine.understand("descending flight level eight zero condor two", ptt=True).instructions
    assert instruction.speech_act == pb.SPEECH_ACT_COMMAND


@pytest.mark.parametrize(
    ("text", "expected_act", "expected_codes"),
    [
        ("condor two you aren't cleared for takeoff", pb.SPEECH_ACT_DENIAL, []),
        ("condor two are you able to climb flight level three one zero", pb.SPEECH_ACT_QUESTION, []),
        ("condor two climb flight level three one zero disregard", pb.SPEECH_ACT_WITHDRAWN, ["CANCEL"]),
    ],
)
def test_mention_has_a_speech_act_and_no_code(engine, text, expected_act, expected_codes):
    event = engine.understand(text)
    assert [(mention.speech_act, mention.code) for mention in event.mentions] == [(expected_act, "")]
    assert get_codes(event) == expected_codes


def test_typed_question_mark_makes_a_clearance_untrusted(engine):
    assert get_codes(engine.understand("Cleared to land, Condor 2.")) == ["CLEARED_LAND"]
    assert get_codes(engine.understand("Cleared to land, Condor 2?")) == []


def test_two_values_joined_by_unknown_words_are_both_untrusted(engine):
    assert get_codes(engine.understand("condor two fly heading two four zero blimey fly heading two two zero")) == []


def test_instruction_without_an_anchor_is_not_grounded():
    assert ground_crossing(phrase="backtrack runway zero six") == [pb.UNCERTAINTY_REASON_NO_ANCHOR]


@pytest.mark.parametrize(
    ("before", "after"),
    [("", ""), ("good morning", "thank you"), ("i need you to", "no delay"), ("on alpha", "there is traffic")],
)
def test_instruction_among_neutral_words_is_grounded(before, after):
    assert ground_crossing(before=before, after=after) == []


@given(
    st.sampled_from(sorted(OPERATOR_WORDS - SUBJECT_WORDS - {"will"})), st.sampled_from(["before", "phrase", "after"])
)
def test_any_operator_in_the_clause_is_unexplained(operator, position):
    text = f"cross {operator} runway two two" if position == "phrase" else operator
    assert ground_crossing(**{position: text}) == [pb.UNCERTAINTY_REASON_UNEXPLAINED_WORDS]


@pytest.mark.parametrize("position", ["before", "phrase", "after"])
def test_unknown_word_in_the_clause_is_unexplained(position):
    text = "cross zorp runway two two" if position == "phrase" else "zorp"
    assert ground_crossing(**{position: text}, unknown_words=["zorp"]) == [pb.UNCERTAINTY_REASON_UNEXPLAINED_WORDS]


def test_grammar_courtesies_are_neutral():
    rng = Random(0)
    for _ in range(300):
        words = load_grammar().expand(rng.choice(["courtesy", "purpose"]), frozenset({"icao"}), rng).words
        assert find_neutral_words(words) == set(range(len(words))), words


def test_each_instruction_to_two_aircraft_has_its_own_callsign(engine):
    event = engine.understand("BAW123 descend FL80 break break DLH456 climb FL240", ptt=True)
    (first,) = event.instructions
    (second,) = event.uncertain_instructions
    assert (first.callsign, second.callsign) == ("BAW123", "DLH456")
    assert second.uncertainty_reasons == [pb.UNCERTAINTY_REASON_OTHER_ADDRESSEE]
    second.callsign = "DLH999"
    assert [call.callsign.icao for call in extract_calls(event)] == ["BAW123", "DLH999"]


def test_withdrawal_leaves_the_previous_transmissions_clearance(engine):
    clearance = follow_pb2.Clearance()
    descent = engine.understand("BAW123 descend FL80", ptt=True)
    apply_controller_call(clearance, descent, "", None)
    withdrawal = engine.understand("BAW123 turn left heading 240 disregard", ptt=True)
    apply_controller_call(clearance, withdrawal, descent.id, None)
    items = [(item.instruction.code, item.status) for item in clearance.items]
    assert items == [("DESCEND 80 FL", follow_pb2.ITEM_STATUS_ISSUED)]


def test_verbatim_text_is_the_uncorrected_text(engine):
    event = engine.understand_row(ManifestRow(id="1", text="air china nine two five climb", callsigns=["CCA9225"]))
    assert event.verbatim_text == "air china nine two five climb"
