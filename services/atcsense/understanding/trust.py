"""The rules that make an instruction uncertain regardless of its words' confidences."""

import re
from collections.abc import Collection, Sequence

from atcsense.audio.dropouts import Interval, get_lost_spans, has_unlocated_loss
from atcsense.core.types import to_seconds
from atcsense.phraseology.codes import get_code_format
from atcsense.understanding.grounding import mark_uncertain
from atcsense.v1 import instruction_pb2 as pb
from atcsense.v1.event_pb2 import Event
from atcsense.v1.instruction_pb2 import Instruction
from atcsense.v1.recognition_pb2 import Word

_ADJACENCY_SECONDS = 0.35  # word times are approximate, and a short pause may separate a lost word from its neighbour
_MAX_LOCAL_LOSS_SECONDS = 0.5  # a longer loss can contain a whole correction, or another callsign
_EDGE_SECONDS = 0.02
_RUNWAY_PATTERN = re.compile("([0-9]{1,2})([LCR]?)")
_OPPOSITE_SIDES = {"L": "R", "R": "L"}


def apply_trust_rules(event: Event, runways: Collection[str] = ()) -> None:
    """Move each instruction that fails a rule to `event.uncertain_instructions`, with the reasons and confidence 0.

    `runways` are the airport's, or empty if they are unknown.
    """
    instructions = [*event.instructions, *event.uncertain_instructions]
    damaged_indices = _find_damaged_words(event, instructions)
    known_runways = _expand_runways(runways)
    for instruction in instructions:
        reasons = []
        if not damaged_indices.isdisjoint(range(instruction.first_word, instruction.end_word)):
            reasons.append(pb.UNCERTAINTY_REASON_LOST_AUDIO)
        if event.overlapped:
            reasons.append(pb.UNCERTAINTY_REASON_OVERLAP)
        if known_runways and instruction.runway and instruction.runway not in known_runways:
            reasons.append(pb.UNCERTAINTY_REASON_UNKNOWN_RUNWAY)
            _remove_unknown_alternatives(instruction, known_runways)
        for reason in reasons:
            mark_uncertain(instruction, reason)
    demoted = [instruction for instruction in event.instructions if instruction.uncertainty_reasons]
    if demoted:
        event.uncertain_instructions.extend(demoted)
        event.uncertain_instructions.sort(key=lambda instruction: instruction.first_word)
        for instruction in demoted:
            event.instructions.remove(instruction)


def _find_damaged_words(event: Event, instructions: Sequence[Instruction]) -> set[int]:
    """Return the indices of the words whose meaning lost audio may have changed.

    A loss among the words of instructions affects only its neighbours. A loss among other words may have changed the
    callsign, a condition or a "disregard", and so affects every word, as does a loss that truncates the transmission.
    """
    all_indices = set(range(len(event.words)))
    losses = get_lost_spans(event)
    if has_unlocated_loss(event) or (losses and not all(word.HasField("start") for word in event.words)):
        return all_indices
    instruction_indices = {
        index for instruction in instructions for index in range(instruction.first_word, instruction.end_word)
    }
    word_intervals = [_get_interval(word) for word in event.words]
    duration = to_seconds(event.duration)
    damaged_indices: set[int] = set()
    for loss in losses:
        adjacent_indices = _find_adjacent_words(word_intervals, loss)
        is_at_edge = loss.start < _EDGE_SECONDS or loss.end > duration - _EDGE_SECONDS
        is_long = loss.end - loss.start > _MAX_LOCAL_LOSS_SECONDS
        if is_long or (adjacent_indices and is_at_edge) or not adjacent_indices <= instruction_indices:
            return all_indices
        damaged_indices |= adjacent_indices
    return damaged_indices


def _get_interval(word: Word) -> Interval:
    start = to_seconds(word.start)
    return Interval(start, start + to_seconds(word.duration))


def _find_adjacent_words(word_intervals: Sequence[Interval], loss: Interval) -> set[int]:
    """Return the indices of the words near `loss`, or next to the pause that it lies in."""
    adjacent_indices = set()
    for index, interval in enumerate(word_intervals):
        start = interval.start - _ADJACENCY_SECONDS
        end = interval.end + _ADJACENCY_SECONDS
        if index > 0:
            start = min(start, word_intervals[index - 1].end)
        if index + 1 < len(word_intervals):
            end = max(end, word_intervals[index + 1].start)
        if start < loss.end and loss.start < end:
            adjacent_indices.add(index)
    return adjacent_indices


def _expand_runways(runways: Collection[str]) -> set[str]:
    """Return every designator that can mean one of `runways`: both ends of each, with and without the side."""
    designators = set()
    for runway in runways:
        if match := _RUNWAY_PATTERN.match(runway.strip().upper()):
            number = int(match[1])
            side = match[2]
            reciprocal = (number + 17) % 36 + 1
            designators |= {f"{number:02}", f"{number:02}{side}"}
            designators |= {f"{reciprocal:02}", f"{reciprocal:02}{_OPPOSITE_SIDES.get(side, side)}"}
    return designators


def _remove_unknown_alternatives(instruction: Instruction, known_runways: Collection[str]) -> None:
    if "runway" in get_code_format(instruction).fields:
        for index in reversed(range(len(instruction.alternatives))):
            if instruction.alternatives[index].text.split()[-1] not in known_runways:
                del instruction.alternatives[index]
