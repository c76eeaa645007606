"""Splits a transmission that addresses several aircraft, with or without "break break", into one call each."""

from collections.abc import Collection, Container, Iterator, Sequence
from itertools import groupby, pairwise, takewhile
from typing import NamedTuple

from atcsense.phraseology.alphabet import parse_letter
from atcsense.phraseology.callsigns import find_airline_names, parse_airline, parse_characters
from atcsense.phraseology.names import load_airlines
from atcsense.phraseology.numbers import NUMBER_WORDS
from atcsense.phraseology.text import has_correction, join_words
from atcsense.v1.event_pb2 import Callsign, Event
from atcsense.v1.instruction_pb2 import INTENT_TRAFFIC, UNCERTAINTY_REASON_OTHER_ADDRESSEE, Instruction

# A callsign after one of these words is traffic that is referred to, not an addressee.
_REFERENCE_WORDS = frozenset("follow following behind after before the a is to of for from by with 跟 随 着 在".split())
_MIN_REGISTRATION_LETTERS = 3
_MIN_ABBREVIATION_CHARACTERS = 2
_MAX_TAXIWAY_DIGITS = 2


class Call(NamedTuple):
    """The words that are addressed to one aircraft."""

    word_indices: range
    icao: str
    """Empty if no callsign was recognised in these words."""


class _Mention(NamedTuple):
    word_indices: range
    icao: str
    is_distinct: bool
    """True if the words are unlikely to be anything but a callsign."""


def split_calls(texts: Sequence[str], callsign: Callsign, instructions: Sequence[Instruction]) -> list[Call]:
    """Return the calls in `texts`, in order. Exactly one has the `icao` of the event's `callsign`."""
    instruction_indices = {
        index for instruction in instructions for index in range(instruction.first_word, instruction.end_word)
    }
    callsign_indices = _locate_callsign(texts, callsign)
    first_instruction_index = min(instruction_indices, default=len(texts))
    mentions = [
        mention
        for mention in _find_mentions(texts, instructions, callsign_indices)
        if not _is_repeated_callsign(texts, mention, callsign)
    ]
    start_indices = {index for index, text in enumerate(texts) if text == "break"}
    start_indices |= {
        mention.word_indices.start
        for mention in mentions
        if _is_call_start(texts, mention, callsign_indices, first_instruction_index)
        and not _is_trailing_callsign(texts, mention, mentions, instruction_indices)
    }
    calls = []
    start = 0
    content_indices = instruction_indices | set(callsign_indices) | {mention.word_indices.start for mention in mentions}
    for end in [*sorted(start_indices), len(texts)]:
        if any(index in content_indices for index in range(start, end)):
            icaos = (mention.icao for mention in mentions if start <= mention.word_indices.start < end)
            calls.append(Call(range(start, end), next(icaos, "")))
            start = end
    if not calls:
        return [Call(range(len(texts)), callsign.icao)]
    event_call_index = next(
        (index for index, call in enumerate(calls) if callsign_indices.start in call.word_indices), 0
    )
    calls[event_call_index] = calls[event_call_index]._replace(icao=callsign.icao)
    return calls


def assign_addressees(calls: Sequence[Call], instructions: Sequence[Instruction]) -> None:
    """If there are several `calls`, set the callsign of each of `instructions` to that of its call."""
    if len(calls) > 1:
        for instruction in instructions:
            instruction.callsign = next(
                (call.icao for call in calls if instruction.first_word in call.word_indices), ""
            )


def update_addressees(event: Event) -> None:
    """Copy the corrected callsign of `event` to its instructions for that aircraft, if it addresses several."""
    for instruction in [*event.instructions, *event.uncertain_instructions, *event.mentions]:
        is_for_other_aircraft = UNCERTAINTY_REASON_OTHER_ADDRESSEE in instruction.uncertainty_reasons
        if instruction.HasField("callsign") and not is_for_other_aircraft:
            instruction.callsign = event.callsign.icao


def _locate_callsign(texts: Sequence[str], callsign: Callsign) -> range:
    """Return the indices of the words of `callsign` in `texts`, or an empty range if they are absent."""
    callsign_text = callsign.heard.rpartition("break ")[2].replace(" ", "")
    for start in range(len(texts)):
        joined = ""
        for end in range(start, len(texts)):
            joined += texts[end]
            if joined == callsign_text:
                return range(start, end + 1)
            if not callsign_text.startswith(joined):
                break
    return range(0)


