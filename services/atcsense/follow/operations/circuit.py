"""A model of movement around an airfield: the stages that pilots announce, and the routes between those stages.

Calls are lost and misrecognised, so the route between two calls is probabilistic. The probabilities and durations
below are rough estimates for light aircraft. Clearly recognised words outweigh them.
"""

from collections.abc import Iterator
from enum import Enum, auto
from functools import cache
from math import log
from typing import NamedTuple

from atcsense.core.types import Seconds
from atcsense.v1.operation_pb2 import OPERATION_LANDING, OPERATION_TAKEOFF, Operation

# Standard deviations of the logarithm of a duration.
_NARROW_SIGMA = 0.4
_REPEATED_LEG_SIGMA = 0.6
_WIDE_SIGMA = 0.9
# Duration penalties are capped, because pilots extend legs, orbit, wait and shorten the circuit.
_MAX_LATE_PENALTY = 5
_MAX_EARLY_PENALTY = 2.5
_MIN_LOG_PROBABILITY = -10
_LONG_ROUTE_SECONDS = 200


class Stage(Enum):
    """An aircraft's position in a departure, an arrival or the circuit."""

    ABSENT = auto()
    """Before an aircraft's first call, and after its last."""
    TAXI = auto()
    ROLL = auto()
    """Lining up, or departing."""
    ABORT = auto()
    CLIMB = auto()
    INBOUND = auto()
    APPROACH = auto()
    """Straight in, some miles out."""
    CROSSWIND = auto()
    DOWNWIND = auto()
    BASE = auto()
    FINAL = auto()
    GO_AROUND = auto()
    CLEAR = auto()
    """Clear of the runway after a landing."""
    TOUCH_AND_GO = auto()
    """On the runway during a touch and go. Pilots make no call in this stage."""


class Intention(Enum):
    """The end of the approach that the pilot has announced."""

    UNSPECIFIED = auto()
    FULL_STOP = auto()
    TOUCH_AND_GO = auto()
    LOW_APPROACH = auto()


class Movement(NamedTuple):
    """A landing or a takeoff on a route."""

    kind: Operation
    offset: Seconds
    """The time since the start of the route."""
    touch_and_go: bool


class Route(NamedTuple):
    """A path from one stage to another, with no call received in between."""

    log_probability: float
    duration: Seconds
    """The typical duration."""
    sigma: float
    """The standard deviation of the logarithm of the duration."""
    movements: tuple[Movement, ...]

    def compute_log_likelihood(self, elapsed: Seconds | None) -> float:
        """Return the log-likelihood of flying the route in `elapsed`, or in any time if `elapsed` is None."""
        if elapsed is None:
            return self.log_probability
        z_score = log(max(elapsed, 1) / self.duration) / self.sigma
        max_penalty = _MAX_LATE_PENALTY if z_score > 0 else _MAX_EARLY_PENALTY
        return self.log_probability - log(self.sigma / _NARROW_SIGMA) - min(z_score**2 / 2, max_penalty)


type _Transition = tuple[Stage, float, Seconds]
"""The next stage, its probability, and the typical time to reach it."""

# The probability that a call is received in each stage.
_CALL_PROBABILITIES = {
    Stage.TAXI: 0.5,
    Stage.ROLL: 0.8,
    Stage.CLIMB: 0.35,
    Stage.INBOUND: 0.7,
    Stage.APPROACH: 0.7,
    Stage.CROSSWIND: 0.5,
    Stage.DOWNWIND: 0.75,
    Stage.BASE: 0.65,
    Stage.FINAL: 0.75,
    Stage.GO_AROUND: 0.8,
    Stage.CLEAR: 0.65,
    Stage.TOUCH_AND_GO: 0,
    Stage.ABORT: 0.8,
}
# The probabilities of a full stop, a touch and go and a go-around.
_OUTCOME_PROBABILITIES = {
    Intention.UNSPECIFIED: (0.52, 0.4, 0.08),
    Intention.FULL_STOP: (0.89, 0.03, 0.08),
    Intention.TOUCH_AND_GO: (0.03, 0.89, 0.08),
    Intention.LOW_APPROACH: (0.015, 0.015, 0.97),
}
# A transition from a stage to itself is a repeated call.
_TRANSITIONS: dict[Stage, list[_Transition]] = {
    Stage.ABSENT: [(Stage.TAXI, 0.45, 1), (Stage.INBOUND, 0.35, 1), (Stage.APPROACH, 0.2, 1)],
    Stage.TAXI: [(Stage.ROLL, 0.7, 200), (Stage.TAXI, 0.2, 100), (Stage.ABSENT, 0.1, 1)],
    Stage.ROLL: [(Stage.CLIMB, 0.84, 65), (Stage.ROLL, 0.15, 45), (Stage.ABORT, 0.01, 30)],
    Stage.ABORT: [(Stage.TAXI, 0.3, 60), (Stage.CLEAR, 0.6, 30), (Stage.ABORT, 0.1, 15)],
    Stage.CLIMB: [
        (Stage.CROSSWIND, 0.55, 35),
        (Stage.ABSENT, 0.3, 1),
        (Stage.CLIMB, 0.13, 60),
        (Stage.INBOUND, 0.02, 400),
    ],
    Stage.INBOUND: [
        (Stage.DOWNWIND, 0.55, 170),
        (Stage.APPROACH, 0.15, 100),
        (Stage.INBOUND, 0.25, 100),
        (Stage.ABSENT, 0.05, 1),
    ],
    Stage.APPROACH: [
        (Stage.FINAL, 0.65, 100),
        (Stage.APPROACH, 0.3, 70),
        (Stage.BASE, 0.03, 90),
        (Stage.ABSENT, 0.01, 1),
    ],
    Stage.CROSSWIND: [
        (Stage.DOWNWIND, 0.9, 45),
        (Stage.CLIMB, 0.04, 50),
        (Stage.CROSSWIND, 0.02, 20),
        (Stage.ABSENT, 0.04, 1),
    ],
    Stage.DOWNWIND: [
        (Stage.BASE, 0.84, 70),
        (Stage.DOWNWIND, 0.12, 45),
        (Stage.CLIMB, 0.03, 45),
        (Stage.ABSENT, 0.004, 1),
    ],
    Stage.BASE: [
        (Stage.FINAL, 0.9, 40),
        (Stage.BASE, 0.04, 20),
        (Stage.APPROACH, 0.04, 40),
        (Stage.GO_AROUND, 0.02, 30),
    ],
    Stage.FINAL: [(Stage.FINAL, 0.12, 35)],
    Stage.GO_AROUND: [(Stage.CLIMB, 0.9, 25), (Stage.GO_AROUND, 0.1, 15)],
    Stage.CLEAR: [(Stage.ABSENT, 0.65, 1), (Stage.TAXI, 0.25, 40), (Stage.CLEAR, 0.1, 30)],
    Stage.TOUCH_AND_GO: [(Stage.CLIMB, 1, 35)],
}
_VARIABLE_DURATION_STAGES = {Stage.TAXI, Stage.ROLL, Stage.INBOUND, Stage.APPROACH, Stage.CLEAR}
_CIRCUIT_LEGS = {Stage.CROSSWIND, Stage.DOWNWIND, Stage.BASE, Stage.FINAL}
_MOVEMENTS = {
    (Stage.ROLL, Stage.CLIMB): Movement(OPERATION_TAKEOFF, offset=25, touch_and_go=False),
    (Stage.FINAL, Stage.CLEAR): Movement(OPERATION_LANDING, offset=45, touch_and_go=False),
    (Stage.FINAL, Stage.TOUCH_AND_GO): Movement(OPERATION_LANDING, offset=45, touch_and_go=True),
    (Stage.TOUCH_AND_GO, Stage.CLIMB): Movement(OPERATION_TAKEOFF, offset=10, touch_and_go=True),
}


