"""Scores predictions against their rows' labels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from atcsense.phraseology.text import count_word_errors, normalise_for_scoring
from atcsense.v1.event_pb2 import Role
from atcsense_loadtest.evaluation.labels import get_intent
from atcsense_loadtest.evaluation.predictions import EvaluationRun, Prediction

CRITICAL_INTENTS = frozenset(
    "CLIMB DESCEND ALTITUDE HEADING DIRECT_TO SPEED FREQUENCY SQUAWK QNH CLEARED_APPROACH CLEARED_LAND CLEARED_OPTION "
    "GO_AROUND LINE_UP CLEARED_TAKEOFF CROSS HOLD_SHORT HOLD_POSITION CANCEL EMERGENCY".split()
)
METRIC_TITLES = {
    "wer": "Word errors (characters, in Mandarin)",
    "role_right": "Role right",
    "callsign_in_pool_right": "Callsign right, when in the pool",
    "callsign_not_in_pool_right": "Callsign right, when not in the pool",
    "callsign_wrong_aircraft": "Resolved to the wrong aircraft",
    "intents_found": "Intents found",
    "intents_wrong": "Reported intents not in the reference",
    "slots_found": "Values found",
    "slots_wrong": "Reported values not in the reference",
    "critical_found": "Critical codes found",
    "critical_wrong": "Reported critical codes not in the reference",
    "clearance_right": "Clearances right, with their callsign",
}


@dataclass
class Ratio:
    """A count out of a total."""

    count: int = 0
    total: int = 0

    @property
    def percent(self) -> float:
        """The count as a percentage of the total."""
        return 100 * self.count / max(self.total, 1)

    def add(self, count: int, total: int = 1) -> None:
        """Add to the count and to the total."""
        self.count += count
        self.total += total


@dataclass
class Scores:
    """The metrics of an evaluation run, and its individual errors."""

    metrics: dict[str, Ratio] = field(default_factory=lambda: defaultdict(Ratio))
    by_intent: dict[str, Ratio] = field(default_factory=lambda: defaultdict(Ratio))
    """The reference codes that were predicted exactly, and with the correct callsign if that is labelled."""
    errors: list[dict[str, str]] = field(default_factory=list)

    def record_mismatch(self, prediction: Prediction, label_name: str, expected: str, actual: str) -> None:
        """Append to `errors` if `actual` differs from `expected`."""
        if actual != expected:
            self.errors.append({"id": prediction.rows[0].id, "kind": label_name, "expected": expected, "given": actual})


@dataclass(frozen=True)
class Threshold:
    """A confidence threshold, with the percentages that it yields. The field names are JSON output keys."""

    min_confidence: float
    critical_found: float
    critical_wrong: float


def compute_scores(run: EvaluationRun) -> Scores:
    """Return the scores of `run`, without the metrics that no row has a label for."""
    scores = Scores()
    for prediction in run.by_passage:
        _score_words(prediction, scores)
    for prediction in run.by_row:
        _score_role(prediction, scores)
        is_callsign_correct = _score_callsign(prediction, scores)
        _score_codes(prediction, is_callsign_correct, scores)
    scores.metrics = {name: scores.metrics[name] for name in METRIC_TITLES if scores.metrics[name].total}
    return scores


def find_threshold(predictions: Sequence[Prediction], max_wrong_percent: float) -> Threshold | None:
    """Return the threshold that finds the most critical codes with at most `max_wrong_percent` of its codes wrong.

    Return None if no threshold meets that limit.
    """
    reference_count = sum(len(_select_critical(set(prediction.rows[0].codes or ()))) for prediction in predictions)
    candidates = sorted(_list_critical_candidates(predictions), reverse=True)
    best_threshold = None
    correct_count = 0
    for accepted_count, (confidence_percent, is_correct) in enumerate(candidates, 1):
        correct_count += is_correct
        # A threshold cannot separate candidates of equal confidence.
        if accepted_count < len(candidates) and candidates[accepted_count][0] == confidence_percent:
            continue
        wrong_count = accepted_count - correct_count
        if correct_count and 100 * wrong_count <= max_wrong_percent * accepted_count:
            threshold = Threshold(
                min_confidence=confidence_percent / 100,
                critical_found=round(100 * correct_count / reference_count, 1),
                critical_wrong=round(100 * wrong_count / accepted_count, 1),
            )
            if best_threshold is None or threshold.critical_found > best_threshold.critical_found:
                best_threshold = threshold
    return best_threshold


def _score_words(prediction: Prediction, scores: Scores) -> None:
    if any(row.text is None for row in prediction.rows):
        return
    # Each text is normalised separately, because the spoken form of a number depends on the words around it.
    reference = " ".join(word for row in prediction.rows for word in normalise_for_scoring(row.text or ""))
    hypothesis = " ".join(word for event in prediction.events for word in normalise_for_scoring(event.text))
    scores.metrics["wer"].add(*count_word_errors(reference, hypothesis))
    scores.record_mismatch(prediction, "words", reference, hypothesis)


def _score_role(prediction: Prediction, scores: Scores) -> None:
    expected_role = prediction.rows[0].role
    if not expected_role:
        return
    actual_role = Role.Name(prediction.events[0].role).removeprefix("ROLE_") if prediction.events else ""
    scores.metrics["role_right"].add(actual_role == expected_role)
    scores.record_mismatch(prediction, "role", expected_role, actual_role)


def _score_callsign(prediction: Prediction, scores: Scores) -> bool | None:
    """Return whether the predicted callsign is correct, or None if the row has no callsign label."""
    (row,) = prediction.rows
    if row.callsign is None:
        return None
    actual_callsign = next((event.callsign.icao for event in prediction.events if event.callsign.icao), "")
    is_correct = actual_callsign == row.callsign
    if row.callsign:
        is_in_pool = row.callsign in prediction.pool_callsigns
        scores.metrics["callsign_in_pool_right" if is_in_pool else "callsign_not_in_pool_right"].add(is_correct)
    if prediction.pool_callsigns:
        scores.metrics["callsign_wrong_aircraft"].add(actual_callsign in prediction.pool_callsigns and not is_correct)
    scores.record_mismatch(prediction, "callsign", row.callsign, actual_callsign)
    return is_correct


def _score_codes(prediction: Prediction, is_callsign_correct: bool | None, scores: Scores) -> None:
    (row,) = prediction.rows
    if row.codes is None:
        return
    expected_codes = set(row.codes)
    actual_codes = {instruction.code for event in prediction.events for instruction in event.instructions}
    for name, select in (("intents", _select_intents), ("slots", _select_values), ("critical", _select_critical)):
        expected = select(expected_codes)
        actual = select(actual_codes)
        scores.metrics[f"{name}_found"].add(len(expected & actual), len(expected))
        scores.metrics[f"{name}_wrong"].add(len(actual - expected), len(actual))
    expected_critical = _select_critical(expected_codes)
    if expected_critical and is_callsign_correct is not None:
        is_clearance_correct = is_callsign_correct and _select_critical(actual_codes) == expected_critical
        scores.metrics["clearance_right"].add(is_clearance_correct)
    for code in expected_codes:
        scores.by_intent[get_intent(code)].add(code in actual_codes and is_callsign_correct is not False)
    scores.record_mismatch(prediction, "codes", ", ".join(sorted(expected_codes)), ", ".join(sorted(actual_codes)))


def _select_intents(codes: set[str]) -> set[str]:
    return set(map(get_intent, codes))


def _select_values(codes: set[str]) -> set[str]:
    """Return the values without their intents, so that a climb mistaken for a descent still has the correct level."""
    return {code.partition(" ")[2] for code in codes if " " in code}


def _select_critical(codes: set[str]) -> set[str]:
    return {code for code in codes if get_intent(code) in CRITICAL_INTENTS}


def _list_critical_candidates(predictions: Sequence[Prediction]) -> Iterator[tuple[int, bool]]:
    """Yield the confidence in whole percent, and the correctness, of each critical code that a threshold can accept."""
    for prediction in predictions:
        expected_codes = prediction.rows[0].codes
        if expected_codes is None:
            continue
        max_confidences: dict[str, float] = defaultdict(float)
        for event in prediction.events:
            for instruction in (*event.instructions, *event.uncertain_instructions):
                if instruction.confidence:
                    max_confidences[instruction.code] = max(max_confidences[instruction.code], instruction.confidence)
        for code in _select_critical(set(max_confidences)):
            yield int(100 * max_confidences[code]), code in expected_codes
