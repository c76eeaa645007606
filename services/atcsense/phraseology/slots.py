"""Maps each slot of the grammar to a typed field of an instruction."""

from collections.abc import Mapping

from atcsense.phraseology import values
from atcsense.phraseology.callsigns import parse_characters
from atcsense.phraseology.codes import get_code_format
from atcsense.phraseology.text import is_mandarin, join_words
from atcsense.phraseology.values import ImpossibleValueError, Words
from atcsense.v1 import instruction_pb2 as pb
from atcsense.v1.instruction_pb2 import Instruction

CALLSIGN_SLOTS = frozenset({"airline", "flight_number", "registration", "aircraft_type", "wake"})
UNIT_SLOTS = frozenset({"station_name", "station_type"})
CORRECTION_SLOT = "correction"

_DIRECTIONS = {"L": pb.DIRECTION_LEFT, "R": pb.DIRECTION_RIGHT}


def fill_field(instruction: Instruction, slot: str, slots: Mapping[str, Words], site_unit: str = "") -> None:
    """Parse `slots[slot]` into its field of `instruction`. Raises ImpossibleValueError for an invalid value.

    Other entries of `slots` can supply the unit. `site_unit` is the channel's `level_unit`, or empty.
    """
    quantity = _parse_quantity_slot(slot, slots, site_unit)
    if quantity is not None:
        value_slots = get_code_format(instruction).value_slots
        if not value_slots or slot in value_slots:
            instruction.value.CopyFrom(quantity)
        return
    words = slots[slot]
    match slot:
        case "runway":
            instruction.runway = values.parse_runway(words)
        case "fix":
            instruction.fix = values.parse_name(words)
        case "latitude":
            instruction.position.latitude = values.parse_coordinate(words, degree_digit_count=2, max_degrees=90)
        case "longitude":
            instruction.position.longitude = values.parse_coordinate(words, degree_digit_count=3, max_degrees=180)
        case "squawk":
            instruction.squawk = values.parse_squawk(words)
        case "squawk_mode" if "squawk" not in slots:
            instruction.squawk = "VFR" if "vfr" in words else "IDENT"
        case "turn_direction" | "offset_side" | "circuit_side":
            direction = _DIRECTIONS.get(values.parse_side(words))
            if direction:
                instruction.direction = direction
        case "leg":
            leg = values.parse_leg(words)
            if leg:
                instruction.leg = leg
        case "atis_letter":
            instruction.atis = _parse_atis_letter(words)
        case "approach_type":
            variant = parse_characters(slots.get("approach_variant", ()))
            instruction.approach_type = f"{values.parse_approach_type(words)} {variant}".strip()
        case "procedure":
            instruction.procedure = values.parse_name(words)
        case "taxi_route":
            instruction.taxi_route.extend(values.parse_taxi_route(words))
        case "next_station_name" | "next_station_type":
            instruction.station = join_words([*slots.get("next_station_name", ()), *slots.get("next_station_type", ())])
        case "area":
            instruction.area = join_words(words)
        case "wind_speed":
            unit = pb.UNIT_METRES_PER_SECOND if is_mandarin(words[0]) else pb.UNIT_KNOTS
            instruction.wind_speed.CopyFrom(values.parse_quantity(words, 0, 120, unit))
        case "qualifier":
            qualifier = values.parse_qualifier(words)
            if qualifier:
                instruction.qualifier = qualifier
        case "condition_until" | "condition_when" | "condition_after" | "condition_behind":
            condition_kind = f"CONDITION_KIND_{slot.removeprefix('condition_').upper()}"
            instruction.conditions.add(kind=condition_kind, text=join_words(words))


def _parse_quantity_slot(slot: str, slots: Mapping[str, Words], site_unit: str) -> pb.Quantity | None:
    """Return the quantity in `slots[slot]`, or None if `slot` is not a candidate for `Instruction.value`."""
    words = slots[slot]
    match slot:
        case "level":
            return values.parse_level(words, slots.get("level_unit", ()), site_unit)
        case "passing_level":
            return values.parse_level(words, words, site_unit)
        case "heading" | "wind_direction":
            return values.parse_bearing(words)
        case "turn_degrees":
            return values.parse_quantity(words, 1, 180, pb.UNIT_DEGREES)
        case "speed":
            speed = values.parse_quantity(words, 50, 450, pb.UNIT_KNOTS)
            speed.unit_inferred = "speed_unit" not in slots
            return speed
        case "mach":
            return values.parse_mach(words)
        case "vertical_rate":
            rate = values.parse_quantity(words, 100, 9000, pb.UNIT_FEET_PER_MINUTE)
            rate.unit_inferred = "rate_unit" not in slots
            return rate
        case "frequency":
            return values.parse_frequency(words)
        case "pressure":
            return values.parse_pressure(words)
        case "offset_distance":
            offset = values.parse_quantity(words, 1, 99, _parse_distance_unit(slots.get("offset_unit", ())))
            offset.unit_inferred = "offset_unit" not in slots
            return offset
        case "sequence_number":
            return values.parse_quantity(words, 1, 30)
    return None


def _parse_distance_unit(words: Words) -> pb.Unit:
    is_metric = "kilometers" in words or ("公" in words and "里" in words)
    return pb.UNIT_KILOMETRES if is_metric else pb.UNIT_NAUTICAL_MILES


def _parse_atis_letter(words: Words) -> str:
    letter = parse_characters(words)
    if len(letter) != 1 or not letter.isalpha():
        raise ImpossibleValueError
    return letter
