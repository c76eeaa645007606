"""Finds the instructions that a later part of the same transmission corrects, withdraws or contradicts."""

from collections.abc import Sequence

from atcsense.phraseology.anchors import CRITICAL_INTENTS
from atcsense.phraseology.text import has_correction, join_words
from atcsense.understanding.grounding import mark_uncertain
from atcsense.v1 import instruction_pb2 as pb
from atcsense.v1.instruction_pb2 import Instruction

# Instructions of one group replace each other.
_GROUP_BY_INTENT = {
    pb.INTENT_CLIMB: "level",
    pb.INTENT_DESCEND: "level",
    pb.INTENT_ALTITUDE: "level",
    pb.INTENT_HEADING: "course",
    pb.INTENT_TURN: "course",
    pb.INTENT_DIRECT_TO: "course",
    pb.INTENT_CROSS: "runway",
    pb.INTENT_HOLD_POSITION: "runway",
    pb.INTENT_GO_AROUND: "runway",
    pb.INTENT_HOLD_SHORT: "runway",
    pb.INTENT_LINE_UP: "runway",
    pb.INTENT_CLEARED_TAKEOFF: "runway",
    pb.INTENT_CLEARED_LAND: "runway",
    pb.INTENT_CLEARED_OPTION: "runway",
}
# The words with which a cancellation names what it cancels. One that names nothing cancels all that precedes it.
_INTENTS_BY_OBJECT: dict[tuple[str, ...], set[pb.Intent]] = {
    ("takeoff", "stop", "abort", "起飞", "停止"): {pb.INTENT_CLEARED_TAKEOFF},
    ("land", "落地"): {pb.INTENT_CLEARED_LAND, pb.INTENT_CLEARED_OPTION},
    ("approach", "进近"): {pb.INTENT_CLEARED_APPROACH},
    ("line up", "进跑道"): {pb.INTENT_LINE_UP},
    ("cross",): {pb.INTENT_CROSS},
    ("climb", "descen", "altitude", "level"): {pb.INTENT_CLIMB, pb.INTENT_DESCEND, pb.INTENT_ALTITUDE},
    ("heading", "turn"): {pb.INTENT_HEADING, pb.INTENT_TURN},
    ("direct",): {pb.INTENT_DIRECT_TO},
    ("speed",): {pb.INTENT_SPEED},
    ("squawk",): {pb.INTENT_SQUAWK},
    ("push", "推出"): {pb.INTENT_PUSHBACK},
    ("taxi",): {pb.INTENT_TAXI},
}
_WITHDRAWABLE_INTENTS = (CRITICAL_INTENTS - {pb.INTENT_CANCEL, pb.INTENT_EMERGENCY}) | {
    pb.INTENT_CONTACT,
    pb.INTENT_CONTINUE_APPROACH,
    pb.INTENT_MAINTAIN_HEADING,
    pb.INTENT_PUSHBACK,
    pb.INTENT_TAXI,
    pb.INTENT_TURN,
}
# An aircraft can have only one value for each of these intents at a time.
_SINGLE_VALUE_INTENTS = frozenset(
    {pb.INTENT_CLIMB, pb.INTENT_DESCEND, pb.INTENT_HEADING, pb.INTENT_SPEED, pb.INTENT_SQUAWK, pb.INTENT_QNH}
    | {pb.INTENT_QFE, pb.INTENT_CLEARED_LAND, pb.INTENT_CLEARED_TAKEOFF, pb.INTENT_LINE_UP}
)
_MIN_CANCELLATION_CONFIDENCE = 0.5


def apply_withdrawals(instructions: Sequence[Instruction], texts: Sequence[str]) -> None:
    """Mark each of `instructions` that is corrected or cancelled as withdrawn, and each contradicted one as uncertain.

    `instructions` must be for one aircraft and in spoken order. `texts` are the transmission's words.
    """
    for index, instruction in enumerate(instructions):
        later_instructions = instructions[index + 1 :]
        cancellations = [later for later in later_instructions if _is_cancelled_by(instruction, later, texts)]
        is_cancelled = any(cancellation.confidence >= _MIN_CANCELLATION_CONFIDENCE for cancellation in cancellations)
        if is_cancelled or _is_corrected(instruction, later_instructions, texts):
            instruction.speech_act = pb.SPEECH_ACT_WITHDRAWN
        elif cancellations:
            mark_uncertain(instruction, pb.UNCERTAINTY_REASON_UNEXPLAINED_WORDS)
        else:
            for later in later_instructions:
                if _is_contradicted_by(instruction, later):
                    mark_uncertain(instruction, pb.UNCERTAINTY_REASON_UNEXPLAINED_WORDS)
                    mark_uncertain(later, pb.UNCERTAINTY_REASON_UNEXPLAINED_WORDS)


def find_cancelled_intents(cancellation_texts: Sequence[str]) -> set[pb.Intent]:
    """Return the intents that the words of a cancellation name. The set is empty for one such as "disregard"."""
    text = join_words(cancellation_texts)
    named_intents: set[pb.Intent] = set()
    for objects, intents in _INTENTS_BY_OBJECT.items():
        if any(name in text for name in objects):
            named_intents |= intents
    return named_intents


def _is_cancelled_by(instruction: Instruction, later: Instruction, texts: Sequence[str]) -> bool:
    if later.intent != pb.INTENT_CANCEL or instruction.intent not in _WITHDRAWABLE_INTENTS:
        return False
    named_intents = find_cancelled_intents(texts[later.first_word : later.end_word])
    return not named_intents or instruction.intent in named_intents


def _is_corrected(instruction: Instruction, later_instructions: Sequence[Instruction], texts: Sequence[str]) -> bool:
    group = _get_group(instruction)
    successor = next((later for later in later_instructions if _get_group(later) == group), None)
    return successor is not None and has_correction(texts[instruction.end_word - 1 : successor.first_word + 1])


def _is_contradicted_by(instruction: Instruction, later: Instruction) -> bool:
    """Return whether both give the same intent different values, and no condition orders them."""
    if later.intent != instruction.intent or later.intent not in _SINGLE_VALUE_INTENTS:
        return False
    if instruction.conditions or later.conditions or "IDENT" in {instruction.squawk, later.squawk}:
        return False
    return not (instruction.code.startswith(later.code) or later.code.startswith(instruction.code))


def _get_group(instruction: Instruction) -> str | int:
    return _GROUP_BY_INTENT.get(instruction.intent, instruction.intent)
