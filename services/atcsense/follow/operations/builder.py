"""Converts an aircraft's finalised steps to `AirfieldOperation` messages."""

import hashlib
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from atcsense.core.site import Channel
from atcsense.core.types import Seconds
from atcsense.follow.operations.aircraft import Aircraft, Step
from atcsense.follow.operations.calls import ARRIVAL_STAGES, Call
from atcsense.follow.operations.circuit import Intention, Movement, Stage
from atcsense.v1 import operation_pb2
from atcsense.v1.operation_pb2 import OPERATION_LANDING, AirfieldOperation

_MAX_PRECEDING_CALLS = 20
_CONFIDENT_LOG_ODDS = 2.0
_MAX_OTHER_CALLS_LOG_ODDS = 2.5
_MIN_SINGLE_CALL_LOG_LIKELIHOOD = -0.5
_RUNWAY_VOTE_COUNT = 3
_EARLIER_CALL_BIAS_SECONDS = 30
_AIRBORNE_STAGES = ARRIVAL_STAGES | {Stage.CLIMB}


class _StagedCall(NamedTuple):
    """A call, and the stage that it was finally assigned."""

    stage: Stage
    call: Call


class OperationBuilder:
    """Builds the operations of one aircraft."""

    def __init__(self, aircraft: Aircraft) -> None:
        self.aircraft = aircraft
        self._preceding_calls: deque[_StagedCall] = deque(maxlen=_MAX_PRECEDING_CALLS)
        """The calls since the last landing, takeoff or go-around."""

    def is_airfield_known(self, channel: Channel) -> bool:
        """Return whether the calls so far show if the aircraft is at the airfield of `channel` or at another."""
        return not channel.airport_names or abs(_sum_airfield_log_odds(self.aircraft.calls)) >= _CONFIDENT_LOG_ODDS

    def build_operations(
        self, steps: Iterable[Step], channel: Channel, excluded_counts: Counter[str]
    ) -> Iterator[AirfieldOperation]:
        """Yield the operations in `steps`. Add go-arounds and other airfields' operations to `excluded_counts`."""
        for step in steps:
            following_calls = [_StagedCall(step.stage, step.call)] if step.call else []
            for movement_index in range(len(step.route.movements)):
                preceding_calls = list(self._preceding_calls)
                if movement_index > 0:
                    preceding_calls = preceding_calls[-1:]
                calls = [call for _, call in preceding_calls + following_calls]
                log_odds = self._compute_airfield_log_odds(calls, channel)
                if log_odds < 0:
                    excluded_counts["elsewhere"] += 1
                    continue
                operation = self._build_operation(step, movement_index, preceding_calls, following_calls, channel)
                if log_odds < _CONFIDENT_LOG_ODDS and not operation.confirmed:
                    operation.doubts.append(operation_pb2.DOUBT_AIRPORT)
                yield operation
            if self._is_new_local_go_around(step, channel):
                excluded_counts["go_arounds"] += 1
            if step.route.movements or (self._preceding_calls and self._preceding_calls[-1].stage is Stage.GO_AROUND):
                self._preceding_calls.clear()
            self._preceding_calls += following_calls

    def _is_new_local_go_around(self, step: Step, channel: Channel) -> bool:
        if step.stage is not Stage.GO_AROUND or step.call is None:
            return False
        is_repeat = any(stage is Stage.GO_AROUND for stage, _ in self._preceding_calls)
        return not is_repeat and self._compute_airfield_log_odds([step.call], channel) >= 0

    def _compute_airfield_log_odds(self, calls: Sequence[Call], channel: Channel) -> float:
        """Return the log odds that `calls` are for the airfield of `channel`.

        The weight of the aircraft's other calls is capped, because it may have come from a neighbouring airfield.
        """
        if not channel.airport_names:
            return _CONFIDENT_LOG_ODDS
        other_calls = (other for other in self.aircraft.calls if not any(other is call for call in calls))
        other_log_odds = _sum_airfield_log_odds(other_calls)
        capped_log_odds = max(-_MAX_OTHER_CALLS_LOG_ODDS, min(_MAX_OTHER_CALLS_LOG_ODDS, other_log_odds))
        return _sum_airfield_log_odds(calls) + capped_log_odds

    def _build_operation(
        self,
        step: Step,
        movement_index: int,
        preceding_calls: list[_StagedCall],
        following_calls: list[_StagedCall],
        channel: Channel,
    ) -> AirfieldOperation:
        movement = step.route.movements[movement_index]
        is_landing = movement.kind == OPERATION_LANDING
        related_stages = ARRIVAL_STAGES if is_landing else {Stage.TAXI, Stage.ROLL}
        related_calls = [staged_call for staged_call in preceding_calls if staged_call.stage in related_stages]
        staged_calls = (related_calls or preceding_calls[-1:]) + following_calls
        calls = [call for _, call in staged_calls]
        operation = AirfieldOperation(
            id=_compute_operation_id(step, movement_index, calls[-1]),
            kind=movement.kind,
            channel=channel.name,
            callsign=self.aircraft.callsign,
            runway=_select_runway(staged_calls, is_landing, self.aircraft.calls) or None,
            touch_and_go=movement.touch_and_go,
            confirmed=_is_confirmed(staged_calls, is_landing),
            airport=_select_airfield_name(calls, channel),
            calls=[call.record for call in calls],
        )
        last_record = calls[-1].record
        if last_record.HasField("time_uncertainty"):
            is_in_first_half = 2 * movement.offset <= step.route.duration
            is_nearer_previous = bool(preceding_calls) and (not following_calls or is_in_first_half)
            _, nearest_call = preceding_calls[-1] if is_nearer_previous else following_calls[0]
            operation.time.CopyFrom(nearest_call.record.start_time)
            operation.time_uncertainty.CopyFrom(nearest_call.record.time_uncertainty)
        elif last_record.HasField("start_time"):
            previous_call_time = preceding_calls[-1].call.time if preceding_calls else None
            operation.time.FromMilliseconds(round(1000 * _estimate_time(movement, step, previous_call_time)))
        if not operation.confirmed:
            operation.doubts.extend(_find_doubts(movement, staged_calls))
        return operation


