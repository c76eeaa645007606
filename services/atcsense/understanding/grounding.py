"""Checks that the words support each safety-critical instruction, so that unfamiliar speech gives no trusted one.

The tagger assigns a label to any word sequence. These checks do not depend on what it was trained on: an instruction
must contain an anchor, and no word of its clause may be left that could change its meaning.
"""

from collections.abc import Iterable, Sequence
from itertools import takewhile

from atcsense.phraseology.anchors import CRITICAL_INTENTS, ELLIPTICAL_INTENTS, has_anchor
from atcsense.phraseology.clause_words import (
    AFFIRMATIVE_WORDS,
    LINKING_WORDS,
    MANDARIN_OPERATOR_CHARACTERS,
    OPERATOR_WORDS,
    SUBJECT_WORDS,
    find_neutral_words,
)
from atcsense.phraseology.numbers import NUMBER_WORDS
from atcsense.phraseology.slots import CALLSIGN_SLOTS, CORRECTION_SLOT, UNIT_SLOTS
from atcsense.understanding.tagger import Chunk, Tagging
from atcsense.v1 import instruction_pb2 as pb
from atcsense.v1.instruction_pb2 import Instruction
from atcsense.v1.recognition_pb2 import Word

# These operators and linking words can also end a complete instruction.
_CLAUSE_FINAL_WORDS = frozenset("unable able that request like disregard cancelled withdrawn revoked void".split())
_MIN_FRAGMENT_LENGTH = 3
_MANDARIN_CONTEXT_LENGTH = 2
_TRAILING_CONTEXT_LENGTH = 3
_MIN_CHUNK_CONFIDENCE = 0.6
_MIN_WORD_CONFIDENCE = 0.3


