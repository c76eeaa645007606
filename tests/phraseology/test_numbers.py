"""Conversion of numbers, text and callsigns between written and spoken form."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from atcsense.phraseology.callsigns import build_spoken_forms
from atcsense.phraseology.levels import METRIC_LEVELS, parse_metric_level
from atcsense.phraseology.numbers import (
    NUMBER_WORDS,
    POINT_WORDS,
    parse_decimal,
    parse_digits,
    spell_characters,
    verbalise_grouped,
    verbalise_mandarin_quantity,
    verbalise_thousands,
)
from atcsense.phraseology.slots import fill_field
from atcsense.phraseology.text import join_words, verbalise_text
from atcsense.phraseology.values import ImpossibleValueError
from atcsense.v1.instruction_pb2 import Instruction


@given(st.from_regex(r"[0-9]{1,5}(\.[0-9]{1,3})?", fullmatch=True), st.booleans())
def test_spelled_numbers_round_trip(written, mandarin):
    assert parse_decimal(spell_characters(written, mandarin)) == written


@given(st.integers(1, 9999))
def test_grouped_numbers_round_trip(number):
    assert parse_digits(verbalise_grouped(str(number))) == str(number)


@given(st.integers(1, 600))
def test_thousands_round_trip(hundreds):
    assert parse_digits(verbalise_thousands(100 * hundreds)) == str(100 * hundreds)


@given(st.integers(1, 99_999))
def test_mandarin_quantities_round_trip(number):
    assert parse_digits(verbalise_mandarin_quantity(number)) == str(number)


def test_every_metric_level_round_trips():
    assert {parse_metric_level(list(spoken)) for spoken in METRIC_LEVELS.values()} == set(METRIC_LEVELS)


@pytest.mark.parametrize(
    ("spoken", "expected_digits"),
    [
        ("twelve ninety five", "1295"),
        ("twenty three zero seven", "2307"),
        ("triple seven", "777"),
        ("two thousand and seven hundred", "2700"),
        ("nineteen hundred", "1900"),
        ("九 千 八", "9800"),
        ("五 百 五", "550"),
        ("一 万 零 一 百", "10100"),
    ],
)
def test_nonstandard_number_forms_are_parsed(spoken, expected_digits):
    assert parse_digits(spoken.split()) == expected_digits


@pytest.mark.parametrize(
    ("text", "expected_spoken"),
    [
        ("DESCEND FL120.", "descend flight level one two zero"),
        ("FL100", "flight level one zero zero"),
        ("climb 11,500ft", "climb one one thousand five hundred feet"),
        ("RWY 07L, 118.1", "runway zero seven left one one eight decimal one"),
        ("DLH8HR, HB-KEX, N12AB", "dlh eight hotel romeo hotel bravo kilo echo x-ray november one two alpha bravo"),
        ("Tree fife X-Ray Q N H", "three five x-ray qnh"),
        ("climb 8400m", "climb eight thousand four hundred meters"),
        ("東方５２３４，上升到9800米", "东方五两三四上升到九千八百米"),
    ],
)
def test_written_text_is_converted_to_spoken_form(text, expected_spoken):
    assert join_words(verbalise_text(text)) == expected_spoken


@given(st.text(max_size=80))
def test_spoken_form_of_any_text_has_no_digits_or_capitals(text):
    assert all(word == word.lower() and not any(c.isdigit() for c in word) for word in verbalise_text(text))


SLOTS = (
    "level passing_level heading turn_degrees speed mach vertical_rate frequency pressure offset_distance runway fix "
    "sequence_number latitude longitude squawk leg atis_letter approach_type procedure taxi_route wind_speed qualifier"
).split()
WORDS = st.sampled_from(sorted({*NUMBER_WORDS, *POINT_WORDS, "double", "triple", "left", "alpha", "and", "米", "x"}))


@settings(max_examples=1500)
@given(st.sampled_from(SLOTS), st.lists(WORDS, min_size=1, max_size=9), st.sampled_from(["", "feet", "metres"]))
def test_any_words_in_a_slot_give_a_bounded_value_or_are_rejected(slot, words, unit):
    instruction = Instruction()
    with suppress(ImpossibleValueError):
        fill_field(instruction, slot, {slot: words}, unit)
    assert 0 <= instruction.value.amount <= 60_000


@settings(max_examples=300)
@given(st.from_regex("[A-Z0-9]{2,10}", fullmatch=True))
def test_any_callsign_has_spoken_forms(callsign):
    forms = build_spoken_forms(callsign)
    assert forms
    assert all(phrase.strip() and 0 < probability <= 1 for phrase, probability in forms.items())
