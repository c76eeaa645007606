"""The grammar's built-in rules: values and names that are easier to sample in Python than to enumerate."""

from collections.abc import Callable
from functools import cache
from itertools import accumulate
from random import Random
from string import ascii_uppercase

from atcsense.phraseology.levels import METRIC_LEVELS
from atcsense.phraseology.names import load_airlines, load_place_weights, load_registration_prefixes
from atcsense.phraseology.numbers import (
    spell_characters,
    verbalise_grouped,
    verbalise_mandarin_quantity,
    verbalise_thousands,
)
from atcsense_train.grammar.notation import Expander, Utterance

Tags = frozenset[str]
_WordSampler = Callable[[Random, Tags], list[str]]

# An entry that is repeated in these sequences is sampled more often.
_COMMON_REGISTRATION_PREFIXES = (
    "D D G G F F HB OE OK OM SP PH OO OY SE LN OH EC I EI VH VH ZK C C ZS HA S5 9H M B".split()
)
_FIX_VOWELS = "aaeiioou"
_FIX_CONSONANTS = "bddgkkllmmnnpprrsssttv"

_MAJOR_AIRLINE_PROBABILITY = 0.8
# Roughly proportional to fleet size. Any other airline with a Mandarin name has weight 1.
_MANDARIN_AIRLINE_WEIGHTS = {
    **dict.fromkeys(["CCA", "CES", "CSN"], 25.0),
    **dict.fromkeys(["CHH", "CSC", "CSZ", "CXA"], 9.0),
    **dict.fromkeys(["CDG", "CQH", "CSH", "DKH"], 6.0),
    **dict.fromkeys(["CBJ", "CDC", "CUA", "GCR", "HXA", "LKE", "UEA"], 3.0),
}


class WeightedNames:
    """A distribution over names, each of one or more words."""

    def __init__(self, weights: dict[str, float]) -> None:
        self.weights = weights
        self._names = list(weights)
        self._cumulative_weights = list(accumulate(weights.values()))

    def draw_name(self, rng: Random) -> list[str]:
        """Return the words of a name, sampled by weight."""
        return rng.choices(self._names, cum_weights=self._cumulative_weights)[0].split()


@cache
def load_name_classes() -> dict[str, WeightedNames]:
    """Return the rules that sample from a table, by rule name. The language model treats each as one word class."""
    major_count = sum(airline.is_major for airline in load_airlines().values())
    major_weight = _MAJOR_AIRLINE_PROBABILITY / major_count
    minor_weight = (1 - _MAJOR_AIRLINE_PROBABILITY) / len(load_airlines())
    english_weights: dict[str, float] = {}
    for airline in load_airlines().values():
        weight = major_weight if airline.is_major else minor_weight
        for rank, name in enumerate(airline.english_names):
            english_weights[name] = english_weights.get(name, 0) + weight / (1 + 2 * rank)
    mandarin_weights = {
        name: _MANDARIN_AIRLINE_WEIGHTS.get(airline.icao, 1.0) / (1 + 2 * rank)
        for airline in load_airlines().values()
        for rank, name in enumerate(airline.mandarin_names)
    }
    return {
        "airline": WeightedNames(english_weights),
        "zh_airline": WeightedNames(mandarin_weights),
        "place": WeightedNames({name: float(weight) for name, weight in load_place_weights().items()}),
    }


def generate_fix_name(rng: Random) -> str:
    """Return a random pronounceable five-letter name, in the style of a waypoint."""
    pattern = rng.choices(["cvcvc", "vcvcv", "cvccv", "vccvc"], [5, 2, 2, 2])[0]  # c: consonant, v: vowel
    letters = [rng.choice(_FIX_VOWELS if symbol == "v" else _FIX_CONSONANTS) for symbol in pattern]
    if pattern.endswith("c") and rng.random() < 0.12:
        letters[-1] = "x"
    return "".join(letters)