class Grounder:
    """Checks the instructions of one transmission against its `words` and their `tagging`."""

    def __init__(self, words: Sequence[Word], tagging: Tagging) -> None:
        self._words = words
        self._texts = [word.text for word in words]
        self._tagging = tagging
        self._neutral_indices = find_neutral_words(self._texts)
        self._slot_indices = _collect_indices(tagging.slots)
        self._correction_indices = _collect_indices(slot for slot in tagging.slots if slot.label == CORRECTION_SLOT)
        self._name_indices = _collect_indices(
            slot for slot in tagging.slots if slot.label in CALLSIGN_SLOTS | UNIT_SLOTS
        )
        self._tagged_indices = self._name_indices | _collect_indices(
            chunk for chunk in tagging.intents if chunk.confidence >= _MIN_CHUNK_CONFIDENCE
        )

    def find_failed_checks(self, instruction: Instruction) -> list[pb.UncertaintyReason]:
        """Return the reasons not to trust `instruction`. An intent that is not safety-critical has none."""
        if instruction.intent not in CRITICAL_INTENTS:
            return []
        reasons = []
        if not self._is_anchored(instruction):
            reasons.append(pb.UNCERTAINTY_REASON_NO_ANCHOR)
        # A missed emergency is worse than a false one, and its call is rarely standard.
        if instruction.intent != pb.INTENT_EMERGENCY and not self._is_clause_explained(instruction):
            reasons.append(pb.UNCERTAINTY_REASON_UNEXPLAINED_WORDS)
        return reasons

    def _is_anchored(self, instruction: Instruction) -> bool:
        texts = self._texts[instruction.first_word : instruction.end_word]
        if instruction.intent == pb.INTENT_DIRECT_TO and not instruction.slots:
            return not {"direct", "直"}.isdisjoint(texts)  # its other anchors express it only with a fix
        if has_anchor(instruction.intent, texts):
            return True
        is_readback = self._tagging.pilot_probability > 0.5
        return is_readback and instruction.intent in ELLIPTICAL_INTENTS and bool(instruction.slots)

    def _is_clause_explained(self, instruction: Instruction) -> bool:
        start = self._find_clause_start(instruction)
        is_embedded = instruction.intent != pb.INTENT_CANCEL and self._follows_incomplete_chunk(start)
        if is_embedded or self._is_questioned(instruction):
            return False
        leading_indices = self._find_untagged_run(range(start - 1, -1, -1))
        trailing_indices = self._find_untagged_run(range(instruction.end_word, len(self._texts)))
        if not self._texts[instruction.first_word].isascii():
            nearby_indices = leading_indices[:_MANDARIN_CONTEXT_LENGTH] + trailing_indices[:_MANDARIN_CONTEXT_LENGTH]
            return MANDARIN_OPERATOR_CHARACTERS.isdisjoint(self._texts[index] for index in nearby_indices)
        if instruction.intent == pb.INTENT_CANCEL:
            # A withdrawal contains operators itself, and often follows an exclamation such as "no wait".
            return (OPERATOR_WORDS - {"no"}).isdisjoint(self._get_significant_texts(leading_indices[:2]))
        return (
            self._is_interior_explained(instruction)
            and self._is_leading_run_explained(leading_indices)
            and self._is_trailing_run_explained(instruction, trailing_indices)
        )

    def _find_clause_start(self, instruction: Instruction) -> int:
        """Return the index of the first word of `instruction`, or of the hand-off that its frequency completes."""
        if instruction.intent == pb.INTENT_FREQUENCY:
            for chunk in self._tagging.intents:
                if chunk.label == "CONTACT" and chunk.end == instruction.first_word:
                    return chunk.start
        return instruction.first_word

    def _find_untagged_run(self, indices: Iterable[int]) -> list[int]:
        """Return `indices` up to the first word of an intent or a name."""
        return list(takewhile(lambda index: index not in self._tagged_indices, indices))

    def _get_significant_texts(self, indices: Iterable[int]) -> list[str]:
        """Return the words at `indices` that are neither neutral nor in a slot."""
        return [self._texts[index] for index in indices if self._is_significant(index)]

    def _is_significant(self, index: int) -> bool:
        return index not in self._neutral_indices and index not in self._slot_indices

    def _is_unfamiliar(self, index: int) -> bool:
        """Return whether the word at `index` is outside the tagger's vocabulary, and is not a stutter."""
        if index not in self._tagging.unknown_indices or not self._is_significant(index):
            return False
        text = self._texts[index]
        neighbour_texts = self._texts[max(0, index - 1) : index] + self._texts[index + 1 : index + 2]
        is_fragment = any(text in neighbour and text != neighbour for neighbour in neighbour_texts)
        return len(text) < _MIN_FRAGMENT_LENGTH or not is_fragment

    def _is_interior_explained(self, instruction: Instruction) -> bool:
        indices = range(instruction.first_word, instruction.end_word)
        if any(map(self._is_unfamiliar, indices)):
            return False
        return OPERATOR_WORDS.isdisjoint(self._get_significant_texts(indices))

    def _is_leading_run_explained(self, indices: Sequence[int]) -> bool:
        """Return whether the words at `indices`, the nearest first, cannot govern the instruction after them."""
        if not indices:
            return True
        nearest_word = self._words[indices[0]]
        is_unclear = nearest_word.HasField("confidence") and nearest_word.confidence < _MIN_WORD_CONFIDENCE
        if is_unclear or self._is_significant(indices[0]):
            return False
        return OPERATOR_WORDS.isdisjoint(self._get_significant_texts(indices))

    def _is_trailing_run_explained(self, instruction: Instruction, indices: Sequence[int]) -> bool:
        """Return whether the words at `indices` cannot qualify, withdraw or correct `instruction` before them."""
        if not indices:
            return True
        if not self._correction_indices.isdisjoint(indices):
            return False
        if self._has_second_value(instruction, indices):
            return False
        texts = self._get_significant_texts(indices)
        operators = OPERATOR_WORDS.intersection(texts)
        if operators and not (texts[0] in SUBJECT_WORDS and operators <= AFFIRMATIVE_WORDS):
            return False
        if instruction.intent == pb.INTENT_FREQUENCY:
            return True  # a hand-off ends with a farewell, which may be in any language
        return not any(map(self._is_unfamiliar, indices[:_TRAILING_CONTEXT_LENGTH]))

    def _has_second_value(self, instruction: Instruction, indices: Sequence[int]) -> bool:
        """Return whether the words at `indices` contain a number that may replace the value of `instruction`."""
        slot_names = {slot.name for slot in instruction.slots}
        if any(slot.start in indices and slot.label in slot_names for slot in self._tagging.slots):
            return True
        number_indices = [index for index in indices if self._texts[index] in NUMBER_WORDS]
        return bool(slot_names) and len(set(number_indices) - self._slot_indices) > 1

    def _follows_incomplete_chunk(self, start: int) -> bool:
        """Return whether the tagger ended a chunk at `start` in mid-sentence, such as after "did you say"."""
        last_index = start - 1
        if all(chunk.end != start for chunk in self._tagging.intents):
            return False
        last_text = self._texts[last_index]
        is_open = last_text in OPERATOR_WORDS or last_text in LINKING_WORDS
        return is_open and last_text not in _CLAUSE_FINAL_WORDS and self._is_significant(last_index)

    def _is_questioned(self, instruction: Instruction) -> bool:
        """Return whether a question mark ends `instruction`, or the callsign after it."""
        name_indices = takewhile(self._name_indices.__contains__, range(instruction.end_word, len(self._words)))
        return any(self._words[index].punctuation == "?" for index in [instruction.end_word - 1, *name_indices])


def mark_uncertain(instruction: Instruction, reason: pb.UncertaintyReason) -> None:
    """Add `reason` to `instruction`, and set its confidence to 0."""
    if reason not in instruction.uncertainty_reasons:
        instruction.uncertainty_reasons.append(reason)
    instruction.confidence = 0


def _collect_indices(chunks: Iterable[Chunk]) -> set[int]:
    return {index for chunk in chunks for index in range(chunk.start, chunk.end)}
