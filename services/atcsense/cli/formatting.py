"""Formats events, alerts, clearances, operations and flights as human-readable text."""

from atcsense.cli.terminal import make_printable
from atcsense.core.json_lines import to_json
from atcsense.core.site import Site
from atcsense.follow.clearances import get_all_items, is_conditional
from atcsense.follow.follower import Follower
from atcsense.follow.operations.totals import format_clock_time
from atcsense.v1 import event_pb2, follow_pb2
from atcsense.v1.event_pb2 import Callsign, Event
from atcsense.v1.flight_pb2 import Flight
from atcsense.v1.follow_pb2 import Alert, Clearance, Update
from atcsense.v1.instruction_pb2 import INTENT_TAXI, Instruction
from atcsense.v1.operation_pb2 import OPERATION_LANDING, OPERATION_TAKEOFF, AirfieldOperation

_TIME_COLUMN_WIDTH = 12
INDENT = " " * _TIME_COLUMN_WIDTH
"""The prefix that aligns a line with the text after an event's time."""

ROLE_LABELS = {event_pb2.ROLE_CONTROLLER: "controller", event_pb2.ROLE_PILOT: "pilot"}
_OPERATION_LABELS = {OPERATION_LANDING: "LANDING", OPERATION_TAKEOFF: "TAKEOFF"}


class EventPrinter:
    """Prints events to standard output, either as JSON lines or as text that includes the alerts that they raise."""

    def __init__(self, as_json: bool, site: Site) -> None:
        self._as_json = as_json
        self._follower = Follower(site)
        self._current_source = ""

    def print_event(self, event: Event) -> None:
        """Print `event`. In text output, a line with its source precedes it if the source has changed."""
        if self._as_json:
            print(to_json(event))
            return
        if event.source != self._current_source:
            self._current_source = event.source
            print(make_printable(event.source))
        print(describe_event(event))
        for update in self._follower.follow(event):
            if update.HasField("alert"):
                print(INDENT + describe_alert(update.alert))


def describe_event(event: Event) -> str:
    """Return two lines: the time, role, callsign and instruction codes, and then the transcript."""
    codes = [describe_instruction(instruction) for instruction in event.instructions]
    codes += [f"{instruction.code}?" for instruction in event.uncertain_instructions]
    if operation_label := _OPERATION_LABELS.get(event.operation):
        codes.append(f"({operation_label} {event.runway})" if event.runway else f"({operation_label})")
    if event.HasField("clock_skew"):
        codes.append(f"(clock skew {event.clock_skew.ToSeconds():+} s)")
    time = _describe_event_time(event)
    track = f"[{event.track}] " if event.HasField("track") else ""
    role = ROLE_LABELS.get(event.role, "")
    callsign = _describe_callsign(event.callsign)
    summary = f"{time:<{_TIME_COLUMN_WIDTH}}{track}{role:<11} {callsign:<8}  {', '.join(codes)}"
    return f"{summary.rstrip()}\n{INDENT}{event.text or '(no words)'}"


def describe_update(update: Update) -> str:
    """Return one line for the operation, alert or clearance in `update`."""
    if update.HasField("operation"):
        return _describe_operation(update.operation)
    if update.HasField("alert"):
        return describe_alert(update.alert)
    return _describe_clearance(update.clearance)


def describe_flight(flight: Flight) -> str:
    """Return one table row with the callsign, registration, Mode S address, squawk and aircraft type."""
    cells = (flight.callsign, flight.registration, flight.mode_s_address, flight.squawk, flight.aircraft_type)
    return "".join(f"{cell or '-':<11}" for cell in cells).rstrip()


def _describe_operation(operation: AirfieldOperation) -> str:
    details = [_OPERATION_LABELS[operation.kind]]
    if operation.runway:
        details.append(f"runway {operation.runway}")
    if operation.HasField("time"):
        details.append(f"at {format_clock_time(operation.time.ToDatetime(), operation.time_uncertainty.ToSeconds())}Z")
    if operation.touch_and_go:
        details.append("touch and go")
    if operation.doubts:
        details.append("uncertain")
    if operation.confirmed:
        details.append("confirmed")
    return f"{operation.callsign or '-':<8}  {', '.join(details)}"


def describe_alert(alert: Alert) -> str:
    """Return one line with the instruction of `alert` and the fault in its readback."""
    prefix = f"ALERT {alert.callsign} was given {_describe_value(alert.instruction)}"
    if alert.kind == follow_pb2.ALERT_KIND_WRONG_VALUE:
        return f"{prefix}, but read back {_describe_value(alert.readback)}"
    if alert.kind == follow_pb2.ALERT_KIND_WRONG_AIRCRAFT:
        return f"{prefix}, but {alert.readback_callsign} read it back"
    return f"{prefix}, and did not read it back"


def _describe_clearance(clearance: Clearance) -> str:
    items = [
        f"{describe_instruction(item.instruction)} ({_describe_status(item.status)})"
        for item in get_all_items(clearance)
    ]
    return f"{clearance.callsign:<8}  {', '.join(items) or '(no items)'}"


def describe_instruction(instruction: Instruction) -> str:
    """Return the code of `instruction`, followed by its conditions."""
    if not is_conditional(instruction):
        return instruction.code
    conditions = ", ".join(condition.text for condition in instruction.conditions)
    return f"{instruction.code} [{conditions}]"


def _describe_value(instruction: Instruction) -> str:
    if instruction.intent == INTENT_TAXI and instruction.runway:
        return f"{instruction.code} to runway {instruction.runway}"
    return instruction.code


def _describe_status(status: follow_pb2.ItemStatus) -> str:
    return follow_pb2.ItemStatus.Name(status).removeprefix("ITEM_STATUS_").replace("_", " ").lower()


def _describe_event_time(event: Event) -> str:
    """Return the UTC time of day if it is known, and otherwise the offset in the recording as H:MM:SS.S."""
    if event.HasField("start_time"):
        return f"{format_clock_time(event.start_time.ToDatetime(), event.time_uncertainty.ToSeconds())}Z"
    if not event.HasField("offset"):
        return ""
    total_minutes, deciseconds = divmod(event.offset.ToMilliseconds() // 100, 600)
    hours, minutes = divmod(total_minutes, 60)
    return f"{hours}:{minutes:02}:{deciseconds / 10:04.1f}"


def _describe_callsign(callsign: Callsign) -> str:
    if callsign.in_pool and callsign.heard_icao and callsign.heard_icao != callsign.icao:
        return f"{callsign.icao} (heard {callsign.heard_icao})"
    if callsign.candidates:
        similar_callsigns = ", ".join(candidate.icao for candidate in callsign.candidates)
        return f"{callsign.icao} (not in the pool; like {similar_callsigns})"
    return callsign.icao or "-"