def _spell_value(value: int | str, rng: Random, tags: Tags) -> list[str]:
    """Return one word for each character of `value`."""
    words = spell_characters(str(value), "mandarin" in tags)
    niner_probability = 0.6 if "controller" in tags else 0.3
    if rng.random() < niner_probability:
        return ["niner" if word == "nine" else word for word in words]
    return words


def _verbalise_number(value: int | str, grouping_probability: float, rng: Random, tags: Tags) -> list[str]:
    """Return `value` digit by digit or, in English with `grouping_probability`, in groups of digits."""
    if "mandarin" not in tags and rng.random() < grouping_probability:
        return verbalise_grouped(str(value))
    return _spell_value(value, rng, tags)


def _verbalise_thousands(value: int, rng: Random) -> list[str]:
    """Return `value` in thousands and hundreds, occasionally with "and" between them."""
    words = verbalise_thousands(value)
    if len(words) > 3 and rng.random() < 0.06:
        return [*words[:-2], "and", *words[-2:]]
    return words


def _abbreviate_repeats(words: list[str], rng: Random) -> list[str]:
    """Return `words` with at most one run of equal words replaced by "triple" or "double" and the word."""
    for run_length, multiplier, probability in ((3, "triple", 0.5), (2, "double", 0.08)):
        for start in range(len(words) - run_length + 1):
            end = start + run_length
            if len(set(words[start:end])) == 1 and rng.random() < probability:
                return [*words[:start], multiplier, *words[end - 1 :]]
    return words


def _draw_letters(count: int, rng: Random) -> str:
    return "".join(rng.choices(ascii_uppercase, k=count))


def _draw_integer(digit_count: int, rng: Random) -> int:
    return rng.randint(10 ** (digit_count - 1), 10**digit_count - 1)


def _draw_flight_number(rng: Random, tags: Tags) -> list[str]:
    if "mandarin" in tags:
        digit_count = 4 if rng.random() < 0.92 else 3
        return _spell_value(_draw_integer(digit_count, rng), rng, tags)
    if "china" in tags:
        max_number = rng.choice([999, 9999, 9999])
        return _spell_value(rng.randint(10, max_number), rng, tags)
    digit_count = rng.choices([1, 2, 3, 4], [1, 3, 9, 7])[0]
    letter_count = rng.choices([0, 1, 2], [18, 1, 1] if "us" in tags else [5, 2, 3])[0]
    max_length = rng.choice([3, 4, 4])
    number = _draw_integer(min(digit_count, max_length - letter_count), rng)
    grouping_probability = 0.75 if "us" in tags else 0.14
    number_words = _verbalise_number(number, grouping_probability, rng, tags)
    letter_words = spell_characters(_draw_letters(letter_count, rng))
    return _abbreviate_repeats(number_words + letter_words, rng)


def _get_us_registration_probability(tags: Tags) -> float:
    return 0.92 if "us" in tags else 0.08


def _draw_registration(rng: Random, tags: Tags) -> list[str]:
    if rng.random() < _get_us_registration_probability(tags):
        letter_count = rng.choice([0, 1, 2, 2])
        digit_count = rng.choice([5, 5, 4]) - letter_count
        registration = f"N{_draw_integer(digit_count, rng)}{_draw_letters(letter_count, rng)}"
        return _spell_value(registration, rng, tags)
    prefixes = _COMMON_REGISTRATION_PREFIXES if rng.random() < 0.75 else load_registration_prefixes()
    prefix = rng.choice(prefixes)
    registration = prefix + _draw_letters(max(3, 5 - len(prefix)), rng)
    return _abbreviate_repeats(_spell_value(registration, rng, tags), rng)