@cache
def find_routes(start: Stage, intention: Intention) -> dict[Stage, list[Route]]:
    """Return the routes from `start`, by the stage of the next call.

    For each sequence of movements, only the most probable short route and the most probable long route are kept.
    """
    routes_by_end: dict[Stage, dict[tuple[object, ...], Route]] = {}
    for end, route in _extend_route(start, intention, Route(0, 0, _NARROW_SIGMA, ()), ()):
        movement_sequence = tuple((movement.kind, movement.touch_and_go) for movement in route.movements)
        key = movement_sequence, route.duration > _LONG_ROUTE_SECONDS
        best_routes = routes_by_end.setdefault(end, {})
        best_routes[key] = max(route, best_routes.get(key, route))
    return {end: list(best_routes.values()) for end, best_routes in routes_by_end.items()}


def _extend_route(
    stage: Stage, intention: Intention, prefix: Route, visited_stages: tuple[Stage, ...]
) -> Iterator[tuple[Stage, Route]]:
    """Yield the last stage and the route of each continuation of `prefix`, which ends in `stage`."""
    for next_stage, probability, duration in _get_transitions(stage, intention):
        log_probability = prefix.log_probability + log(probability)
        if (next_stage is stage and visited_stages) or log_probability < _MIN_LOG_PROBABILITY:
            continue
        movements = prefix.movements
        movement = _MOVEMENTS.get((stage, next_stage))
        if movement:
            movements = (*movements, movement._replace(offset=prefix.duration + movement.offset))
        sigma = max(prefix.sigma, _get_sigma(stage, next_stage))
        route = Route(log_probability, prefix.duration + duration, sigma, movements)
        if next_stage is Stage.ABSENT:
            yield next_stage, route
            continue
        call_probability = _CALL_PROBABILITIES[next_stage]
        if call_probability:
            yield next_stage, route._replace(log_probability=log_probability + log(call_probability))
        if next_stage is not stage and next_stage not in visited_stages:
            route_without_call = route._replace(log_probability=log_probability + log(1 - call_probability))
            next_intention = Intention.UNSPECIFIED if stage is Stage.FINAL else intention
            yield from _extend_route(next_stage, next_intention, route_without_call, (*visited_stages, next_stage))


def _get_sigma(stage: Stage, next_stage: Stage) -> float:
    if next_stage is stage:
        # A leg is seldom extended by the duration of a whole circuit, so a repeat that late is in the next circuit.
        return _REPEATED_LEG_SIGMA if stage in _CIRCUIT_LEGS else _WIDE_SIGMA
    if stage in _VARIABLE_DURATION_STAGES or next_stage in {Stage.INBOUND, Stage.GO_AROUND}:
        return _WIDE_SIGMA
    return _NARROW_SIGMA


def _get_transitions(stage: Stage, intention: Intention) -> list[_Transition]:
    if stage is not Stage.FINAL:
        return _TRANSITIONS[stage]
    full_stop_probability, touch_and_go_probability, go_around_probability = _OUTCOME_PROBABILITIES[intention]
    return [
        *_TRANSITIONS[stage],
        (Stage.CLEAR, full_stop_probability, 80),
        (Stage.TOUCH_AND_GO, touch_and_go_probability, 45),
        (Stage.GO_AROUND, go_around_probability, 30),
    ]
