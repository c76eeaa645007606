"""Finds the most probable route through one aircraft's calls, and so its landings and takeoffs."""

from collections import deque
from collections.abc import Iterator, Sequence
from math import exp, log
from statistics import fmean
from typing import NamedTuple

from atcsense.core.types import Seconds
from atcsense.follow.operations.calls import ARRIVAL_STAGES, Call
from atcsense.follow.operations.circuit import Intention, Route, Stage, find_routes
from atcsense.follow.operations.identity import CERTAIN_LOG_ODDS, Identity

_BEAM_WIDTH = 8
_BEAM_SCORE_MARGIN = 7.0
_DECISION_SCORE_MARGIN = 3.5  # a hypothesis that trails the best by this much does not delay finalisation
_MIN_IDENTITY_LOG_ODDS = 1.0
_MAX_PENDING_STEPS = 12
_MAX_RECENT_CALLS = 12


class Step(NamedTuple):
    """The route by which an aircraft reached the stage of a call. The aircraft's last step has no call."""

    route: Route
    stage: Stage
    call: Call | None


class RouteHypothesis(NamedTuple):
    """One interpretation of an aircraft's calls so far."""

    score: float
    stage: Stage
    time: Seconds | None
    intention: Intention
    pending_steps: tuple[Step, ...]
    """The steps that are not finalised yet."""

    def find_exit_route(self) -> Route:
        """Return the most probable route on which the aircraft makes no further call."""
        return max(find_routes(self.stage, self.intention)[Stage.ABSENT])

    def compute_final_score(self) -> float:
        """Return the score on the assumption that the aircraft makes no further call."""
        if self.stage is Stage.ABSENT:
            return self.score
        return self.score + self.find_exit_route().log_probability


class Aircraft:
    """A beam search over the stages. A step is finalised once the probable hypotheses agree on its movements."""

    def __init__(self) -> None:
        self._hypotheses = [RouteHypothesis(0, Stage.ABSENT, None, Intention.UNSPECIFIED, ())]
        self.calls: deque[Call] = deque(maxlen=_MAX_RECENT_CALLS)
        self._identities: deque[Identity] = deque(maxlen=_MAX_RECENT_CALLS)

    @property
    def callsign(self) -> str:
        """The callsign in the pool, or else the longest of the callsigns that the most calls agree with."""
        pool_callsigns = [identity.callsign for identity in self._identities if identity.address]
        callsigns = pool_callsigns or [identity.callsign for identity in self._identities]

        def rank_callsign(callsign: str) -> tuple[int, int]:
            agreement_count = sum(callsign.endswith(other) for other in callsigns if other)
            return agreement_count, len(callsign)

        return max(callsigns, key=rank_callsign, default="")

    @property
    def has_too_many_pending_steps(self) -> bool:
        """Whether steps must be finalised even though the hypotheses disagree."""
        return max(len(hypothesis.pending_steps) for hypothesis in self._hypotheses) > _MAX_PENDING_STEPS

    def compute_identity_log_odds(self, identity: Identity) -> float:
        """Return the log odds that a call with `identity` is from this aircraft."""
        log_odds = [identity.compute_match_log_odds(known_identity) for known_identity in self._identities]
        if -CERTAIN_LOG_ODDS in log_odds and CERTAIN_LOG_ODDS not in log_odds:
            return -CERTAIN_LOG_ODDS
        return log(fmean(map(exp, log_odds))) if log_odds else 0

    def evaluate_call(self, call: Call) -> tuple[float, list[RouteHypothesis]]:
        """Return the change in score that `call` would cause, and the resulting hypotheses. The state is unchanged."""
        best_by_state: dict[tuple[object, ...], RouteHypothesis] = {}
        for hypothesis in self._hypotheses:
            ignoring_call = hypothesis._replace(score=hypothesis.score + call.no_stage_log_likelihood)
            for candidate in [ignoring_call, *_extend_hypothesis(hypothesis, call)]:
                # Hypotheses in the same state have the same continuations, so only the best of them is needed.
                state = candidate.stage, candidate.time, candidate.intention
                if state not in best_by_state or candidate.score > best_by_state[state].score:
                    best_by_state[state] = candidate
        ranked = sorted(best_by_state.values(), key=lambda hypothesis: -hypothesis.score)[:_BEAM_WIDTH]
        beam = [hypothesis for hypothesis in ranked if hypothesis.score >= ranked[0].score - _BEAM_SCORE_MARGIN]
        return _compute_expected_score(beam) - _compute_expected_score(self._hypotheses), beam

    def add_call(self, call: Call, hypotheses: list[RouteHypothesis]) -> None:
        """Record `call`, with the `hypotheses` that `evaluate_call` returned for it."""
        self._hypotheses = hypotheses
        self.calls.append(call)
        if len(call.identity.characters) <= 1:
            return
        # A call that was assigned by its timing alone may have another aircraft's callsign, which must not be stored.
        if not self._identities or self.compute_identity_log_odds(call.identity) > _MIN_IDENTITY_LOG_ODDS:
            self._identities.append(call.identity)

    def finalise_steps(self) -> Sequence[Step]:
        """Remove and return the steps up to the last movement on which the probable hypotheses agree."""
        best = self._hypotheses[0]
        min_score = best.score - _DECISION_SCORE_MARGIN
        probable_hypotheses = [hypothesis for hypothesis in self._hypotheses if hypothesis.score > min_score]
        forced_count = len(best.pending_steps) - _MAX_PENDING_STEPS // 2 if self.has_too_many_pending_steps else 0
        for step_count in range(len(best.pending_steps), 0, -1):
            steps = best.pending_steps[:step_count]
            is_agreed = bool(steps[-1].route.movements) and all(
                _remove_steps(hypothesis, steps) for hypothesis in probable_hypotheses
            )
            if is_agreed or step_count == forced_count:
                remainders = (_remove_steps(hypothesis, steps) for hypothesis in self._hypotheses)
                self._hypotheses = [remainder for remainder in remainders if remainder]
                return steps
        if self.has_too_many_pending_steps:
            self._hypotheses = [best]
        return ()

    def finish(self) -> Sequence[Step]:
        """Return all remaining steps, on the assumption that the aircraft makes no further call."""
        best = max(self._hypotheses, key=RouteHypothesis.compute_final_score)
        if best.stage is Stage.ABSENT:
            return ()
        return (*best.pending_steps, Step(best.find_exit_route(), Stage.ABSENT, None))


