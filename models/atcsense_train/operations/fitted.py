"""A library-independent record of a trained model, and the score that models are selected by."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from atcsense.bundle.operation_slot import FeatureName, InputForm

Probabilities = NDArray[np.float64]
"""One row for each call, and one column for each label."""
Targets = NDArray[np.int64]
"""The index of each call's reference label."""

_MIN_PROBABILITY = 1e-6


@dataclass(frozen=True)
class FittedModel:
    """A trained model's description and predictions, and a function that serialises it."""

    feature_name: FeatureName
    form: InputForm
    hyperparameters: str
    """The values that the search selected, formatted for the report."""
    validation_probabilities: Probabilities
    test_probabilities: Probabilities
    export_onnx: Callable[[], bytes]


def compute_macro_f1(probabilities: Probabilities, targets: Targets) -> float:
    """Return the mean F1 over all labels, where each call's prediction is its most probable label."""
    label_count = probabilities.shape[1]
    predictions = probabilities.argmax(axis=1)
    true_positive_counts = np.bincount(targets[predictions == targets], minlength=label_count)
    occurrence_counts = np.bincount(np.concatenate([predictions, targets]), minlength=label_count)
    return float((2 * true_positive_counts / occurrence_counts.clip(1)).mean())


def compute_selection_score(probabilities: Probabilities, targets: Targets) -> tuple[float, float]:
    """Return the macro F1 and the mean log-likelihood, which breaks the F1 ties that small data sets produce."""
    target_probabilities = probabilities[np.arange(len(targets)), targets]
    mean_log_likelihood = np.log(target_probabilities.clip(_MIN_PROBABILITY)).mean()
    return compute_macro_f1(probabilities, targets), float(mean_log_likelihood)
