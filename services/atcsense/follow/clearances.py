"""Applies instructions to one flight's clearance."""

from atcsense.follow.events import get_all_instructions, is_role_confident
from atcsense.follow.readbacks import Verdict, compare_readback, resolve_bare_pressure
from atcsense.understanding.withdrawals import find_cancelled_intents
from atcsense.v1 import follow_pb2 as pb
from atcsense.v1 import instruction_pb2 as intents
from atcsense.v1.event_pb2 import ROLE_CONTROLLER, Event
from atcsense.v1.follow_pb2 import Clearance, ClearanceItem
from atcsense.v1.instruction_pb2 import Instruction

_INTENT_NAMES_BY_KIND = {
    pb.ITEM_KIND_LEVEL: "CLIMB DESCEND ALTITUDE",
    pb.ITEM_KIND_HEADING: "HEADING TURN MAINTAIN_HEADING DIRECT_TO OWN_NAVIGATION",
    pb.ITEM_KIND_SPEED: "SPEED NO_SPEED_RESTRICTION",
    pb.ITEM_KIND_RUNWAY: "CLEARED_APPROACH CLEARED_LAND CLEARED_OPTION GO_AROUND LINE_UP "
    "CLEARED_TAKEOFF CROSS HOLD_SHORT HOLD_POSITION",
    pb.ITEM_KIND_SQUAWK: "SQUAWK",
    pb.ITEM_KIND_FREQUENCY: "FREQUENCY",
    pb.ITEM_KIND_PRESSURE: "QNH QFE",
}
_KINDS_BY_INTENT = {
    intents.Intent.Value(f"INTENT_{name}"): kind
    for kind, names in _INTENT_NAMES_BY_KIND.items()
    for name in names.split()
}
_VALUE_REQUIRED_INTENTS = {intents.INTENT_CLIMB, intents.INTENT_DESCEND, intents.INTENT_QNH, intents.INTENT_QFE}
_RUNWAY_PHRASES = (
    "takeoff",
    "land",
    "approach",
    "line up",
    "cross",
    "stop",
    "起 飞",
    "落 地",
    "进 近",
    "跑 道",
    "停 止",
)
_PROTECTIVE_INTENTS = {intents.INTENT_HOLD_POSITION, intents.INTENT_HOLD_SHORT, intents.INTENT_GO_AROUND}


def get_item_kind(instruction: Instruction) -> pb.ItemKind | None:
    """Return the kind of item that `instruction` sets, or None if it sets none, as in "continue descent"."""
    lacks_value = instruction.intent in _VALUE_REQUIRED_INTENTS and not instruction.HasField("value")
    has_impossible_value = instruction.confidence <= 0
    if (lacks_value and not has_impossible_value) or instruction.squawk == "IDENT":
        return None
    return _KINDS_BY_INTENT.get(instruction.intent)


def is_conditional(instruction: Instruction) -> bool:
    """Return whether `instruction` takes effect only when a condition is met."""
    return any(condition.kind != intents.CONDITION_KIND_UNTIL for condition in instruction.conditions)


def get_all_items(clearance: Clearance) -> list[ClearanceItem]:
    """Return the unconditional and the conditional items of `clearance`."""
    return [*clearance.items, *clearance.conditional_items]


def get_readback_instructions(event: Event) -> list[Instruction]:
    """Return the instructions of a controller's `event` that require a readback."""
    if event.role != ROLE_CONTROLLER or not is_role_confident(event):
        return []
    return list(filter(get_readback_key, get_all_instructions(event)))


def get_readback_key(instruction: Instruction) -> pb.ItemKind | str | None:
    """Return a key that is equal for instructions that replace each other, or None if no readback is checked."""
    if instruction.intent == intents.INTENT_TAXI and instruction.runway:
        return "taxi"
    return get_item_kind(instruction)


def apply_controller_call(clearance: Clearance, event: Event, last_event_id: str, time: float | None) -> None:
    """Apply the instructions of `event`, spoken at `time`. If the speaker may be a pilot, none is trusted."""
    is_controller = event.role == ROLE_CONTROLLER and is_role_confident(event)
    # A slow clock is not always distinguishable from a delay, so an event with negative skew may predate the items.
    is_current = is_controller and event.clock_skew.ToSeconds() >= 0
    instruction_trust = [(instruction, is_current) for instruction in event.instructions]
    instruction_trust += [(instruction, False) for instruction in event.uncertain_instructions]
    for instruction, is_trusted in sorted(instruction_trust, key=lambda pair: pair[0].first_word):
        kind = get_item_kind(instruction)
        if instruction.intent == intents.INTENT_CANCEL:
            for item in _find_cancelled_items(clearance, instruction, event, last_event_id):
                item.status = pb.ITEM_STATUS_CANCELLED if is_trusted else pb.ITEM_STATUS_DOUBTFUL
        elif kind and is_trusted:
            _issue_item(clearance, kind, instruction, event, time)
        elif kind and (is_current or all(item.instruction.code != instruction.code for item in clearance.items)):
            mark_doubtful(clearance, instruction, event, time)


