"""Extracts from one event the evidence about an aircraft's stage, identity and airfield."""

import re
from dataclasses import dataclass
from math import log
from typing import Self

from atcsense.core.site import Channel
from atcsense.core.types import Seconds
from atcsense.follow.operations.airports import AirfieldMatch, get_listed_runways, has_addressee, match_airfield
from atcsense.follow.operations.circuit import Intention, Stage
from atcsense.follow.operations.identity import Identity
from atcsense.v1.event_pb2 import Event
from atcsense.v1.operation_pb2 import OPERATION_LANDING, OPERATION_NONE, OPERATION_TAKEOFF, Operation, OperationCall

ARRIVAL_STAGES = frozenset({Stage.INBOUND, Stage.APPROACH, Stage.CROSSWIND, Stage.DOWNWIND, Stage.BASE, Stage.FINAL})
_STAGES_BY_OPERATION = {
    OPERATION_LANDING: [stage for stage in Stage if stage in ARRIVAL_STAGES or stage is Stage.CLEAR],
    OPERATION_TAKEOFF: [Stage.TAXI, Stage.ROLL, Stage.CLIMB],
    OPERATION_NONE: [],
}
_MAX_SURVEILLANCE_LAG_SECONDS = 90
_HYPOTHETICAL_CONTEXT_CHARACTERS = 40

_MIN_STAGE_LIKELIHOOD = 0.003
_NO_KEYWORD_STAGE_WEIGHT = 0.3
# These three apply only to audio, where the classifier or the keywords may be misled by misrecognised words.
_MIN_KEYWORD_PROBABILITY = 0.15
_CONTRADICTED_STAGE_WEIGHT = 0.005
_LOST_KEYWORD_PROBABILITY = 0.04
# The probability that an aircraft's call announces no stage, relative to that of its next stage.
_NO_STAGE_WEIGHT = 0.15
_MIN_AUDIO_NO_STAGE_LIKELIHOOD = 1e-3
_MIN_TEXT_NO_STAGE_LIKELIHOOD = 5e-5

_GO_AROUND_PATTERN = re.compile(
    r"\b((?<!touch and )go(ing|es)? a?round|going missed|missed approach|balked landing|wave off)\b"
)
_HYPOTHETICAL_PATTERN = re.compile(
    r"\b(if|may|might|case|you|otherwise|planning|will be a|followed by|then|for (a|the))\b"
)
_ABORT_PATTERN = re.compile(r"\b(abort\w*|reject\w*) (\w+ )?(takeoff|departure)\b")
_CLEAR_PATTERN = re.compile(
    r"\b(clear(ing|ed)?(?! (to|for)\b)|exit(ing|ed)?|vacat\w+|on the ground|landed|is down|down and|rolling out(?! on)"
    r"|(off|off of|leaving) (the )?(runway|active)|turning off)\b"
)
_MILES_OUT_PATTERN = re.compile(r"\b(?<!half )(?!one|a\b|half)\w+ miles?\b")
_STRAIGHT_IN_PATTERN = re.compile(r"\b(straight in|ils|rnav|gps|localizer|vor|visual|long final|approach fix)\b")
_INBOUND_PATTERN = re.compile(
    r"\b(inbound|miles?|(on|for|the|a) forty five|teardrop|overhead|overflying|dead side|over midfield)\b"
)
_JOINING_PATTERN = re.compile(r"\b(enter\w*|join(ing)?|setting up|for (a|the) (left|right) downwind)\b")
_LANDING_PATTERN = re.compile(r"\b(landing|full stop|touch)\b")
_TAXI_PATTERN = re.compile(r"\b(taxi(ing)?(?! (onto|into))|holding (short|point)|hold short|backtrack\w*|run up)\b")
_ROLL_PATTERN = re.compile(
    r"\b(taking|take|lin(e|ed|ing) up|roll(ing)?|position|onto|entering|departing (\w+ )?runway)\b"
)
_CLIMB_PATTERN = re.compile(
    r"\b(climbing|airborne|departed|out of|through|passing|switching|outbound|(last|final) call|departure leg"
    r"|(departing|leaving|exiting) (the|your) (\w+ )?(pattern|area|circuit|downwind|crosswind|upwind)|miles?)\b"
)
_DEPARTURE_PATTERN = re.compile(r"\b(depart|departing|takeoff|taking off)\b")
_INTENTION_PATTERNS = {
    Intention.LOW_APPROACH: re.compile(r"\b(low (approach|pass)|missed|go around|fly ?by)\b"),
    Intention.TOUCH_AND_GO: re.compile(r"\b(touch\w*|stop and go)\b"),
    Intention.FULL_STOP: re.compile(r"\b(full stop|to land|taxi back)\b"),
}


