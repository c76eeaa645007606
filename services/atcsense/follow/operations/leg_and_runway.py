"""Finds the circuit leg and the runway that a call names."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from atcsense.phraseology.numbers import NUMBER_WORDS, POINT_WORDS, TEEN_WORDS, parse_digits
from atcsense.phraseology.text import FILLERS, has_correction, is_mandarin
from atcsense.phraseology.values import ImpossibleValueError, parse_leg, parse_runway, parse_side

_LEG_WORDS = ("upwind", "crosswind", "downwind", "base", "final")
_ANY_LEG = "|".join(_LEG_WORDS)
_LEG_PATTERN = re.compile(
    rf"\b(?<!cloud )(?:(?:{_ANY_LEG}) (?:to|turning) (?:left |right )?)?({_ANY_LEG})\b(?! call| approach fix)"
)
# Matches the text before another aircraft's leg. A bare "traffic" is omitted: it also starts a call with no callsign.
_OTHER_AIRCRAFT_PATTERN = re.compile(
    r"\b(?:behind|following|follow|the traffic|got the|have the|for the \w+) (?:\w+ ){0,2}on (?:\w+ )?$"
)
_WORDS_BEFORE_RUNWAY_NUMBER = frozenset(
    [*_LEG_WORDS, *"departing departed landing rolling clear clearing exiting vacated active off".split()]
)
_LINKING_WORDS = frozenset({"for", "of", "on", "to", "number", "is"})
_UNIT_WORDS = frozenset({"mile", "miles", "thousand", "hundred", "feet", "o'clock", "knots", "minutes"})
_WORDS_AFTER_CIRCUIT_SIDE = frozenset([*_LEG_WORDS, "traffic", "closed", "turn", "turnout", "pattern", "hand"])
_CROSSING_WORDS = frozenset({"cross", "crossing", "crossed", "across"})
_LEG_CONTEXT_CHARACTERS = 60
_RUNWAY_CONTEXT_WORDS = 3
_MAX_RUNWAY_WORDS = 6


def find_spoken_leg(words: Sequence[str]) -> str | None:
    """Return the first leg in `words` that is not another aircraft's, or None. "Base to final" gives "FINAL"."""
    text = " ".join(words)
    if is_mandarin(text):
        return parse_leg(words)
    for match in _LEG_PATTERN.finditer(text):
        if not _OTHER_AIRCRAFT_PATTERN.search(text[: match.start()][-_LEG_CONTEXT_CHARACTERS:]):
            return match[1].upper()
    return None


def find_spoken_runway(words: Sequence[str]) -> str | None:
    """Return the runway that `words` name, or None.

    The first is returned, unless it is corrected. A runway that is only crossed, or is named without the word
    "runway", has a lower priority than the others.
    """
    words = [word for word in words if word not in FILLERS]
    best_runway = None
    best_priority = (False, False)
    best_index = 0
    for index, is_explicit in _find_runway_starts(words):
        runway = _parse_leading_runway(words[index : index + _MAX_RUNWAY_WORDS])
        if not runway:
            continue
        context_start = max(0, index - _RUNWAY_CONTEXT_WORDS)
        is_crossed = not _CROSSING_WORDS.isdisjoint(words[context_start:index])
        priority = (not is_crossed, is_explicit)
        if not best_runway or priority > best_priority or has_correction(words[max(best_index, context_start) : index]):
            best_runway = runway
            best_priority = priority
            best_index = index
    return best_runway


def _find_runway_starts(words: Sequence[str]) -> Iterator[tuple[int, bool]]:
    """Yield each index at which a runway number may start, and whether the word "runway" introduces it."""
    for index, word in enumerate(words):
        is_explicit = word == "runway"
        if not is_explicit and word not in _WORDS_BEFORE_RUNWAY_NUMBER:
            continue
        next_word = words[index + 1] if index + 1 < len(words) else ""
        if is_explicit or next_word != "number":  # "downwind, number two" names no runway
            start_index = index + 2 if next_word in _LINKING_WORDS else index + 1
            yield start_index, is_explicit


def _parse_leading_runway(words: Sequence[str]) -> str | None:
    words = [word for word in words if word not in POINT_WORDS]  # transcribers write "one five" as 1.5
    number_words = list(takewhile(lambda word: word in NUMBER_WORDS and word not in _UNIT_WORDS, words))
    if len(words) > len(number_words) and words[len(number_words)] in _UNIT_WORDS:
        number_words = number_words[:-1]  # "runway two, three miles out"
    max_word_count = 1 if number_words and number_words[0] in TEEN_WORDS else 2
    for word_count in range(min(len(number_words), max_word_count), 0, -1):
        next_words = words[word_count : word_count + 2]
        is_circuit_side = not _WORDS_AFTER_CIRCUIT_SIDE.isdisjoint(next_words) and next_words[-1] != "final"
        side = "" if is_circuit_side else parse_side(next_words[:1])
        try:
            return parse_runway(number_words[:word_count]) + side
        except ImpossibleValueError:
            # "Runway four seven" is a misrecognition, but "runway eight, five south" is a runway and a distance.
            if word_count == 2 and len(number_words) == 2 and int(parse_digits(number_words[:1])) <= 4:
                return None
    return None
