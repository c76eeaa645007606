"""The understanding stage: converts words to an event with a role, an uncorrected callsign and instructions."""

from collections.abc import Collection, Sequence
from statistics import fmean
from typing import Protocol, Self

from atcsense.bundle.manifest import Bundle
from atcsense.bundle.runner import RunnerFactory
from atcsense.core.settings import DEFAULT_MIN_CONFIDENCE
from atcsense.phraseology.text import is_mandarin, join_words
from atcsense.understanding.addressees import assign_addressees, split_calls
from atcsense.understanding.embedded_clearances import split_embedded_clearances
from atcsense.understanding.grounding import Grounder, mark_uncertain
from atcsense.understanding.instructions import assemble_instructions, normalise_corrections, remove_duplicates
from atcsense.understanding.speakers import extract_callsign, extract_unit_name
from atcsense.understanding.speech_acts import assign_speech_acts
from atcsense.understanding.tagger import MENTION_LABELS, Labels, Tagger, Tagging
from atcsense.understanding.withdrawals import apply_withdrawals
from atcsense.v1 import event_pb2, instruction_pb2
from atcsense.v1.event_pb2 import Callsign, Event
from atcsense.v1.instruction_pb2 import SPEECH_ACT_WITHDRAWN, Instruction
from atcsense.v1.recognition_pb2 import Word

# A miss of these intents is worse than a false alarm, so their phrases are reported even if the tagger finds no intent.
_ALARM_PHRASES_BY_INTENT = {
    instruction_pb2.INTENT_EMERGENCY: ("mayday", "pan pan"),
    instruction_pb2.INTENT_CANCEL: ("cancel takeoff", "stop immediately", "abort", "取 消 起 飞", "中 断 起 飞"),
    instruction_pb2.INTENT_GO_AROUND: ("go around", "going around", "复 飞"),
}


class UnderstandingStage(Protocol):
    """Converts words to an event."""

    def understand(self, words: Sequence[Word], level_unit: str = "") -> Event:
        """Return the event for `words`. `level_unit` applies to a level that is spoken without a unit."""


class Understander:
    """Runs the stage with a tagger. An instruction below `min_confidence` goes into `uncertain_instructions`."""

    def __init__(self, tagger: Tagger, min_confidence: float = DEFAULT_MIN_CONFIDENCE) -> None:
        self._tagger = tagger
        self._min_confidence = min_confidence

    @classmethod
    def load(cls, bundle: Bundle, create_runner: RunnerFactory, min_confidence: float = DEFAULT_MIN_CONFIDENCE) -> Self:
        """Return the understanding stage of `bundle`. Raises ModelError if a file is missing or invalid."""
        runner = create_runner("ciu")
        labels = Labels.load(bundle.get_verified_path(bundle.manifest.slots.ciu.labels))
        return cls(Tagger(runner, labels), min_confidence)

    def understand(self, words: Sequence[Word], level_unit: str = "") -> Event:
        """Return the event for `words`. `level_unit` applies to a level that is spoken without a unit."""
        if not words:
            return Event()
        texts = [word.text for word in words]
        comma_indices = {index for index, word in enumerate(words) if word.punctuation == ","}
        tagging = self._tagger.tag_words(texts, comma_indices)
        tagging, ambiguous_indices = split_embedded_clearances(words, tagging, self._tagger)
        text = join_words(texts)
        event = Event(
            text=text,
            verbatim_text=text,
            words=words,
            language=event_pb2.LANGUAGE_MANDARIN if is_mandarin(text) else event_pb2.LANGUAGE_ENGLISH,
            role=event_pb2.ROLE_PILOT if tagging.pilot_probability > 0.5 else event_pb2.ROLE_CONTROLLER,
            role_confidence=max(tagging.pilot_probability, 1 - tagging.pilot_probability),
            callsign=extract_callsign(words, tagging.slots),
            unit=extract_unit_name(words, tagging.slots),
        )
        if words[0].HasField("confidence"):
            event.confidence = fmean(word.confidence for word in words)
        instructions = _extract_instructions(words, tagging, ambiguous_indices, event.callsign, level_unit)
        withdrawn = [instruction for instruction in instructions if instruction.speech_act == SPEECH_ACT_WITHDRAWN]
        event.mentions.extend(_build_mentions(tagging, withdrawn))
        current = remove_duplicates(instruction for instruction in instructions if instruction not in withdrawn)
        for instruction in current + _find_untagged_alarms(texts, instructions):
            if instruction.confidence > 0 and instruction.confidence >= self._min_confidence:
                event.instructions.append(instruction)
            else:
                event.uncertain_instructions.append(instruction)
        assign_speech_acts(event)
        return event


def _extract_instructions(
    words: Sequence[Word], tagging: Tagging, ambiguous_indices: Collection[int], callsign: Callsign, level_unit: str
) -> list[Instruction]:
    """Return every tagged instruction, with its addressee and failed checks, and whether it is withdrawn."""
    instructions = assemble_instructions(words, tagging, level_unit)
    if not instructions:
        return []
    grounder = Grounder(words, tagging)
    for instruction in instructions:
        for reason in grounder.find_failed_checks(instruction):
            mark_uncertain(instruction, reason)
        if instruction.first_word in ambiguous_indices:
            mark_uncertain(instruction, instruction_pb2.UNCERTAINTY_REASON_UNEXPLAINED_WORDS)
    calls = split_calls([word.text for word in words], callsign, instructions)
    assign_addressees(calls, instructions)
    event_call = next(call for call in calls if call.icao == callsign.icao)
    normalised_texts = normalise_corrections(words, tagging)
    for call in calls:
        call_instructions = [instruction for instruction in instructions if instruction.first_word in call.word_indices]
        apply_withdrawals(call_instructions, normalised_texts)
        if call is not event_call:
            # A consumer that ignores `Instruction.callsign` would apply these to the event's callsign.
            for instruction in call_instructions:
                mark_uncertain(instruction, instruction_pb2.UNCERTAINTY_REASON_OTHER_ADDRESSEE)
    return instructions


def _build_mentions(tagging: Tagging, withdrawn: Sequence[Instruction]) -> list[Instruction]:
    """Return the questions and denials of `tagging`, and the `withdrawn` instructions, in order and without codes."""
    mentions = [
        Instruction(
            speech_act=f"SPEECH_ACT_{chunk.label}",
            first_word=chunk.start,
            end_word=chunk.end,
            confidence=chunk.confidence,
        )
        for chunk in tagging.intents
        if chunk.label in MENTION_LABELS
    ]
    for instruction in withdrawn:
        mention = Instruction()
        mention.CopyFrom(instruction)
        mention.ClearField("code")
        mention.ClearField("alternatives")
        mentions.append(mention)
    return sorted(mentions, key=lambda mention: mention.first_word)


def _find_untagged_alarms(texts: Sequence[str], instructions: Sequence[Instruction]) -> list[Instruction]:
    """Return an instruction with confidence 0 for each alarm phrase in `texts` whose intent `instructions` lacks."""
    padded_text = f" {' '.join(texts)} "
    alarms = []
    for intent, phrases in _ALARM_PHRASES_BY_INTENT.items():
        phrase = next((phrase for phrase in phrases if f" {phrase} " in padded_text), None)
        if phrase and all(instruction.intent != intent for instruction in instructions):
            first_word = padded_text[: padded_text.index(f" {phrase} ")].count(" ")
            end_word = first_word + len(phrase.split())
            code = instruction_pb2.Intent.Name(intent).removeprefix("INTENT_")
            alarms.append(Instruction(intent=intent, code=code, first_word=first_word, end_word=end_word))
    return alarms