def _extend_hypothesis(hypothesis: RouteHypothesis, call: Call) -> Iterator[RouteHypothesis]:
    """Yield a continuation of `hypothesis` for each reachable stage that `call` may announce."""
    elapsed = None if hypothesis.time is None or call.time is None else call.time - hypothesis.time
    routes_by_stage = find_routes(hypothesis.stage, hypothesis.intention)
    for stage, stage_log_likelihood in call.stage_log_likelihoods.items():
        if stage not in routes_by_stage:
            continue
        scored_routes = ((route.compute_log_likelihood(elapsed), route) for route in routes_by_stage[stage])
        route_log_likelihood, route = max(scored_routes)
        step = Step(route, stage, call)
        score = hypothesis.score + stage_log_likelihood + route_log_likelihood
        intention = _resolve_intention(hypothesis, step, call.intention)
        yield RouteHypothesis(score, stage, call.time, intention, (*hypothesis.pending_steps, step))


def _resolve_intention(hypothesis: RouteHypothesis, step: Step, announced_intention: Intention) -> Intention:
    """Return the intention after `step`. An earlier intention applies only until its approach ends."""
    if step.stage not in ARRIVAL_STAGES:
        return Intention.UNSPECIFIED
    if announced_intention is not Intention.UNSPECIFIED:
        return announced_intention
    if step.route.movements or hypothesis.stage not in ARRIVAL_STAGES:
        return Intention.UNSPECIFIED
    return hypothesis.intention


def _compute_expected_score(hypotheses: Sequence[RouteHypothesis]) -> float:
    """Return the best weighted mean of a current and a final score, since more calls may or may not follow."""
    return max((2 * hypothesis.score + hypothesis.compute_final_score()) / 3 for hypothesis in hypotheses)


def _get_movement_kinds(steps: Sequence[Step]) -> tuple[int, ...]:
    return tuple(movement.kind for step in steps for movement in step.route.movements)


def _remove_steps(hypothesis: RouteHypothesis, finalised_steps: Sequence[Step]) -> RouteHypothesis | None:
    """Return `hypothesis` after the last call of `finalised_steps`, or None if its movements up to there differ."""
    last_call = finalised_steps[-1].call
    steps = hypothesis.pending_steps
    end_index = next((index + 1 for index, step in enumerate(steps) if step.call is last_call), 0)
    if not end_index or _get_movement_kinds(steps[:end_index]) != _get_movement_kinds(finalised_steps):
        return None
    return hypothesis._replace(pending_steps=steps[end_index:])
