"""Writes a comparison's metrics as a CSV table, and as a Markdown page with the paper's plots."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn import metrics as sklearn_metrics

from atcsense.follow.operations.spectrograms import CLIP_SECONDS, Spectrogram
from atcsense_train.operations.comparison import Candidate, Comparison
from atcsense_train.operations.fitted import Probabilities, Targets, compute_macro_f1

_DESCRIPTION_COLUMNS = ("classifier", "features", "augmented", "settings")
_METRIC_TITLES = {
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "mcc": "MCC",
    "auroc": "AUROC",
    "aupr": "AUPR",
    "landing_takeoff_f1": "Landing against takeoff F1",
    "validation_f1": "Validation F1",
}
_BAR_HEIGHT = 0.4
_CandidateMetrics = Sequence[tuple[Candidate, dict[str, float]]]


def compute_metrics(probabilities: Probabilities, targets: Targets, labels: Sequence[str]) -> dict[str, float]:
    """Return classification metrics, macro-averaged over `labels`.

    `landing_takeoff_f1` covers only the landing and takeoff calls, and restricts the prediction to those two labels.
    """
    predictions = probabilities.argmax(axis=1)
    one_hot_targets = np.eye(len(labels))[targets]
    precision, recall, f1, _ = sklearn_metrics.precision_recall_fscore_support(
        targets, predictions, average="macro", zero_division=0
    )
    takeoff_index = labels.index("TAKEOFF")
    operation_indices = [labels.index("LANDING"), takeoff_index]
    is_operation = np.isin(targets, operation_indices)
    binary_targets = (targets[is_operation] == takeoff_index).astype(np.int64)
    return {
        "accuracy": sklearn_metrics.accuracy_score(targets, predictions),
        "precision": precision,
        "recall": recall,
        "f1": f1,
        "mcc": sklearn_metrics.matthews_corrcoef(targets, predictions),
        "auroc": sklearn_metrics.roc_auc_score(one_hot_targets, probabilities),
        "aupr": sklearn_metrics.average_precision_score(one_hot_targets, probabilities),
        "landing_takeoff_f1": compute_macro_f1(probabilities[is_operation][:, operation_indices], binary_targets),
    }


def write_report(comparison: Comparison, best_candidate: Candidate, output_directory: Path) -> dict[str, float]:
    """Write scores.csv, report.md and its plots, and return the metrics of `best_candidate`."""
    results = [(candidate, _score_candidate(candidate, comparison)) for candidate in comparison.candidates]
    rows = [_format_row(candidate, metrics) for candidate, metrics in results]
    output_directory.mkdir(parents=True, exist_ok=True)
    with (output_directory / "scores.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([[*_DESCRIPTION_COLUMNS, *_METRIC_TITLES], *rows])

    plots = {"metrics": _plot_metric_correlations(results)}
    if any(candidate.is_augmented for candidate in comparison.candidates):
        plots["augmentation"] = _plot_augmentation_effect(results)
    if comparison.clips["train"][0].clip.mel_power is not None:
        plots["spectrograms"] = _plot_spectrograms(comparison)
    for name, figure in plots.items():
        figure.savefig(output_directory / f"{name}.png", dpi=90)
    (output_directory / "report.md").write_text(_format_page(comparison, best_candidate, rows, plots), "utf-8")
    return next(metrics for candidate, metrics in results if candidate is best_candidate)


def _score_candidate(candidate: Candidate, comparison: Comparison) -> dict[str, float]:
    targets = comparison.targets
    metrics = compute_metrics(candidate.compute_probabilities("test"), targets["test"], comparison.labels)
    metrics["validation_f1"] = compute_macro_f1(candidate.compute_probabilities("validation"), targets["validation"])
    return metrics


def _format_row(candidate: Candidate, metrics: dict[str, float]) -> list[str]:
    return [
        candidate.classifier,
        candidate.feature_label,
        "yes" if candidate.is_augmented else "no",
        candidate.hyperparameters,
        *(f"{metrics[name]:.3f}" for name in _METRIC_TITLES),
    ]


def _format_page(
    comparison: Comparison, best_candidate: Candidate, rows: Sequence[list[str]], plot_names: Iterable[str]
) -> str:
    split_sizes = ", ".join(
        f"{sum(not clip.is_augmented for clip in clips)} {split}" for split, clips in comparison.clips.items()
    )
    header = [*map(str.capitalize, _DESCRIPTION_COLUMNS), *_METRIC_TITLES.values()]
    table = [header, ["---"] * len(header), *rows]
    paragraphs = [
        "# Classifiers of landing and takeoff calls",
        f"Calls: {split_sizes}. Chosen on the validation split: **{best_candidate.name}**. "
        f"Scores are on the test split, as means over {', '.join(comparison.labels)}.",
        "\n".join(f"| {' | '.join(row)} |" for row in table),
        *(f"![{name}]({name}.png)" for name in plot_names),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _plot_metric_correlations(results: _CandidateMetrics) -> Figure:
    figure = Figure((11, 5), layout="constrained")
    metric_pairs = [("f1", "mcc"), ("auroc", "aupr")]
    for axes, (x_metric, y_metric) in zip(figure.subplots(1, 2), metric_pairs, strict=True):
        for feature_label in dict.fromkeys(candidate.feature_label for candidate, _ in results):
            points = [
                (metrics[x_metric], metrics[y_metric])
                for candidate, metrics in results
                if candidate.feature_label == feature_label
            ]
            axes.scatter(*np.transpose(points), label=feature_label, alpha=0.7)
        axes.set(xlabel=_METRIC_TITLES[x_metric], ylabel=_METRIC_TITLES[y_metric])
        axes.legend()
    return figure


def _plot_augmentation_effect(results: _CandidateMetrics) -> Figure:
    figure = Figure((9, 1.5 + len(results) / 7), layout="constrained")
    axes = figure.subplots()
    for is_augmented, offset, label in ((False, -_BAR_HEIGHT / 2, "without"), (True, _BAR_HEIGHT / 2, "with")):
        accuracies = [metrics["accuracy"] for candidate, metrics in results if candidate.is_augmented == is_augmented]
        axes.barh(np.arange(len(accuracies)) + offset, accuracies, _BAR_HEIGHT, label=label)
    names = [
        "fusion" if candidate.classifier == "fusion" else candidate.name
        for candidate, _ in results
        if not candidate.is_augmented
    ]
    axes.set(yticks=range(len(names)), yticklabels=names, xlabel="Accuracy", xlim=(0, 1), ylim=(len(names), -1))
    axes.legend(title="Augmentation")
    return figure


def _plot_spectrograms(comparison: Comparison) -> Figure:
    figure = Figure((4 * len(comparison.labels), 3.5), layout="constrained")
    for axes, label in zip(figure.subplots(1, len(comparison.labels)), comparison.labels, strict=True):
        clip = next(labelled.clip for labelled in comparison.clips["train"] if labelled.label == label)
        spectrogram = Spectrogram(logarithmic=True).compute_sequence(clip)
        axes.imshow(spectrogram, origin="lower", aspect="auto", extent=(0, CLIP_SECONDS, 0, len(spectrogram)))
        axes.set(title=label.capitalize(), xlabel="Seconds", ylabel="Mel band")
    return figure