@dataclass(frozen=True)
class Call:
    """A pilot's announcement on a self-announce channel."""

    record: OperationCall
    time: Seconds | None
    stage_log_likelihoods: dict[Stage, float]
    """The log likelihood of each stage that the call may announce."""
    no_stage_log_likelihood: float
    intention: Intention
    identity: Identity
    airfield_match: AirfieldMatch
    runway: str
    on_ground: bool | None
    """The ground state from surveillance, or None if no report is near the time of the call."""

    @property
    def latest_start_time(self) -> Seconds:
        """The upper bound of the call's start, in seconds since 1970."""
        return (self.record.start_time.ToMilliseconds() + self.record.time_uncertainty.ToMilliseconds()) / 1000

    @classmethod
    def from_event(cls, event: Event, time: Seconds | None, channel: Channel) -> Self | None:
        """Return the call in `event`, or None if `event` clearly announces no stage."""
        stage_log_likelihoods, no_stage_log_likelihood = _compute_log_likelihoods(event)
        if not stage_log_likelihoods:
            return None
        return cls(
            record=_build_record(event),
            time=time,
            stage_log_likelihoods=stage_log_likelihoods,
            no_stage_log_likelihood=no_stage_log_likelihood,
            intention=_parse_intention(event.text),
            identity=Identity.from_event(event),
            airfield_match=match_airfield(event, channel),
            runway=_resolve_runway(event.runway, channel),
            on_ground=_get_on_ground(event),
        )


def _compute_log_likelihoods(event: Event) -> tuple[dict[Stage, float], float]:
    """Return the log-likelihood of each plausible stage, and that of no stage."""
    is_audio = event.HasField("confidence")
    operation_probabilities = dict.fromkeys(_STAGES_BY_OPERATION, (1 - event.operation_probability) / 2)
    operation_probabilities[event.operation] = event.operation_probability
    likelihoods, keyword_confidence = _compute_stage_likelihoods(event, operation_probabilities)
    if is_audio and (has_addressee(event) or event.runway):
        # The event is an announcement, so recognition may have lost the keywords of its stage.
        for stage in (
            *_STAGES_BY_OPERATION[OPERATION_LANDING],
            *_STAGES_BY_OPERATION[OPERATION_TAKEOFF],
            Stage.GO_AROUND,
        ):
            likelihoods[stage] = likelihoods.get(stage, 0) + _LOST_KEYWORD_PROBABILITY * (1 - keyword_confidence)
    no_stage_likelihood = _NO_STAGE_WEIGHT * min(operation_probabilities[OPERATION_NONE], 1 - keyword_confidence)
    no_stage_likelihood += _MIN_AUDIO_NO_STAGE_LIKELIHOOD if is_audio else _MIN_TEXT_NO_STAGE_LIKELIHOOD
    log_likelihoods = {
        stage: log(likelihood) for stage, likelihood in likelihoods.items() if likelihood > _MIN_STAGE_LIKELIHOOD
    }
    return log_likelihoods, log(no_stage_likelihood)


def _compute_stage_likelihoods(
    event: Event, operation_probabilities: dict[Operation, float]
) -> tuple[dict[Stage, float], float]:
    """Return the likelihood of each stage, and the confidence that keywords have identified the stage.

    The classifier gives the probability of each operation. Keywords select the stage within that operation.
    """
    if _ABORT_PATTERN.search(event.text):
        return {Stage.ABORT: 1.0}, 1.0
    if _announces_go_around(event.text):
        return {Stage.GO_AROUND: 1.0}, 1.0
    is_audio = event.HasField("confidence")
    likelihoods = {}
    keyword_confidence = 0.0
    for operation, keyword_weights in (
        (OPERATION_LANDING, _match_arrival_stages(event.text, event.leg)),
        (OPERATION_TAKEOFF, _match_departure_stages(event.text, event.leg)),
    ):
        default_weight = _NO_KEYWORD_STAGE_WEIGHT
        if keyword_weights:
            keyword_confidence = max(keyword_confidence, operation_probabilities[operation])
            default_weight = _CONTRADICTED_STAGE_WEIGHT if is_audio else 0.0
        for stage in _STAGES_BY_OPERATION[operation]:
            min_probability = _MIN_KEYWORD_PROBABILITY if is_audio and stage in keyword_weights else 0.0
            probability = max(operation_probabilities[operation], min_probability)
            likelihoods[stage] = probability * keyword_weights.get(stage, default_weight)
    return likelihoods, keyword_confidence