def _find_mentions(
    texts: Sequence[str], instructions: Sequence[Instruction], callsign_indices: range
) -> Iterator[_Mention]:
    """Yield the airline callsigns, then the spelled ones, that are not parameters of `instructions`."""
    spelled_indices = {
        index
        for index, text in enumerate(texts)
        if index not in callsign_indices
        and (text in NUMBER_WORDS or text in {"double", "triple"} or parse_letter(text))
    }
    for name in _find_airlines(texts):
        end = name.stop
        while end in spelled_indices:
            end += 1
        word_indices = range(name.start, end)
        is_parameter = any(_is_parameter(texts, word_indices, instruction) for instruction in instructions)
        if name.start in callsign_indices or is_parameter:
            continue
        spelled_indices -= set(word_indices)
        airline = load_airlines()[parse_airline(texts[name.start : name.stop])]
        number = parse_characters(texts[name.stop : end])
        is_distinct = bool(airline.is_major or airline.mandarin_names) and not _may_be_taxiway(texts, word_indices)
        yield _Mention(word_indices, airline.icao + number if number else "", is_distinct)
    for instruction in instructions:
        start = _skip_leading_callsign(texts, instruction, spelled_indices)
        spelled_indices -= set(range(start, instruction.end_word))
    for is_spelled, group in groupby(range(len(texts)), spelled_indices.__contains__):
        indices = list(group)
        if not is_spelled or len(texts[indices[0]]) == 1:
            continue
        word_indices = range(indices[0], indices[-1] + 1)
        characters = parse_characters([texts[index] for index in indices])
        if len(indices) >= _MIN_REGISTRATION_LETTERS and characters[:1].isalpha():
            yield _Mention(word_indices, characters, is_distinct=characters.isalpha() or characters.startswith("N"))
        elif len(characters) >= _MIN_ABBREVIATION_CHARACTERS and _follows_break(texts, word_indices.start):
            yield _Mention(word_indices, characters, is_distinct=False)


def _skip_leading_callsign(texts: Sequence[str], instruction: Instruction, spelled_indices: Container[int]) -> int:
    """Return the index of the first word of `instruction` after any callsign that the tagger included in it."""
    index = instruction.first_word
    while index in spelled_indices and index < instruction.end_word:
        index += 1
    if _follows_break(texts, instruction.first_word):
        return index
    is_slot = _is_in_slot(texts, range(instruction.first_word, index), instruction)
    return instruction.first_word if is_slot or index == instruction.end_word else index


def _follows_break(texts: Sequence[str], index: int) -> bool:
    return index > 0 and texts[index - 1] == "break"


def _may_be_taxiway(texts: Sequence[str], word_indices: range) -> bool:
    """The word "delta" names a taxiway as often as the airline."""
    if texts[word_indices.start] != "delta" or _follows_break(texts, word_indices.start):
        return False
    digits = list(takewhile(NUMBER_WORDS.__contains__, texts[word_indices.start + 1 : word_indices.stop]))
    return len(digits) <= _MAX_TAXIWAY_DIGITS


def _is_in_slot(texts: Sequence[str], word_indices: range, instruction: Instruction) -> bool:
    text = join_words(texts[word_indices.start : word_indices.stop])
    return any(text in slot.text or slot.text in text for slot in instruction.slots)


def _find_airlines(texts: Sequence[str]) -> list[range]:
    """Return the indices of each radio name or typed designator, such as "dlh", that precedes a number."""
    names = {name.stop: name for name in find_airline_names(texts)}
    for index, (text, next_text) in enumerate(pairwise(texts)):
        if next_text in NUMBER_WORDS and text not in NUMBER_WORDS and parse_airline([text]):
            names.setdefault(index + 1, range(index, index + 1))
    return [names[end] for end in sorted(names)]


def _is_parameter(texts: Sequence[str], word_indices: range, instruction: Instruction) -> bool:
    """Return whether the callsign at `word_indices` is a parameter of `instruction`.

    The tagger may extend an instruction over a call's callsign, so a leading or trailing callsign usually is not one.
    """
    start = word_indices.start
    if not instruction.first_word <= start < instruction.end_word or _follows_break(texts, start):
        return False
    is_traffic = instruction.intent == INTENT_TRAFFIC  # may begin or end with the callsign of the traffic
    is_leading = start == instruction.first_word and not is_traffic
    is_inner = word_indices.stop < instruction.end_word and not is_leading
    if is_inner or _may_be_taxiway(texts, word_indices) or texts[start - 1] in _REFERENCE_WORDS:
        return True
    if texts[start] == "delta":  # the tagger reads it as a spelled name, whatever follows
        return is_traffic
    return any(texts[start] in slot.text for slot in instruction.slots)


def _is_repeated_callsign(texts: Sequence[str], mention: _Mention, callsign: Callsign) -> bool:
    """Return whether `mention` is `callsign` again, in full or abbreviated."""
    mention_text = join_words(texts[mention.word_indices.start : mention.word_indices.stop])
    if not callsign.heard:
        return False
    if mention_text in callsign.heard or mention_text.startswith(callsign.heard) or mention.icao == callsign.icao:
        return True
    is_registration = parse_letter(texts[mention.word_indices.start]) is not None
    return is_registration and mention.icao[-2:] == callsign.icao[-2:]


def _is_trailing_callsign(
    texts: Sequence[str], mention: _Mention, mentions: Sequence[_Mention], instruction_indices: Collection[int]
) -> bool:
    """Return whether `mention` ends the last call, which began at "break" with no callsign."""
    start = mention.word_indices.start
    if "break" not in texts[:start] or max(instruction_indices, default=0) >= mention.word_indices.stop:
        return False
    break_index = max(index for index in range(start) if texts[index] == "break")
    return not any(break_index < other.word_indices.start < start for other in mentions)


def _is_call_start(
    texts: Sequence[str], mention: _Mention, callsign_indices: range, first_instruction_index: int
) -> bool:
    start = mention.word_indices.start
    if not mention.is_distinct or start < callsign_indices.stop:
        return False
    if start > first_instruction_index:
        return True
    gap_texts = texts[callsign_indices.stop : start]
    return (
        bool(callsign_indices and gap_texts) and gap_texts[-1] not in _REFERENCE_WORDS and not has_correction(gap_texts)
    )
