"""Converts events to calls. A call is an `Event` with the words to or from exactly one aircraft."""

from collections.abc import Sequence
from itertools import takewhile

from atcsense.audio.dropouts import has_unlocated_loss
from atcsense.follow.clearances import get_item_kind
from atcsense.follow.events import get_all_instructions, get_end_time, get_start_time, is_first_call
from atcsense.follow.operations.leg_and_runway import find_spoken_runway
from atcsense.phraseology.numbers import NUMBER_WORDS
from atcsense.understanding.addressees import assign_addressees, split_calls
from atcsense.understanding.trust import apply_trust_rules
from atcsense.v1.event_pb2 import ROLE_CONTROLLER, ROLE_PILOT, Callsign, Event
from atcsense.v1.instruction_pb2 import INTENT_TAXI, Instruction

MAX_JOIN_GAP_SECONDS = 2.0
"""The longest pause between the two fragments of a readback that was split before its callsign."""

_CERTAIN_ROLE_CONFIDENCE = 0.9


def extract_calls(event: Event) -> list[Event]:
    """Return copies of `event`: one for each aircraft that a controller addresses, or just one for a pilot."""
    copy = Event()
    copy.CopyFrom(event)
    if has_unlocated_loss(copy):  # events stored by 0.1.0 trust instructions in spite of lost audio
        apply_trust_rules(copy)
    _adjust_taxi_instructions(copy)
    word_texts = [word.text for word in event.words]
    del copy.words[:]  # calls are retained, and word times and alternatives are most of an event's size
    for text in word_texts:
        copy.words.add(text=text)
    copy = Event.FromString(copy.SerializeToString())  # protobuf frees deleted fields only with their message
    instructions = get_all_instructions(copy)
    if not instructions or event.role == ROLE_PILOT:
        return [copy]
    if not any(instruction.HasField("callsign") for instruction in instructions):  # 0.1.0 never set this field
        assign_addressees(split_calls(word_texts, event.callsign, instructions), instructions)
    addressees = _list_addressees(event.callsign.icao, instructions)
    # Instructions to an unrecognised callsign may be for any of the others, so the event is then not split.
    if not any(addressees[1:]):
        return [copy]
    return [_select_call(copy, icao) for icao in addressees]


def join_readback(first: Event, second: Event) -> Event | None:
    """Return one pilot's call if `first` has the values of a readback and `second` ends it with the callsign."""
    if first.callsign.icao or not second.callsign.icao or is_first_call(second):
        return None
    if _is_certainly_controller(first) or _is_certainly_controller(second):
        return None
    if not any(map(get_item_kind, get_all_instructions(first))):
        return None
    has_clock = first.HasField("start_time") or first.HasField("offset")
    if not has_clock or get_start_time(second) - get_end_time(first) > MAX_JOIN_GAP_SECONDS:
        return None
    if get_all_instructions(second) and not second.text.endswith(second.callsign.heard):
        return None
    joined = Event()
    joined.CopyFrom(first)
    joined.role = ROLE_PILOT
    joined.ClearField("role_confidence")
    joined.callsign.CopyFrom(second.callsign)
    return joined


def _is_certainly_controller(event: Event) -> bool:
    return event.role == ROLE_CONTROLLER and event.role_confidence >= _CERTAIN_ROLE_CONFIDENCE


def _list_addressees(event_icao: str, instructions: Sequence[Instruction]) -> list[str]:
    """Return the distinct callsigns of `instructions` in spoken order, after `event_icao` if they lack it."""
    ordered_instructions = sorted(instructions, key=lambda instruction: instruction.first_word)
    icaos = [instruction.callsign for instruction in ordered_instructions if instruction.HasField("callsign")]
    if event_icao not in icaos:
        icaos.insert(0, event_icao)
    return list(dict.fromkeys(icaos))


def _select_call(event: Event, icao: str) -> Event:
    selected = Event()
    selected.CopyFrom(event)
    for field in ("instructions", "uncertain_instructions", "mentions"):
        selected.ClearField(field)
    trusted_instructions = [instruction for instruction in event.instructions if instruction.callsign == icao]
    if icao == event.callsign.icao:
        selected.instructions.extend(trusted_instructions)
    else:
        # Only the event's own callsign was checked against the audio and the pool.
        selected.callsign.CopyFrom(Callsign(icao=icao, heard_icao=icao, confidence=0))
        selected.uncertain_instructions.extend(trusted_instructions)
    selected.uncertain_instructions.extend(
        instruction for instruction in event.uncertain_instructions if instruction.callsign == icao
    )
    selected.mentions.extend(mention for mention in event.mentions if mention.callsign == icao)
    return selected


def _adjust_taxi_instructions(event: Event) -> None:
    """Cap each taxi instruction's confidence at that of its runway's digits, which its code does not include.

    A pilot's bare "runway three zero" is not tagged, but is the readback of a taxi instruction, so one is added.
    """
    word_texts = [word.text for word in event.words]
    if "runway" not in word_texts:
        return
    digits = takewhile(lambda word: word.text in NUMBER_WORDS, event.words[word_texts.index("runway") + 1 :])
    confidence = min((word.confidence for word in digits if word.HasField("confidence")), default=1)
    instructions = get_all_instructions(event)
    for instruction in instructions:
        if instruction.intent == INTENT_TAXI:
            instruction.confidence = min(instruction.confidence, confidence)
    if event.role == ROLE_PILOT and not instructions and not is_first_call(event):
        runway = find_spoken_runway(word_texts)
        if runway and not (event.overlapped or event.HasField("lost_audio")):
            readback = Instruction(intent=INTENT_TAXI, code="TAXI", runway=runway, confidence=confidence)
            event.uncertain_instructions.append(readback)
