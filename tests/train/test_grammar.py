"""The grammar's notation, and the transmissions that the grammar files generate."""

from random import Random

import pytest

from atcsense.phraseology.codes import get_code_format
from atcsense.phraseology.slots import fill_field
from atcsense.phraseology.text import split_characters
from atcsense.phraseology.values import ImpossibleValueError
from atcsense.understanding.tagger import MENTION_LABELS
from atcsense.v1.instruction_pb2 import Instruction, Intent
from atcsense_train.grammar.generator import generate_any_dialect
from atcsense_train.grammar.notation import Grammar, GrammarError

GRAMMAR_SOURCE = """
top: @pilot $request | @controller $climb , thanks
request -> REQUEST: request $climb
climb -> CLIMB:
    climb {level one two}
"""


@pytest.fixture(scope="module")
def utterances():
    rng = Random(0)
    return [generate_any_dialect(rng) for _ in range(20_000)]


def test_expansion_records_intents_slots_and_pauses():
    utterance = Grammar(GRAMMAR_SOURCE, {}).expand("top", frozenset({"controller"}), Random(0))
    assert utterance.words == ["climb", "one", "two", "thanks"]
    assert utterance.get_outermost_spans("intent") == [("intent", "CLIMB", 0, 3)]
    assert utterance.get_outermost_spans("slot") == [("slot", "level", 1, 3)]
    assert utterance.pauses == {3}


def test_outer_intent_overrides_nested_intent():
    utterance = Grammar(GRAMMAR_SOURCE, {}).expand("top", frozenset({"pilot"}), Random(0))
    assert [span.label for span in utterance.get_outermost_spans("intent")] == ["REQUEST"]


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [("a: $b", "undefined rules: b"), ("a: (x", "unbalanced"), ("a: x\na: y", "twice")],
)
def test_invalid_grammar_raises_error_naming_the_cause(source, expected_message):
    with pytest.raises(GrammarError, match=expected_message):
        Grammar(source, {})


def test_same_seed_generates_same_utterance():
    assert generate_any_dialect(Random(5)) == generate_any_dialect(Random(5))


def collect_labels(utterances, span_type):
    return {span.label for utterance in utterances for span in utterance.get_outermost_spans(span_type)}


@pytest.mark.parametrize("dialect", ["icao", "mandarin"])
def test_each_language_generates_every_intent(utterances, dialect):
    labels = collect_labels([utterance for utterance in utterances if dialect in utterance.tags], "intent")
    assert labels >= MENTION_LABELS
    assert {f"INTENT_{label}" for label in labels - MENTION_LABELS} == set(Intent.keys()) - {"INTENT_UNSPECIFIED"}


def test_grammar_generates_at_least_55_slot_types(utterances):
    assert len(collect_labels(utterances, "slot")) >= 55


def test_generated_slot_values_can_be_parsed(utterances):
    parsed_count = 0
    rejected_count = 0
    for utterance in utterances:
        for intent in utterance.get_outermost_spans("intent"):
            if intent.label in MENTION_LABELS:
                continue
            instruction = Instruction(intent=f"INTENT_{intent.label}")
            if not get_code_format(instruction).fields:
                continue
            words_by_slot = {
                slot.label: split_characters(utterance.words[slot.start : slot.end])
                for slot in utterance.get_outermost_spans("slot")
                if intent.start <= slot.start < intent.end
            }
            for label in words_by_slot:
                try:
                    fill_field(instruction, label, words_by_slot)
                    parsed_count += 1
                except ImpossibleValueError:
                    rejected_count += 1
    # A few values are ambiguous, such as a frequency with neither its leading 1 nor its decimal point.
    assert rejected_count < 0.005 * parsed_count
