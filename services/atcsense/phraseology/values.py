"""Parses the words of one slot as a value. Numeric parsers raise ImpossibleValueError for an invalid value."""

from collections.abc import Sequence
from typing import NamedTuple

from atcsense.phraseology.alphabet import parse_letter
from atcsense.phraseology.callsigns import parse_characters
from atcsense.phraseology.levels import parse_metric_level
from atcsense.phraseology.numbers import NUMBER_WORDS, REPEAT_COUNTS, parse_decimal, parse_digits
from atcsense.phraseology.text import is_mandarin
from atcsense.v1 import instruction_pb2 as pb
from atcsense.v1.instruction_pb2 import Quantity

Words = Sequence[str]


class _LevelRange(NamedTuple):
    minimum: int
    maximum: int
    step: int


_LEVEL_UNITS = {
    "feet": pb.UNIT_FEET, "尺": pb.UNIT_FEET, "meters": pb.UNIT_METRES, "米": pb.UNIT_METRES,
    "level": pb.UNIT_FLIGHT_LEVEL, "层": pb.UNIT_FLIGHT_LEVEL,
}  # fmt: skip
_LEVEL_RANGES = {
    pb.UNIT_FLIGHT_LEVEL: _LevelRange(10, 660, 5),
    pb.UNIT_FEET: _LevelRange(100, 60_000, 50),
    pb.UNIT_METRES: _LevelRange(50, 15_500, 50),
}
_INFERRED_FLIGHT_LEVEL_LIMIT = 500  # an English level with no unit is a flight level below this, else a height
_MAX_DIGIT_COUNT = 8
_SIDE_LETTERS = {"left": "L", "right": "R", "center": "C", "centre": "C", "左": "L", "右": "R", "中": "C"}
_MANDARIN_LEGS = {"一边": "UPWIND", "二边": "CROSSWIND", "三边": "DOWNWIND", "四边": "BASE", "五边": "FINAL"}
_MANDARIN_APPROACH_TYPES = {"盲降": "ILS", "目视": "VISUAL"}
_TAXI_ROUTE_CONNECTIVES = frozenset({"and", "then", "via", "to", "taxiway"})
_NEGATIVE_HEMISPHERES = frozenset({"south", "west", "南", "西"})
_AT_LEAST_CUES = ("greater", "more", "above", "higher", "minimum", "以上", "大于")
_AT_MOST_CUES = ("less", "below", "lower", "maximum", "以下", "小于")


class ImpossibleValueError(ValueError):
    """A value is out of range or incomplete, such as heading 470, squawk 7891 or a two-digit heading."""


def parse_quantity(words: Words, minimum: int, maximum: int, unit: pb.Unit = pb.UNIT_UNSPECIFIED) -> Quantity:
    """Return the integer in `words`, which must be from `minimum` to `maximum`, in `unit`."""
    return Quantity(amount=_require_range(int(_require_digits(words)), minimum, maximum), unit=unit)


def parse_level(words: Words, unit_words: Words, site_unit: str) -> Quantity:
    """Return the level in `words`, in the last unit of `unit_words` or else in an inferred unit."""
    amount = _parse_level_amount(words)
    mandarin = is_mandarin("".join(words))
    spoken_unit = next((_LEVEL_UNITS[word] for word in reversed(unit_words) if word in _LEVEL_UNITS), None)
    unit = _infer_level_unit(amount, mandarin, site_unit) if spoken_unit is None else spoken_unit
    if unit == pb.UNIT_METRES and mandarin:
        amount = parse_metric_level(words) or 0
    minimum, maximum, step = _LEVEL_RANGES[unit]
    if amount % step:
        raise ImpossibleValueError
    return Quantity(amount=_require_range(amount, minimum, maximum), unit=unit, unit_inferred=spoken_unit is None)


def _parse_level_amount(words: Words) -> int:
    """Return the number in `words`. One with a decimal is in thousands: "eight point five" gives 8500."""
    amount = int(_require_digits(words))
    thousands, _, hundreds = parse_decimal(words).partition(".")
    if not hundreds:
        return amount
    if not thousands or len(hundreds) > 1:
        raise ImpossibleValueError
    return 100 * amount


def _infer_level_unit(amount: int, mandarin: bool, site_unit: str) -> pb.Unit:
    """Return a flight level for a small English number, else `site_unit`, else metres in Mandarin, else feet."""
    if not mandarin and amount < _INFERRED_FLIGHT_LEVEL_LIMIT:
        return pb.UNIT_FLIGHT_LEVEL
    if site_unit == "metres" or (mandarin and not site_unit):
        return pb.UNIT_METRES
    return pb.UNIT_FEET


def parse_bearing(words: Words) -> Quantity:
    """Return a heading or a wind direction. Both are spoken with three digits, so two indicate a lost digit."""
    degrees = int(_require_digits(words, lengths=(3,)))
    return Quantity(amount=_require_range(degrees, 0, 360), unit=pb.UNIT_DEGREES)


def parse_mach(words: Words) -> Quantity:
    """Return a Mach number. The leading zero and the point are optional: "seven eight" gives 0.78."""
    fraction = parse_decimal(words).rpartition(".")[2].removeprefix("0")
    return Quantity(amount=_require_range(float(f"0.{fraction}"), 0.4, 0.99), unit=pb.UNIT_MACH)


