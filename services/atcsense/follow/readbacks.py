"""Compares a readback with its instruction. A difference counts only if misrecognition of either side is unlikely."""

from enum import Enum, auto
from itertools import product

from rapidfuzz.distance import Levenshtein

from atcsense.phraseology.anchors import has_anchor
from atcsense.phraseology.codes import format_code
from atcsense.phraseology.numbers import parse_digits
from atcsense.phraseology.text import verbalise_text
from atcsense.v1 import instruction_pb2 as pb
from atcsense.v1.event_pb2 import Event
from atcsense.v1.instruction_pb2 import Instruction

# The confidence that both sides need before a difference counts.
_MIN_VALUE_CONFIDENCE = 0.45
_MIN_MULTI_DIGIT_CONFIDENCE = 0.4
_MIN_WORD_CONFIDENCE = 0.7

_MIN_ALTERNATIVE_PROBABILITY = 0.05
_MIN_REMAINING_PROBABILITY = 0.05

_LEVEL_INTENTS = {pb.INTENT_CLIMB, pb.INTENT_DESCEND, pb.INTENT_ALTITUDE}
_RUNWAY_ENTRY_INTENTS = {pb.INTENT_CROSS, pb.INTENT_LINE_UP, pb.INTENT_CLEARED_TAKEOFF}
# For an instruction's intent, the intents of readbacks that exceed the clearance or state its opposite.
_CONFLICTING_INTENTS = {
    pb.INTENT_CLIMB: {pb.INTENT_DESCEND},
    pb.INTENT_DESCEND: {pb.INTENT_CLIMB},
    pb.INTENT_HOLD_SHORT: _RUNWAY_ENTRY_INTENTS,
    pb.INTENT_HOLD_POSITION: _RUNWAY_ENTRY_INTENTS,
    pb.INTENT_LINE_UP: {pb.INTENT_CLEARED_TAKEOFF},
    pb.INTENT_GO_AROUND: {pb.INTENT_CLEARED_LAND},
    pb.INTENT_QNH: {pb.INTENT_QFE},
    pb.INTENT_QFE: {pb.INTENT_QNH},
}


class Verdict(Enum):
    """The result of comparing a readback with an instruction."""

    UNRELATED = auto()
    SAME = auto()
    DIFFERENT = auto()
    POSSIBLY_SAME = auto()
    """The recognised values differ, but their plausible alternatives match."""
    UNCLEAR = auto()
    """The confidence of one side is too low for a decision."""


def compare_readback(instruction: Instruction, readback: Instruction) -> Verdict:
    """Return how `readback` relates to `instruction`."""
    intents = {instruction.intent, readback.intent}
    is_conflicting = readback.intent in _CONFLICTING_INTENTS.get(instruction.intent, ())
    if len(intents) > 1 and not intents <= _LEVEL_INTENTS and not is_conflicting:
        return Verdict.UNRELATED
    if not (instruction.confidence and readback.confidence):  # confidence 0 marks an impossible value
        return Verdict.UNCLEAR
    if instruction.intent == pb.INTENT_TAXI:
        return _compare_taxi_runways(instruction, readback)
    if not is_conflicting:
        if _has_same_values(instruction.code, readback.code) or _is_truncated_frequency(instruction, readback):
            return Verdict.SAME
        code_pairs = product(_get_plausible_codes(instruction), _get_plausible_codes(readback))
        if any(_has_same_values(*code_pair) for code_pair in code_pairs):
            return Verdict.POSSIBLY_SAME
    # A pilot's error is usually in one digit, whereas noise garbles a whole value.
    edit_distance = Levenshtein.distance(_get_first_value(instruction), _get_first_value(readback))
    if edit_distance > 1 and min(instruction.confidence, readback.confidence) < _MIN_MULTI_DIGIT_CONFIDENCE:
        return Verdict.UNCLEAR
    # Alternatives are scored only for digits and directions, so a fix or a verb needs a much higher confidence.
    is_word_difference = is_conflicting or instruction.intent == pb.INTENT_DIRECT_TO
    min_confidence = _MIN_WORD_CONFIDENCE if is_word_difference else _MIN_VALUE_CONFIDENCE
    confidence = min(_compute_mismatch_confidence(instruction), _compute_mismatch_confidence(readback))
    return Verdict.DIFFERENT if confidence >= min_confidence else Verdict.UNCLEAR


