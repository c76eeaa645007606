"""Generates the spoken forms of a written callsign, and parses spoken callsigns."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby

from atcsense.phraseology.alphabet import parse_letter
from atcsense.phraseology.names import load_airlines
from atcsense.phraseology.numbers import (
    NUMBER_WORDS,
    REPEAT_COUNTS,
    expand_repeats,
    parse_digits,
    spell_characters,
    verbalise_grouped,
)
from atcsense.v1.flight_pb2 import Flight

type _WeightedWords = tuple[list[str], float]
"""A word sequence and its estimated probability. The estimates are priors, not measurements."""

_AIRLINE_CALLSIGN = re.compile(r"([A-Z]{3})(\d[A-Z0-9]*)")
_US_REGISTRATION = re.compile(r"N\d[A-Z0-9]{2,4}")
_LEADING_ZEROS = re.compile(r"^0+(?=\d)")
_COMMON_ENGLISH_WORDS = frozenset("AIR AND ARE BYE CAN FOR JET NOT NOW SIR THE VIA WAS YES YOU".split())
_MAX_AIRLINE_NAME_WORDS = 6  # a Mandarin character counts as a word
_REPEAT_PROBABILITIES = {"triple": 0.5, "double": 0.1}


def get_flight_identifiers(flight: Flight) -> list[str]:
    """Return the callsign and then the registration of `flight`, omitting an empty or duplicate value."""
    return list(dict.fromkeys(filter(None, (flight.callsign, flight.registration))))


def split_callsign(callsign: str) -> tuple[str, str]:
    """Return the airline designator and the flight number. For a registration, return "" and `callsign`."""
    match = _AIRLINE_CALLSIGN.fullmatch(callsign)
    return (match[1], match[2]) if match else ("", callsign)


def get_airline_names(callsign: str) -> tuple[str, ...]:
    """Return the English radio names of the airline of `callsign`, the most common first, or an empty tuple."""
    designator, _ = split_callsign(callsign)
    airline = load_airlines().get(designator)
    return airline.english_names if airline else ()


def abbreviate_registration(registration: str) -> dict[str, float]:
    """Return each abbreviation of `registration` (ICAO Annex 10, volume II, 5.2.1.7.2) and its prior probability."""
    if _US_REGISTRATION.fullmatch(registration):
        suffix = registration[1:]
        return {suffix: 0.15, "N" + suffix[-2:]: 0.03, "N" + suffix[-3:]: 0.1, suffix[-3:]: 0.3, suffix[-2:]: 0.01}
    if len(registration) < 4:
        return {}
    initial = registration[0]
    last_two = registration[-2:]
    last_three = registration[-3:]
    return {initial + last_three: 0.03, last_three: 0.1, initial + last_two: 0.35, last_two: 0.05}


def build_spoken_forms(callsign: str) -> dict[str, float]:
    """Return each spoken form of `callsign` with an estimated probability, in alphabetical order."""
    designator, flight_number = split_callsign(callsign)
    if designator:
        weighted_forms = _generate_airline_forms(designator, flight_number)
    else:
        weighted_forms = _generate_registration_forms(callsign)
    probabilities: dict[str, float] = {}
    for words, probability in weighted_forms:
        words_with_niner = ["niner" if word == "nine" else word for word in words]
        for phrase in {" ".join(words), " ".join(words_with_niner)}:
            probabilities[phrase] = max(probability, probabilities.get(phrase, 0))
    return dict(sorted(probabilities.items()))


def _generate_registration_forms(registration: str) -> Iterator[_WeightedWords]:
    written_forms = abbreviate_registration(registration) | {registration: 0.4}
    for text, text_probability in written_forms.items():
        for words, words_probability in _verbalise_characters(text, grouped_probability=0.05):
            yield words, text_probability * words_probability
    if registration[0] == "B":  # a Chinese registration, whose digits can be spoken in Mandarin
        for letter in ("b", "bravo"):
            yield [letter, *spell_characters(registration[1:], mandarin=True)], 0.4


def _generate_airline_forms(designator: str, flight_number: str) -> Iterator[_WeightedWords]:
    prefixes = _build_airline_prefixes(designator)
    for text in dict.fromkeys([flight_number, _LEADING_ZEROS.sub("", flight_number)]):
        for number_words, number_probability in _verbalise_characters(text, grouped_probability=0.4):
            for prefix, prefix_probability in prefixes:
                yield prefix + number_words, prefix_probability * number_probability
            if len(flight_number) > 2:
                yield number_words, 0.06 * number_probability

    airline = load_airlines().get(designator)
    if airline and airline.mandarin_names:
        mandarin_number = spell_characters(flight_number, mandarin=True)
        for name in airline.mandarin_names:
            yield [name, *mandarin_number], 0.8
        yield mandarin_number, 0.04


def _build_airline_prefixes(designator: str) -> list[_WeightedWords]:
    """Return the English forms of an airline: its radio names, and `designator` in code words and in letters."""
    airline = load_airlines().get(designator)
    names = airline.english_names if airline else ()
    prefixes = [(name.split(), 0.7 / (1 + 2 * rank)) for rank, name in enumerate(names)]
    prefixes.append((spell_characters(designator), 0.03 if names else 0.3))
    prefixes.append((list(designator.lower()), 0.02))
    return prefixes


def _verbalise_characters(text: str, grouped_probability: float) -> Iterator[_WeightedWords]:
    """Yield `text` character by character, with its digits grouped, and with "triple" or "double" for a repeat."""
    yield spell_characters(text), 1.0

    grouped_words: list[str] = []
    for is_number, characters in groupby(text, str.isdigit):
        run = "".join(characters)
        grouped_words += verbalise_grouped(run) if is_number else spell_characters(run)
    yield grouped_words, grouped_probability

    for repeat_word, probability in _REPEAT_PROBABILITIES.items():
        repeat = re.search(r"(.)" + r"\1" * (REPEAT_COUNTS[repeat_word] - 1), text)
        if repeat:
            words_before = spell_characters(text[: repeat.start()])
            words_after = spell_characters(text[repeat.end() - 1 :])
            yield [*words_before, repeat_word, *words_after], probability


def parse_characters(words: Sequence[str]) -> str:
    """Return the letters and digits that `words` spell, skipping other words: "eight hotel romeo" gives 8HR."""
    text = ""
    for is_number, run in groupby(expand_repeats(words), NUMBER_WORDS.__contains__):
        if is_number:
            text += parse_digits(list(run))
        else:
            text += "".join(parse_letter(word) or "" for word in run)
    return text


def build_name_key(words: Sequence[str]) -> str:
    """Return the lookup key of an airline name. It has no spaces, so that "ryan air" matches "ryanair"."""
    return "".join(words).replace(" ", "")


@cache
def get_designators_by_name() -> dict[str, str]:
    """Return the designator for each `build_name_key` of a radio name. A major airline takes precedence."""
    major_last = sorted(load_airlines().values(), key=lambda airline: airline.is_major)
    return {
        build_name_key([name]): airline.icao
        for airline in major_last
        for name in airline.english_names + airline.mandarin_names
    }


def parse_airline(words: Sequence[str]) -> str:
    """Return the designator for `words` that end in a radio name or are a spelled or typed designator, or ""."""
    for start in range(len(words)):
        designator = get_designators_by_name().get(build_name_key(words[start:]))
        if designator:
            return designator
    candidate = build_name_key(words).upper()
    return candidate if candidate in load_airlines() and candidate not in _COMMON_ENGLISH_WORDS else ""


def find_airline_names(words: Sequence[str]) -> Iterator[range]:
    """Yield the index range of the longest radio name that directly precedes each number word."""
    for end in range(1, len(words)):
        if words[end] not in NUMBER_WORDS and words[end] not in REPEAT_COUNTS:
            continue
        for start in range(max(0, end - _MAX_AIRLINE_NAME_WORDS), end):
            if build_name_key(words[start:end]) in get_designators_by_name():
                yield range(start, end)
                break
