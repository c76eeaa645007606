"""Assigns the calls on one frequency to aircraft, and returns each landing and takeoff once it is final."""

from collections import Counter, deque
from math import inf

from atcsense.core.site import Channel
from atcsense.core.types import Seconds
from atcsense.follow.operations.aircraft import Aircraft, RouteHypothesis
from atcsense.follow.operations.builder import OperationBuilder
from atcsense.follow.operations.calls import Call
from atcsense.follow.operations.fragments import join_fragments
from atcsense.v1.event_pb2 import Event
from atcsense.v1.operation_pb2 import AirfieldOperation

SILENCE_TIMEOUT_SECONDS: Seconds = 720
"""An aircraft that has not called for this long has parked or left."""
UNKNOWN_CALLSIGN_TIMEOUT_SECONDS: Seconds = 240
"""How long a call with an unknown callsign is pending. A repeat shows a new aircraft, rather than a misrecognition."""
MAX_AIRCRAFT = 50

_MAX_PENDING_CALLS = 30
_SAME_CALLSIGN_LOG_ODDS = 3.0
_DIFFERENT_CALLSIGN_LOG_ODDS = -5.0
_NEW_AIRCRAFT_LOG_ODDS = -2.5
_REPEATED_NEW_AIRCRAFT_LOG_ODDS = 4.0
_MIN_ROUTE_LOG_ODDS = -6.0
_LOCATION_CALL_COUNT = 4
_MAX_LOCATION_LOG_ODDS = 2.5
_SAME_LOCATION_WEIGHT = 0.4