def _draw_short_registration(rng: Random, tags: Tags) -> list[str]:
    if rng.random() < _get_us_registration_probability(tags):
        letter_count = rng.choice([0, 1, 2, 2])
        digit_count = rng.choice([3, 3, 3, 5]) - letter_count
        digits = "".join(rng.choices("0123456789", k=digit_count))
        return _spell_value(digits + _draw_letters(letter_count, rng), rng, tags)
    if rng.random() < 0.7:
        prefix = rng.choice(_COMMON_REGISTRATION_PREFIXES)[0]
    else:
        prefix = _draw_letters(rng.choice([0, 1]), rng)
    return _abbreviate_repeats(_spell_value(prefix + _draw_letters(2, rng), rng, tags), rng)


def _draw_flight_level(rng: Random, tags: Tags) -> list[str]:
    thousands_of_feet = rng.randint(18, 45) if "us" in tags else rng.choice([rng.randint(5, 19), rng.randint(5, 43)])
    level = 10 * thousands_of_feet
    if level % 100 == 0 and rng.random() < 0.7:
        return verbalise_thousands(level)
    if rng.random() < 0.1:
        return _spell_value(f"{level:03}", rng, tags)
    if rng.random() < 0.03:
        level += 5
    return _spell_value(level, rng, tags)


def _draw_feet(rng: Random, tags: Tags) -> list[str]:
    thousands = rng.choice([rng.randint(1, 6), rng.randint(0, 9), rng.randint(2, 17)])
    hundreds = rng.choice([0, 0, 0, 0, 5, 5, rng.randint(1, 9)])
    feet = 1000 * thousands + 100 * hundreds
    if feet == 0:
        feet = 800
    if rng.random() < 0.2:
        if feet >= 10_000:
            return [*verbalise_grouped(str(thousands)), "thousand"]
        if feet % 1000:
            return verbalise_grouped(str(feet))
    return _verbalise_thousands(feet, rng)


def _draw_metres(rng: Random, tags: Tags) -> list[str]:
    level_count = rng.choice([12, 20, 40])
    metres = rng.choice(list(METRIC_LEVELS)[:level_count])
    if "mandarin" not in tags:
        return _verbalise_thousands(metres, rng)
    if rng.random() < 0.75:
        return list(METRIC_LEVELS[metres])
    if rng.random() >= 0.6:
        metres = 50 * rng.randint(8, 30)
    words = verbalise_mandarin_quantity(metres)
    if len(words) > 3 and "零" not in words and rng.random() < 0.4:
        return words[:-1]  # colloquial Mandarin omits the last unit
    return words


def _draw_heading(rng: Random, tags: Tags) -> list[str]:
    degrees = 10 * rng.randint(1, 36)
    if rng.random() < 0.15:
        degrees -= 5
    grouping_probability = 0.06 if degrees > 100 else 0
    return _verbalise_number(f"{degrees:03}", grouping_probability, rng, tags)


def _draw_frequency(rng: Random, tags: Tags) -> list[str]:
    megahertz = rng.choice([118, 119, 120, 121, rng.randint(118, 128), rng.randint(118, 136), rng.randint(118, 136)])
    fraction = _draw_frequency_fraction(rng, tags)
    if "mandarin" in tags:
        return spell_characters(f"{megahertz}.{fraction}", mandarin=True)
    separator_words = _draw_decimal_separator(rng, tags)
    if rng.random() < 0.1:
        megahertz -= 100  # the speaker omits the leading 1
    grouping_probability = 0.3 if "us" in tags else 0.05
    megahertz_words = _verbalise_number(megahertz, grouping_probability, rng, tags)
    fraction_words = _verbalise_number(fraction, grouping_probability if len(fraction) == 2 else 0, rng, tags)
    return [*megahertz_words, *separator_words, *fraction_words]


def _draw_frequency_fraction(rng: Random, tags: Tags) -> str:
    """Return the digits after a frequency's decimal point."""
    spacing_kilohertz = rng.choice([100, 100, 50, 25] if tags & {"us", "mandarin"} else [100, 50, 25, 5, 5])
    fraction = f"{rng.randrange(0, 1000, spacing_kilohertz):03}"
    if rng.random() < 0.8:
        fraction = fraction.rstrip("0") or "0"
    if "us" in tags and rng.random() < 0.7:
        fraction = fraction[:2]
    return fraction


