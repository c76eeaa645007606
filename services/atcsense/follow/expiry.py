"""Removes the items of a clearance that have timed out, and runway clearances that have been used."""

from collections.abc import Callable
from math import inf

from atcsense.core.types import to_seconds
from atcsense.follow.clearances import is_conditional
from atcsense.follow.events import get_all_instructions
from atcsense.v1 import instruction_pb2 as pb
from atcsense.v1.event_pb2 import ROLE_PILOT, Event
from atcsense.v1.follow_pb2 import ITEM_KIND_RUNWAY, ITEM_STATUS_DOUBTFUL, Clearance, ClearanceItem

SILENCE_TIMEOUT_SECONDS = 1800
"""A clearance expires when no event has had its callsign for this long."""
RUNWAY_USE_SECONDS = 600
"""The lifetime of a clearance to enter a runway, or to go around."""
RUNWAY_WAIT_SECONDS = 1800
"""The lifetime of a clearance to approach or to hold."""

_WAIT_INTENTS = {pb.INTENT_CLEARED_APPROACH, pb.INTENT_HOLD_SHORT, pb.INTENT_HOLD_POSITION}
_ARRIVAL_INTENTS = {pb.INTENT_CLEARED_APPROACH, pb.INTENT_CLEARED_LAND, pb.INTENT_CLEARED_OPTION}
_GROUND_INTENTS = {pb.INTENT_LINE_UP, pb.INTENT_CROSS, pb.INTENT_HOLD_SHORT, pb.INTENT_HOLD_POSITION}
_TAXI_INTENTS = {pb.INTENT_TAXI, pb.INTENT_BACKTRACK}
# For a runway item's intent, the later instructions that show it to be used or superseded.
_ENDING_INTENTS = {
    pb.INTENT_CLEARED_TAKEOFF: {
        pb.INTENT_CLIMB,
        pb.INTENT_DESCEND,
        pb.INTENT_ALTITUDE,
        pb.INTENT_FREQUENCY,
        pb.INTENT_RADAR_CONTACT,
        pb.INTENT_TAXI,
    },
    pb.INTENT_CLEARED_APPROACH: {*_TAXI_INTENTS, pb.INTENT_CLIMB},
    pb.INTENT_CLEARED_LAND: {*_TAXI_INTENTS, pb.INTENT_VACATE, pb.INTENT_CLIMB},
    pb.INTENT_CLEARED_OPTION: {*_TAXI_INTENTS, pb.INTENT_VACATE, pb.INTENT_CLIMB},
    pb.INTENT_GO_AROUND: _TAXI_INTENTS,
    pb.INTENT_LINE_UP: {pb.INTENT_RADAR_CONTACT, pb.INTENT_VACATE},
    pb.INTENT_HOLD_POSITION: {*_TAXI_INTENTS, pb.INTENT_RADAR_CONTACT},
    pb.INTENT_HOLD_SHORT: {pb.INTENT_RADAR_CONTACT},
    pb.INTENT_CROSS: {pb.INTENT_RADAR_CONTACT},
}
_AIRBORNE_PHRASES = ("airborne", "离地")
_VACATED_PHRASES = ("vacated", "clear of the runway", "clear of runway", "已脱离", "已经脱离")


def get_expiry_time(item: ClearanceItem) -> float:
    """Return when `item` expires, in seconds since 1970, or infinity if it lasts as long as its clearance."""
    if item.kind != ITEM_KIND_RUNWAY or not item.HasField("time"):
        return inf
    lifetime = RUNWAY_WAIT_SECONDS if item.instruction.intent in _WAIT_INTENTS else RUNWAY_USE_SECONDS
    return to_seconds(item.time) + lifetime


def remove_expired_items(clearance: Clearance, time: float) -> None:
    """Remove the items of `clearance` that expire before `time`."""
    _remove_items(clearance, lambda item: get_expiry_time(item) < time)


def remove_used_items(clearance: Clearance, event: Event) -> None:
    """Remove the runway items that `event` shows to be used. An uncertain instruction only makes them doubtful."""
    _remove_items(clearance, lambda item: item.kind == ITEM_KIND_RUNWAY and _is_used(item, event))
    uncertain_intents = {
        instruction.intent
        for instruction in event.uncertain_instructions
        if instruction.end_word > instruction.first_word
    }
    for item in clearance.items:
        if event.role != ROLE_PILOT and uncertain_intents & _ENDING_INTENTS.get(item.instruction.intent, set()):
            item.status = ITEM_STATUS_DOUBTFUL


def _remove_items(clearance: Clearance, predicate: Callable[[ClearanceItem], bool]) -> None:
    for items in (clearance.items, clearance.conditional_items):
        for item in list(filter(predicate, items)):
            items.remove(item)


def _is_used(item: ClearanceItem, event: Event) -> bool:
    intent = item.instruction.intent
    is_departure = intent == pb.INTENT_CLEARED_TAKEOFF
    callsign = event.callsign
    is_surveilled = callsign.HasField("on_ground") and item.HasField("time")
    if is_surveilled and callsign.report_time.seconds > item.time.seconds:
        if callsign.on_ground and intent in _ARRIVAL_INTENTS:
            return True
        if not callsign.on_ground and is_departure:
            return True
    if event.role != ROLE_PILOT:
        intents = {instruction.intent for instruction in event.instructions if not is_conditional(instruction)}
        return bool(intents & _ENDING_INTENTS.get(intent, set()))
    # "Wilco, report airborne" and "cleared for takeoff, when airborne turn left" are readbacks, not reports.
    if any(
        instruction.intent in {intent, pb.INTENT_REPORT} or instruction.conditions
        for instruction in get_all_instructions(event)
    ):
        return False
    if any(phrase in event.text for phrase in _AIRBORNE_PHRASES):
        return is_departure or intent in _GROUND_INTENTS or intent == pb.INTENT_CLEARED_OPTION
    if any(phrase in event.text for phrase in _VACATED_PHRASES):
        return intent in _ARRIVAL_INTENTS or intent in {pb.INTENT_CROSS, pb.INTENT_LINE_UP}
    return False
