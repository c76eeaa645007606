"""Scores the similarity of a recognised callsign to a flight's callsign, from the text alone.

A similarity of at least MIN_CORRECTION_SIMILARITY means that a known type of error or abbreviation explains the
difference. One substituted character, with no other sign of error, scores lower: among similar callsigns, it is equally
likely to be another aircraft that is missing from the surveillance data.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple, Self

from rapidfuzz import fuzz
from rapidfuzz.distance import LCSseq, Levenshtein

from atcsense.phraseology.alphabet import parse_letter
from atcsense.phraseology.callsigns import (
    abbreviate_registration,
    build_name_key,
    get_airline_names,
    get_designators_by_name,
    parse_characters,
    split_callsign,
)
from atcsense.phraseology.names import load_airlines
from atcsense.phraseology.numbers import NUMBER_WORDS, TEEN_WORDS, TENS_WORDS, parse_digits, verbalise_grouped
from atcsense.phraseology.text import verbalise_text
from atcsense.v1.event_pb2 import Callsign

MIN_CORRECTION_SIMILARITY = 0.75

_MAX_EDIT_DISTANCE_SIMILARITY = 0.7  # below MIN_CORRECTION_SIMILARITY, so edit distance alone never corrects
_AIRLINE_ONLY_SIMILARITY = 0.78
_CONSONANT_MATCH_WEIGHT = 0.78
_MIN_GARBLED_NAME_SIMILARITY = 0.6
_MIN_DISTINCTIVE_NUMBER_LENGTH = 3
_MAX_FLIGHT_NUMBER_LENGTH = 4
_MIN_SUBSTRING_NAME_LENGTH = 4  # a shorter airline name occurs inside other words by chance
_MIN_DISTINCTIVE_NAME_LENGTH = 8
_REPEATED_CHARACTER_PATTERN = re.compile(r"(.)\1")
_SPURIOUS_PREFIX_PATTERN = re.compile(r"[A-MO-Z][A-Z]?(?=\d)")  # N is excluded, because it starts a US registration
_RHYMING_SUFFIXES = ("teen", "ty")
_GROUPED_NUMBER_WORDS = frozenset({*TEEN_WORDS, *TENS_WORDS})


@dataclass(frozen=True)
class RecognisedCallsign:
    """A callsign from a transcript, parsed once for comparison with many flights."""

    icao: str
    designator: str
    number: str
    airline_name: str
    """The words before the number, concatenated."""
    is_airline_reliable: bool
    """A major airline's name is rarely a recognition error. Thousands of small airlines are named with common words."""
    digit_stems: str
    """For a number spoken in groups, the digits that its words sound like: fifteen, fifty and five are all 5."""
    alternative_numbers: frozenset[str]
    """The number if the callsign's end was misplaced: one word too early, or after an unrelated word."""
    rhyming_numbers: frozenset[str]
    """For four characters spoken in groups, the number with one word replaced by a rhyme: eighty for thirty."""

    @classmethod
    def from_callsign(cls, callsign: Callsign, transcript: str = "") -> Self:
        """Return the parsed `callsign`. `transcript` is the text of the whole transmission."""
        designator, number = split_callsign(callsign.heard_icao)
        words = verbalise_text(callsign.heard)
        number_index = next((index for index, word in enumerate(words) if word in NUMBER_WORDS), None)
        if number_index is None:
            # The flight number consists of letters, as in "speedbird alpha bravo".
            letter_indices = (index for index, word in enumerate(words) if index > 0 and parse_letter(word))
            number_index = next(letter_indices, len(words))
            spoken_designator = get_designators_by_name().get(build_name_key(words[:number_index]))
            if spoken_designator and number.startswith(spoken_designator):
                designator = spoken_designator
                number = number.removeprefix(spoken_designator)
        elif not designator and (spurious_prefix := _SPURIOUS_PREFIX_PATTERN.match(number)):
            number = number.removeprefix(spurious_prefix[0])
        name_words = words[:number_index]
        number_words = words[number_index:]
        next_word = transcript.partition(callsign.heard)[2].split()[:1] if callsign.heard else []
        return cls(
            icao=callsign.heard_icao,
            designator=designator,
            number=number.lstrip("0"),
            airline_name=build_name_key(name_words),
            is_airline_reliable=_is_airline_reliable(designator, name_words),
            digit_stems=_compute_digit_stems(number_words) if _GROUPED_NUMBER_WORDS.intersection(words) else "",
            alternative_numbers=_list_alternative_numbers(number_words, next_word),
            rhyming_numbers=_list_rhyming_numbers(number_words),
        )