def parse_frequency(words: Words) -> Quantity:
    """Return a VHF or UHF frequency. For VHF the leading one and the point are optional: "two one nine" gives 121.9."""
    integer_digits, point, fraction_digits = parse_decimal(words).partition(".")
    if not point:
        digits = integer_digits
        point_index = 3 if "118" <= digits[:3] <= "136" else 2
        integer_digits = digits[:point_index]
        fraction_digits = digits[point_index:]
    if not integer_digits or not 1 <= len(fraction_digits) <= 3:
        raise ImpossibleValueError

    megahertz = int(integer_digits[:4])
    if len(integer_digits) == 2:
        megahertz += 100
    kilohertz = int(fraction_digits.ljust(3, "0"))
    # Channel designators are 5 kHz apart and skip 20, 45, 70 and 95. With two decimals, x20 and x70 mean x25 and x75.
    if len(fraction_digits) == 2 and kilohertz % 50 == 20:
        kilohertz += 5

    is_vhf = 118 <= megahertz <= 136
    is_uhf = bool(point) and 225 <= megahertz <= 399
    if kilohertz % 5 or not (is_vhf or is_uhf):
        raise ImpossibleValueError
    return Quantity(amount=round(megahertz + kilohertz / 1000, 3), unit=pb.UNIT_MEGAHERTZ)


def parse_pressure(words: Words) -> Quantity:
    """Return an altimeter setting, in hectopascals or inches of mercury according to its magnitude."""
    amount = int(_require_digits(words, lengths=(3, 4)))
    if amount > 2000:
        inches = _require_range(amount, 2700, 3200) / 100
        return Quantity(amount=inches, unit=pb.UNIT_INCHES_OF_MERCURY, unit_inferred=True)
    return Quantity(amount=_require_range(amount, 920, 1070), unit=pb.UNIT_HECTOPASCALS, unit_inferred=True)


def parse_squawk(words: Words) -> str:
    """Return a transponder code of four octal digits."""
    code = _require_digits(words, lengths=(4,))
    if "8" in code or "9" in code:
        raise ImpossibleValueError
    return code


def parse_runway(words: Words) -> str:
    """Return a runway designator with two digits and an optional side, such as 07L."""
    number = _require_range(int(_require_digits(words, lengths=(1, 2))), 1, 36)
    return f"{number:02}{parse_side(words)}"


def parse_side(words: Words) -> str:
    """Return L, R or C for the last side in `words`, or "" if there is none."""
    return next((_SIDE_LETTERS[word] for word in reversed(words) if word in _SIDE_LETTERS), "")


def parse_name(words: Words) -> str:
    """Return a fix or procedure name, which can mix words and spelling: "rokil one alpha" gives ROKIL1A."""
    for index, word in enumerate(words):
        if not (parse_letter(word) or word in NUMBER_WORDS or word in REPEAT_COUNTS):
            return parse_characters(words[:index]) + word.upper() + parse_name(words[index + 1 :])
    return parse_characters(words)


def parse_taxi_route(words: Words) -> list[str]:
    """Return the taxiway names in order: "alpha two and bravo" gives A2 and B."""
    taxiways: list[list[str]] = []
    for word in words:
        if word in NUMBER_WORDS and taxiways:
            taxiways[-1].append(word)
        elif word not in _TAXI_ROUTE_CONNECTIVES:
            taxiways.append([word])
    return [parse_name(taxiway) for taxiway in taxiways]


def parse_coordinate(words: Words, degree_digit_count: int, max_degrees: int) -> float:
    """Return decimal degrees, negative for south and west.

    If there are more than `degree_digit_count` digits, the last two are minutes.
    """
    digits = _require_digits(words)
    minutes_index = len(digits) if len(digits) <= degree_digit_count else len(digits) - 2
    minutes = _require_range(int(digits[minutes_index:] or 0), 0, 59)
    degrees = _require_range(int(digits[:minutes_index]) + minutes / 60, 0, max_degrees)
    return degrees if _NEGATIVE_HEMISPHERES.isdisjoint(words) else -degrees


def parse_leg(words: Words) -> str | None:
    """Return the leg of the traffic circuit in `words`, such as DOWNWIND, or None."""
    text = "".join(words)
    return next((leg for mandarin, leg in _MANDARIN_LEGS.items() if mandarin in text or leg.lower() in words), None)


def parse_approach_type(words: Words) -> str:
    """Return the approach type in upper-case English, such as ILS."""
    return _MANDARIN_APPROACH_TYPES.get("".join(words)) or " ".join(words).upper()


def parse_qualifier(words: Words) -> pb.Qualifier | None:
    """Return the bound that `words` express, allowing for negation, or None if they express neither or both."""
    if "exceed" in words:
        return pb.QUALIFIER_AT_MOST
    text = " ".join(words) if words[0].isascii() else "".join(words)
    has_at_least_cue = any(cue in text for cue in _AT_LEAST_CUES)
    has_at_most_cue = any(cue in text for cue in _AT_MOST_CUES)
    if has_at_least_cue == has_at_most_cue:
        return None
    is_negated = "not" in words or "不" in words
    return pb.QUALIFIER_AT_LEAST if has_at_least_cue != is_negated else pb.QUALIFIER_AT_MOST


def _require_range(value: float, minimum: float, maximum: float) -> float:
    """Return `value`, or raise ImpossibleValueError if it is outside `minimum` to `maximum`."""
    if not minimum <= value <= maximum:
        raise ImpossibleValueError
    return value


def _require_digits(words: Words, lengths: tuple[int, ...] = ()) -> str:
    """Return the digits in `words`. Raises ImpossibleValueError for none, too many, or a count not in `lengths`."""
    digits = parse_digits(words)
    if not digits or len(digits) > _MAX_DIGIT_COUNT or (lengths and len(digits) not in lengths):
        raise ImpossibleValueError
    return digits