class Airfield:
    """The state of one frequency. It depends on the order of the events. Public methods return final operations."""

    def __init__(self, channel: Channel, excluded_counts: Counter[str]) -> None:
        self.channel = channel
        self._excluded_counts = excluded_counts
        self._builders: list[OperationBuilder] = []
        """One for each aircraft, in the order of their latest calls."""
        self._pending_calls = deque[Call]()
        self._previous_event = Event()

    def process_event(self, event: Event, time: Seconds | None) -> list[AirfieldOperation]:
        """Add the call in `event`, if there is one. `time` is None if only the order of the events is known."""
        operations = []
        if time is not None:
            operations = self.finish() if self._has_clock_restarted(time) else self.advance(time)
        self._previous_event = join_fragments(self._previous_event, event)
        call = Call.from_event(self._previous_event, time, self.channel)
        if call:
            self._pending_calls.append(call)
        return operations + self._assign_pending_calls(-inf)

    def advance(self, time: Seconds) -> list[AirfieldOperation]:
        """Apply the timeouts up to `time`. No later event may precede `time`."""
        operations = self._assign_pending_calls(time)
        return operations + self._finish_silent_aircraft(self._pending_calls[0].time if self._pending_calls else time)

    def expire_before(self, time: Seconds) -> list[AirfieldOperation]:
        """For calls with a `time_uncertainty`, finish each aircraft that has certainly timed out by `time`."""
        operations = []
        if self._pending_calls and time > self._pending_calls[-1].latest_start_time + SILENCE_TIMEOUT_SECONDS:
            operations += self._assign_pending_calls(inf)
        for builder in list(self._builders):
            if time > builder.aircraft.calls[-1].latest_start_time + SILENCE_TIMEOUT_SECONDS:
                operations += self._finish_aircraft(builder)
        return operations

    def finish(self) -> list[AirfieldOperation]:
        """Assign every pending call, and finish every aircraft."""
        operations = self._assign_pending_calls(inf)
        for builder in list(self._builders):
            operations += self._finish_aircraft(builder)
        return operations

    def _has_clock_restarted(self, time: Seconds) -> bool:
        """Return whether `time` precedes the latest call by more than `SILENCE_TIMEOUT_SECONDS`."""
        if self._pending_calls:
            latest_call = self._pending_calls[-1]
        elif self._builders:
            latest_call = self._builders[-1].aircraft.calls[-1]
        else:
            return False
        return (latest_call.time or 0) > time + SILENCE_TIMEOUT_SECONDS

    def _assign_pending_calls(self, now: Seconds) -> list[AirfieldOperation]:
        """Assign calls in order, up to the first with an unknown callsign that can still be repeated."""
        operations = []
        while self._pending_calls:
            call = self._pending_calls[0]
            identity = call.identity
            operations += self._finish_silent_aircraft(call.time)
            matching_calls = [
                later_call
                for later_call in list(self._pending_calls)[1:]
                if identity.compute_match_log_odds(later_call.identity) > _SAME_CALLSIGN_LOG_ODDS
            ]
            is_known = any(
                builder.aircraft.compute_identity_log_odds(identity) > _SAME_CALLSIGN_LOG_ODDS
                for builder in self._builders
            )
            is_overdue = (
                call.time is None
                or now > call.time + UNKNOWN_CALLSIGN_TIMEOUT_SECONDS
                or len(self._pending_calls) > _MAX_PENDING_CALLS
            )
            if not (is_known or matching_calls or is_overdue or identity.is_typed or identity.address):
                break
            operations += self._assign_call(self._pending_calls.popleft(), [] if is_known else matching_calls)
        return operations

    def _assign_call(self, call: Call, matching_calls: list[Call]) -> list[AirfieldOperation]:
        """Add `call` to the most probable aircraft, which may be a new one.

        `matching_calls` are later calls with a similar callsign, which may have been recognised more accurately.
        """
        best_builder = OperationBuilder(Aircraft())
        best_log_odds, best_hypotheses = best_builder.aircraft.evaluate_call(call)
        best_log_odds += _REPEATED_NEW_AIRCRAFT_LOG_ODDS if matching_calls else _NEW_AIRCRAFT_LOG_ODDS
        identities = [call.identity, *(matching_call.identity for matching_call in matching_calls)]
        for builder in self._builders:
            aircraft = builder.aircraft
            identity_log_odds = max(map(aircraft.compute_identity_log_odds, identities))
            if identity_log_odds <= _DIFFERENT_CALLSIGN_LOG_ODDS:
                continue
            if identity_log_odds > 0:  # a matching callsign has twice the weight of a mismatch
                identity_log_odds *= 2
            route_log_odds, hypotheses = aircraft.evaluate_call(call)
            location_log_odds = _compute_location_log_odds(call, aircraft)
            log_odds = max(route_log_odds, _MIN_ROUTE_LOG_ODDS) + identity_log_odds + location_log_odds
            if log_odds >= best_log_odds:
                best_log_odds = log_odds
                best_builder = builder
                best_hypotheses = hypotheses
        return self._add_call(best_builder, call, best_hypotheses)

    def _add_call(
        self, builder: OperationBuilder, call: Call, hypotheses: list[RouteHypothesis]
    ) -> list[AirfieldOperation]:
        builder.aircraft.add_call(call, hypotheses)
        self._builders = [*(other for other in self._builders if other is not builder), builder]
        operations = self._finish_aircraft(self._builders[0]) if len(self._builders) > MAX_AIRCRAFT else []
        if builder.is_airfield_known(self.channel) or builder.aircraft.has_too_many_pending_steps:
            steps = builder.aircraft.finalise_steps()
            operations += builder.build_operations(steps, self.channel, self._excluded_counts)
        return operations

    def _finish_silent_aircraft(self, now: Seconds | None) -> list[AirfieldOperation]:
        if now is None:
            return []
        operations = []
        for builder in list(self._builders):
            last_call_time = builder.aircraft.calls[-1].time
            if last_call_time is not None and now > last_call_time + SILENCE_TIMEOUT_SECONDS:
                operations += self._finish_aircraft(builder)
        return operations

    def _finish_aircraft(self, builder: OperationBuilder) -> list[AirfieldOperation]:
        self._builders.remove(builder)
        return list(builder.build_operations(builder.aircraft.finish(), self.channel, self._excluded_counts))


def _compute_location_log_odds(call: Call, aircraft: Aircraft) -> float:
    """Return log odds that are positive if `call` and the latest calls of `aircraft` are both local or both not."""
    recent_calls = list(aircraft.calls)[-_LOCATION_CALL_COUNT:]
    aircraft_log_odds = sum(recent_call.airfield_match.log_odds for recent_call in recent_calls)
    call_log_odds = call.airfield_match.log_odds
    magnitude = min(abs(aircraft_log_odds), abs(call_log_odds), _MAX_LOCATION_LOG_ODDS)
    return _SAME_LOCATION_WEIGHT * magnitude if aircraft_log_odds * call_log_odds > 0 else -magnitude
