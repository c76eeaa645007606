"""Simulates a day at two airfields that share a frequency: the operations flown, and the calls received."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from random import Random
from typing import NamedTuple

from atcsense.core.types import Seconds
from atcsense_train.grammar.notation import Utterance
from atcsense_train.operations.announcements import Aircraft, Airfield, Wording, generate_announcement

_AIRFIELD_NAMES = (
    "auburn,lincoln,watsonville,hollister,fremont,petaluma,harvey,arlington,sky acres,blairstown,marshfield,"
    "plymouth,boulder,erie,lakeway,taylor,cedar key,williston,oak ridge,madison county"
).split(",")
_FIRST_START_HOUR_UTC = 13
_LAST_START_HOUR_UTC = 23
_OPERATIONS_PER_HOUR = 20  # high enough for circuits to overlap
_MIN_CALL_SPACING_SECONDS = 12
_CHATTER_DELAY_SECONDS = 15
_DELAY_FACTOR_RANGE = (0.7, 1.4)

_NEIGHBOUR_PROBABILITY = 0.35
_JET_PROBABILITY = 0.08
_NO_CIRCUITS_PROBABILITY = 0.55
_DEPARTURE_PROBABILITY = 0.5
_INTERMEDIATE_STOP_PROBABILITY = 0.2
_GO_AROUND_PROBABILITY = 0.1
_SHORT_CALLSIGN_PROBABILITY = 0.7
_HELD_OUT_WORDING_PROBABILITY = 0.3
_CHATTER_PROBABILITY = 0.06


@dataclass(frozen=True)
class Call:
    """One self-announced call."""

    time: Seconds
    """Relative to midnight UTC."""
    speaker: str
    call_type: str
    utterance: Utterance


class Operation(NamedTuple):
    """One landing or takeoff."""

    time: Seconds
    label: str
    callsign: str


@dataclass
class Day:
    """The result of a simulation."""

    home: Airfield
    neighbour: Airfield
    calls: list[Call] = field(default_factory=list)
    """The calls that were received from both airfields."""
    operations: list[Operation] = field(default_factory=list)
    """Every operation at the home airfield, whether or not any of its calls was received."""


def simulate_day(operation_count: int, loss_probability: float, seed: int) -> Day:
    """Return a day with at least `operation_count` home operations. Each call is lost with `loss_probability`."""
    rng = Random(f"{seed}/day")
    home, neighbour = (
        Airfield(name, rng.randint(1, 36), rng.choice(["left", "right"])) for name in rng.sample(_AIRFIELD_NAMES, 2)
    )
    day = Day(home, neighbour)
    active_hours = min(_LAST_START_HOUR_UTC - _FIRST_START_HOUR_UTC, operation_count / _OPERATIONS_PER_HOUR)
    while len(day.operations) < operation_count:
        airfield = neighbour if rng.random() < _NEIGHBOUR_PROBABILITY else home
        start_time = 3600 * (_FIRST_START_HOUR_UTC + rng.uniform(0, active_hours))
        sortie = _Sortie(airfield, start_time, rng)
        sortie.simulate_flight()
        day.calls += [call for call in sortie.calls if rng.random() >= loss_probability]
        if airfield is home:
            day.operations += sortie.operations
    day.calls = list(_delay_overlapping_calls(day.calls))
    day.operations.sort()
    return day


class _Sortie:
    """One aircraft's flight at an airfield: a departure, an arrival, or circuits.

    A call's `intentions` are grammar tags: "touch" (and go) or "stop", and "stay" (in the circuit) or "leave".
    """

    def __init__(self, airfield: Airfield, start_time: Seconds, rng: Random) -> None:
        self._airfield = airfield
        self._time = start_time
        self._rng = rng
        is_jet = rng.random() < _JET_PROBABILITY
        self._aircraft = Aircraft.draw_jet(rng) if is_jet else Aircraft.draw_light_aircraft(rng)
        self.calls: list[Call] = []
        self.operations: list[Operation] = []

    def simulate_flight(self) -> None:
        """Fill `calls` and `operations`."""
        rng = self._rng
        flies_circuits = "jet" not in self._aircraft.tags and rng.random() >= _NO_CIRCUITS_PROBABILITY
        landing_count = rng.randint(1, 5) if flies_circuits else 1
        if rng.random() < _DEPARTURE_PROBABILITY:
            self._simulate_departure(leaves_circuit=not flies_circuits, includes_taxi=True)
            if flies_circuits:
                self._simulate_circuits(landing_count, joins_downwind=False)
        else:
            self._add_call("inbound", {"stop", "stay"}, probability=0.9, delay_seconds=0)
            self._time += rng.uniform(60, 240)
            self._simulate_circuits(landing_count, joins_downwind=True)

    def _simulate_circuits(self, landing_count: int, joins_downwind: bool) -> None:
        rng = self._rng
        remaining_count = landing_count
        while remaining_count:
            is_last = remaining_count == 1
            landing_type = "stop" if is_last or rng.random() < _INTERMEDIATE_STOP_PROBABILITY else "touch"
            intentions = {landing_type, "leave" if is_last else "stay"}
            self._add_call("crosswind", intentions, probability=0 if joins_downwind else 0.6, delay_seconds=40)
            self._add_call("downwind", intentions, probability=0.95, delay_seconds=45)
            self._add_call("base", intentions, probability=0.85, delay_seconds=70)
            self._add_call("final", intentions, probability=0.95, delay_seconds=40)
            joins_downwind = False
            if rng.random() < _GO_AROUND_PROBABILITY:
                self._add_call("go_around", intentions, probability=1, delay_seconds=30)
                self._add_call("climb_out", {landing_type, "stay"}, probability=0.15, delay_seconds=25)
                continue
            remaining_count -= 1
            self._add_operation("LANDING", delay_seconds=45)
            if landing_type == "touch":
                self._add_operation("TAKEOFF", delay_seconds=10)
                self._add_call("climb_out", intentions, probability=0.25, delay_seconds=20)
                continue
            self._add_call("clear", intentions, probability=0.85, delay_seconds=35)
            if remaining_count:
                self._time += rng.uniform(90, 240)
                self._simulate_departure(leaves_circuit=False, includes_taxi=False)

    def _simulate_departure(self, leaves_circuit: bool, includes_taxi: bool) -> None:
        intentions = {"stop", "leave" if leaves_circuit else "stay"}
        if includes_taxi:
            self._add_call("other", intentions, probability=0.1, delay_seconds=0)
            self._add_call("taxi_out", intentions, probability=0.7, delay_seconds=30)
            self._time += self._rng.uniform(120, 480)
        self._add_call("take_runway", intentions, probability=1, delay_seconds=0)
        self._add_operation("TAKEOFF", delay_seconds=25)
        if leaves_circuit:
            self._add_call("climb_out", intentions, probability=0.75, delay_seconds=70)
        else:
            self._add_call("climb_out", intentions, probability=0.2, delay_seconds=25)

    def _advance_time(self, delay_seconds: Seconds) -> None:
        self._time += delay_seconds * self._rng.uniform(*_DELAY_FACTOR_RANGE)

    def _add_operation(self, label: str, delay_seconds: Seconds) -> None:
        self._advance_time(delay_seconds)
        self.operations.append(Operation(self._time, label, self._aircraft.callsign))

    def _add_call(self, call_type: str, intentions: set[str], probability: float, delay_seconds: Seconds) -> None:
        """Advance the time by about `delay_seconds`, and then add the call with `probability`."""
        rng = self._rng
        aircraft = self._aircraft
        self._advance_time(delay_seconds)
        if rng.random() >= probability:
            return
        uses_short_form = bool(self.calls) and rng.random() < _SHORT_CALLSIGN_PROBABILITY
        spoken_callsign = aircraft.short_form if uses_short_form else aircraft.full_form
        wording: Wording = "held_out" if rng.random() < _HELD_OUT_WORDING_PROBABILITY else "training"
        timed_rules = [(self._time, call_type)]
        if rng.random() < _CHATTER_PROBABILITY:
            timed_rules.append((self._time + _CHATTER_DELAY_SECONDS, "talk"))
        for time, rule in timed_rules:
            utterance = generate_announcement(rule, self._airfield, aircraft, spoken_callsign, intentions, wording, rng)
            self.calls.append(Call(time, aircraft.callsign, rule, utterance))


def _delay_overlapping_calls(calls: list[Call]) -> Iterator[Call]:
    """Yield `calls` in time order, each delayed until the frequency is free."""
    earliest_start_time: Seconds = 0
    for call in sorted(calls, key=lambda call: call.time):
        start_time = max(call.time, earliest_start_time)
        yield replace(call, time=start_time)
        earliest_start_time = start_time + _MIN_CALL_SPACING_SECONDS
