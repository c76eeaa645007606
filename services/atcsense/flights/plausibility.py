"""Checks instructions against the tracked altitude of their aircraft. The checks never change a value."""

import re

from atcsense.core.types import Seconds, to_seconds
from atcsense.flights.formats.reports import FEET_PER_METRE
from atcsense.v1 import instruction_pb2 as pb
from atcsense.v1.event_pb2 import ROLE_CONTROLLER, Callsign, Event
from atcsense.v1.instruction_pb2 import Instruction

# A recorded feed is read one minute ahead of the audio, so its latest report can be that much later.
_MAX_REPORT_OFFSET_SECONDS = 75
_MIN_CALLSIGN_SIMILARITY = 0.94
_MIN_CALLSIGN_CONFIDENCE = 0.8
_VERTICAL_RATE_FEET_PER_SECOND = 50
_LEVEL_TOLERANCE_FEET = 500
_QNH_TOLERANCE_FEET = 1500  # the difference from pressure altitude for a QNH of about 960 to 1070 hPa
_MAX_AIRPORT_PRESSURE_ALTITUDE_FEET = 16_000
_FEET_PER_UNIT = {pb.UNIT_FLIGHT_LEVEL: 100, pb.UNIT_FEET: 1, pb.UNIT_METRES: FEET_PER_METRE}
_LEVEL_INTENTS = frozenset({pb.INTENT_CLIMB, pb.INTENT_DESCEND, pb.INTENT_ALTITUDE})
_HEIGHT_PATTERN = re.compile(r"\b(qfe|height|agl|above ground)\b|场压")


def mark_implausible_instructions(event: Event) -> None:
    """Give each instruction that contradicts the track a reason and confidence 0, for `apply_trust_rules` to demote."""
    for instruction in (*event.instructions, *event.uncertain_instructions):
        if instruction.confidence > 0 and _contradicts_track(event, instruction):
            instruction.uncertainty_reasons.append(pb.UNCERTAINTY_REASON_CONTRADICTS_TRACK)
            instruction.confidence = 0


def _contradicts_track(event: Event, instruction: Instruction) -> bool:
    """Return whether a fresh track of the aircraft of `event` makes `instruction` implausible."""
    if not _is_for_tracked_aircraft(instruction, event.callsign) or not event.HasField("start_time"):
        return False
    offset_seconds = _compute_report_offset(event)
    if offset_seconds > _MAX_REPORT_OFFSET_SECONDS:
        return False
    altitude_feet = event.callsign.altitude_feet
    margin_feet = _VERTICAL_RATE_FEET_PER_SECOND * offset_seconds
    if instruction.intent == pb.INTENT_CLEARED_TAKEOFF:
        return altitude_feet - margin_feet > _MAX_AIRPORT_PRESSURE_ALTITUDE_FEET
    if not _is_immediate_level_change(event, instruction):
        return False
    margin_feet += _LEVEL_TOLERANCE_FEET
    if instruction.value.unit != pb.UNIT_FLIGHT_LEVEL:
        margin_feet += _QNH_TOLERANCE_FEET
    level_feet = instruction.value.amount * _FEET_PER_UNIT[instruction.value.unit]
    if instruction.intent == pb.INTENT_CLIMB:
        return level_feet < altitude_feet - margin_feet
    return level_feet > altitude_feet + margin_feet


def _is_for_tracked_aircraft(instruction: Instruction, callsign: Callsign) -> bool:
    """Return whether `instruction` is addressed to `callsign`, and that is a confident match to an airborne track."""
    if not callsign.HasField("altitude_feet") or callsign.on_ground:
        return False
    if instruction.HasField("callsign") and instruction.callsign not in {callsign.icao, callsign.heard_icao}:
        return False
    is_clearly_spoken = not callsign.HasField("confidence") or callsign.confidence >= _MIN_CALLSIGN_CONFIDENCE
    return is_clearly_spoken and callsign.similarity >= _MIN_CALLSIGN_SIMILARITY


def _compute_report_offset(event: Event) -> Seconds:
    """Return the longest possible time between `event` and the surveillance report of its aircraft."""
    offset_seconds = (event.start_time.ToMilliseconds() - event.callsign.report_time.ToMilliseconds()) / 1000
    return max(abs(offset_seconds), abs(offset_seconds + to_seconds(event.time_uncertainty)))


def _is_immediate_level_change(event: Event, instruction: Instruction) -> bool:
    """Return whether `instruction` is a controller's climb or descent from the present level to an exact altitude.

    A pilot's words are exempt: a report may name a level already passed, and a wrong readback must raise its alert.
    """
    if event.role != ROLE_CONTROLLER or instruction.intent not in {pb.INTENT_CLIMB, pb.INTENT_DESCEND}:
        return False
    if instruction.value.unit not in _FEET_PER_UNIT or instruction.HasField("qualifier"):
        return False
    if any(condition.kind != pb.CONDITION_KIND_UNTIL for condition in instruction.conditions):
        return False
    if _HEIGHT_PATTERN.search(event.text):  # the elevation that a height refers to is unknown
        return False
    # A second level applies from the first one, not from the present level.
    return not any(
        other.intent in _LEVEL_INTENTS and other.first_word < instruction.first_word
        for other in (*event.instructions, *event.uncertain_instructions)
    )