class ReferenceCallsign(NamedTuple):
    """The parsed callsign or registration of a flight in the pool."""

    designator: str
    """Empty for a registration."""
    number: str
    airline_names: tuple[str, ...]
    short_forms: frozenset[str]
    digit_stems: str


def compute_similarity(recognised: RecognisedCallsign, callsign: str, min_similarity: float = 0) -> float:
    """Return the similarity, from 0 to 1, of `recognised` to the ICAO `callsign` or registration of a flight.

    A similarity below `min_similarity` may be returned as 0. `CallsignIndex` must find the flights of every rule here.
    """
    # A callsign that was typed as a single word has no ICAO form, and is parsed as an airline's name.
    if callsign == recognised.icao or (not recognised.icao and callsign == recognised.airline_name.upper()):
        return 1.0
    reference = parse_reference(callsign)
    if not reference.designator:
        return _compute_registration_similarity(recognised.icao, callsign, reference.short_forms)
    if recognised.airline_name == "november":  # a US registration, not an airline
        return 0.0
    if not recognised.number:
        return _AIRLINE_ONLY_SIMILARITY if recognised.airline_name in reference.airline_names else 0.0
    common_length = LCSseq.similarity(recognised.number, reference.number)
    if 2 * common_length <= min(len(recognised.number), len(reference.number)):
        return 0.0
    number_similarity = _compute_number_similarity(recognised, reference)
    if number_similarity < min_similarity:
        return 0.0
    return _compute_airline_similarity(recognised, reference) * number_similarity


def is_short_form(short_callsign: str, full_callsign: str) -> bool:
    """Return whether `short_callsign` is a customary abbreviation of `full_callsign`, assuming no recognition error."""
    if short_callsign[-1:] != full_callsign[-1:]:  # every abbreviation keeps the last character
        return False
    reference = parse_reference(full_callsign)
    if not reference.designator:
        return short_callsign in reference.short_forms
    designator, number = split_callsign(short_callsign)
    if not designator and number == reference.number:
        return True
    suffix = short_callsign.removeprefix(reference.designator)
    return suffix != short_callsign and suffix.isalpha() and full_callsign.endswith(suffix)


@lru_cache(50_000)
def parse_reference(callsign: str) -> ReferenceCallsign:
    """Return the parsed form of a flight's ICAO `callsign` or registration."""
    designator, number = split_callsign(callsign)
    number = number.lstrip("0")
    mandarin_names = load_airlines()[designator].mandarin_names if designator in load_airlines() else ()
    names = (*get_airline_names(callsign), *mandarin_names, designator.lower())
    return ReferenceCallsign(
        designator=designator,
        number=number,
        airline_names=tuple(build_name_key([name]) for name in names),
        short_forms=frozenset(() if designator else abbreviate_registration(callsign)),
        digit_stems=_compute_digit_stems(verbalise_grouped(number)) if number.isdigit() else "",
    )


@lru_cache(50_000)
def collapse_repeats(text: str) -> str:
    """Return `text` with each pair of equal characters replaced by one."""
    return _REPEATED_CHARACTER_PATTERN.sub(r"\1", text)


