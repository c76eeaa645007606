"""One flight's clearance, computed by applying the flight's records in the order of their times."""

from bisect import bisect_left
from dataclasses import dataclass, field, replace
from math import inf
from typing import NamedTuple, Self

from atcsense.follow import clearances, expiry
from atcsense.follow.events import get_frequency_key, get_start_time
from atcsense.follow.exchange import StatusChange
from atcsense.v1.event_pb2 import ROLE_PILOT, Callsign, Event
from atcsense.v1.follow_pb2 import ITEM_STATUS_CANCELLED, Clearance
from atcsense.v1.instruction_pb2 import Instruction

MAX_RECORDS = 128
"""How many records of a flight can be reordered. Older ones are compacted into its base state."""


class SortKey(NamedTuple):
    """A total order of events that does not depend on how the channels are interleaved."""

    time: float
    channel_key: str
    sequence_number: int


@dataclass
class FlightRecord:
    """The effect of one event on one flight."""

    time: float | None
    """Seconds since 1970. None if neither the event nor its arrival has a time."""
    calls: list[Event] = field(default_factory=list)
    status_changes: list[StatusChange] = field(default_factory=list)
    possible_instructions: list[Instruction] = field(default_factory=list)
    """Instructions to an unrecognised callsign that this flight replied to."""


@dataclass
class _State:
    clearance: Clearance
    last_time: float | None = None
    last_call: Event | None = None
    flight_id: str = ""
    mode_s_address: str = ""
    last_addressed_event_id: str = ""

    def copy(self) -> Self:
        clearance = Clearance()
        clearance.CopyFrom(self.clearance)
        return replace(self, clearance=clearance)


class FlightHistory:
    """One flight's records in time order.

    Appending a record takes constant time. Any other change reapplies at most `MAX_RECORDS` records.
    """

    def __init__(self, callsign: str) -> None:
        self._keys: list[SortKey] = []
        self._records: list[FlightRecord] = []
        self._base_key = SortKey(-inf, "", 0)
        self._base_state = _State(Clearance(callsign=callsign))
        self._cached_state: _State | None = None

    def set_record(self, key: SortKey, record: FlightRecord | None) -> None:
        """Insert or replace the record at `key`, or delete it if `record` is None. A compacted `key` is ignored."""
        if key <= self._base_key:
            return
        index = bisect_left(self._keys, key)
        if index < len(self._keys):
            self._cached_state = None
            if self._keys[index] == key:
                del self._keys[index]
                del self._records[index]
        if record is None:
            return
        self._keys.insert(index, key)
        self._records.insert(index, record)
        if self._cached_state:
            self._cached_state = _apply_record(self._cached_state, record)
        if len(self._keys) > MAX_RECORDS:
            self.compact(self._keys[0])

    def compact(self, key: SortKey) -> None:
        """Apply the records up to and including `key` to the base state, and release them."""
        while self._keys and self._keys[0] <= key:
            self._base_key = self._keys.pop(0)
            self._base_state = _apply_record(self._base_state, self._records.pop(0))

    def get_last_call(self) -> Event | None:
        """Return the latest call to or from the flight, or None if there is none."""
        return self._get_state().last_call

    def get_clearance(self, time: float) -> Clearance | None:
        """Return a copy of the clearance without the items that have expired by `time`, or None if all of it has."""
        state = self._get_state()
        if state.last_call is None or time > self._get_silence_deadline():
            return None
        clearance = state.copy().clearance
        expiry.remove_expired_items(clearance, time)
        return clearance

    def get_next_expiry_time(self, clearance: Clearance) -> float:
        """Return when `clearance`, a result of `get_clearance`, next changes without an event."""
        item_times = map(expiry.get_expiry_time, clearances.get_all_items(clearance))
        return min([self._get_silence_deadline(), *item_times])

    def _get_silence_deadline(self) -> float:
        last_time = self._get_state().last_time
        return inf if last_time is None else last_time + expiry.SILENCE_TIMEOUT_SECONDS

    def _get_state(self) -> _State:
        if self._cached_state is None:
            state = self._base_state.copy()
            for record in self._records:
                state = _apply_record(state, record)
            self._cached_state = state
        return self._cached_state


def _apply_record(state: _State, record: FlightRecord) -> _State:
    """Return the state after `record`. `state` is modified, and may be the result."""
    for call in record.calls:
        if _is_new_flight(state, call, record.time):
            state = _State(Clearance(callsign=state.clearance.callsign))
        _apply_call(state, call, record.time)
    for instruction in record.possible_instructions:
        if not clearances.has_instruction(state.clearance, instruction):
            clearances.mark_doubtful(state.clearance, instruction, record.calls[-1], record.time)
    for change in record.status_changes:
        for item in clearances.get_all_items(state.clearance):
            is_match = item.event_id == change.event_id and item.instruction == change.instruction
            if is_match and item.status != ITEM_STATUS_CANCELLED:
                item.status = change.status
    return state


def _apply_call(state: _State, call: Event, time: float | None) -> None:
    clearance = state.clearance
    clearance.channel = call.channel or call.source
    state.last_call = call
    state.flight_id = call.callsign.flight_id or state.flight_id
    state.mode_s_address = call.callsign.mode_s_address or state.mode_s_address
    if time is not None:
        state.last_time = max(state.last_time or time, time + call.time_uncertainty.ToSeconds())
        expiry.remove_expired_items(clearance, time)
    expiry.remove_used_items(clearance, call)
    if call.role == ROLE_PILOT:
        clearances.apply_pilot_call(clearance, call)
    else:
        clearances.apply_controller_call(clearance, call, state.last_addressed_event_id, time)
        state.last_addressed_event_id = call.id


def _is_new_flight(state: _State, call: Event, time: float | None) -> bool:
    """Return whether `call` reuses the callsign for another flight. Times on different clocks are never compared."""
    last_call = state.last_call
    if last_call is None:
        return False
    if _is_other_airframe(state, call.callsign):
        return True
    if time is not None and state.last_time is not None and time - state.last_time > expiry.SILENCE_TIMEOUT_SECONDS:
        return True
    is_untimed = not call.HasField("start_time") and not last_call.HasField("start_time")
    is_same_recording = is_untimed and get_frequency_key(call) == get_frequency_key(last_call)
    return is_same_recording and get_start_time(call) - get_start_time(last_call) > expiry.SILENCE_TIMEOUT_SECONDS


def _is_other_airframe(state: _State, callsign: Callsign) -> bool:
    # A Mode S address takes precedence over a flight id, which differs between sources.
    if state.mode_s_address or callsign.mode_s_address:
        has_both_addresses = bool(state.mode_s_address and callsign.mode_s_address)
        return has_both_addresses and state.mode_s_address != callsign.mode_s_address
    return bool(state.flight_id and callsign.flight_id) and state.flight_id != callsign.flight_id