def resolve_bare_pressure(instruction: Instruction, readback: Instruction, reply: Event) -> Instruction:
    """Return `readback` as a QFE if `instruction` is one and `reply` has only the value, which is tagged as a QNH."""
    if (instruction.intent, readback.intent) != (pb.INTENT_QFE, pb.INTENT_QNH):
        return readback
    if has_anchor(pb.INTENT_QNH, [word.text for word in reply.words[readback.first_word : readback.end_word]]):
        return readback
    resolved = Instruction()
    resolved.CopyFrom(readback)
    resolved.intent = pb.INTENT_QFE
    resolved.code = format_code(resolved)
    for alternative in resolved.alternatives:
        alternative.text = alternative.text.replace("QNH", "QFE")
    return resolved


def is_complete(instruction: Instruction, readback: Instruction) -> bool:
    """Return whether `readback` has the value that `instruction` requires.

    A bare "descending" does not read back a level, but "cleared to land" is accepted without its runway.
    """
    return " " in readback.code or " " not in instruction.code or instruction.HasField("runway")


def _compare_taxi_runways(instruction: Instruction, readback: Instruction) -> Verdict:
    """A taxi instruction's code has no value and no alternatives, so its runway needs a high confidence."""
    if not (instruction.runway and readback.runway):
        return Verdict.UNRELATED
    if _is_same_value(instruction.runway, readback.runway):
        return Verdict.SAME
    confidence = min(instruction.confidence, readback.confidence)
    return Verdict.DIFFERENT if confidence >= _MIN_WORD_CONFIDENCE else Verdict.UNCLEAR


def _compute_mismatch_confidence(instruction: Instruction) -> float:
    """Return the confidence with the alternatives discounted, since any of them would also be a mismatch."""
    remaining_probability = 1 - sum(alternative.probability for alternative in instruction.alternatives)
    return instruction.confidence / max(_MIN_REMAINING_PROBABILITY, remaining_probability)


def _get_first_value(instruction: Instruction) -> str:
    code_fields = instruction.code.split()
    return code_fields[1] if len(code_fields) > 1 else ""


def _get_plausible_codes(instruction: Instruction) -> list[str]:
    alternative_codes = (
        alternative.text
        for alternative in instruction.alternatives
        if alternative.probability >= _MIN_ALTERNATIVE_PROBABILITY
    )
    return [instruction.code, *alternative_codes]


def _has_same_values(first_code: str, second_code: str) -> bool:
    """Ignore trailing values that one code omits: "heading 250" is a readback of "left heading 250"."""
    value_pairs = zip(first_code.split()[1:], second_code.split()[1:], strict=False)
    return all(_is_same_value(*value_pair) for value_pair in value_pairs)


def _is_same_value(first: str, second: str) -> bool:
    """Ignore a runway's side if only one of the values has it."""
    shorter, longer = sorted((first, second), key=len)
    return first == second or (longer[:-1] == shorter and longer[-1] in "LCR")


def _is_truncated_frequency(first: Instruction, second: Instruction) -> bool:
    """A frequency such as 121.855 is often spoken as 121.85. If its final zero is spoken, it is another channel."""
    lower, higher = sorted((first, second), key=lambda instruction: instruction.code)
    spoken_digits = "".join(parse_digits(verbalise_text(slot.text)) for slot in lower.slots if slot.name == "frequency")
    if not spoken_digits or lower.code[:-1] != higher.code[:-1]:
        return False
    significant_decimals = lower.code[-3:-1].rstrip("0") or "0"
    return spoken_digits.endswith(significant_decimals)