def _is_airline_reliable(designator: str, name_words: Sequence[str]) -> bool:
    if not designator:
        return False
    is_spelled = all(len(word) > 1 and parse_letter(word) for word in name_words)
    if is_spelled:
        return True
    airline = load_airlines().get(designator)
    if airline is None:
        return False
    return (
        airline.is_major
        or bool(airline.mandarin_names)
        or len(build_name_key(name_words)) >= _MIN_DISTINCTIVE_NAME_LENGTH
    )


def _compute_digit_stems(words: Iterable[str]) -> str:
    numbers = (parse_digits([word]) for word in words if word in NUMBER_WORDS and word not in {"ten", "zero"})
    return "".join(digits[-1] if digits[0] == "1" else digits[0] for digits in numbers)


def _list_alternative_numbers(number_words: Sequence[str], next_word: Sequence[str]) -> frozenset[str]:
    """Return the number up to its first unrelated word, and with `next_word` (one word or none) appended."""
    alternatives = [list(takewhile(lambda word: word in NUMBER_WORDS or parse_letter(word), number_words))]
    if number_words and number_words[-1] in TENS_WORDS:
        alternatives.append([*number_words, *next_word])  # "eighty two twenty | one four miles from"
    return frozenset(map(parse_characters, alternatives))


def _list_rhyming_numbers(number_words: Sequence[str]) -> frozenset[str]:
    numbers = (
        parse_characters([*number_words[:index], rhyme, *number_words[index + 1 :]])
        for index, word in enumerate(number_words)
        for rhymes in (TEEN_WORDS, TENS_WORDS)
        if word in rhymes and word.endswith(_RHYMING_SUFFIXES)
        for rhyme in rhymes
        if rhyme.endswith(_RHYMING_SUFFIXES)
    )
    return frozenset(number for number in numbers if len(number) == _MAX_FLIGHT_NUMBER_LENGTH)


def _differs_by_repetition(first: str, second: str) -> bool:
    """Return whether a repeated character was recognised once, or a single one twice: 925 for 9225."""
    if abs(len(first) - len(second)) != 1 or max(len(first), len(second)) < _MAX_FLIGHT_NUMBER_LENGTH:
        return False
    return collapse_repeats(first) == collapse_repeats(second)


def _compute_registration_similarity(recognised: str, registration: str, short_forms: frozenset[str]) -> float:
    """Return the score of the first rule that explains the difference. More specific rules score higher."""
    if recognised in short_forms:
        return 0.95 if len(recognised) > 2 else 0.85
    if _differs_by_repetition(recognised, registration):
        return 0.85
    if len(recognised) >= 4 and registration.endswith(recognised):  # the first characters are missing
        return 0.85
    if registration[0] == "N" and registration[1].isdigit():
        tail_number = registration[1:]
        if len(recognised) > 5 and recognised.endswith(tail_number):  # "november" was recognised as an airline
            return 0.85
        prefix = recognised.removeprefix("N")
        if len(recognised) >= 4 and tail_number.startswith(prefix) and tail_number[len(prefix) :].isalpha():
            return 0.8  # the final letters were recognised as other words
    edit_similarity = max(Levenshtein.normalized_similarity(recognised, form) for form in (registration, *short_forms))
    return _MAX_EDIT_DISTANCE_SIMILARITY * edit_similarity