def _announces_go_around(text: str) -> bool:
    match = _GO_AROUND_PATTERN.search(text)
    if not match:
        return False
    return not _HYPOTHETICAL_PATTERN.search(text[: match.start()][-_HYPOTHETICAL_CONTEXT_CHARACTERS:])


def _match_arrival_stages(text: str, leg: str) -> dict[Stage, float]:
    """Return the weight of each arrival stage that the keywords in `text` suggest."""
    if (
        leg == "FINAL"
        and "short" not in text
        and (_MILES_OUT_PATTERN.search(text) or _STRAIGHT_IN_PATTERN.search(text))
    ):
        return {Stage.APPROACH: 1, Stage.FINAL: 0.3}
    if leg in {"DOWNWIND", "BASE"} and _INBOUND_PATTERN.search(text):
        return {Stage.INBOUND: 1, Stage[leg]: 0.1}
    if leg in {"DOWNWIND", "BASE"} and _JOINING_PATTERN.search(text):
        return {Stage[leg]: 1, Stage.INBOUND: 0.7}
    if leg in Stage.__members__:
        return {Stage[leg]: 1}
    if _CLEAR_PATTERN.search(text):
        return {Stage.CLEAR: 1}
    if _STRAIGHT_IN_PATTERN.search(text):
        return {Stage.APPROACH: 1, Stage.INBOUND: 0.2}
    if _INBOUND_PATTERN.search(text) or _JOINING_PATTERN.search(text):
        return {Stage.INBOUND: 1, Stage.APPROACH: 0.3}
    if _LANDING_PATTERN.search(text):
        return {Stage.FINAL: 1, Stage.INBOUND: 0.2}
    return {}


def _match_departure_stages(text: str, leg: str) -> dict[Stage, float]:
    """Return the weight of each departure stage that the keywords in `text` suggest."""
    patterns = {Stage.TAXI: _TAXI_PATTERN, Stage.ROLL: _ROLL_PATTERN, Stage.CLIMB: _CLIMB_PATTERN}
    match_offsets = {stage: match.start() for stage, pattern in patterns.items() if (match := pattern.search(text))}
    if match_offsets:
        current_stage = min(match_offsets, key=match_offsets.__getitem__)  # later keywords are the pilot's intentions
        return {stage: 1 if stage is current_stage else 0.2 for stage in match_offsets}
    departure_match = _DEPARTURE_PATTERN.search(text)
    if leg and not (departure_match and departure_match.start() < text.find(leg.lower())):
        return {Stage.CLIMB: 1}
    return {Stage.ROLL: 1, Stage.CLIMB: 0.4} if departure_match else {}


def _parse_intention(text: str) -> Intention:
    intentions = (intention for intention, pattern in _INTENTION_PATTERNS.items() if pattern.search(text))
    return next(intentions, Intention.UNSPECIFIED)


def _get_on_ground(event: Event) -> bool | None:
    lag = abs(event.callsign.report_time.ToMilliseconds() - event.start_time.ToMilliseconds()) / 1000
    lag += event.time_uncertainty.ToSeconds()
    if event.callsign.HasField("on_ground") and lag <= _MAX_SURVEILLANCE_LAG_SECONDS:
        return event.callsign.on_ground
    return None


def _resolve_runway(runway: str, channel: Channel) -> str:
    """Return the runway of `channel` that `runway` refers to: only its number if ambiguous, or "" if there is none."""
    listed_runways = get_listed_runways(channel)
    if not listed_runways or runway in listed_runways:
        return runway
    candidates = [candidate for candidate in listed_runways if candidate[:2] == runway[:2]]
    if len(candidates) == 1:
        return candidates[0]
    return runway[:2] if candidates else ""


def _build_record(event: Event) -> OperationCall:
    field_names = OperationCall.DESCRIPTOR.fields_by_name
    values = {field.name: value for field, value in event.ListFields() if field.name in field_names}
    return OperationCall(event_id=event.id, **values)
