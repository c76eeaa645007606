"""Extracts the callsign and the controlling unit's name from a transmission's slots, before any correction."""

from collections.abc import Collection, Sequence
from statistics import fmean

from atcsense.phraseology.alphabet import parse_letter
from atcsense.phraseology.callsigns import parse_airline, parse_characters
from atcsense.phraseology.names import load_airlines
from atcsense.phraseology.slots import CALLSIGN_SLOTS, UNIT_SLOTS
from atcsense.phraseology.text import has_correction, join_words
from atcsense.understanding.tagger import Chunk
from atcsense.v1.event_pb2 import Callsign, UnitName
from atcsense.v1.recognition_pb2 import Word

_LEADING_SLOTS = frozenset({"airline", "aircraft_type", "station_name"})
_MAX_CORRECTION_WORD_COUNT = 4
_MAX_FRAGMENT_LENGTH = 2
_MAX_GAP_WORD_COUNT = 1

_Mention = list[Chunk]
"""Adjacent slots that form one name."""


def extract_callsign(words: Sequence[Word], slots: Sequence[Chunk]) -> Callsign | None:
    """Return the first callsign that is not a false start, or None if `slots` contains no callsign."""
    selected: Callsign | None = None
    selected_end = 0
    for mention in _group_mentions(slots, CALLSIGN_SLOTS, words):
        callsign = _parse_callsign(words, mention)
        gap_words = words[selected_end : mention[0].start]
        if selected is None or (callsign.icao and _is_false_start(selected, callsign, gap_words, mention)):
            selected = callsign
            selected_end = mention[-1].end
    return selected


def extract_unit_name(words: Sequence[Word], slots: Sequence[Chunk]) -> UnitName | None:
    """Return the name of the first controlling unit in `slots`, or None if there is none."""
    mentions = _group_mentions(slots, UNIT_SLOTS, words)
    if not mentions:
        return None
    name = join_words(text for slot in mentions[0] for text in _get_texts(words, slot))
    return UnitName(name=name, heard=name)


def _is_false_start(first: Callsign, second: Callsign, gap_words: Sequence[Word], second_mention: _Mention) -> bool:
    """Return whether the speaker replaced `first` with `second`."""
    is_corrected = len(gap_words) <= _MAX_CORRECTION_WORD_COUNT and has_correction(word.text for word in gap_words)
    is_restated = not gap_words and second_mention[0].label == "airline" and len(second.icao) >= len(first.icao)
    # One or two letters or digits are more often a taxiway or a value than another aircraft.
    is_fragment = len(first.icao) <= _MAX_FRAGMENT_LENGTH and second.icao[:3] in load_airlines()
    return is_corrected or is_restated or is_fragment or second.icao.startswith(first.icao)


def _group_mentions(slots: Sequence[Chunk], labels: Collection[str], words: Sequence[Word]) -> list[_Mention]:
    """Group the slots that have one of `labels` into mentions."""
    mentions: list[_Mention] = []
    for slot in slots:
        if slot.label not in labels:
            continue
        if mentions and _is_same_mention(mentions[-1][-1], slot, words):
            mentions[-1].append(slot)
        else:
            mentions.append([slot])
    return mentions


def _is_same_mention(previous: Chunk, slot: Chunk, words: Sequence[Word]) -> bool:
    gap_texts = [word.text for word in words[previous.end : slot.start]]
    if len(gap_texts) > _MAX_GAP_WORD_COUNT or has_correction(gap_texts):
        return False
    starts_new_name = slot.label in _LEADING_SLOTS and previous.label not in _LEADING_SLOTS
    is_repetition = _get_texts(words, previous) == _get_texts(words, slot)
    follows_registration = previous.label == "registration" and bool(gap_texts) and previous.end - previous.start > 1
    are_incompatible = {previous.label, slot.label} == {"flight_number", "registration"}
    return not (starts_new_name or is_repetition or follows_registration or are_incompatible)


def _parse_callsign(words: Sequence[Word], mention: _Mention) -> Callsign:
    callsign_words = words[mention[0].start : mention[-1].end]
    texts_by_slot: dict[str, list[str]] = {}
    for slot in mention:
        texts_by_slot.setdefault(slot.label, []).extend(_get_texts(words, slot))
    characters = parse_characters(texts_by_slot.get("flight_number") or texts_by_slot.get("registration", []))
    airline_texts = [text for text in texts_by_slot.get("airline", []) if text != "break"]
    designator = _parse_designator(airline_texts)
    if airline_texts == ["delta"] and characters.isalpha():
        designator = "D"  # a German registration, not the airline
    elif not airline_texts and callsign_words[0].text == "delta" and characters[1:2].isdigit():
        designator = "DAL"
        characters = characters[1:]
    icao = designator + characters if characters else ""
    callsign = Callsign(icao=icao, heard_icao=icao, heard=join_words(word.text for word in callsign_words))
    if callsign_words[0].HasField("confidence"):
        mean_confidence = fmean(word.confidence for word in callsign_words)
        character_confidences = (word.confidence for word in callsign_words[len(airline_texts) :])
        callsign.confidence = min(mean_confidence, *character_confidences, 1)
    return callsign


def _parse_designator(airline_texts: list[str]) -> str:
    """Return the ICAO designator for an airline's radio name or spelled letters, or else an empty string."""
    if designator := parse_airline(airline_texts):
        return designator
    is_spelled = all(map(parse_letter, airline_texts))
    return parse_characters(airline_texts) if is_spelled else ""


def _get_texts(words: Sequence[Word], slot: Chunk) -> list[str]:
    return [word.text for word in words[slot.start : slot.end]]
