"""Formats an instruction's one-line code, and defines the fields that each intent requires."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from atcsense.v1 import instruction_pb2 as pb
from atcsense.v1.instruction_pb2 import Instruction


class CodeFormat(NamedTuple):
    """The layout of one intent's code."""

    fields: tuple[str, ...] = ()
    """The fields of Instruction that follow the intent in the code, if they are set."""
    requires_first_field: bool = False
    """Whether the instruction is incomplete without `fields[0]`."""
    value_slots: tuple[str, ...] = ()
    """The slots that may set `value`. In "leaving five thousand, climb", the level is not the target of the climb."""


_RUNWAY_FORMAT = CodeFormat(("runway",))
CODE_FORMATS = {
    pb.INTENT_CLIMB: CodeFormat(("value",), value_slots=("level",)),
    pb.INTENT_DESCEND: CodeFormat(("value",), value_slots=("level",)),
    pb.INTENT_ALTITUDE: CodeFormat(("value",), requires_first_field=True, value_slots=("level",)),
    pb.INTENT_HEADING: CodeFormat(("value", "direction"), requires_first_field=True, value_slots=("heading",)),
    pb.INTENT_TURN: CodeFormat(("direction",), requires_first_field=True),
    pb.INTENT_DIRECT_TO: CodeFormat(("fix",)),
    pb.INTENT_SPEED: CodeFormat(("value",), value_slots=("speed", "mach")),
    pb.INTENT_FREQUENCY: CodeFormat(("value",), requires_first_field=True, value_slots=("frequency",)),
    pb.INTENT_SQUAWK: CodeFormat(("squawk",)),
    pb.INTENT_QNH: CodeFormat(("value",), value_slots=("pressure",)),
    pb.INTENT_QFE: CodeFormat(("value",), value_slots=("pressure",)),
    pb.INTENT_CLEARED_APPROACH: _RUNWAY_FORMAT,
    pb.INTENT_CLEARED_LAND: _RUNWAY_FORMAT,
    pb.INTENT_CLEARED_OPTION: _RUNWAY_FORMAT,
    pb.INTENT_LINE_UP: _RUNWAY_FORMAT,
    pb.INTENT_CLEARED_TAKEOFF: _RUNWAY_FORMAT,
    pb.INTENT_CROSS: _RUNWAY_FORMAT,
    pb.INTENT_HOLD_SHORT: _RUNWAY_FORMAT,
    pb.INTENT_JOIN: CodeFormat(("leg",)),
    pb.INTENT_SEQUENCE: CodeFormat(("value",), requires_first_field=True, value_slots=("sequence_number",)),
    pb.INTENT_ATIS: CodeFormat(("atis",), requires_first_field=True),
    pb.INTENT_POSITION: CodeFormat(("leg",)),
}

_AMOUNT_FORMATTERS: dict[int, Callable[[float], str]] = {
    pb.UNIT_FLIGHT_LEVEL: "{:.0f} FL".format,
    pb.UNIT_FEET: "{:.0f} FT".format,
    pb.UNIT_METRES: "{:.0f} M".format,
    pb.UNIT_DEGREES: "{:03.0f}".format,
    pb.UNIT_MACH: "{:.2f}".format,
    pb.UNIT_MEGAHERTZ: "{:.3f}".format,
    pb.UNIT_INCHES_OF_MERCURY: lambda inches: f"{100 * inches:.0f}",
}

# The network can predict any intent for an unfamiliar word sequence, so these rules override it.
_NEGATION_WORDS = "not", "don't", "negative", "cancel", "cancelled", "unable", "clearance", "不", "消"
_FORBIDDEN_WORDS = {
    pb.INTENT_CLIMB: ("descend", "descending", "降"),
    pb.INTENT_DESCEND: ("climb", "climbing", "升"),
    pb.INTENT_CROSS: (*_NEGATION_WORDS, "short"),
    pb.INTENT_CLEARED_TAKEOFF: _NEGATION_WORDS,
    pb.INTENT_CLEARED_LAND: _NEGATION_WORDS,
    pb.INTENT_LINE_UP: _NEGATION_WORDS,
}


def is_consistent_with_words(instruction: Instruction, words: Sequence[str]) -> bool:
    """Return whether `words` contain no word that contradicts the intent of `instruction`."""
    return set(words).isdisjoint(_FORBIDDEN_WORDS.get(instruction.intent, ()))


def get_code_format(instruction: Instruction) -> CodeFormat:
    """Return the format for the intent of `instruction`. An intent that is not in CODE_FORMATS has no fields."""
    return CODE_FORMATS.get(instruction.intent, CodeFormat())


def format_code(instruction: Instruction) -> str:
    """Return the one-line code of `instruction`, such as "HEADING 270 LEFT"."""
    tokens = [pb.Intent.Name(instruction.intent).removeprefix("INTENT_")]
    for field in filter(instruction.HasField, get_code_format(instruction).fields):
        if field == "value":
            format_amount = _AMOUNT_FORMATTERS.get(instruction.value.unit, "{:.0f}".format)
            tokens.append(format_amount(instruction.value.amount))
        elif field == "direction":
            tokens.append(pb.Direction.Name(instruction.direction).removeprefix("DIRECTION_"))
        else:
            tokens.append(getattr(instruction, field))
    return " ".join(tokens)
