"""Trains the six scikit-learn classifiers, each tuned by grid search."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from skl2onnx import convert_sklearn, update_registered_converter
from skl2onnx.common.data_types import FloatTensorType
from skl2onnx.operator_converters.support_vector_machines import convert_sklearn_svm_classifier
from skl2onnx.shape_calculators.support_vector_machines import calculate_sklearn_svm_output_shapes
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ParameterGrid
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from atcsense.bundle.operation_slot import SPECTRAL_FEATURES, FeatureName
from atcsense.errors import InputError
from atcsense.follow.operations.features import Clip, Features
from atcsense.follow.operations.text_features import TfIdf
from atcsense_train.operations.examples import Split
from atcsense_train.operations.fitted import FittedModel, Probabilities, Targets, compute_selection_score

_PCA_COMPONENT_COUNT = 64
_CALIBRATION_FOLD_COUNT = 3
_MAX_SVM_ITERATIONS = 200_000  # a linear kernel on overlapping classes can take hours to converge


class _Svm(SVC):  # type: ignore[misc]
    """An SVC with two attributes that skl2onnx reads and scikit-learn 1.11 removes.

    They are empty because `CalibratedClassifierCV` calibrates the probabilities.
    """

    probA_ = np.empty(0)  # noqa: N815
    probB_ = np.empty(0)  # noqa: N815


update_registered_converter(
    _Svm,
    "AtcsenseSvm",
    calculate_sklearn_svm_output_shapes,
    convert_sklearn_svm_classifier,
    options={"raw_scores": [True, False]},
)

PARAMETER_GRIDS: dict[str, tuple[Callable[..., Any], dict[str, list[Any]]]] = {
    "logistic-regression": (LogisticRegression, {"C": [0.3, 3, 30], "max_iter": [1000]}),
    "decision-tree": (DecisionTreeClassifier, {"max_depth": [5, 20], "min_samples_leaf": [1, 5]}),
    "random-forest": (RandomForestClassifier, {"n_estimators": [100], "max_depth": [10, 40]}),
    "svm": (_Svm, {"C": [1, 10], "kernel": ["linear", "rbf"]}),
    "knn": (KNeighborsClassifier, {"n_neighbors": [3, 7, 15]}),
    "gradient-boosting": (
        GradientBoostingClassifier,
        {"n_estimators": [100], "max_depth": [2, 4], "max_features": ["sqrt"]},
    ),
}
"""The estimator class and the hyperparameter values of each classifier."""


class _Trial(NamedTuple):
    estimator: Any
    parameters: dict[str, Any]
    validation_probabilities: Probabilities


class GridSearch:
    """Tunes classifiers on one feature. A spectrogram's 16,640 values are first reduced by PCA."""

    def __init__(
        self, feature_name: FeatureName, features: Features, clips: Mapping[Split, Sequence[Clip]], seed: int
    ) -> None:
        self._feature_name = feature_name
        self._seed = seed
        self._matrices = {split: _build_matrix(features, split_clips) for split, split_clips in clips.items()}
        self._input_size = self._matrices["train"].shape[1]
        self._preprocessing_steps = []
        if feature_name in SPECTRAL_FEATURES:
            component_count = min(_PCA_COMPONENT_COUNT, len(clips["train"]) - 1)
            pca = PCA(component_count, svd_solver="randomized", random_state=seed).fit(self._matrices["train"])
            self._preprocessing_steps.append(pca)
            self._matrices = {split: pca.transform(matrix) for split, matrix in self._matrices.items()}

    def fit_best_model(self, classifier: str, targets: Mapping[Split, Targets]) -> FittedModel:
        """Train `classifier` at each point of its grid, and return the best model on the validation split.

        Raises InputError if a label has too few training calls for calibration.
        """
        if np.bincount(targets["train"]).min() < _CALIBRATION_FOLD_COUNT:
            raise InputError(f"too few calls: each label needs {_CALIBRATION_FOLD_COUNT} in the training split")
        estimator_class, grid = PARAMETER_GRIDS[classifier]
        trials = [
            self._run_trial(estimator_class, parameters, targets["train"])
            for parameters in ParameterGrid(grid)
            if parameters.get("n_neighbors", 0) <= len(targets["train"])
        ]
        best_trial = max(
            trials, key=lambda trial: compute_selection_score(trial.validation_probabilities, targets["validation"])
        )
        tuned_values = [f"{name}={value}" for name, value in best_trial.parameters.items() if len(grid[name]) > 1]
        return FittedModel(
            feature_name=self._feature_name,
            form="vector",
            hyperparameters=" ".join(tuned_values),
            validation_probabilities=best_trial.validation_probabilities,
            test_probabilities=best_trial.estimator.predict_proba(self._matrices["test"]),
            export_onnx=lambda: self._export_onnx(best_trial.estimator),
        )

    def _run_trial(self, estimator_class: Callable[..., Any], parameters: dict[str, Any], targets: Targets) -> _Trial:
        estimator = estimator_class(**parameters)
        if "random_state" in estimator.get_params():
            estimator.set_params(random_state=self._seed)
        if estimator_class is _Svm:
            estimator.set_params(max_iter=_MAX_SVM_ITERATIONS)
            estimator = CalibratedClassifierCV(estimator, cv=_CALIBRATION_FOLD_COUNT, ensemble=False)
        # The validation score already reflects a failure to converge.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            estimator.fit(self._matrices["train"], targets)
        return _Trial(estimator, parameters, estimator.predict_proba(self._matrices["validation"]))

    def _export_onnx(self, estimator: Any) -> bytes:
        # KNeighborsClassifier stores its training matrix, which the converter accepts only in dense form.
        if sparse.issparse(getattr(estimator, "_fit_X", None)):
            estimator._fit_X = estimator._fit_X.toarray()
        graph = convert_sklearn(
            make_pipeline(*self._preprocessing_steps, estimator),
            "operation",
            [("features", FloatTensorType([None, self._input_size]))],
            options={id(estimator): {"zipmap": False}},
            target_opset=17,
        )
        return bytes(graph.SerializeToString())


def _build_matrix(features: Features, clips: Sequence[Clip]) -> Any:
    """Return a matrix with one row for each clip: sparse for TF-IDF, and otherwise dense."""
    if not isinstance(features, TfIdf):
        return np.stack([features.compute_vector(clip) for clip in clips])
    column_indices, values = zip(*map(features.compute_sparse_vector, clips), strict=True)
    row_offsets = np.cumsum([0, *map(len, column_indices)], dtype=np.int32)
    return sparse.csr_matrix(
        (np.concatenate(values), np.concatenate(column_indices), row_offsets), shape=(len(clips), len(features))
    )
