"""Assembles typed instructions, with their confidences and alternatives, from the tagger's chunks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean

from atcsense.phraseology.codes import format_code, get_code_format, is_consistent_with_words
from atcsense.phraseology.numbers import NUMBER_WORDS, parse_digits
from atcsense.phraseology.slots import CALLSIGN_SLOTS, CORRECTION_SLOT, UNIT_SLOTS, fill_field
from atcsense.phraseology.text import has_correction, join_words
from atcsense.phraseology.values import ImpossibleValueError
from atcsense.understanding.tagger import MENTION_LABELS, Chunk, Tagging
from atcsense.v1 import instruction_pb2 as pb
from atcsense.v1.instruction_pb2 import Instruction
from atcsense.v1.recognition_pb2 import Word

# The slots whose values appear in an instruction's code, so that one wrong word gives a wrong clearance.
_CRITICAL_SLOTS = frozenset(
    "level heading turn_direction fix speed mach frequency squawk pressure runway sequence_number atis_letter".split()
)
_NON_PARAMETER_SLOTS = CALLSIGN_SLOTS | UNIT_SLOTS | {CORRECTION_SLOT}
_CONDITION_PREFIX = "condition_"
_MAGNITUDE_WORDS = frozenset({"thousand", "hundred", "千", "百"})
_MAX_ALTERNATIVE_COUNT = 8
_MIN_CORRECTION_CONFIDENCE = 0.7
_AMBIGUITY_CONFIDENCE_FACTOR = 0.15
_MAX_SPURIOUS_DIGIT_CONFIDENCE = 0.7
_MAX_SPURIOUS_DIGIT_COUNT = 2
_MIN_PROBABILITY_MASS = 1e-6  # prevents division by zero


@dataclass
class _InstructionChunks:
    """An intent chunk and the slot chunks that belong to it, by label."""

    intent: Chunk
    slots: dict[str, Chunk]
    has_conflicting_values: bool = False
    """True if a critical slot has two values, and no correction says which one applies."""


def assemble_instructions(words: Sequence[Word], tagging: Tagging, level_unit: str) -> list[Instruction]:
    """Return an instruction for each intent chunk. One with a missing or invalid value has confidence 0.

    `level_unit` is the site's unit for a level that is spoken without one, or an empty string.
    """
    texts = normalise_corrections(words, tagging)
    chunk_groups = [_collect_slots(intent, tagging.slots, texts) for intent in tagging.intents]
    _propagate_runway(chunk_groups, tagging.slots, texts)
    chunk_groups = [chunks for chunks in chunk_groups if chunks.intent.label not in MENTION_LABELS]
    _inherit_from_previous(chunk_groups, texts)
    slot_word_indices = {index for slot in tagging.slots for index in range(slot.start, slot.end)}
    instructions = []
    for chunks in chunk_groups:
        instruction = _build_instruction(chunks, words, texts, level_unit)
        if _is_ambiguous(chunks, instruction, texts, slot_word_indices):
            instruction.confidence *= _AMBIGUITY_CONFIDENCE_FACTOR
        instructions.append(instruction)
    return instructions


def normalise_corrections(words: Sequence[Word], tagging: Tagging) -> list[str]:
    """Return the texts of `words`, with "correction" for each word of a tagged synonym, such as "make that"."""
    texts = [word.text for word in words]
    for slot in tagging.slots:
        if slot.label == CORRECTION_SLOT and slot.confidence >= _MIN_CORRECTION_CONFIDENCE:
            texts[slot.start : slot.end] = ["correction"] * (slot.end - slot.start)
    return texts


def _collect_slots(intent: Chunk, slots: Sequence[Chunk], texts: Sequence[str]) -> _InstructionChunks:
    """Return `intent` with the slots inside it, and any condition that directly precedes it.

    A repeated slot replaces the earlier one only if it starts with the same words, restates the same level or
    follows a correction.
    """
    chunks = _InstructionChunks(intent, {})
    for slot in slots:
        is_leading_condition = slot.label.startswith(_CONDITION_PREFIX) and slot.start < intent.start <= slot.end + 1
        is_inside = intent.start <= (slot.start + slot.end - 1) / 2 < intent.end
        if slot.label in _NON_PARAMETER_SLOTS or not (is_inside or is_leading_condition):
            continue
        earlier = chunks.slots.get(slot.label)
        if earlier and _is_level_continuation(earlier, slot, texts):
            chunks.slots[slot.label] = earlier._replace(end=slot.end)
            continue
        if earlier:
            earlier_texts = texts[earlier.start : earlier.end]
            slot_texts = texts[slot.start : slot.end]
            is_restart = slot_texts[: len(earlier_texts)] == earlier_texts
            is_restated = slot.label == "level" and parse_digits(slot_texts) == parse_digits(earlier_texts)
            if not (is_restart or is_restated or has_correction(texts[earlier.end : slot.start])):
                chunks.has_conflicting_values |= slot.label in _CRITICAL_SLOTS
                continue
        chunks.slots[slot.label] = slot
    return chunks


def _is_level_continuation(earlier: Chunk, slot: Chunk, texts: Sequence[str]) -> bool:
    """Return whether `slot` is the tens of the level `earlier`, as in "two thousand five hundred [fifty]"."""
    is_adjacent_level = slot.label == "level" and earlier.end == slot.start
    return is_adjacent_level and texts[earlier.end - 1] == "hundred" and texts[slot.start : slot.end] == ["fifty"]


def _propagate_runway(chunk_groups: Sequence[_InstructionChunks], slots: Sequence[Chunk], texts: Sequence[str]) -> None:
    """If the transmission names exactly one runway, assign it to the runway instructions that have none."""
    runway_slots = [slot for slot in slots if slot.label == "runway"]
    if len({tuple(texts[slot.start : slot.end]) for slot in runway_slots}) != 1:
        return
    intents_with_runway = {chunks.intent.label for chunks in chunk_groups if "runway" in chunks.slots}
    # A runway that is crossed, vacated, expected, refused or requested is not necessarily the one to land on.
    if intents_with_runway & {"CROSS", "VACATE", "EXPECT", "NEGATIVE", "REQUEST", "QUESTION"}:
        return
    for chunks in chunk_groups:
        if chunks.intent.label in MENTION_LABELS:
            continue
        is_on_taxi_route = chunks.intent.label in {"CROSS", "HOLD_SHORT"} and (
            "TAXI" in intents_with_runway or "intersection" in chunks.slots
        )
        takes_runway = "runway" in get_code_format(Instruction(intent=f"INTENT_{chunks.intent.label}")).fields
        if takes_runway and not is_on_taxi_route:
            chunks.slots.setdefault("runway", runway_slots[0])


def _inherit_from_previous(chunk_groups: Sequence[_InstructionChunks], texts: Sequence[str]) -> None:
    """Copy a condition or an intent from the preceding instruction, where the phraseology implies it."""
    for previous, current in pairwise(chunk_groups):
        labels = (previous.intent.label, current.intent.label)
        # In "after departure turn right direct ROKIL", the condition covers both, since they are one manoeuvre.
        if labels in {("TURN", "DIRECT_TO"), ("CONTACT", "FREQUENCY")}:
            current.slots |= _get_condition_slots(previous)
        # In "two one zero knots until MERIT, then one seven zero", the second speed applies after MERIT.
        until_slot = previous.slots.get("condition_until")
        if until_slot and "then" in texts[previous.intent.end - 1 : current.intent.start + 1]:
            current.slots.setdefault("condition_after", until_slot)
        # In "descend five thousand, correction, flight level six zero", only the level changes.
        if labels in {("CLIMB", "ALTITUDE"), ("DESCEND", "ALTITUDE")}:
            starts_with_value = any(slot.start == current.intent.start for slot in current.slots.values())
            if starts_with_value and has_correction(texts[previous.intent.end - 1 : current.intent.start]):
                current.intent = current.intent._replace(label=previous.intent.label)


def _build_instruction(
    chunks: _InstructionChunks, words: Sequence[Word], texts: Sequence[str], level_unit: str
) -> Instruction:
    instruction, is_complete = _parse_instruction(chunks, texts, level_unit)
    if not is_complete and (trimmed_chunks := _trim_spurious_digits(chunks, words, texts, level_unit)):
        return _build_instruction(trimmed_chunks, words, texts, level_unit)
    instruction.first_word = chunks.intent.start
    instruction.end_word = chunks.intent.end
    for label, slot in chunks.slots.items():
        instruction.slots.add(name=label, text=join_words(texts[slot.start : slot.end]))

    recognition_confidence, probability_by_code = _score_words(chunks, instruction, words, texts, level_unit)
    if is_complete:
        slot_confidence = min((slot.confidence for slot in _get_critical_slots(chunks, instruction)), default=1)
        instruction.confidence = chunks.intent.confidence * slot_confidence * recognition_confidence
    for code in sorted(probability_by_code, key=probability_by_code.__getitem__, reverse=True)[:_MAX_ALTERNATIVE_COUNT]:
        instruction.alternatives.add(text=code, probability=min(probability_by_code[code], 1))
    return instruction


def _score_words(
    chunks: _InstructionChunks, instruction: Instruction, words: Sequence[Word], texts: Sequence[str], level_unit: str
) -> tuple[float, dict[str, float]]:
    """Return the recognition confidence of `instruction`, and the probability of each alternative code.

    The confidence is the minimum of the mean over all of its words and the confidence of each word in a critical slot.
    """
    confidences = [fmean(_get_confidence(word) for word in words[chunks.intent.start : chunks.intent.end])]
    probability_by_code: dict[str, float] = {}
    for slot in _get_critical_slots(chunks, instruction):
        for index in range(slot.start, slot.end):
            word = words[index]
            plausible_codes = _find_plausible_codes(chunks, texts, index, word, level_unit)
            # Renormalise, so that an alternative that gives no plausible value does not lower the word's confidence.
            total_probability = sum(alternative.probability for alternative in word.alternatives)
            plausible_probability = sum(probability for _, probability in plausible_codes)
            remaining_mass = max(1 - total_probability + plausible_probability, _MIN_PROBABILITY_MASS)
            confidences.append(min(1, _get_confidence(word) / remaining_mass))
            for code, probability in plausible_codes:
                if code != instruction.code:
                    probability_by_code[code] = probability_by_code.get(code, 0) + probability / remaining_mass
    return min(confidences), probability_by_code


def _find_plausible_codes(
    chunks: _InstructionChunks, texts: Sequence[str], word_index: int, word: Word, level_unit: str
) -> list[tuple[str, float]]:
    """Return the code and probability for each alternative of `word` that gives a complete and typical instruction."""
    codes = []
    for alternative in word.alternatives:
        alternative_texts = [*texts[:word_index], alternative.text, *texts[word_index + 1 :]]
        instruction, is_complete = _parse_instruction(chunks, alternative_texts, level_unit)
        if is_complete and _has_typical_value(instruction):
            codes.append((instruction.code, alternative.probability))
    return codes


def _trim_spurious_digits(
    chunks: _InstructionChunks, words: Sequence[Word], texts: Sequence[str], level_unit: str
) -> _InstructionChunks | None:
    """Return `chunks` without low-confidence digits after a complete frequency, or None if there are none.

    A farewell after a frequency is often misrecognised as more digits.
    """
    if slot := chunks.slots.get("frequency"):
        min_end = max(slot.start + 1, slot.end - _MAX_SPURIOUS_DIGIT_COUNT)
        for end in reversed(range(min_end, slot.end)):
            if _get_confidence(words[end]) < _MAX_SPURIOUS_DIGIT_CONFIDENCE:
                trimmed_chunks = replace(chunks, slots=chunks.slots | {"frequency": slot._replace(end=end)})
                _, is_complete = _parse_instruction(trimmed_chunks, texts, level_unit)
                if is_complete:
                    return trimmed_chunks
    return None


def _parse_instruction(chunks: _InstructionChunks, texts: Sequence[str], level_unit: str) -> tuple[Instruction, bool]:
    """Return the typed instruction, and whether its code has every required value."""
    instruction = Instruction(intent=f"INTENT_{chunks.intent.label}")
    code_format = get_code_format(instruction)
    texts_by_slot = {label: texts[slot.start : slot.end] for label, slot in chunks.slots.items()}
    is_complete = True
    for label in texts_by_slot:
        try:
            fill_field(instruction, label, texts_by_slot, level_unit)
        except ImpossibleValueError:
            if code_format.fields and label in _CRITICAL_SLOTS:
                is_complete = False
    instruction.code = format_code(instruction)
    if code_format.requires_first_field and not instruction.HasField(code_format.fields[0]):
        is_complete = False
    return instruction, is_complete


def _get_critical_slots(chunks: _InstructionChunks, instruction: Instruction) -> list[Chunk]:
    return [
        slot for label, slot in chunks.slots.items() if label in _CRITICAL_SLOTS and get_code_format(instruction).fields
    ]


def _get_condition_slots(chunks: _InstructionChunks) -> dict[str, Chunk]:
    return {label: slot for label, slot in chunks.slots.items() if label.startswith(_CONDITION_PREFIX)}


def _is_ambiguous(
    chunks: _InstructionChunks, instruction: Instruction, texts: Sequence[str], slot_word_indices: set[int]
) -> bool:
    """Return whether `instruction` has a truncated level or conflicting values, or its words contradict its intent."""
    critical_slots = _get_critical_slots(chunks, instruction)
    if critical_slots and chunks.has_conflicting_values:
        return True
    if any(_is_truncated_level(slot, texts, slot_word_indices) for slot in critical_slots):
        return True
    conditions = _get_condition_slots(chunks).values()
    texts_outside_conditions = [
        texts[index]
        for index in range(chunks.intent.start, chunks.intent.end)
        if not any(slot.start <= index < slot.end for slot in conditions)
    ]
    return not is_consistent_with_words(instruction, texts_outside_conditions)


def _is_truncated_level(slot: Chunk, texts: Sequence[str], slot_word_indices: set[int]) -> bool:
    """Return whether `slot` is a level whose number continues outside any slot: "two thousand and [seven hundred]"."""
    if slot.label != "level":
        return False
    previous_index = slot.start - 1
    if texts[previous_index] == "and":
        previous_index -= 1
    return any(
        0 <= index < len(texts) and index not in slot_word_indices and texts[index] in continuation_words
        for index, continuation_words in ((previous_index, NUMBER_WORDS), (slot.end, _MAGNITUDE_WORDS))
    )


def _has_typical_value(instruction: Instruction) -> bool:
    """Return False for a heading or a speed that is not a multiple of five."""
    return instruction.value.unit not in {pb.UNIT_DEGREES, pb.UNIT_KNOTS} or instruction.value.amount % 5 == 0


def _get_confidence(word: Word) -> float:
    return word.confidence if word.HasField("confidence") else 1.0


def remove_duplicates(instructions: Iterable[Instruction]) -> list[Instruction]:
    """Return the most confident instruction for each addressee and code, without false starts."""
    best_by_code: dict[tuple[str, str], Instruction] = {}
    for instruction in instructions:
        key = (instruction.callsign, instruction.code)
        best = best_by_code.get(key)
        if best is None or instruction.confidence > best.confidence:
            best_by_code[key] = instruction
    # "Descend, uh, descend level seven zero" is one instruction.
    intents_with_value = {instruction.intent for instruction in best_by_code.values() if _has_value(instruction)}
    return [
        instruction
        for instruction in best_by_code.values()
        if _has_value(instruction) or instruction.intent not in intents_with_value or not instruction.confidence
    ]


def _has_value(instruction: Instruction) -> bool:
    return " " in instruction.code