def _draw_decimal_separator(rng: Random, tags: Tags) -> list[str]:
    if "us" in tags:
        weights = [1, 14, 5]
    elif "controller" in tags:
        weights = [11, 1, 3]
    else:
        weights = [11, 1, 9]
    return rng.choices([["decimal"], ["point"], []], weights)[0]


def _draw_squawk(rng: Random, tags: Tags) -> list[str]:
    if "mandarin" not in tags and rng.random() < 0.15:
        return verbalise_grouped(rng.choice(["1000", "2000", "7000", "7000", "1200"]))
    code = "".join(rng.choices("01234567", k=4))
    return _verbalise_number(code, 0.05, rng, tags)


def _draw_pressure(rng: Random, tags: Tags) -> list[str]:
    if "us" in tags:
        hundredths_of_inch = round(rng.gauss(2998, 25))
        return _verbalise_number(hundredths_of_inch, 0.15, rng, tags)
    hectopascals = round(rng.gauss(1014, 11))
    return _verbalise_number(hectopascals, 0.02, rng, tags)


def _draw_runway_number(rng: Random, tags: Tags) -> list[str]:
    number = rng.randint(1, 36)
    return _verbalise_number(number if "us" in tags else f"{number:02}", 0.04, rng, tags)


def _draw_airspeed(rng: Random, tags: Tags) -> list[str]:
    knots = 10 * rng.randint(14, rng.choice([25, 32]))
    if rng.random() < 0.08:
        knots += 5
    return _verbalise_number(knots, 0.2, rng, tags)


def _draw_count(rng: Random, tags: Tags) -> list[str]:
    count = rng.choice([rng.randint(2, 9), rng.randint(1, 15), rng.randint(2, 30), 5 * rng.randint(2, 12)])
    if "mandarin" in tags and rng.random() < 0.7:
        return verbalise_mandarin_quantity(count)
    return _verbalise_number(count, 0.35, rng, tags)


def _create_value_rule(draw_words: _WordSampler) -> Expander:
    def expand(utterance: Utterance, rng: Random) -> None:
        utterance.words += draw_words(rng, utterance.tags)

    return expand


def _create_name_rule(names: WeightedNames) -> Expander:
    return _create_value_rule(lambda rng, _: names.draw_name(rng))


def create_builtin_rules() -> dict[str, Expander]:
    """Return every built-in rule, by the name that the grammar files use for it."""
    samplers: dict[str, _WordSampler] = {
        "digit": lambda rng, tags: _spell_value(rng.randint(0, 9), rng, tags),
        "low_digit": lambda rng, tags: _spell_value(rng.choice([1, 1, 2, 2, 3, rng.randint(1, 9)]), rng, tags),
        "letter": lambda rng, _: spell_characters(_draw_letters(1, rng)),
        "letter_name": lambda rng, _: [_draw_letters(1, rng).lower()],
        "fix_name": lambda rng, _: [generate_fix_name(rng)],
        "wind_knots": lambda rng, tags: _verbalise_number(round(rng.triangular(2, 28, 4)), 0.1, rng, tags),
        "flight_number": _draw_flight_number,
        "full_registration": _draw_registration,
        "short_registration": _draw_short_registration,
        "flight_level": _draw_flight_level,
        "feet": _draw_feet,
        "metres": _draw_metres,
        "degrees": _draw_heading,
        "megahertz": _draw_frequency,
        "squawk_code": _draw_squawk,
        "pressure": _draw_pressure,
        "runway_number": _draw_runway_number,
        "knots": _draw_airspeed,
        "count": _draw_count,
    }
    value_rules = {name: _create_value_rule(sampler) for name, sampler in samplers.items()}
    name_rules = {name: _create_name_rule(names) for name, names in load_name_classes().items()}
    return value_rules | name_rules