def _sum_airfield_log_odds(calls: Iterable[Call]) -> float:
    return sum(call.airfield_match.log_odds for call in calls)


def _compute_operation_id(step: Step, movement_index: int, last_call: Call) -> str:
    """Return an id that depends on no call before `last_call`, so that a replay from a later start repeats it."""
    kind = step.route.movements[movement_index].kind
    later_count = sum(movement.kind == kind for movement in step.route.movements[movement_index + 1 :])
    call_key = last_call.record.event_id or last_call.record.text
    key = f"{call_key}\n{last_call.time}\n{step.call is None}\n{later_count}\n{kind}"
    return hashlib.sha256(key.encode()).hexdigest()[:20]


def _estimate_time(movement: Movement, step: Step, previous_call_time: Seconds | None) -> Seconds:
    """Return the time of `movement`: its typical offset from the nearer call, scaled down if the calls were closer."""
    next_call_time = step.call.time if step.call else None
    remaining_seconds = step.route.duration - movement.offset
    if previous_call_time is None:
        return (next_call_time or 0) - remaining_seconds
    if next_call_time is None:
        return previous_call_time + movement.offset
    scale = min(1, max(next_call_time - previous_call_time, 0) / step.route.duration)
    if movement.offset <= remaining_seconds + _EARLIER_CALL_BIAS_SECONDS:
        return previous_call_time + movement.offset * scale
    return next_call_time - remaining_seconds * scale


def _select_runway(staged_calls: Sequence[_StagedCall], is_landing: bool, all_calls: Iterable[Call]) -> str:
    """Return the most frequent runway in the last calls. Ties go to the latest, since a pilot may change runways."""
    runways = [call.runway for stage, call in staged_calls if call.runway and not (is_landing and stage is Stage.TAXI)]
    runways = runways[-_RUNWAY_VOTE_COUNT:] or [call.runway for call in all_calls if call.runway]
    return max(reversed(runways), key=runways.count, default="")


def _select_airfield_name(calls: Sequence[Call], channel: Channel) -> str:
    """Return the most frequent name in `calls`. The names of `channel` take precedence."""
    names = [call.airfield_match.name for call in calls if call.airfield_match.name]
    return max(names, key=lambda name: (name in channel.airport_names, names.count(name)), default="")


def _is_confirmed(staged_calls: Sequence[_StagedCall], is_landing: bool) -> bool:
    """Return whether surveillance agrees. It never creates an operation, so an unstable `on_ground` adds none."""
    last_stage, last_call = staged_calls[-1]
    if is_landing:
        return last_call.on_ground is True and last_stage in {Stage.FINAL, Stage.CLEAR, Stage.TAXI, Stage.ROLL}
    was_on_ground = any(call.on_ground or stage is Stage.ROLL for stage, call in staged_calls)
    return was_on_ground and last_call.on_ground is False and last_stage in _AIRBORNE_STAGES


def _find_doubts(movement: Movement, staged_calls: Sequence[_StagedCall]) -> Iterator[operation_pb2.Doubt]:
    stages = {stage for stage, _ in staged_calls}
    intends_touch_and_go = any(call.intention is Intention.TOUCH_AND_GO for _, call in staged_calls)
    if movement.kind == OPERATION_LANDING:
        has_landing_call = Stage.FINAL in stages or Stage.CLEAR in stages
        if not has_landing_call and staged_calls[-1].stage in ARRIVAL_STAGES:
            yield operation_pb2.DOUBT_UNFINISHED
        elif not has_landing_call or (movement.touch_and_go and not intends_touch_and_go):
            yield operation_pb2.DOUBT_INFERRED
    else:
        is_announced = intends_touch_and_go if movement.touch_and_go else Stage.CLIMB in stages
        if not is_announced and Stage.ROLL not in stages:
            yield operation_pb2.DOUBT_INFERRED
    if len(staged_calls) == 1:
        stage, call = staged_calls[0]
        if call.stage_log_likelihoods[stage] < _MIN_SINGLE_CALL_LOG_LIKELIHOOD or not call.identity.characters:
            yield operation_pb2.DOUBT_WEAK_CALL