def apply_pilot_call(clearance: Clearance, event: Event) -> None:
    """Mark an item as doubtful if the pilot goes around, or states another value for it. A pilot sets no item."""
    is_going_around = any(instruction.intent == intents.INTENT_GO_AROUND for instruction in get_all_instructions(event))
    for item in clearance.items:
        if is_going_around and item.kind == pb.ITEM_KIND_RUNWAY and item.instruction.intent != intents.INTENT_GO_AROUND:
            item.status = pb.ITEM_STATUS_DOUBTFUL
        readbacks = [
            resolve_bare_pressure(item.instruction, readback, event)
            for readback in event.instructions
            if get_item_kind(readback) == item.kind and " " in readback.code
        ]
        is_trusted = item.status in {pb.ITEM_STATUS_ISSUED, pb.ITEM_STATUS_READ_BACK}
        if is_trusted and readbacks and not any(has_instruction(clearance, readback) for readback in readbacks):
            item.status = pb.ITEM_STATUS_DOUBTFUL


def has_instruction(clearance: Clearance, instruction: Instruction) -> bool:
    """Return whether an item of `clearance` agrees with `instruction`."""
    return any(compare_readback(item.instruction, instruction) is Verdict.SAME for item in get_all_items(clearance))


def mark_doubtful(clearance: Clearance, instruction: Instruction, event: Event, time: float | None) -> None:
    """Mark the item that `instruction` would set as doubtful, and keep its value. If missing, add it with no value."""
    kind = get_item_kind(instruction)
    if kind is None:
        return
    if all(item.kind != kind for item in clearance.items):
        placeholder = Instruction(intent=instruction.intent, code=instruction.code.partition(" ")[0])
        _issue_item(clearance, kind, placeholder, event, time)
    next(item for item in clearance.items if item.kind == kind).status = pb.ITEM_STATUS_DOUBTFUL


def _issue_item(
    clearance: Clearance, kind: pb.ItemKind, instruction: Instruction, event: Event, time: float | None
) -> None:
    """Replace the item of `kind`. An unconditional item also replaces a conditional one from an earlier event."""
    is_new_item_conditional = is_conditional(instruction)
    item_lists = [clearance.conditional_items]
    if not is_new_item_conditional:
        item_lists.append(clearance.items)
    for items in item_lists:
        for item in [item for item in items if item.kind == kind]:
            if item.event_id != event.id or is_conditional(item.instruction) == is_new_item_conditional:
                items.remove(item)
    items = clearance.conditional_items if is_new_item_conditional else clearance.items
    item = items.add(kind=kind, instruction=instruction, status=pb.ITEM_STATUS_ISSUED, event_id=event.id)
    if event.HasField("start_time") and not event.HasField("clock_skew"):
        item.time.CopyFrom(event.start_time)
    elif time is not None:
        item.time.FromMilliseconds(round(1000 * time))
    items.sort(key=lambda item: item.kind)


def _find_cancelled_items(
    clearance: Clearance, cancellation: Instruction, event: Event, last_event_id: str
) -> list[ClearanceItem]:
    """Return the items that `cancellation` names, as in "cancel takeoff", or else the most recently issued items."""
    word_texts = [word.text for word in event.words[cancellation.first_word : cancellation.end_word]]
    text = " ".join(word_texts)
    items = get_all_items(clearance)
    if any(phrase in text for phrase in _RUNWAY_PHRASES):
        runway_items = (item for item in items if item.kind == pb.ITEM_KIND_RUNWAY)
        return [item for item in runway_items if item.instruction.intent not in _PROTECTIVE_INTENTS]
    has_withdrawn_instruction = any(
        mention.speech_act == intents.SPEECH_ACT_WITHDRAWN and mention.end_word <= cancellation.first_word
        for mention in event.mentions
    )
    if has_withdrawn_instruction:
        return []  # the cancelled instruction was never applied
    if named_intents := find_cancelled_intents(word_texts):
        return [item for item in items if item.instruction.intent in named_intents]
    same_event_items = [item for item in items if item.event_id == event.id]
    return same_event_items or [item for item in items if item.event_id == last_event_id]