def _compute_number_similarity(recognised: RecognisedCallsign, reference: ReferenceCallsign) -> float:
    """Return the score of the first rule that explains the difference between the flight numbers."""
    number = recognised.number
    if number == reference.number:
        return 1.0
    shorter, longer = sorted((number, reference.number), key=len)
    is_subsequence = LCSseq.similarity(number, reference.number) == len(shorter)
    # No flight number is this long, so a word was inserted, or the next value was appended.
    if is_subsequence and len(number) > _MAX_FLIGHT_NUMBER_LENGTH and len(reference.number) >= 3:
        return 0.95
    if _differs_by_repetition(number, reference.number):
        return 0.95
    # One character of four was inserted or deleted.
    if is_subsequence and len(longer) == _MAX_FLIGHT_NUMBER_LENGTH and len(shorter) == len(longer) - 1:
        return 0.9
    if reference.number in recognised.alternative_numbers:
        return 0.9
    if _is_garbled_throughout(recognised, reference):
        return 0.88
    if reference.number == f"{number}0" and len(number) > 1:  # "five ninety" was recognised as "five nine"
        return 0.8
    if _have_matching_stems(recognised.digit_stems, reference.digit_stems):
        return 0.86
    if reference.number in recognised.rhyming_numbers:
        return 0.86
    if reference.number.endswith(number):
        if number.isalpha() and recognised.designator:  # abbreviated to the airline and the final letters
            return 0.9
        # Extra words between the airline's name and the number are the first digits, misrecognised.
        if len(number) >= 2 and _has_words_after_airline(recognised.airline_name, reference.airline_names):
            return 0.85
    return _MAX_EDIT_DISTANCE_SIMILARITY * Levenshtein.normalized_similarity(number, reference.number)


def _is_garbled_throughout(recognised: RecognisedCallsign, reference: ReferenceCallsign) -> bool:
    """Return whether the name is a corrupt form of the flight's airline, and the number differs by one character.

    The corrupt name is evidence of a poor transcript, in which an error is likelier than a second, similar flight.
    """
    if recognised.designator or not recognised.airline_name or len(reference.number) < _MIN_DISTINCTIVE_NUMBER_LENGTH:
        return False
    if Levenshtein.distance(recognised.number, reference.number) != 1:
        return False
    return _compare_airline_names(recognised, reference) >= _MIN_GARBLED_NAME_SIMILARITY


def _compare_airline_names(recognised: RecognisedCallsign, reference: ReferenceCallsign) -> float:
    return max(_compute_name_similarity(recognised.airline_name, name) for name in reference.airline_names)


def _have_matching_stems(first: str, second: str) -> bool:
    return (first == second and len(first) >= 2) or _differs_by_repetition(first, second)


def _has_words_after_airline(recognised_name: str, reference_names: Iterable[str]) -> bool:
    return any(
        len(name) >= _MIN_SUBSTRING_NAME_LENGTH and name in recognised_name and not recognised_name.endswith(name)
        for name in reference_names
    )


def _compute_airline_similarity(recognised: RecognisedCallsign, reference: ReferenceCallsign) -> float:
    if recognised.designator == reference.designator:
        return 1.0
    name_similarity = _compare_airline_names(recognised, reference)
    if recognised.is_airline_reliable:
        # "Wizz" for "Wizz Malta". Any other airline stays below MIN_CORRECTION_SIMILARITY.
        is_prefix = any(name.startswith(recognised.airline_name) for name in reference.airline_names)
        return 0.9 if is_prefix else 0.6 + 0.1 * name_similarity
    # The longer the flight number, the less likely it is that another flight has the same one.
    number_length_score = 0.67 + 0.055 * min(len(reference.number), _MAX_FLIGHT_NUMBER_LENGTH)
    name_score = min(0.98, 0.5 + 0.6 * name_similarity)
    return max(number_length_score, name_score)


@lru_cache(10_000)
def _compute_name_similarity(recognised_name: str, reference_name: str) -> float:
    """Compare the spelling, and the consonants, which a recognition error often preserves: "valorous" for Volaris."""
    if len(reference_name) >= _MIN_SUBSTRING_NAME_LENGTH and reference_name in recognised_name:
        return 0.95
    ratio = fuzz.ratio(recognised_name, reference_name)
    recognised_consonants = _extract_consonants(recognised_name)
    if recognised_consonants:
        consonant_ratio = fuzz.ratio(recognised_consonants, _extract_consonants(reference_name))
        ratio = max(ratio, _CONSONANT_MATCH_WEIGHT * consonant_ratio)
    return ratio / 100


def _extract_consonants(name: str) -> str:
    return re.sub("[aeiouyhw]", "", name).replace("c", "k")
